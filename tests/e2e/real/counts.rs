//! The daemon against the broker's own meters.

use std::fs::File;
use std::process::Command;

use testbed::real::Cluster;
use testbed::{Daemon, Scratch, run};

use super::{assert_no_findings, exercise_all_clients, prometheus_for, wait_for_agreement};

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn requests_by_api_and_version_equal_the_brokers_meters() {
    let mut cluster = Cluster::new(1);
    cluster.start();
    let host = &cluster.broker().host;
    let daemon = Daemon::start(host, &[]);
    let prometheus = prometheus_for(host, &daemon);
    let before = cluster.completed_requests();

    exercise_all_clients(&cluster);

    let counts = wait_for_agreement(|| {
        let completed = testbed::real::growth(&before, &cluster.completed_requests());
        let by = ["api", "api_version"];
        (
            daemon.scrape().count_by("requests_total", &[], &by),
            completed,
        )
    });
    assert!(counts.len() >= 40, "too little variety: {counts:?}");
    assert_no_findings(&daemon);

    let total: u64 = counts.values().sum();
    prometheus.wait_for_data(&format!("sum(kafkatap_requests_total) == {total}"));
    let scrape = daemon.scrape();
    let folder = Scratch::new();
    let text = File::open(folder.write("metrics", &scrape.text)).unwrap();
    let mut promtool = Command::new("promtool");
    assert_eq!(run(promtool.args(["check", "metrics"]).stdin(text)), "");

    let software = scrape.count_by("client_info", &[], &["client_id", "software_name"]);
    for expected in [
        "java apache-kafka-java",
        "kcat librdkafka",
        "python kafka-python",
    ] {
        assert!(software.contains_key(expected), "{software:?}");
    }
    let groups = scrape.count_by("group_requests_total", &[], &["api", "group"]);
    for expected in [
        "JoinGroup classic-group",
        "ConsumerGroupHeartbeat new-group",
    ] {
        assert!(groups.contains_key(expected), "{groups:?}");
    }
}
