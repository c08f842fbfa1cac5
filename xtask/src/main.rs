//! The project's own tasks: `cargo xtask --help`.

mod test;

use std::process::Command;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Check formatting and lints, then run every test.
    Test(test::Arguments),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test(arguments) => test::run(&arguments),
    }
}

/// `cargo` with these space-separated arguments, in the root of the checkout.
fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(testbed::workspace());
    command.args(arguments.split_whitespace());
    command
}
