//! What the Kafka stage tells the later ones.

use std::net::SocketAddr;
use std::time::Duration;

use super::protocol::{ApiKey, Body};
use crate::stream::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// The broker is this host or one of its containers, or the source is a file.
    In,
    Out,
}

/// The two ends of a connection, as they are before source NAT and after destination NAT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoints {
    pub client: SocketAddr,
    pub broker: SocketAddr,
    pub direction: Direction,
}

/// A request's header.
#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    pub key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    /// Empty when null. Invalid UTF-8 is replaced; control characters are not.
    pub client_id: &'a str,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub time: Nanos,
    pub header: Header<'a>,
    /// The size that the frame declares, which leaves out its own four bytes.
    pub size: u32,
    pub body: Body<'a>,
}

#[derive(Clone, Copy)]
pub struct Response<'a> {
    pub time: Nanos,
    /// The header of the request that this answers.
    pub header: Header<'a>,
    pub size: u32,
    /// From the first byte of the request to the first byte of the response.
    pub latency: Duration,
    pub body: Body<'a>,
}
