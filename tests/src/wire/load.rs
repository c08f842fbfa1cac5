//! A client that sends as fast as it is answered.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::frame::{CORRELATION_ID, Request, answer};
use crate::{Namespace, PATIENCE};

/// One connection to a [`ScriptedBroker`](super::ScriptedBroker) that gives its usual replies.
pub struct Client {
    stream: TcpStream,
    next_id: i32,
}

impl Client {
    #[track_caller]
    pub fn connect(from: &Namespace, broker: SocketAddr) -> Self {
        let stream = from.enter(|| TcpStream::connect(broker));
        let stream = stream.unwrap_or_else(|error| panic!("cannot connect to {broker}: {error}"));
        stream.set_nodelay(true).expect("a TCP socket");
        stream.set_read_timeout(Some(PATIENCE)).expect("a socket");
        stream.set_write_timeout(Some(PATIENCE)).expect("a socket");
        Self { stream, next_id: 1 }
    }

    pub fn address(&self) -> SocketAddr {
        self.stream.local_addr().expect("a connected socket")
    }

    /// Sends a request and waits for its answer.
    pub fn call(&mut self, request: &Request) {
        self.pipeline(request, 1, 1);
    }

    /// Sends a request and waits for nothing.
    pub fn send(&mut self, request: &Request) {
        let frame = request.frame(self.take_id());
        self.stream.write_all(&frame).expect("cannot send");
    }

    /// Sends `total` requests, `per_write` at a time, and waits for each write's answers.
    pub fn pipeline(&mut self, request: &Request, total: usize, per_write: usize) {
        let frame = request.frame(0);
        let mut batch = frame.repeat(per_write);
        let mut answers = answer(0).repeat(per_write);
        let answer_length = answers.len() / per_write;
        for sent in (0..total).step_by(per_write) {
            let count = per_write.min(total - sent);
            let batch = &mut batch[..count * frame.len()];
            for request in batch.chunks_exact_mut(frame.len()) {
                request[CORRELATION_ID].copy_from_slice(&self.take_id().to_be_bytes());
            }
            let answers = &mut answers[..count * answer_length];
            self.exchange(batch, answers);
            let last_id = &answers[answers.len() - answer_length..][4..8];
            assert_eq!(last_id, (self.next_id - 1).to_be_bytes());
        }
    }

    /// Sends the requests in a single write, and waits for their answers.
    pub fn call_all(&mut self, requests: impl Iterator<Item = Request>) {
        let frames: Vec<_> = requests.map(|each| each.frame(self.take_id())).collect();
        self.exchange(&frames.concat(), &mut answer(0).repeat(frames.len()));
    }

    fn exchange(&mut self, requests: &[u8], answers: &mut [u8]) {
        self.stream.write_all(requests).expect("cannot send");
        self.stream.read_exact(answers).expect("no answer");
    }

    fn take_id(&mut self) -> i32 {
        self.next_id += 1;
        self.next_id - 1
    }
}

/// Confines the calling thread, and those that it starts, to the `nth` core of this process.
#[track_caller]
pub fn pin_to_core(nth: usize) {
    pin(0, nth);
}

/// Confines a thread to the `nth` core of this process.
#[track_caller]
pub fn pin(thread_id: i32, nth: usize) {
    let allowed = sched_getaffinity(Pid::this()).expect("cannot list the cores");
    let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
    let core = cores.nth(nth).expect("this machine has too few cores");
    let mut only = CpuSet::new();
    only.set(core).expect("the core exists");
    sched_setaffinity(Pid::from_raw(thread_id), &only).expect("cannot pin a thread");
}
