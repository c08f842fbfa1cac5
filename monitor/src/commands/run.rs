//! `kafkatap run`: the daemon.

use std::process::ExitCode;

use crate::config::DaemonFlags;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: DaemonFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.flags.load()?;
    crate::logging::configure(config.log);
    anyhow::ensure!(args.flags.check, "this build cannot capture");
    println!("the configuration is valid");
    Ok(ExitCode::SUCCESS)
}
