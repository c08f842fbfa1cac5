//! kafkatap, a Kafka traffic monitor.
//!
//! The interface is the `kafkatap` command, and this library exports only its [`main`].
//!
//! Data moves one way through the stages: `capture` yields spans of TCP streams, `stream` cuts
//! them into frames, `kafka` pairs frames into exchanges, `policy` turns those into findings, and
//! `metrics` counts it all.

mod capture;
mod cli;
mod commands;
mod config;
mod events;
mod filter;
mod inventory;
mod kafka;
mod logging;
mod metrics;
mod pipeline;
mod policy;
mod recent;
mod stream;
mod terminal;
mod web;

pub use cli::main;

/// For the project's own tests and fuzz targets. It may change in any release.
#[cfg(feature = "unstable-internals")]
pub mod internals {
    macro_rules! expose {
        ($($stage:ident),*) => {$(
            pub mod $stage {
                pub use crate::$stage::*;
            }
        )*};
    }
    expose!(
        capture, cli, filter, kafka, metrics, pipeline, policy, stream, terminal, web
    );
}
