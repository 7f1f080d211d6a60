//! How long we go on with a database that cannot be read at once.

use std::time::{Duration, Instant};

use crate::sqlite::Error;

/// A database that never holds still for this long counts as unreadable.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
/// So does one whose log takes more slices to index: 256 MiB, or eight times what agy leaves.
const MAX_SLICES: u32 = 128;

#[derive(Default)]
pub struct BusyRetry {
    busy_since: Option<Instant>,
    slices: u32,
}

impl BusyRetry {
    /// The pause before the read is tried again, or `None` if its result stands.
    pub fn retry<T>(&mut self, result: &Result<T, Error>, now: Instant) -> Option<Duration> {
        match result {
            Err(Error::Busy(pause)) => {
                let since = *self.busy_since.get_or_insert(now);
                (now.duration_since(since) < BUSY_TIMEOUT).then_some(*pause)
            }
            Err(Error::Behind) => {
                self.slices = self.slices.saturating_add(1);
                (self.slices <= MAX_SLICES).then_some(Duration::ZERO)
            }
            _ => {
                *self = Self::default();
                None
            }
        }
    }
}
