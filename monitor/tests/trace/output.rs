//! What trace shows, and what it never shows.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::process::Stdio;

use nix::poll::{PollFd, PollFlags, poll};
use serde_json::json;

use crate::{Run, command, file, fixture, pcap, trace};

/// The 0.9 incident, with the 13 bytes of its sender's client id replaced.
fn incident_from(client_id: &[u8; 13]) -> Vec<u8> {
    let mut capture = fixture("incident-0.9.pcap");
    let at = capture
        .windows(13)
        .position(|bytes| bytes == b"new-analytics")
        .unwrap();
    capture[at..at + 13].copy_from_slice(client_id);
    capture
}

#[test]
fn a_filter_names_the_sender_of_the_incident() {
    let run = trace(&fixture("incident-0.9.pcap"), &["kafka.api_key == 18"]);
    let [line] = run.lines()[..] else {
        panic!("{}", run.stdout)
    };
    for part in [
        "10.0.0.66:49154",
        "-> 10.0.0.11:9092",
        "ApiVersions v3",
        "new-analytics",
        "librdkafka",
    ] {
        assert!(line.contains(part), "{line}");
    }
    assert_eq!(run.stderr, "");
}

#[test]
fn verbose_shows_the_offsets_of_a_fetch() {
    let capture = fixture("fetch-two-partitions.pcap");
    let arguments = [
        "--verbose",
        "--count",
        "2",
        "kafka.api_key == Fetch and kafka.topic_name == orders",
    ];
    let lines = trace(&capture, &[&arguments[..], &["--output", "json"]].concat()).json();
    for (partition, offset) in [(0, 7), (1, 13)] {
        let [asked, given] = [0, 1].map(|line| {
            let topic = &lines[line]["body"]["topics"][0];
            assert_eq!(topic["topic"], "orders");
            topic["partitions"]
                .as_array()
                .unwrap()
                .iter()
                .find(|p| p["partition"] == partition)
                .unwrap()
        });
        assert_eq!([&asked["offset"], &asked["max_bytes"]], [offset, 1 << 20]);
        assert_eq!(
            [&given["error"], &given["high_watermark"]],
            [&json!("NONE"), &json!(20)]
        );
        assert!(given["records"]["first_offset"].as_i64().unwrap() <= offset);
        assert!(given["records"]["size"].as_i64().unwrap() > 61);

        let text = trace(&capture, &arguments).stdout;
        let shown = |line: &str| {
            line.contains(&format!("partition={partition} "))
                && line.contains(&format!(" offset={offset} "))
        };
        assert!(text.lines().any(shown), "{text}");
    }
}

#[test]
fn json_has_the_documented_fields() {
    let lines = trace(
        &fixture("incident-0.9.pcap"),
        &["--output", "json", "kafka.api_key == Produce"],
    )
    .json();
    let [request, response] = [&lines[0], &lines[1]];
    for (line, kind) in [(request, "request"), (response, "response")] {
        let expected = json!({"kind": kind, "broker": "10.0.0.11:9092", "api_key": 0, "api": "Produce", "api_version": 1, "client_id": "billing"});
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(name, value)| assert_eq!(&line[name], value));
        assert!(line["client"].as_str().unwrap().starts_with("10.0.0.100:"));
    }
    let time = |line: &serde_json::Value| {
        humantime::parse_rfc3339(line["time"].as_str().unwrap()).unwrap()
    };
    let latency = time(response)
        .duration_since(time(request))
        .unwrap()
        .as_secs_f64();
    assert!((response["latency_seconds"].as_f64().unwrap() - latency).abs() < 1e-9);
    assert_eq!(response["errors"], json!([]));
}

#[test]
fn records_and_secrets_are_never_shown() {
    let secrets = [
        "throwaway-password-marker",
        "wrong-secret-marker",
        "Bearer ",
        ",p=",
        "a record",
    ];
    let mut planted = Vec::new();
    for name in [
        "sasl-logins.pcap",
        "sasl-handshake-v0.pcap",
        "fetch-two-partitions.pcap",
    ] {
        let capture = fixture(name);
        planted.extend(
            secrets
                .iter()
                .filter(|secret| String::from_utf8_lossy(&capture).contains(**secret)),
        );
        let packets = pcap::datagrams(&capture);
        // A capture can start anywhere in a login.
        for start in 0..packets.len().min(40) {
            let output = ["text", "json"][start % 2];
            let arguments = [
                "--port=9092,9093",
                "--verbose",
                "--log.level=trace",
                "--output",
                output,
            ];
            let run = trace(&pcap::raw(&packets[start..]), &arguments);
            assert!(start > 0 || !run.lines().is_empty());
            for secret in secrets {
                assert!(
                    !run.stdout.contains(secret) && !run.stderr.contains(secret),
                    "{name} from {start}"
                );
            }
        }
    }
    assert!(secrets.iter().all(|secret| planted.contains(&secret)));
}

