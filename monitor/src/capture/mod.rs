//! Where bytes come from: the socket filter, or a capture file.

pub mod file;
pub mod live;
mod settings;
mod status;

pub use settings::{Directions, Settings};
pub use status::Status;
