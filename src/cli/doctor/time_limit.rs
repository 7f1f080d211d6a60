//! A time limit for a check.

use std::thread;
use std::time::Duration;

use anyhow::Result;

const DESKTOP_TIMEOUT: Duration = Duration::from_secs(3);

/// A desktop can hang, and we must not.
pub fn within_time<T: Send + 'static>(
    ask: impl FnOnce() -> Result<T> + Send + 'static,
) -> Option<T> {
    let (done, answer) = crossbeam_channel::bounded(1);
    thread::spawn(move || done.send(ask()).is_ok());
    answer.recv_timeout(DESKTOP_TIMEOUT).ok()?.ok()
}
