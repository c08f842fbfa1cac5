//! Bounded counts of what the earlier stages saw.
#![forbid(unsafe_code)]

mod settings;
mod snapshot;

pub use settings::{Rewrite, Settings};
pub use snapshot::{Family, Kind, Series, Snapshot, Value};
