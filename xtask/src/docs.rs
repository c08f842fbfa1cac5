//! `cargo xtask docs`: the parts of the manual that follow from the code.

use std::process::Command;

use anyhow::Result;
use testbed::setup::execute;

use crate::{cargo, target_folder};

#[derive(clap::Args)]
pub struct Arguments {
    /// Change nothing, and fail if a reference is stale.
    #[arg(long)]
    check: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    execute(generator()?.arg(if arguments.check { "check" } else { "write" }))
}

/// Builds monitor/examples/manual.rs. With `--workspace` it shares the tests' dependencies.
pub fn generator() -> Result<Command> {
    execute(&mut cargo("build --locked --workspace --example manual"))?;
    Ok(Command::new(target_folder().join("debug/examples/manual")))
}
