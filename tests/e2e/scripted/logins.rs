//! SASL tokens are not requests, and no byte of a secret reaches any output.

use testbed::Daemon;
use testbed::wire::frame::{answer, authenticated, mechanism_accepted, noise, sized};
use testbed::wire::{BROKER, Conversation, Link, Request};

use super::{assert_requests, assert_requests_by, counts};

/// Repeated throughout every secret, so that any fragment of one gives itself away.
const MARKER: &str = "zqxj";

fn secret() -> String {
    MARKER.repeat(6)
}

/// A bare PLAIN token that is also a flawless Metadata request, with the password as client id.
fn treacherous_token() -> Vec<u8> {
    Request::metadata(secret()).frame(0x7a71_786a)
}

fn plain_token() -> Vec<u8> {
    format!("\0alice\0{}", secret()).into_bytes()
}

fn start(link: &Link) -> Daemon {
    // Whatever is mistaken for a request then also becomes an event.
    let allowed = "SaslHandshake,SaslAuthenticate,Heartbeat";
    Daemon::start(
        &link.host,
        &["--log.level", "trace", "--allow-api", allowed],
    )
}

fn handshake(link: &Link, version: i16, mechanism: &str) -> Conversation {
    let conversation = link.converse(BROKER);
    conversation.send(&Request::sasl_handshake(version, "app", mechanism).frame(1));
    conversation.reply(&mechanism_accepted(1, mechanism));
    conversation
}

fn three_heartbeats(conversation: &Conversation) {
    for id in 10..13 {
        conversation.call(&Request::heartbeat("app"), id);
    }
}

