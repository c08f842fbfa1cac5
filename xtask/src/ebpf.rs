//! `cargo xtask build-ebpf`: builds the kernel object that is committed in `monitor/bpf`.

#[path = "../../monitor/bpf/digest.rs"]
mod digest;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use testbed::setup::{cached, debian_packages, execute, on_path, say};
use testbed::workspace;

use crate::cargo;

/// The object is reproducible with one compiler only, and the linker's LLVM must be that one's.
const RUST: &str = "1.95.0";
const LLVM: &str = "22";
const LINKER: &str = "0.13.0";

const PROGRAM: &str = "--locked --release --package kafkatap-ebpf --features program --bin filter \
                       --target bpfel-unknown-none -Z build-std=core";

#[derive(clap::Args)]
pub struct Arguments {
    /// Change nothing: lint the kernel program, and fail unless the committed object is the same.
    #[arg(long)]
    pub check: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tools = Tools::install()?;
    let target = workspace().join("target/ebpf");
    say("Building the kernel object");
    execute(&mut tools.cargo("build", &target))?;
    let stripped = target.join("filter.o");
    execute(
        Command::new(llvm_bin().join("llvm-objcopy"))
            .arg("--strip-debug")
            .arg(target.join("bpfel-unknown-none/release/filter"))
            .arg(&stripped),
    )?;

    let object = workspace().join("monitor/bpf/filter.o");
    if arguments.check {
        execute(
            tools
                .cargo("clippy", &target)
                .args(["--", "-D", "warnings"]),
        )?;
        ensure!(
            fs::read(&stripped)? == fs::read(&object)?,
            "monitor/bpf/filter.o differs from a fresh build; run `cargo xtask build-ebpf`"
        );
        say("The committed kernel object is the same as a fresh build");
    } else {
        fs::write(&object, fs::read(&stripped)?)?;
        let digest = digest::digest(&object, &workspace().join("monitor-ebpf"))?;
        fs::write(object.with_extension("sha256"), digest)?;
        say("Wrote monitor/bpf/filter.o");
    }
    Ok(())
}

struct Tools {
    linker: PathBuf,
    /// The source of `core`.
    library: PathBuf,
    crates: PathBuf,
}

impl Tools {
    fn install() -> Result<Self> {
        let version = rustc("--version")?;
        ensure!(
            version.contains(RUST),
            "the kernel object is built with Rust {RUST}, not {version}; \
             run `cargo +{RUST} xtask` instead"
        );
        debian_packages(&[
            &format!("llvm-{LLVM}-dev"),
            &format!("libpolly-{LLVM}-dev"),
            "libzstd-dev",
        ])?;
        let linker = cached(&format!("bpf-linker-{LINKER}"), |folder| {
            let path = env::var_os("PATH").unwrap_or_default();
            let path = env::join_paths([llvm_bin()].into_iter().chain(env::split_paths(&path)))?;
            let mut install = cargo(&format!(
                "install bpf-linker@{LINKER} --locked --no-default-features --features llvm-{LLVM}"
            ));
            // LLVM does the linker's work, so optimising it would only make this slower.
            install
                .arg("--debug")
                .env("CARGO_PROFILE_DEV_DEBUG", "false");
            execute(install.arg("--root").arg(folder).env("PATH", path))
        })?;
        Ok(Self {
            linker: linker.join("bin/bpf-linker"),
            library: install_library()?,
            crates: crates_folder()?,
        })
    }

    fn cargo(&self, verb: &str, target: &Path) -> Command {
        // Paths end up in the object, so give it the same ones on every machine.
        let flags = [
            "--cfg=bpf_target_arch=\"x86_64\"".to_owned(),
            "-Cdebuginfo=2".to_owned(),
            "-Clink-arg=--btf".to_owned(),
            // Otherwise every zeroed struct is a call to a `memset` that loops over bytes.
            "-Clink-arg=--disable-expand-memcpy-in-order".to_owned(),
            format!("-Clinker={}", self.linker.display()),
            format!("--remap-path-prefix={}=kafkatap", workspace().display()),
            format!("--remap-path-prefix={}=crates", self.crates.display()),
            format!("--remap-path-prefix={}=library", self.library.display()),
        ];
        let mut command = cargo(&format!("{verb} {PROGRAM}"));
        command
            .env("CARGO_TARGET_DIR", target)
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env("CARGO_PROFILE_RELEASE_STRIP", "none")
            .env("CARGO_PROFILE_RELEASE_LTO", "false")
            .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.library);
        command
    }
}

fn llvm_bin() -> PathBuf {
    format!("/usr/lib/llvm-{LLVM}/bin").into()
}

fn rustc(argument: &str) -> Result<String> {
    let output = Command::new("rustc").arg(argument).output()?;
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// The folder into which cargo unpacks crates.
fn crates_folder() -> Result<PathBuf> {
    let metadata = cargo("metadata --locked --format-version 1 --all-features").output()?;
    let metadata: serde_json::Value = serde_json::from_slice(&metadata.stdout)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    packages
        .filter(|package| package["name"] == "aya-ebpf")
        .find_map(|package| {
            Path::new(package["manifest_path"].as_str()?)
                .ancestors()
                .nth(2)
        })
        .map(Path::to_owned)
        .context("cargo does not list aya-ebpf")
}

/// Takes the source of `core` from rustup, or from conda-forge where rustup cannot download.
fn install_library() -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let library = Path::new(&rustc("--print=sysroot")?).join(LIBRARY);
    if library.exists() {
        return Ok(library);
    }
    say("Installing the rust-src component");
    let added = execute(Command::new("rustup").args(["component", "add", "rust-src"]));
    if added.is_ok() || !on_path("micromamba") {
        return added.map(|()| library);
    }
    let folder = cached(&format!("rust-src-{RUST}"), |folder| {
        let mut create = Command::new("micromamba");
        create.args(["create", "-y", "-c", "conda-forge", "--no-deps", "-p"]);
        execute(
            create
                .arg(folder.join("env"))
                .arg(format!("rust-src={RUST}")),
        )
    })?;
    Ok(folder.join("env").join(LIBRARY))
}
