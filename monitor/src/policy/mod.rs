//! From exchanges to findings. No sockets, no clock.
#![forbid(unsafe_code)]

mod finding;
mod settings;

pub use finding::{Finding, FindingKind};
pub use settings::{Action, Rule, Settings, Threshold};
