//! Installs what is missing, and says so.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;

/// Announces a step on standard error.
pub fn say(message: &str) {
    eprintln!("==> {message}");
}

/// Runs a command with its output on the terminal.
pub fn execute(command: &mut Command) -> Result<()> {
    let status = command.status();
    let status = status.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}

pub fn is_root() -> bool {
    geteuid().is_root()
}

/// A command that runs as root, through `sudo` if need be.
pub fn as_root(program: impl AsRef<std::ffi::OsStr>) -> Command {
    if is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("sudo");
    command.arg(program);
    command
}

pub fn on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

/// Where downloads are kept between runs: `~/.cache/kafkatap`.
pub fn cache() -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_default().join(".cache");
    let base = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    base.join("kafkatap")
}

/// The cache folder `name`, which `fill` fills unless an earlier call finished doing so. Put
/// versions in the name.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache().join(name);
    let complete = folder.join(".complete");
    fs::create_dir_all(cache())?;
    let lock = File::create(cache().join(format!(".{name}.lock")))?;
    lock.lock()?;
    if !complete.exists() {
        say(&format!("Installing {name} in {}", cache().display()));
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder)?;
        fill(&folder).with_context(|| format!("cannot install {name}"))?;
        File::create(complete)?;
    }
    Ok(folder)
}

/// Installs those of the Debian packages that are missing.
pub fn debian_packages(packages: &[&str]) -> Result<()> {
    ensure!(
        on_path("apt-get"),
        "this needs Debian or a derivative, to install {}",
        packages.join(", ")
    );
    let mut missing = packages.to_vec();
    missing.retain(|package| !is_installed(package));
    if missing.is_empty() {
        return Ok(());
    }
    say(&format!("Installing with apt-get: {}", missing.join(" ")));
    update_package_lists();
    let options = ["-y", "--no-install-recommends"];
    execute(apt_get("install").args(options).args(missing))
}

/// One unreachable source fails the whole update, so what follows must show whether it mattered.
pub(crate) fn update_package_lists() {
    let _ = execute(&mut apt_get("update"));
}

fn apt_get(verb: &str) -> Command {
    let mut command = as_root("env");
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", verb, "-q"]);
    command.args(["-o", "DPkg::Lock::Timeout=600"]);
    command
}

fn is_installed(package: &str) -> bool {
    let query = Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status}", package])
        .output();
    query.is_ok_and(|output| output.stdout.starts_with(b"installed"))
}
