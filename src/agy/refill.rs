//! Tells a turn that has just started from an old running row that agy copied into a new database.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::summaries::Reading;
use crate::observation::{Lock, Novelty, Row};

/// For how long after a database is made or emptied rows may be copies.
const WINDOW: Duration = Duration::from_secs(5);
const RECENT: SignedDuration = SignedDuration::from_secs(5);

#[derive(Default)]
pub struct Refill {
    /// The last read found no database, so the next one to appear is being made as we watch.
    was_missing: bool,
    window_end: Option<Instant>,
}

impl Refill {
    pub fn note_failure(&mut self, missing: bool) {
        self.was_missing = missing;
    }

    /// Returns whether the rows of this reading came all at once.
    pub fn note(&mut self, reading: &Reading, now: Instant) -> bool {
        if reading.replaced || reading.filled || reading.emptied {
            self.window_end = Some(now + WINDOW);
        }
        let swapped = reading.replaced && !self.was_missing;
        self.was_missing = false;
        swapped || reading.filled
    }

    /// Corrects what a row's way of arriving suggested, by what the row and its lock show.
    /// `is_new` says that we have not seen this conversation's row before.
    pub fn judge(
        &self,
        arrival: Novelty,
        row: &Row,
        is_new: bool,
        lock: &Lock,
        now: Instant,
    ) -> Novelty {
        let newborn = is_new && row.progress.steps.unwrap_or(0) == 0;
        let held = lock.holder().is_some();
        let recent = || {
            row.progress
                .modified
                .is_some_and(|time| Timestamp::now().duration_since(time) < RECENT)
        };
        match arrival {
            Novelty::Refill if newborn && held => Novelty::Live,
            Novelty::Live
                if self.window_end.is_some_and(|end| now < end)
                    && is_new
                    && !(newborn || held || recent()) =>
            {
                Novelty::Refill
            }
            arrival => arrival,
        }
    }
}
