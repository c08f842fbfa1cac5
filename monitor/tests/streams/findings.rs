//! Judgements that depend on other connections, or on what was not seen.

use kafkatap::internals::kafka::protocol::ApiKey;
use kafkatap::internals::policy::{Action, FindingKind, Rule, Settings};

use crate::scene::{Scene, request};
use crate::traffic::total;

/// The broker closes a connection on a request that it has never been seen to answer, and `then`
/// gets two idle ones.
fn findings_of_a_close(then: impl FnOnce(&mut Scene, [usize; 2])) -> Vec<FindingKind> {
    let mut scene = Scene::new(Settings::default());
    let [refused, first, second] = [(); 3].map(|()| scene.connect());
    scene.heartbeat(first, 1);
    scene.millis = 5000;
    scene.ask(refused, &request(3, 13, 1, b""));
    scene.hang_up(refused);
    then(&mut scene, [first, second]);
    let mut monitor = scene.finish();
    assert_eq!(total(&monitor, "unanswered_requests_total"), 1);
    let findings = monitor.take_findings();
    findings.iter().map(|finding| finding.finding).collect()
}

#[test]
fn a_close_that_spares_other_connections_is_a_finding() {
    assert_eq!(
        findings_of_a_close(|_, _| {}),
        [FindingKind::UnansweredRequest]
    );
}

#[test]
fn a_shutdown_is_no_finding() {
    assert_eq!(
        findings_of_a_close(|scene, [idle, _]| scene.hang_up(idle)),
        []
    );
}

#[test]
fn an_idle_connection_that_times_out_just_then_hides_no_finding() {
    let findings = findings_of_a_close(|scene, [idle, busy]| {
        scene.hang_up(idle);
        scene.millis += 600;
        scene.heartbeat(busy, 1);
    });
    assert_eq!(findings, [FindingKind::UnansweredRequest]);
}

#[test]
fn an_unseen_login_gets_the_benefit_of_the_doubt_and_no_more() {
    for (action, denied) in [(Action::Allow, 0), (Action::Deny, 1)] {
        let mut scene = Scene::new(Settings {
            rules: vec![Rule {
                name: None,
                action,
                apis: Vec::new(),
                versions: 0..=i16::MAX,
                client_ids: Vec::new(),
                networks: Vec::new(),
                ports: Vec::new(),
                principals: vec!["bob".to_owned()],
                mechanisms: Vec::new(),
            }],
            deny_apis: vec![ApiKey::METADATA],
            ..Settings::default()
        });
        let older = scene.older();
        scene.heartbeat(older, 1);
        scene.ask(older, &request(3, 1, 2, b""));
        assert_eq!(total(&scene.finish(), "unexpected_requests_total"), denied);
    }
}
