//! The things that watch traffic, and what their processes cost.

use std::thread::sleep;
use std::time::Duration;

use nix::libc::{BPF_K, BPF_RET, ETH_P_ALL};
use socket2::{Domain, SockFilter, Socket, Type};
use testbed::wire::pin;
use testbed::wire::usage::{Usage, fields, read_each};
use testbed::{Daemon, Namespace, Process, Scratch};

use super::OBSERVER_CORE;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Nothing,
    EmptyFilter,
    Kafkatap,
    Sampled,
    Tcpdump,
    Tshark,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nothing => "no observer",
            Self::EmptyFilter => "empty filter",
            Self::Kafkatap => "kafkatap",
            Self::Sampled => "kafkatap --sample 100",
            Self::Tcpdump => "tcpdump -s 0 -w /dev/null",
            Self::Tshark => "tshark -T fields",
        }
    }
}

/// What tshark is asked for, live and from a file.
pub const TSHARK_FIELDS: &str = "-n -d tcp.port==9092,kafka -T fields -e ip.src -e kafka.api_key -e kafka.api_version -e kafka.client_id";

/// An observer at work, until it is dropped.
#[derive(Default)]
pub struct Observer {
    pub daemon: Option<Daemon>,
    tool: Option<(Process, Scratch)>,
    _socket: Option<Socket>,
    /// With their children.
    process_ids: Vec<u32>,
}

impl Observer {
    pub fn start(kind: Kind, host: &Namespace) -> Self {
        let mut observer = Self::default();
        match kind {
            Kind::Nothing => {}
            Kind::EmptyFilter => observer._socket = Some(host.enter(empty_filter)),
            Kind::Kafkatap => observer.daemon = Some(Daemon::start(host, &[])),
            Kind::Sampled => observer.daemon = Some(Daemon::start(host, &["--sample", "100"])),
            Kind::Tcpdump => {
                observer.tool = Some(tool(
                    host,
                    "tcpdump",
                    "-n -Z root -w /dev/null -B 65536",
                    "listening on",
                ))
            }
            Kind::Tshark => {
                observer.tool = Some(tool(
                    host,
                    "tshark",
                    &format!("{TSHARK_FIELDS} -B 256 -f"),
                    "Capture started",
                ))
            }
        }
        let parent = observer.daemon.as_ref().map(|daemon| &daemon.process);
        if let Some(parent) = parent.or(observer.tool.as_ref().map(|(process, _)| process)) {
            observer.process_ids = family(parent.id());
        }
        observer
            .process_ids
            .iter()
            .copied()
            .for_each(pin_to_observer_core);
        observer
    }

    pub fn cpu(&self) -> Duration {
        self.process_ids.iter().map(|&id| Usage::of(id).cpu).sum()
    }

    /// Only kafkatap has a BPF program whose time the kernel reports.
    pub fn filter_time(&self) -> Option<Duration> {
        let daemon = self.daemon.as_ref()?;
        Some(Usage::of(daemon.process.id()).filter_time)
    }

    /// Waits until it has worked through all that it captured.
    pub fn catch_up(&self) {
        const PAUSE: Duration = Duration::from_millis(300);
        // The kernel hands libpcap a block that is not full only after a second.
        sleep(if self.tool.is_some() {
            3 * PAUSE
        } else {
            Duration::ZERO
        });
        for _ in 0..if self.process_ids.is_empty() { 0 } else { 400 } {
            let before = self.cpu();
            sleep(PAUSE);
            if self.cpu().saturating_sub(before) < PAUSE / 30 {
                break;
            }
        }
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        // SIGKILL would leave tshark's helper running.
        if let Some((process, _)) = &mut self.tool {
            process.stop();
        }
    }
}

pub fn pin_to_observer_core(process_id: u32) {
    let threads = read_each(&format!("/proc/{process_id}/task"), "/status");
    for thread_id in fields(&threads, "Pid:").filter_map(|id| id.parse().ok()) {
        pin(thread_id, OBSERVER_CORE);
    }
}

fn tool(host: &Namespace, program: &str, options: &str, ready: &str) -> (Process, Scratch) {
    let (mut command, folder) = (host.command(program), Scratch::new());
    command
        .args(["-i", "any", "-s", "0"])
        .args(options.split(' '))
        .arg("tcp port 9092");
    let mut process = Process::spawn(program, command.env("TMPDIR", folder.root()));
    process.wait_for_log(ready);
    (process, folder)
}

/// The least that any packet socket costs: a filter that rejects everything at once.
fn empty_filter() -> Socket {
    let everything = i32::from((ETH_P_ALL as u16).to_be());
    let socket = Socket::new(Domain::PACKET, Type::DGRAM, Some(everything.into()))
        .expect("cannot open a packet socket");
    let return_zero = SockFilter::new((BPF_RET | BPF_K) as u16, 0, 0, 0);
    socket
        .attach_filter(&[return_zero])
        .expect("cannot attach a filter");
    socket
}

/// A process and its children.
fn family(parent: u32) -> Vec<u32> {
    let statuses = read_each("/proc", "/status");
    let number = |status, name| {
        fields(std::slice::from_ref(status), name)
            .next()?
            .parse::<u32>()
            .ok()
    };
    let children = statuses
        .iter()
        .filter(|status| number(status, "PPid:") == Some(parent));
    children
        .filter_map(|status| number(status, "Pid:"))
        .chain([parent])
        .collect()
}
