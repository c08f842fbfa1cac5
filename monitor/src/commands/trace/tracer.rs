//! Turns events into output.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::SocketAddr;

use indicatif::ProgressBar;

use super::buffer::Buffer;
use super::line::{Line, Outcome, TopicNames};
use super::process::Processes;
use super::stamps::Stamps;
use super::text::Text;
use super::{Args, Output, json};
use crate::filter::{Evidence, Filter, Message};
use crate::kafka::protocol::Side;
use crate::kafka::{Activity, Connection, Event, Observer, Protocol};
use crate::recent::Recent;
use crate::stream::{Clock, Nanos};
use crate::terminal;

const FLUSH_BYTES: usize = 64 << 10;
/// Requests whose evidence waits for a response. Some never get one.
const MAX_PENDING: usize = 50_000;

/// Client, broker and correlation id.
type Exchange = (SocketAddr, SocketAddr, i32);

fn exchange(message: &Message<'_>) -> Exchange {
    (
        message.endpoints.client,
        message.endpoints.broker,
        message.header.correlation_id,
    )
}

pub struct Tracer {
    filter: Filter,
    /// `None` for JSON.
    text: Option<Text>,
    verbose: bool,
    lines_left: u64,
    clock: Clock,
    stamps: Stamps,
    names: TopicNames,
    pending: Recent<Exchange, Evidence>,
    /// The times of requests shown as unconfirmed, which a late answer reports a second time.
    guesses: Recent<Exchange, Nanos>,
    out: Buffer,
    failure: Option<io::Error>,
    /// What trace could not show since the last warnings, and how often.
    unshown: BTreeMap<Unshown, u64>,
    pub saw_kafka: bool,
    pub processes: Option<Processes>,
    pub progress: ProgressBar,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unshown {
    Loss(&'static str),
    Folded,
    Tls,
}

impl Tracer {
    pub fn new(args: &Args, filter: Filter) -> Self {
        Self {
            filter,
            text: (args.output == Output::Text).then(|| Text::new(terminal::wants_colour())),
            verbose: args.verbose,
            lines_left: args.count.unwrap_or(u64::MAX),
            clock: Clock::default(),
            stamps: Stamps::new(),
            names: TopicNames::new(),
            pending: Recent::new(MAX_PENDING),
            guesses: Recent::new(MAX_PENDING),
            out: Buffer::default(),
            failure: None,
            unshown: BTreeMap::new(),
            saw_kafka: false,
            processes: None,
            progress: ProgressBar::hidden(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.lines_left == 0
    }

    /// A failure ends the trace, and `finish` returns it.
    pub fn flush(&mut self) {
        if self.out.0.is_empty() {
            return;
        }
        let written = self
            .progress
            .suspend(|| io::stdout().write_all(self.out.0.as_bytes()));
        self.out.0.clear();
        if let Err(error) = written {
            self.failure = Some(error);
            self.lines_left = 0;
        }
    }

    /// Says whether there was anything to warn of.
    pub fn warn_of_unshown(&mut self) -> bool {
        let unshown = std::mem::take(&mut self.unshown);
        for (what, count) in &unshown {
            match what {
                Unshown::Loss(reason) => {
                    log::warn!("requests may be missing; losses of type {reason}: {count}")
                }
                Unshown::Folded => {
                    log::warn!("requests not shown, because of --sample or overload: {count}")
                }
                Unshown::Tls => log::warn!("connections not shown, because they use TLS: {count}"),
            }
        }
        !unshown.is_empty()
    }

    pub fn finish(&mut self) -> anyhow::Result<()> {
        self.flush();
        if let Some(error) = self.failure.take() {
            return Err(anyhow::Error::new(error).context("cannot write to standard output"));
        }
        self.warn_of_unshown();
        Ok(())
    }

    fn on_activity(&mut self, connection: &Connection, activity: Activity<'_>) {
        let endpoints = connection.endpoints;
        match activity {
            Activity::Request(request) | Activity::UnconfirmedRequest(request) => {
                let message = Message {
                    side: Side::Request,
                    endpoints,
                    header: request.header,
                    size: request.size,
                    latency: None,
                    unconfirmed: matches!(activity, Activity::UnconfirmedRequest(_)),
                    body: request.body,
                };
                self.on_message(request.time, &message);
            }
            Activity::Response(response) => {
                let message = Message {
                    side: Side::Response,
                    endpoints,
                    header: response.header,
                    size: response.size,
                    latency: Some(response.latency),
                    unconfirmed: false,
                    body: response.body,
                };

                self.on_message(response.time, &message);
            }
            Activity::TopicNamed(id, name) => self.names.learn(id, name.as_bytes()),
            Activity::Folded { requests, .. } => self.miss(Unshown::Folded, requests),
            Activity::Classified { .. } if connection.protocol == Protocol::Tls => {
                self.miss(Unshown::Tls, 1)
            }
            Activity::Closed => self
                .processes
                .iter_mut()
                .for_each(|known| known.forget(endpoints)),
            _ => {}
        }
    }

    fn on_message(&mut self, time: Nanos, message: &Message<'_>) {
        self.saw_kafka = true;
        if self.is_done() || !self.matches(message) {
            return;
        }
        if message.unconfirmed {
            self.guesses.insert(exchange(message), time);
        } else if message.side == Side::Request
            && self.guesses.peek(&exchange(message)) == Some(&time)
        {
            return;
        }
        let process = self
            .processes
            .as_mut()
            .and_then(|known| known.find(message.endpoints));
        let line = Line {
            stamp: self.stamps.get(self.clock.wall(time), message.endpoints),
            message,
            outcome: Outcome::read(message),
            process: process.as_deref(),
            names: &self.names,
        };
        match &mut self.text {
            Some(text) => text.write(&mut self.out, &line, self.verbose),
            None => json::write(&mut self.out, &line, self.verbose),
        }
        self.lines_left -= 1;
        if self.out.0.len() >= FLUSH_BYTES {
            self.flush();
        }
    }

    fn matches(&mut self, message: &Message<'_>) -> bool {
        let mut evidence = Evidence::default();
        if self.filter.reads_bodies() {
            let key = exchange(message);
            if message.side == Side::Response {
                evidence = self.pending.remove(&key).unwrap_or_default();
            }
            self.filter
                .examine_body(message, |id| self.names.get(id), &mut evidence);
            if message.side == Side::Request {
                self.pending.insert(key, evidence);
            }
        }
        self.filter.matches(message, evidence)
    }

    fn miss(&mut self, what: Unshown, count: u64) {
        if count > 0 {
            let total = self.unshown.entry(what).or_default();
            *total = total.saturating_add(count);
        }
    }
}

impl Observer for Tracer {
    #[inline]
    fn on_event(&mut self, event: Event<'_>) {
        match event {
            Event::Tick { clock, .. } => self.clock = clock,
            Event::Loss(loss, count) => self.miss(Unshown::Loss(loss.into()), count),
            Event::Status(_) | Event::End => {}
            Event::On(connection, _, activity) => self.on_activity(connection, activity),
        }
    }
}
