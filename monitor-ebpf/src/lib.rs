//! What the socket filter and the daemon share: the records that pass between them, and the
//! logic that follows frames through a TCP stream, which is therefore tested on the host too.
#![no_std]
#![forbid(unsafe_code)]

mod connection;
mod fold;
mod head;
mod records;
mod walk;

pub use connection::{Connection, Segment, Verdict, widen};
pub use fold::{Fold, FoldKey, Folding, Offered, client_mark};
pub use head::{HEAD_LEN, Head, RESPONSE_HEAD_LEN};
pub use records::{
    CHUNK_LEN, Config, Counter, Flow, Hint, MAX_KEPT, METERS, PortSet, SpanFlags, SpanHeader, tcp,
};
pub use walk::{Extent, Pressure, Tap, Walk};
