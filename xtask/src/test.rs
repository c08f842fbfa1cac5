//! `cargo xtask test`.

use anyhow::Result;
use testbed::setup::execute;

use crate::cargo;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the tests whose names contain this.
    filter: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    execute(&mut cargo("build"))?;
    execute(cargo("test --workspace -- --include-ignored").args(&arguments.filter))
}
