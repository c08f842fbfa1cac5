//! From frames to Kafka exchanges. No sockets, no clock.
#![forbid(unsafe_code)]

mod event;
pub mod protocol;

pub use event::{Direction, Endpoints, Header, Request, Response};
