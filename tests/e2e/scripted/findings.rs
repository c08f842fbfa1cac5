//! Findings name their sender, whatever else is going on.

use std::fs;

use testbed::wire::frame::{
    API_VERSIONS, DELETE_TOPICS, INIT_PRODUCER_ID, JOIN_GROUP, LIST_GROUPS, string,
};
use testbed::wire::{BROKER, Client, Link, Request};
use testbed::{Daemon, Scratch, Signal, wait_until};

use super::{assert_requests_by, counts};

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn a_flood_of_denied_requests_hides_no_other_finding() {
    let link = Link::direct();
    let _broker = link.broker();
    let daemon = Daemon::start(&link.host, &["--deny-api", "Heartbeat,DeleteTopics"]);
    let (mut noisy, mut rogue) = (link.connect(), link.connect());
    noisy.pipeline(&Request::heartbeat("noisy"), 50_000, 100);
    rogue.call(&Request::new(DELETE_TOPICS, 1, "rogue").body([0; 8]));
    noisy.pipeline(&Request::heartbeat("noisy"), 50_000, 100);

    let event = daemon.wait_for_finding("unexpected_request", |e| e["client_id"] == "rogue");
    assert_eq!(event["client"], rogue.address().to_string());
    assert_eq!(event["broker"], BROKER.to_string());
    assert_eq!(event["api"], "DeleteTopics");
    assert_eq!(event["api_version"], 1);
    assert_eq!(event["reason"], "denied");
    assert!(daemon.get("/api/v1/events").body.contains("rogue"));
    wait_until("the log to name the client", || {
        daemon.log().contains("rogue")
    });

    let scrape = assert_requests_by(&daemon, &["client_id"], &[("noisy", 100_000), ("rogue", 1)]);
    assert_eq!(
        scrape.count_by("unexpected_requests_total", &[], &["client_id", "reason"]),
        counts(&[("noisy denied", 100_000), ("rogue denied", 1)])
    );
    assert!(daemon.events().len() < 100 && daemon.log().lines().count() < 100);
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn rules_decide_in_order_and_sighup_reloads_only_good_ones() {
    let link = Link::direct();
    let _broker = link.broker();
    let folder = Scratch::new();
    let rules = |operators: &str| {
        format!(
            "policy:\n  rules:\n  \
             - {{action: allow, apis: [DeleteTopics], client_ids: ['{operators}'], networks: [10.0.0.0/24]}}\n  \
             - {{action: deny, apis: [DeleteTopics]}}\n"
        )
    };
    let path = folder.write("kafkatap.yml", rules("ops-*"));
    let daemon = Daemon::start(&link.host, &["--config.file", &path]);
    let mut sent = 0;
    let mut is_denied = |client: &mut Client, client_id: &str| {
        let denied = |scrape: testbed::Scrape| scrape.count("unexpected_requests_total", &[]);
        let before = denied(daemon.scrape());
        client.call(&Request::new(DELETE_TOPICS, 1, client_id).body([0; 8]));
        sent += 1;
        denied(daemon.wait_for_count("requests_total", &[], sent)) > before
    };
    let mut inside = link.connect();
    let mut outside = Client::connect(&link.host, "127.0.0.1:9092".parse().unwrap());
    assert!(!is_denied(&mut inside, "ops-tool"));
    assert!(is_denied(&mut inside, "dev-tool"));
    assert!(is_denied(&mut outside, "ops-tool"));

    fs::write(&path, rules("dev-*")).unwrap();
    daemon.signal(Signal::SIGHUP);
    wait_until("the new rules", || is_denied(&mut inside, "ops-tool"));
    assert!(!is_denied(&mut inside, "dev-tool"));

    fs::write(&path, rules("*").replace("DeleteTopics", "DeleteTopicz")).unwrap();
    daemon.signal(Signal::SIGHUP);
    wait_until("the complaint", || daemon.log().contains("DeleteTopicz"));
    assert!(is_denied(&mut inside, "ops-tool"));
    assert!(!is_denied(&mut inside, "dev-tool"));
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn storms_name_their_client_and_spare_the_rest() {
    let link = Link::direct();
    let _broker = link.broker();
    let daemon = Daemon::start(&link.host, &[]);
    let init =
        |client_id| Request::new(INIT_PRODUCER_ID, 1, client_id).body([0xff, 0xff, 0, 0, 0, 0]);
    let mut calm = Client::connect(&link.host, "127.0.0.1:9092".parse().unwrap());
    calm.pipeline(&Request::metadata("calm"), 100, 1);
    calm.pipeline(&init("calm"), 10, 1);
    link.connect()
        .pipeline(&Request::metadata("curious"), 1500, 10);
    link.connect().pipeline(&init("forgetful"), 100, 1);
    for _ in 0..400 {
        link.connect().call(&Request::heartbeat("restless"));
    }

    let expected = [
        "connection_storm restless 10.0.0.2",
        "metadata_storm curious 10.0.0.2",
        "producer_id_storm forgetful 10.0.0.2",
    ];
    let scrape = super::scrape_at(&daemon, &[], 2110);
    let findings = scrape.count_by(
        "findings_total",
        &[],
        &["finding", "client_id", "client_address"],
    );
    assert_eq!(findings.keys().collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn only_the_oldest_overdue_request_is_unanswered_and_only_a_strange_one_is_a_finding() {
    let link = Link::direct();
    let daemon = Daemon::start(&link.host, &[]);
    let [patient, unacknowledged, bystander, silenced, refused] =
        [(); 5].map(|()| link.converse(BROKER));
    let a_minute = 60_000_i32.to_be_bytes().to_vec();
    let join = [
        string("group"),
        a_minute.clone(),
        a_minute,
        string(""),
        string("consumer"),
        vec![0; 4],
    ];
    patient.send(
        &Request::new(JOIN_GROUP, 2, "patient")
            .body(join.concat())
            .frame(1),
    );
    unacknowledged.send(&Request::produce("unacknowledged", 0, b"record").frame(1));
    bystander.call(&Request::heartbeat("bystander"), 1);
    bystander.send(&Request::heartbeat("bystander").frame(2));
    silenced.send(&Request::new(API_VERSIONS, 0, "silenced").frame(1));
    silenced.send(&Request::heartbeat("silenced").frame(2));
    refused.send(&Request::new(LIST_GROUPS, 0, "refused").frame(1));
    let senders = [&silenced, &refused].map(|sender| sender.client_address().to_string());
    refused.hang_up();

    for (reason, sender) in ["timeout", "broker_closed"].into_iter().zip(senders) {
        let event = daemon.wait_for_finding("unanswered_request", |e| e["reason"] == reason);
        assert_eq!(event["client"], sender);
    }
    daemon.wait_for_count("unanswered_requests_total", &[], 3);
    let scrape = daemon.settled_scrape();
    assert_eq!(
        scrape.count_by(
            "unanswered_requests_total",
            &[],
            &["client_id", "api", "reason"]
        ),
        counts(&[
            ("bystander Heartbeat timeout", 1),
            ("silenced ApiVersions timeout", 1),
            ("refused ListGroups broker_closed", 1),
        ])
    );
    let findings = scrape.count_by("findings_total", &[], &["client_id"]);
    assert_eq!(findings, counts(&[("silenced", 1), ("refused", 1)]));
}
