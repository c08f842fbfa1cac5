//! Where bytes come from: the socket filter, or a capture file.

mod settings;

pub use settings::{Directions, Settings};
