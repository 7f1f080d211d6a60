//! Every wait is for a condition, with a deadline.

use std::thread;
use std::time::{Duration, Instant};

/// `check` returns what it has seen so far as its error.
#[track_caller]
pub fn until<T>(what: &str, check: impl FnMut() -> Result<T, String>) -> T {
    within(crate::DEADLINE_SECONDS, what, check)
}

#[track_caller]
pub fn within<T>(seconds: u64, what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match check() {
            Ok(value) => return value,
            Err(seen) => assert!(
                Instant::now() < deadline,
                "gave up waiting for {what}; saw:\n{seen}"
            ),
        }
        thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn until_true(what: &str, mut check: impl FnMut() -> bool) {
    until(what, || check().then_some(()).ok_or_else(String::new));
}

/// A step that is made within a tick of the file system's clock after its store counts as a copy.
pub fn await_next_tick() {
    let start = Instant::now();
    until_true("the next tick", || {
        start.elapsed() > Duration::from_millis(15)
    });
}
