//! Decides whether a conversation that we have not been reading has anything for the tracker.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::agenda::{Due, ReportWhen};
use crate::agy::layout::Layout;
use crate::agy::refill::Arrival;
use crate::observation::{Lock, NEW_ROW_DELAY, Row, RowOrigin, Status};
use crate::platform::files::{resolve, sibling};

/// A file's time moves in ticks, so it can be this much earlier than the write.
const FILE_TIME_TICK: SignedDuration = SignedDuration::from_millis(12);

pub enum Admission {
    /// Read it, as a row that has come this way.
    Read(RowOrigin),
    /// It has no news, and its row is one that a killed process has left running.
    Leftover,
    Ignore,
}

/// What we know of a conversation before we read its store.
pub struct Candidate<'a> {
    pub id: &'a str,
    pub row: Option<&'a Row>,
    pub lock: &'a Lock,
    /// Its lock file has just been closed by a process that we never saw.
    pub is_abandoned: bool,
    pub due: &'a Due,
    /// Set if its row is known for a leftover, and has not changed since.
    pub leftover_since: Option<Timestamp>,
}

impl Candidate<'_> {
    /// What has happened after `since` is news. With `None`, nothing that has happened is.
    pub fn admit(&self, layout: &Layout, since: Option<Timestamp>) -> Admission {
        let origin = self.due.arrival().row_origin(self.row, false, self.lock);
        if let Some(leftover_since) = self.leftover_since {
            let is_touched = self.due.report_when() != ReportWhen::RowChanged;
            return if is_touched || self.is_open() {
                Admission::Read(RowOrigin::Leftover(leftover_since))
            } else {
                Admission::Ignore
            };
        }
        match self.row {
            Some(row) if row.status == Status::Running => {
                self.admit_running(row, origin, layout, since)
            }
            _ if self.is_open() => Admission::Read(origin),
            Some(row) if is_recent(row, since) => Admission::Read(as_news(origin)),
            Some(row) if self.may_be_first_turn(row, since) => Admission::Read(origin),
            _ => Admission::Ignore,
        }
    }

    fn is_open(&self) -> bool {
        matches!(self.lock, Lock::Held(_))
    }

    fn admit_running(
        &self,
        row: &Row,
        origin: RowOrigin,
        layout: &Layout,
        since: Option<Timestamp>,
    ) -> Admission {
        if self.is_abandoned {
            return Admission::Read(as_news(origin));
        }
        let was_found_so = matches!(origin, RowOrigin::FirstLook | RowOrigin::Refill);
        // A row keeps its time until its turn's first tool, so only the store shows a recent prompt.
        let has_news = || is_recent(row, since) || was_store_written(layout, self.id, since);
        if was_found_so && *self.lock == Lock::Free && !has_news() {
            Admission::Leftover
        } else {
            Admission::Read(origin)
        }
    }

    /// A new row has the time of its last step, which can be before a read that found no row yet.
    fn may_be_first_turn(&self, row: &Row, since: Option<Timestamp>) -> bool {
        let earliest = since.and_then(|since| since.checked_sub(NEW_ROW_DELAY).ok());
        self.due.arrival() == Arrival::Inserted && is_recent(row, earliest)
    }
}

fn is_recent(row: &Row, since: Option<Timestamp>) -> bool {
    match (row.progress.modified, since) {
        (Some(modified), Some(since)) => modified > since,
        _ => false,
    }
}

/// A row that shows work since our last read is no copy from the past, however many came with it.
fn as_news(origin: RowOrigin) -> RowOrigin {
    match origin {
        RowOrigin::Refill => RowOrigin::NewRow,
        other => other,
    }
}

fn was_store_written(layout: &Layout, id: &str, since: Option<Timestamp>) -> bool {
    let (Some(store), Some(since)) = (layout.store(id), since) else {
        return false;
    };
    let store = resolve(&store);
    let earliest = since.checked_sub(FILE_TIME_TICK).unwrap_or(since);
    let was_written = |file: &Path| modified(file).is_some_and(|time| time > earliest);
    was_written(&sibling(&store, "-wal")) || was_written(&store)
}

fn modified(file: &Path) -> Option<Timestamp> {
    file.metadata().ok()?.modified().ok()?.try_into().ok()
}
