//! Joins a source of bytes to the stages that read them.

mod live;
mod meters;
mod replay;

use std::time::Duration;

pub use live::Live;
pub use replay::Replay;

use crate::capture::Settings;
use crate::kafka::{Direction, Options, Sessions};

/// How often time is allowed to pass for the stages. Short enough that a request is counted
/// within a second, even if it waits for its body or is folded.
const TICK: Duration = Duration::from_millis(250);

fn sessions(settings: &Settings, only: Option<Direction>) -> Sessions {
    Sessions::new(Options {
        only,
        max_connections: settings.max_connections as usize,
        max_request_bytes: settings.max_request_bytes,
        trusted_proxies: settings.trusted_proxies.clone(),
    })
}
