//! Kafka releases, and the requests that each accepts.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release([u8; 3]);
