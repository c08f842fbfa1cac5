//! Someone points a new client at Kafka 0.9, which logs an exception and no sender.

use std::time::{Duration, Instant};

use testbed::real::{
    Action, Alertmanager, Client, Clients, Job, Monitoring, OldBroker, Prometheus, Running,
};
use testbed::{Daemon, Lan, wait_until};

use super::is_from;

const ROGUE: &str = "10.0.0.66";
const ROGUE_ID: &str = "new-analytics";

struct Scene {
    _ordinary_traffic: Running,
    daemon: Daemon,
    broker: OldBroker,
    lan: Lan,
}

impl Scene {
    fn new(arguments: &[&str]) -> Self {
        let lan = Lan::new();
        let broker = OldBroker::start(&lan, "10.0.0.11");
        let daemon = Daemon::start(&broker.host, arguments);
        let clients = Clients::new(lan.host("10.0.0.100/24"));
        let job = |client, action| broker.job(client, action).id("billing").topic("orders");
        clients.run(Client::Kcat, job(Client::Kcat, Action::Produce));
        let stream = clients.start(Client::OldPython, job(Client::OldPython, Action::Stream));
        daemon.wait_for_count("requests_total", &[("api", "Fetch")], 3);
        Self {
            _ordinary_traffic: stream,
            daemon,
            broker,
            lan,
        }
    }

    /// librdkafka opens with ApiVersions. It is told to wait for the answer rather than retry.
    fn start_rogue(&self) -> Running {
        let rogue = Clients::new(self.lan.host(&format!("{ROGUE}/24")));
        let job = Job::new(Action::Connect, &self.broker.address).id(ROGUE_ID);
        let job = job
            .set("api.version.request.timeout.ms", "300000")
            .set("socket.connection.setup.timeout.ms", "300000");
        rogue.start(Client::Kcat, job)
    }

    fn assert_one_request_reached_the_broker(&self) {
        let exceptions = || {
            self.broker
                .log()
                .matches("BoundsException: Index 18")
                .count()
        };
        wait_until("the broker's exception", || exceptions() > 0);
        assert_eq!(exceptions(), 1);
        let scrape = self.daemon.settled_scrape();
        assert_eq!(scrape.count("requests_total", &[("api_key", "18")]), 1);
        let events = self.daemon.events();
        assert!(events.iter().all(|e| is_from(e, ROGUE)), "{events:#?}");
    }
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn one_request_reaches_a_webhook_with_its_sender() {
    let scene = Scene::new(&["--broker-release", "0.9.0"]);
    let monitoring_host = scene.lan.host("10.0.0.50/24");
    let alertmanager = Alertmanager::start(&monitoring_host);
    let monitoring = Monitoring {
        targets: vec![format!("10.0.0.11:{}", scene.daemon.port())],
        interval: Some(5),
        alertmanager: Some(&alertmanager),
        ..Monitoring::default()
    };
    let _prometheus = Prometheus::start(&monitoring_host, monitoring);

    let start = Instant::now();
    let _rogue = scene.start_rogue();
    // The same request is also reported as unanswered, in either order.
    let alert = (0..2)
        .map(|_| alertmanager.next_alert())
        .find(|alert| alert["labels"]["alertname"] == "KafkaUnexpectedRequest")
        .expect("an alert for the unexpected request");

    let elapsed = start.elapsed();
    assert!(elapsed < Duration::from_secs(30), "it took {elapsed:?}");
    assert_eq!(alert["status"], "firing");
    assert_eq!(alert["labels"]["client_address"], ROGUE);
    assert_eq!(alert["labels"]["client_id"], ROGUE_ID);
    assert_eq!(alert["labels"]["api"], "ApiVersions");
    scene.assert_one_request_reached_the_broker();
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn with_no_configuration_the_request_shows_as_unanswered() {
    let scene = Scene::new(&[]);

    let _rogue = scene.start_rogue();

    let from_rogue = |event: &_| is_from(event, ROGUE);
    let event = scene
        .daemon
        .wait_for_finding("unanswered_request", from_rogue);
    assert_eq!(event["client_id"], ROGUE_ID);
    assert_eq!(event["api_key"], 18);
    assert_eq!(event["reason"], "timeout");
    assert_eq!(event["software_name"], "librdkafka");
    let sender = [("client_address", ROGUE), ("client_id", ROGUE_ID)];
    let scrape = scene.daemon.settled_scrape();
    assert_eq!(scrape.count("unanswered_requests_total", &sender), 1);
    scene.assert_one_request_reached_the_broker();
}
