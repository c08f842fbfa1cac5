//! From spans of TCP streams to length-prefixed frames. No sockets, no clock.
#![forbid(unsafe_code)]

mod packet;
mod time;

pub use packet::Packet;
pub use time::{Clock, Nanos};
