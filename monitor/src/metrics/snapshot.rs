//! The value of every series at one moment.

use std::sync::Arc;

use prometheus::{TextEncoder, proto};

use crate::kafka::Text;

/// The encoder wants its own copy of every label, so it gets this many series at a time.
const SERIES_PER_BATCH: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number(f64),
    Histogram {
        /// Upper bounds with cumulative counts, without `+Inf`.
        buckets: Vec<(f64, u64)>,
        sum: f64,
        count: u64,
    },
}

#[derive(Clone, Debug)]
pub struct Series {
    /// In the order of the family's `labels`.
    pub label_values: Arc<[Text]>,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub struct Family {
    /// Without the `kafkatap_` prefix.
    pub name: &'static str,
    pub help: &'static str,
    pub kind: Kind,
    pub labels: Vec<&'static str>,
    pub series: Vec<Series>,
}

/// Every metric, also those that have no series yet.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub families: Vec<Family>,
}

impl Snapshot {
    /// In Prometheus's text format.
    pub fn to_text(&self) -> String {
        let (mut text, mut encoded) = (String::new(), String::new());
        for family in &self.families {
            let mut series: Vec<&Series> = family.series.iter().collect();
            series.sort_unstable_by_key(|series| &series.label_values);
            for (index, batch) in series.chunks(SERIES_PER_BATCH).enumerate() {
                encoded.clear();
                let written =
                    TextEncoder::new().encode_utf8(&[family.to_proto(batch)], &mut encoded);
                written.expect("the family has a name and series");
                // Each batch starts with the family's HELP and TYPE lines.
                let repeated = if index == 0 { 0 } else { 2 };
                text.extend(encoded.splitn(repeated + 1, '\n').last());
            }
        }
        text
    }
}

impl Family {
    fn to_proto(&self, series: &[&Series]) -> proto::MetricFamily {
        let mut family = proto::MetricFamily::default();
        family.set_name(format!("kafkatap_{}", self.name));
        family.set_help(self.help.to_owned());
        family.set_field_type(match self.kind {
            Kind::Counter => proto::MetricType::COUNTER,
            Kind::Gauge => proto::MetricType::GAUGE,
            Kind::Histogram => proto::MetricType::HISTOGRAM,
        });
        family.set_metric(series.iter().map(|it| self.metric(it)).collect());
        family
    }

    fn metric(&self, series: &Series) -> proto::Metric {
        let mut metric = proto::Metric::default();
        let labels = self.labels.iter().zip(&*series.label_values);
        let labels = labels.map(|(name, value)| {
            let mut label = proto::LabelPair::default();
            label.set_name((*name).to_owned());
            label.set_value(value.to_string());
            label
        });
        metric.set_label(labels.collect());
        match (&series.value, self.kind) {
            (&Value::Number(value), Kind::Counter) => {
                let mut counter = proto::Counter::default();
                counter.set_value(value);
                metric.set_counter(counter);
            }
            (&Value::Number(value), _) => {
                let mut gauge = proto::Gauge::default();
                gauge.set_value(value);
                metric.set_gauge(gauge);
            }
            (
                Value::Histogram {
                    buckets,
                    sum,
                    count,
                },
                _,
            ) => {
                let buckets = buckets.iter().map(|&(bound, count)| {
                    let mut bucket = proto::Bucket::default();
                    bucket.set_upper_bound(bound);
                    bucket.set_cumulative_count(count);
                    bucket
                });
                let mut histogram = proto::Histogram::default();
                histogram.set_bucket(buckets.collect());
                histogram.set_sample_sum(*sum);
                histogram.set_sample_count(*count);
                metric.set_histogram(histogram);
            }
        }
        metric
    }
}