#[track_caller]
fn assert_nothing_leaked(mut daemon: Daemon) {
    let paths = ["/metrics", "/api/v1/clients", "/api/v1/events", "/"];
    let mut outputs = paths.map(|path| daemon.get(path).body).to_vec();
    daemon.stop();
    outputs.extend([daemon.log(), format!("{:?}", daemon.events())]);
    let decimal = MARKER
        .bytes()
        .map(|byte| byte.to_string())
        .collect::<Vec<_>>();
    let as_correlation_id = 0x7a71_786a.to_string();
    for form in [MARKER, "7a71786a", &decimal.join(", "), &as_correlation_id] {
        for output in &outputs {
            assert!(!output.contains(form), "{form} is in {output}");
        }
    }
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn bare_tokens_after_handshake_v0() {
    let link = Link::direct();
    let daemon = start(&link);
    let secret = secret();
    let bearer = format!("n,,\x01auth=Bearer {secret}\x01\x01");
    let logins = [
        ("PLAIN", vec![(sized(plain_token()), sized(""))]),
        ("PLAIN", vec![(treacherous_token(), sized(""))]),
        ("OAUTHBEARER", vec![(sized(bearer), sized(""))]),
        (
            "SCRAM-SHA-256",
            vec![
                (
                    sized("n,,n=bob,r=nonce"),
                    sized(format!("r=noncemore,s={secret},i=4096")),
                ),
                (
                    sized(format!("c=biws,r=noncemore,p={secret}")),
                    sized(format!("v={secret}")),
                ),
            ],
        ),
    ];
    for (mechanism, rounds) in logins {
        let conversation = handshake(&link, 0, mechanism);
        for (token, reply) in rounds {
            conversation.send(&token);
            conversation.reply(&reply);
        }
        three_heartbeats(&conversation);
    }

    let scrape = assert_requests(
        &daemon,
        &[("SaslHandshake 0 app", 4), ("Heartbeat 1 app", 12)],
    );
    assert_eq!(
        scrape.count_by("sasl_authentications_total", &[], &["mechanism", "result"]),
        counts(&[
            ("PLAIN success", 2),
            ("OAUTHBEARER success", 1),
            ("SCRAM-SHA-256 success", 1)
        ])
    );
    assert_nothing_leaked(daemon);
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn gssapi_with_and_without_a_handshake() {
    let link = Link::direct();
    let daemon = start(&link);
    let kerberos = b"\x60\x82\x02\x63\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
    let ticket = sized([kerberos, secret().repeat(25).as_bytes()].concat());
    let wrapped = sized([b"\x05\x04\x01\xff\0\x0c\0\0\0\0\0\0", secret().as_bytes()].concat());
    for conversation in [link.converse(BROKER), handshake(&link, 0, "GSSAPI")] {
        conversation.send(&ticket);
        conversation.reply(&ticket);
        conversation.send(&sized(""));
        conversation.reply(&wrapped);
        conversation.send(&wrapped);
        three_heartbeats(&conversation);
    }

    let scrape = assert_requests(
        &daemon,
        &[("SaslHandshake 0 app", 1), ("Heartbeat 1 app", 6)],
    );
    let blocker = [("reason", "gssapi_without_handshake")];
    assert_eq!(scrape.count("upgrade_blockers_total", &blocker), 1);
    assert_nothing_leaked(daemon);
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn a_token_split_at_every_byte() {
    let link = Link::direct();
    let daemon = start(&link);
    let framed = Request::sasl_authenticate("app", &plain_token()).frame(2);
    let forms = [
        (0, treacherous_token(), sized("")),
        (1, framed, authenticated(2)),
    ];
    let [bare, framed] = forms.map(|(version, token, success)| {
        for cut in 1..token.len() {
            let conversation = handshake(&link, version, "PLAIN");
            conversation.send(&token[..cut]);
            conversation.send(&token[cut..]);
            conversation.reply(&success);
            three_heartbeats(&conversation);
        }
        token.len() as u64 - 1
    });

    let expected = [
        ("SaslHandshake 0 app", bare),
        ("SaslHandshake 1 app", framed),
        ("SaslAuthenticate 1 app", framed),
        ("Heartbeat 1 app", 3 * (bare + framed)),
    ];
    assert_requests(&daemon, &expected);
    assert_nothing_leaked(daemon);
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn capture_that_starts_in_the_middle_of_a_login() {
    let link = Link::direct();
    // The second half of this token starts a segment and looks like a request.
    let nested = sized([b"\0alice\0".to_vec(), treacherous_token()].concat());
    let framed = Request::sasl_authenticate("app", &nested[4..]).frame(2);
    let tail = treacherous_token().len();
    let logins = [
        (0, treacherous_token(), sized("")),
        (0, nested, sized("")),
        (1, framed, authenticated(2)),
    ];
    let begun = logins.map(|(version, token, success)| {
        let conversation = handshake(&link, version, "PLAIN");
        conversation.send(&token[..token.len() - tail]);
        (conversation, success)
    });
    let daemon = start(&link);
    for (conversation, success) in &begun {
        conversation.send(&treacherous_token());
        conversation.reply(success);
        three_heartbeats(conversation);
    }

    assert_requests(&daemon, &[("Heartbeat 1 app", 9)]);
    assert_nothing_leaked(daemon);
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn a_login_whose_handshake_was_lost() {
    let link = Link::direct();
    let daemon = start(&link);
    let injector = link.injector(BROKER);
    let mut flow = injector.connect("10.0.0.2:40000".parse().unwrap());
    flow.skip(Request::sasl_handshake(0, "app", "PLAIN").frame(1).len());
    flow.reply(&mechanism_accepted(1, "PLAIN"));
    flow.send(&treacherous_token());
    flow.reply(&sized(""));
    for id in 2..5 {
        flow.call(&Request::heartbeat("app"), id);
    }

    assert_requests(&daemon, &[("Heartbeat 1 app", 3)]);
    assert_nothing_leaked(daemon);
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn a_failed_login_withholds_the_name_which_may_be_a_password() {
    let link = Link::direct();
    let daemon = start(&link);
    for _ in 0..5 {
        let conversation = handshake(&link, 0, "PLAIN");
        conversation.send(&sized(format!("\0{}\0alice", secret())));
        conversation.hang_up();
    }

    daemon.wait_for_finding("repeated_login_failure", |event| {
        event["client_id"] == "app"
    });
    let scrape = assert_requests(&daemon, &[("SaslHandshake 0 app", 5)]);
    assert_eq!(
        scrape.count_by("sasl_authentications_total", &[], &["principal", "result"]),
        counts(&[("(hidden) failure", 5)])
    );
    assert_nothing_leaked(daemon);
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn records_and_unknown_bodies_stay_private() {
    let link = Link::direct();
    let daemon = start(&link);
    let conversation = link.converse(BROKER);
    let records = [secret().into_bytes(), noise(1, 3000), secret().into_bytes()].concat();
    conversation.call(&Request::produce("app", 1, &records), 1);
    conversation.send(&Request::new(999, 0, "app").body(secret()).frame(2));
    conversation.reply(&answer(2));

    assert_requests_by(&daemon, &["api_key"], &[("0", 1), ("999", 1)]);
    daemon.wait_for_finding("unexpected_request", |event| event["api_key"] == 999);
    assert_nothing_leaked(daemon);
}
