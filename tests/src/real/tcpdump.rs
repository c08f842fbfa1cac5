//! Capture files, recorded as an operator would.

use std::thread::sleep;
use std::time::Duration;

use crate::{Namespace, Process, Scratch};

const FILE: &str = "kafka.cap";

pub struct Tcpdump {
    process: Process,
    folder: Scratch,
}

impl Tcpdump {
    /// Records what matches a filter such as `tcp port 9092`, on every interface.
    pub fn start(host: &Namespace, filter: &str) -> Self {
        let folder = Scratch::new();
        let mut command = host.command("tcpdump");
        command.args(["-i", "any", "-nn", "-s", "0", "-B", "65536"]);
        // Changing its user would clear the signal that ends it with the test.
        command.args(["-Z", "root", "-w", &folder.path(FILE), filter]);
        let mut process = Process::spawn("tcpdump", &mut command);
        process.wait_for_log("listening on");
        Self { process, folder }
    }

    /// Stops, and returns the file's content.
    #[track_caller]
    pub fn finish(mut self) -> Vec<u8> {
        // The kernel hands over a block that is not full only after tcpdump's time-out of 1 s.
        sleep(Duration::from_millis(2500));
        assert!(self.process.stop().success());
        std::fs::read(self.folder.path(FILE)).expect("tcpdump wrote its file")
    }
}
