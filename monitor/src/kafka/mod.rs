//! From frames to Kafka exchanges. No sockets, no clock.
#![forbid(unsafe_code)]

mod client_id;
mod connection;
mod event;
mod names;
pub mod protocol;
mod session;
mod sessions;
mod text;
mod twins;

pub use client_id::ClientId;
pub use connection::{Connection, Direction, Endpoints, Identity, Protocol, Software};
pub use event::{
    Activity, ApiRange, Event, Foreign, Header, Observer, Request, Response, Silence, Status,
};
pub use session::login::{Handshake, Login, LoginResult};
pub use session::tls::{TlsHandshake, TlsResult};
pub use sessions::{Advice, Folded, Locator, Options, Sessions};
pub use text::Text;
