//! Judgements that depend on what happens on other connections.

use std::net::SocketAddr;

use kafkatap::metrics::Monitor;
use kafkatap::pipeline::Replay;
use kafkatap::policy::FindingKind;
use kafkatap::stream::{Nanos, Packet};
use kafkatap_ebpf::tcp;

use crate::traffic::{BROKER, CLIENT, total};

const HEARTBEAT: &[u8] = b"\0\0\0\x0b\0\x0c\0\x01\0\0\0\x01\0\x01a";
const METADATA: &[u8] = b"\0\0\0\x0b\0\x03\0\x0d\0\0\0\x01\0\x01b";
const ANSWER: &[u8] = b"\0\0\0\x04\0\0\0\x01";

/// A broker and three connections to it.
struct Scene {
    replay: Replay,
    monitor: Monitor,
    seqs: [[u32; 2]; 3],
}

impl Scene {
    fn new() -> Self {
        let mut scene = Self {
            replay: Replay::new(&Default::default()),
            monitor: crate::monitor(),
            seqs: [[100, 200], [300, 400], [500, 600]],
        };
        for connection in 0..3 {
            scene.send(0, connection, CLIENT, tcp::SYN, b"");
            scene.send(0, connection, BROKER, tcp::SYN | tcp::ACK, b"");
        }
        scene
    }

    fn send(&mut self, millis: u64, connection: usize, side: usize, flags: u8, payload: &[u8]) {
        let client = SocketAddr::from(([10, 0, 0, 2], 40_000 + connection as u16));
        let (ends, seqs) = (
            [client, ([10, 0, 0, 1], 9092).into()],
            &mut self.seqs[connection],
        );
        let packet = Packet {
            time: Nanos(millis * 1_000_000),
            vantage: 0,
            source: ends[side],
            destination: ends[1 - side],
            seq: seqs[side],
            ack: seqs[1 - side],
            flags,
            length: payload.len() as u32,
            payload,
        };
        seqs[side] += packet.length + u32::from(flags & tcp::SYN != 0);
        self.replay.packet(packet, &mut self.monitor);
    }

    fn heartbeat(&mut self, millis: u64, connection: usize) {
        self.send(millis, connection, CLIENT, tcp::ACK, HEARTBEAT);
        self.send(millis, connection, BROKER, tcp::ACK, ANSWER);
    }

    /// The broker closes the first connection on a request that it has never been seen to answer.
    fn close_on_metadata(&mut self, millis: u64) {
        self.send(millis, 0, CLIENT, tcp::ACK, METADATA);
        self.hang_up(millis, 0);
    }

    fn hang_up(&mut self, millis: u64, connection: usize) {
        self.send(millis, connection, BROKER, tcp::FIN | tcp::ACK, b"");
    }

    fn findings(mut self) -> Vec<FindingKind> {
        self.replay.finish(&mut self.monitor);
        assert_eq!(total(&self.monitor, "unanswered_requests_total"), 1);
        let findings = self.monitor.take_findings();
        findings.iter().map(|finding| finding.finding).collect()
    }
}

#[test]
fn a_close_that_spares_other_connections_is_a_finding() {
    let mut scene = Scene::new();
    scene.heartbeat(100, 1);
    scene.close_on_metadata(5000);
    assert_eq!(scene.findings(), [FindingKind::UnansweredRequest]);
}

#[test]
fn a_shutdown_is_no_finding() {
    let mut scene = Scene::new();
    scene.heartbeat(100, 1);
    scene.close_on_metadata(5000);
    scene.hang_up(5030, 1);
    assert_eq!(scene.findings(), []);
}

#[test]
fn an_idle_connection_that_times_out_just_then_hides_no_finding() {
    let mut scene = Scene::new();
    scene.heartbeat(100, 1);
    scene.close_on_metadata(5000);
    scene.hang_up(5030, 1);
    scene.heartbeat(5600, 2);
    assert_eq!(scene.findings(), [FindingKind::UnansweredRequest]);
}
