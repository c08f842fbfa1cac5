//! Where bytes come from: the socket filter, or a capture file.

pub mod file;
mod settings;

pub use settings::{Directions, Settings};
