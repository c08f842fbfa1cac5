//! kafkatap, a Kafka traffic monitor.
//!
//! Data moves one way through the stages: [`capture`] yields spans of TCP streams, [`stream`]
//! cuts them into frames, [`kafka`] pairs frames into exchanges, [`policy`] turns those into
//! findings, and [`metrics`] counts it all.
//!
//! The stable interface is the `kafkatap` command. These modules are public only for the
//! project's own fuzz targets and tools, and may change in any release.

#[doc(hidden)]
pub mod capture;
#[doc(hidden)]
pub mod filter;
#[doc(hidden)]
pub mod inventory;
#[doc(hidden)]
pub mod kafka;
#[doc(hidden)]
pub mod metrics;
#[doc(hidden)]
pub mod pipeline;
#[doc(hidden)]
pub mod policy;
mod recent;
#[doc(hidden)]
pub mod stream;
#[doc(hidden)]
pub mod terminal;

#[doc(hidden)]
pub mod cli;
mod commands;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod events;
#[doc(hidden)]
pub mod logging;
#[doc(hidden)]
pub mod web;
