//! From spans of TCP streams to length-prefixed frames. No sockets, no clock.
#![forbid(unsafe_code)]

mod backlog;
mod budget;
mod conversation;
mod framer;
mod packet;
mod search;
mod sink;
mod span;
mod time;
mod tracker;

pub use budget::{Budget, Lease};
pub use conversation::{Conversation, Limits};
pub use framer::Frame;
pub use packet::Packet;
pub use sink::{Interruption, Loss, Preamble, Sink};
pub use span::{Sender, Span, addresses};
pub use time::{Clock, Nanos};
pub use tracker::Tracker;
