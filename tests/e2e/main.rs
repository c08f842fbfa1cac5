//! End-to-end tests of the `kafkatap` binary, a module for each topic.
//!
//! They need root, so plain `cargo test` skips them. `cargo xtask test [FILTER]` runs them.

mod harness;
mod kernels;
mod real;
mod reporting;
mod scripted;
mod shipping;
mod trace;
