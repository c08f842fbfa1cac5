//! Bounded counts of what the earlier stages saw.
#![forbid(unsafe_code)]

mod catalogue;
mod health;
mod labels;
mod monitor;
mod recorder;
mod settings;
mod snapshot;
mod table;

pub use monitor::Monitor;
pub use settings::{Rewrite, Settings};
pub use snapshot::{Family, Kind, Series, Snapshot, Value};
