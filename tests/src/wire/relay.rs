//! A link that delivers packets out of order.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};

/// Carries packets between two tun devices, and lets others overtake one in ten.
pub struct Relay {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<io::Result<()>>>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    overtakings: AtomicU64,
}

impl Relay {
    pub(super) fn start(one: File, other: File) -> Self {
        let (one, other) = (Arc::new(one), Arc::new(other));
        let shared = Arc::new(Shared::default());
        let threads = [(one.clone(), other.clone()), (other, one)].map(|(from, to)| {
            let shared = shared.clone();
            thread::spawn(move || carry(&from, &to, &shared))
        });
        Self {
            shared,
            threads: threads.into(),
        }
    }

    /// How many packets have passed an earlier one.
    pub fn overtakings(&self) -> u64 {
        self.shared.overtakings.load(Ordering::Relaxed)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.stop.store(true, Ordering::Relaxed);
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

fn carry(mut from: &File, mut to: &File, shared: &Shared) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut buffer = [0; 2048];
    let mut held: Option<Vec<u8>> = None;
    while !shared.stop.load(Ordering::Relaxed) {
        let milliseconds: u8 = if held.is_some() { 1 } else { 50 };
        let readable = PollFd::new(from.as_fd(), PollFlags::POLLIN);
        if poll(&mut [readable], milliseconds) == Ok(1) {
            let length = from.read(&mut buffer)?;
            if held.is_none() && random.u8(..10) == 0 {
                held = Some(buffer[..length].to_vec());
                continue;
            }
            to.write_all(&buffer[..length])?;
            if held.is_some() {
                shared.overtakings.fetch_add(1, Ordering::Relaxed);
                if random.bool() {
                    continue;
                }
            }
        }
        if let Some(packet) = held.take() {
            to.write_all(&packet)?;
        }
    }
    Ok(())
}

/// Creates the device `tun0` in the calling thread's namespace. It lasts as long as the file.
#[expect(unsafe_code, reason = "only an ioctl creates a tun device")]
pub(super) fn open_tun() -> File {
    let device = File::options().read(true).write(true).open("/dev/net/tun");
    let device = device.expect("cannot open /dev/net/tun");
    // SAFETY: `ifreq` is plain data, for which all zeros are valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_ifru.ifru_flags = (libc::IFF_TUN | libc::IFF_NO_PI) as libc::c_short;
    // SAFETY: TUNSETIFF reads and writes one `ifreq`, which outlives the call.
    let result = unsafe { libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, &raw mut request) };
    Errno::result(result).expect("cannot create a tun device");
    device
}
