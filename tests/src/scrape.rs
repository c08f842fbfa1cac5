//! A parsed scrape.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

impl Sample {
    /// As in Prometheus, a missing label is empty.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    fn parse(line: &str) -> Option<Self> {
        let (series, value) = line.rsplit_once(' ')?;
        let (name, mut rest) = series.split_once('{').unwrap_or((series, "}"));
        let mut labels = BTreeMap::new();
        while rest != "}" {
            let (label, quoted) = rest.split_once("=\"")?;
            let (value, after) = unescape_to_quote(quoted)?;
            labels.insert(label.to_owned(), value);
            rest = after.strip_prefix(',').unwrap_or(after);
        }
        Some(Self {
            name: name.to_owned(),
            labels,
            value: value.parse().ok()?,
        })
    }
}

fn unescape_to_quote(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        value.push(match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => match characters.next()? {
                'n' => '\n',
                escaped @ ('"' | '\\') => escaped,
                _ => return None,
            },
            plain => plain,
        });
    }
}

/// Metric names may be given with or without the `kafkatap_` prefix.
#[derive(Clone, Debug)]
pub struct Scrape {
    pub text: String,
    pub samples: Vec<Sample>,
}

impl Scrape {
    #[track_caller]
    pub fn parse(text: String) -> Self {
        let samples = text
            .split('\n')
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|line| Sample::parse(line).unwrap_or_else(|| panic!("bad sample: {line:?}")))
            .collect();
        Self { text, samples }
    }

    /// The series of a metric that have all the given labels.
    pub fn select(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let named = |sample: &&Sample| {
            sample.name == name || sample.name.strip_prefix("kafkatap_") == Some(name)
        };
        let labelled = |sample: &&Sample| labels.iter().all(|&(k, v)| sample.label(k) == v);
        self.samples.iter().filter(named).filter(labelled).collect()
    }

    /// The sum of those series; 0 if there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let selected = self.select(name, labels);
        selected.iter().fold(0.0, |sum, sample| sum + sample.value)
    }

    /// [`Self::sum`] for metrics that count things.
    pub fn count(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.sum(name, labels) as u64
    }

    /// Non-zero counts, keyed by the values of the labels in `by`, joined with spaces.
    pub fn count_by(
        &self,
        name: &str,
        labels: &[(&str, &str)],
        by: &[&str],
    ) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::new();
        for sample in self.select(name, labels) {
            let key: Vec<&str> = by.iter().map(|label| sample.label(label)).collect();
            *counts.entry(key.join(" ")).or_default() += sample.value as u64;
        }
        counts.retain(|_, count| *count > 0);
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_series_whose_labels_hold_the_syntax_itself() {
        let text = r#"# TYPE kafkatap_requests_total counter
kafkatap_requests_total{api="Fetch",client_id="a\"} 7,\n\\"} 2
kafkatap_requests_total{api="Fetch",client_id=""} 3
process_open_fds 9
"#;
        let scrape = Scrape::parse(text.to_owned());
        let hostile = [("client_id", "a\"} 7,\n\\")];
        assert_eq!(scrape.count("requests_total", &hostile), 2);
        assert_eq!(scrape.count("requests_total", &[("api", "Fetch")]), 5);
        assert_eq!(scrape.count("process_open_fds", &[]), 9);
    }
}
