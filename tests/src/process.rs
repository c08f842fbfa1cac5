//! Child processes that cannot outlive their test.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::{mem, thread};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{Scratch, wait_for};

const LOG: &str = "log";
const FIRST_LINES_SHOWN: usize = 10;
const LAST_LINES_SHOWN: usize = 60;

/// Runs a short command to its end and returns its standard output. Panics if it fails.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    let status = output.status;
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    stdout
}

/// A child that is killed when this is dropped or this program dies. Both of its outputs go to a
/// log, which is shown if the test fails.
pub struct Process {
    name: String,
    child: Child,
    folder: Scratch,
}

impl Process {
    #[track_caller]
    pub fn spawn(name: &str, command: &mut Command) -> Self {
        let folder = Scratch::new();
        let log = File::create(folder.path(LOG)).expect("cannot create a log");
        // Ctrl-C then reaches only this program, which decides how its children end.
        command.process_group(0);
        command.stdin(Stdio::piped());
        command.stdout(log.try_clone().expect("cannot share the log"));
        command.stderr(log);
        #[expect(unsafe_code, reason = "std has no safe way to set the signal")]
        // SAFETY: the closure makes one system call and does not allocate.
        unsafe {
            command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?));
        }
        let child = spawn_from_lasting_thread(mem::replace(command, Command::new("false")))
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self {
            name: name.to_owned(),
            child,
            folder,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        self.folder.read(LOG)
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id().cast_signed()), signal)
            .unwrap_or_else(|error| panic!("cannot signal {}: {error}", self.name));
    }

    /// Writes a line to the child's standard input.
    #[track_caller]
    pub fn send_line(&mut self, line: &str) {
        let input = self.child.stdin.as_mut().expect("the input is open");
        writeln!(input, "{line}").unwrap_or_else(|error| panic!("{}: {error}", self.name));
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Like [`wait_for`], but fails at once if the child ends first.
    #[track_caller]
    pub fn wait_for<T>(
        &mut self,
        what: &str,
        mut probe: impl FnMut(&Self) -> Result<T, String>,
    ) -> T {
        wait_for(&format!("{what} ({})", self.name), || {
            let ended = self.child.try_wait().expect("the child is ours");
            match (probe(self), ended) {
                (Err(_), Some(status)) => panic!("{} ended before {what}: {status}", self.name),
                (result, _) => result,
            }
        })
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        self.wait_for(&format!("{text:?} in the log"), |process| {
            let found = process.log().contains(text);
            found.then_some(()).ok_or_else(|| "not there".to_owned())
        });
    }

    /// Closes the child's input and waits for it to end.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        self.child.stdin = None;
        wait_for(&format!("{} to end", self.name), || {
            let status = self.child.try_wait().expect("the child is ours");
            status.ok_or_else(|| "still running".to_owned())
        })
    }

    /// Waits for the child to succeed, and returns its log.
    #[track_caller]
    pub fn finish(mut self) -> String {
        let status = self.wait();
        assert!(status.success(), "{}: {status}", self.name);
        self.log()
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        if self.is_running() {
            self.signal(Signal::SIGTERM);
        }
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.log();
            let mut lines: Vec<&str> = log.lines().collect();
            lines.dedup();
            if lines.len() > FIRST_LINES_SHOWN + LAST_LINES_SHOWN {
                lines.splice(FIRST_LINES_SHOWN..lines.len() - LAST_LINES_SHOWN, ["[...]"]);
            }
            eprintln!("---- the log of {} ----\n{}", self.name, lines.join("\n"));
        }
    }
}

/// The parent-death signal fires when the spawning *thread* ends, and a shared broker outlives
/// the thread of the test that started it.
fn spawn_from_lasting_thread(command: Command) -> io::Result<Child> {
    type Job = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, reply) in jobs {
                let _ = reply.send(command.spawn());
            }
        });
        sender
    });
    let (reply, result) = mpsc::channel();
    SPAWNER.send((command, reply)).expect("the spawner lives");
    result.recv().expect("the spawner lives")
}