#[test]
fn a_client_id_cannot_act_on_the_terminal() {
    let client_id = "\x1b[2J\n\"\\\u{9b}\u{202e}x";
    let capture = incident_from(client_id.as_bytes().try_into().unwrap());
    let text = trace(&capture, &["kafka.api_key == 18"]);
    assert!(
        text.stdout.contains(r#""\u{1b}[2J\n\"\\\u{9b}\u{202e}x""#),
        "{}",
        text.stdout
    );
    let json = trace(&capture, &["--output", "json", "kafka.api_key == 18"]);
    assert_eq!(json.json()[0]["client_id"], client_id);
    assert!(
        json.stdout
            .trim_end()
            .bytes()
            .all(|byte| (b' '..=b'~').contains(&byte))
    );
}

#[test]
fn an_unanswered_request_on_a_joined_stream_is_marked() {
    let mut packets = pcap::datagrams(&fixture("incident-0.9.pcap"));
    packets.retain(|packet| {
        packet
            .bytes
            .windows(13)
            .any(|bytes| bytes == b"new-analytics")
    });
    let lines = trace(&pcap::raw(&packets), &["--output", "json"]).json();
    let shown: Vec<_> = lines
        .iter()
        .map(|line| (&line["client_id"], &line["unconfirmed"]))
        .collect();
    assert_eq!(shown, [(&json!("new-analytics"), &json!(true))]);
    assert!(
        trace(&pcap::raw(&packets), &["kafka.unconfirmed"])
            .stdout
            .contains(" unconfirmed")
    );
}

#[test]
fn a_request_that_is_confirmed_late_is_shown_once() {
    let mut packets = pcap::datagrams(&fixture("incident-0.9.pcap"));
    let request = packets
        .iter()
        .position(|packet| packet.bytes.windows(7).any(|bytes| bytes == b"billing"))
        .unwrap();
    packets.drain(..request);
    packets[1..]
        .iter_mut()
        .for_each(|packet| packet.nanos += 3_000_000_000);
    let lines = trace(&pcap::raw(&packets), &["--output", "json", "--count", "2"]).json();
    assert_eq!(
        (&lines[0]["unconfirmed"], &lines[1]["kind"]),
        (&json!(true), &json!("response"))
    );
}

#[test]
fn responses_match_on_their_requests_fields() {
    let capture = fixture("all-clients.pcap");
    let filter = "kafka.api_key == JoinGroup and kafka.consumer_group and kafka.error != 0";
    let lines = trace(&capture, &["--output", "json", filter]).json();
    assert!(!lines.is_empty());
    assert!(
        lines
            .iter()
            .all(|line| line["errors"] == json!(["MEMBER_ID_REQUIRED"]))
    );
}

#[test]
fn columns_line_up_and_have_colour_only_on_request() {
    let capture = file(&fixture("incident-0.9.pcap"));
    let plain = Run::of(command().arg("--read").arg(capture.path()));
    let columns = |line: &str| ["10.0.0.11", "#", " B "].map(|part| line.find(part).unwrap());
    assert!(
        plain
            .lines()
            .iter()
            .all(|line| columns(line) == columns(plain.lines()[0]))
    );
    let coloured = Run::of(
        command()
            .arg("--read")
            .arg(capture.path())
            .env("CLICOLOR_FORCE", "1"),
    );
    assert!(coloured.stdout.contains('\x1b') && !plain.stdout.contains('\x1b'));
}

#[test]
fn count_and_duration_end_the_trace() {
    let mut packets = pcap::datagrams(&fixture("all-clients.pcap"));
    let first_part = trace(&pcap::raw(&packets[..200]), &[]);
    packets[200..]
        .iter_mut()
        .for_each(|packet| packet.nanos += 7200 * 1_000_000_000);
    let capture = pcap::raw(&packets);
    assert_eq!(
        trace(&capture, &["--duration", "1h"]).lines(),
        first_part.lines()
    );
    assert_eq!(
        trace(&capture, &["--count", "3"]).lines(),
        first_part.lines()[..3]
    );
}

#[test]
fn a_pipe_is_traced_as_it_fills_until_the_reader_leaves() {
    let packets = pcap::datagrams(&fixture("all-clients.pcap"));
    let (reader, output) = std::io::pipe().unwrap();
    let mut child = command()
        .args(["--read", "-"])
        .stdin(Stdio::piped())
        .stdout(output.try_clone().unwrap())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(&pcap::raw(&packets[..20])).unwrap();
    let mut line = String::new();
    BufReader::new(reader).read_line(&mut line).unwrap();
    assert!(line.contains("ApiVersions"), "{line}");
    // A child that another test is starting may still hold a copy of the reader's end.
    let unread = PollFd::new(output.as_fd(), PollFlags::empty());
    assert_eq!(poll(&mut [unread], 60_000_u16), Ok(1));

    // The input stays open and goes quiet, so only the reader's leaving can end the trace.
    let _ = input.write_all(&pcap::raw(&packets[20..40])[24..]);
    let has_ended = (0..600).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        child.try_wait().unwrap().is_some()
    });
    drop(input);
    let run = Run::from(child.wait_with_output().unwrap());
    assert!(has_ended);
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
}

#[test]
fn a_file_is_not_taken_for_a_filter() {
    let run = trace(&fixture("incident-0.9.pcap"), &["missing.pcap"]);
    assert_eq!(run.says("cannot open missing.pcap").status, 1);
    // The interface does not exist, so that a mistake here cannot start a capture.
    let run = Run::of(command().args(["--interface", "absent0", "kafka.cap"]));
    assert_eq!(run.says("use `--read kafka.cap`").status, 2);
}

#[test]
fn a_mistake_in_the_filter_is_bad_usage() {
    let run = trace(&fixture("incident-0.9.pcap"), &["kafka.apikey", "==", "18"]);
    run.says("did you mean `kafka.api_key`?\n  kafka.apikey == 18\n  ^^^^^^^^^^^^\n");
    assert_eq!((run.status, run.stdout.as_str()), (2, ""));
}
