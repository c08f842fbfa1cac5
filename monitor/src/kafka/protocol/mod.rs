//! The Kafka protocol: its tables, and a bounded decoder for bodies.

mod api;
mod release;

pub use api::ApiKey;
pub use release::Release;

/// What follows a request's client id or a response's correlation id, as far as it was captured.
/// In flexible versions that starts with the header's tagged fields.
///
/// It has no `Debug`, because it can hold records and secrets.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    pub key: ApiKey,
    pub version: i16,
    pub bytes: &'a [u8],
}
