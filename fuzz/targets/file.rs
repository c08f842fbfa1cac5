//! Any bytes as a capture file, through to metrics and findings. The fixtures are its seeds.
#![no_main]

use std::io::Write;
use std::ops::ControlFlow;

use kafkatap::internals::capture::file::{Files, Step};
use kafkatap_fuzz::Daemon;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let Ok(files) = Files::open(&[file.path().into()], &[9092]) else {
        return;
    };
    let mut daemon = Daemon::default();
    let summary = files.read(|step| {
        if let Step::Packet(packet) = step {
            assert!(packet.payload.len() <= packet.length as usize);
            daemon.packet(packet);
        }
        ControlFlow::Continue(())
    });
    if let Ok(summary) = summary {
        summary.warnings();
        summary.explain_silence();
    }
    daemon.finish();
});
