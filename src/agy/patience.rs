//! How long we go on retrying a database whose writer is in the way.

use std::time::{Duration, Instant};

use crate::sqlite::Error;

/// A database that never holds still for this long counts as unreadable.
const LIMIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Patience {
    busy_since: Option<Instant>,
}

impl Patience {
    /// The pause before the read is tried again, or `None` if its result stands.
    pub fn retry<T>(&mut self, result: &Result<T, Error>, now: Instant) -> Option<Duration> {
        if let Err(Error::Busy(pause)) = result
            && now.duration_since(*self.busy_since.get_or_insert(now)) < LIMIT
        {
            return Some(*pause);
        }
        self.busy_since = None;
        None
    }
}
