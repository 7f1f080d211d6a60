//! How long we go on retrying a database whose writer is in the way.

use std::time::{Duration, Instant};

use crate::sqlite::Error;

/// A database that never holds still for this long counts as unreadable.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);

/// How often we ask whether a long log has been indexed.
const WHILE_INDEXING: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct BusyRetry {
    busy_since: Option<Instant>,
}

impl BusyRetry {
    /// The pause before the read is tried again, or `None` if its result stands.
    pub fn retry<T>(&mut self, result: &Result<T, Error>, now: Instant) -> Option<Duration> {
        if let Err(Error::Busy(pause)) = result
            && now.duration_since(*self.busy_since.get_or_insert(now)) < BUSY_TIMEOUT
        {
            return Some(*pause);
        }
        self.busy_since = None;
        matches!(result, Err(Error::Indexing)).then_some(WHILE_INDEXING)
    }
}
