//! Waiting for conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything may take on a loaded machine before a test gives up.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` yields a value. On time-out, its last error says what it saw instead.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > PATIENCE => {
                panic!("gave up after {PATIENCE:?} waiting for {what}: {seen}")
            }
            // Quick conditions are noticed quickly, and slow ones cost little.
            Err(_) => sleep(
                (start.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_millis(400)),
            ),
        }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || {
        condition().then_some(()).ok_or_else(|| "not so".to_owned())
    });
}
