//! Tells a turn that has just started from an old running row that agy copied into a new database.

use std::mem;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::summaries::Reading;
use crate::observation::{Lock, Row, RowOrigin};

/// For how long after a database is replaced or emptied its new rows may be copies.
const WINDOW: Duration = Duration::from_secs(5);
/// A new row in that window is a copy if its time is older than this.
const RECENT: SignedDuration = SignedDuration::from_secs(5);

#[derive(Default)]
pub struct Refill {
    has_looked: bool,
    had_database: bool,
    /// The last read found no database, so the next one to appear is being made as we watch.
    was_missing: bool,
    window_end: Option<Instant>,
}

/// How a row came to be as it is. Where two ways apply, the later one in this list counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arrival {
    #[default]
    Written,
    Inserted,
    /// It is new, in a database that is being filled again.
    DuringRefill,
    /// Many other rows came in the same read.
    InBulk,
    /// It came with a file that replaced the database.
    InSwap,
    FirstLook,
}

impl Refill {
    pub fn note_failure(&mut self, missing: bool) {
        self.has_looked = true;
        self.was_missing = missing;
    }

    /// How the rows of this reading came, unless they are new. See [`Self::of_new_rows`].
    pub fn note(&mut self, reading: &Reading, now: Instant) -> Arrival {
        let swapped = reading.replaced && self.has_looked && !mem::take(&mut self.was_missing);
        if self.had_database && (reading.replaced || reading.filled || reading.emptied) {
            self.window_end = Some(now + WINDOW);
        }
        self.has_looked = true;
        self.had_database = true;
        if swapped {
            Arrival::InSwap
        } else if reading.filled {
            Arrival::InBulk
        } else {
            Arrival::Written
        }
    }

    pub fn of_new_rows(&self, now: Instant) -> Arrival {
        let is_refilling = self.window_end.is_some_and(|end| now < end);
        if is_refilling {
            Arrival::DuringRefill
        } else {
            Arrival::Inserted
        }
    }
}

impl Arrival {
    /// `is_known` says that we had this conversation's row before.
    pub fn row_origin(self, row: Option<&Row>, is_known: bool, lock: &Lock) -> RowOrigin {
        let progress = row.map(|row| row.progress).unwrap_or_default();
        let has_no_steps = progress.steps.unwrap_or(0) == 0;
        let is_held = lock.holder().is_some();
        let has_just_begun = has_no_steps && is_held;
        let is_old = |time| Timestamp::now().duration_since(time) > RECENT;
        let is_copy = match self {
            Self::FirstLook => return RowOrigin::FirstLook,
            Self::InSwap => is_known || !has_just_begun,
            Self::InBulk => !is_known && !has_just_begun,
            Self::DuringRefill if is_known || has_no_steps || is_held => false,
            Self::DuringRefill => *lock == Lock::Free || progress.modified.is_some_and(is_old),
            Self::Inserted => false,
            Self::Written => return RowOrigin::Live,
        };
        if is_copy {
            RowOrigin::Refill
        } else {
            RowOrigin::NewRow
        }
    }
}
