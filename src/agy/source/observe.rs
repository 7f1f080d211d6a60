//! Adds the lock and the store to a row.

use std::mem;
use std::time::{Duration, Instant};

use super::{Due, Report, Source};
use crate::agy::presence::LockTable;
use crate::agy::store_reader::Outcome;
use crate::observation::{Lock, Observation, RowRead, Status};

impl Source {
    /// If a stall puts the row and the store further apart than this, both are read again. The store
    /// could else tell of a process that came after the row's.
    pub const MAX_SKEW: Duration = Duration::from_millis(100);

    /// `None` if there is nothing new, or a read must wait.
    pub(super) fn observe(
        &mut self,
        id: &str,
        row: RowRead,
        locks: &mut LockTable,
        now: Instant,
    ) -> Option<Observation> {
        let mut due = self.due.remove(id).unwrap_or_default();
        let found = if let RowRead::Found(row) = &row {
            Some(row)
        } else {
            None
        };
        let running = found.is_some_and(|row| row.status == Status::Running);
        let known = self.followed.get(id);
        if known.is_none() && !running && self.presence.holder(id).is_none() {
            return None;
        }
        let is_known = known.is_some_and(|known| known.row.is_some());
        let row_changed =
            row != RowRead::Failed && known.and_then(|known| known.row.as_ref()) != found;
        if !row_changed && due.report == Report::IfRowChanged {
            return None;
        }
        let ancestor = due.root.as_ref().or(known.map(|known| &known.root));
        let root = ancestor
            .filter(|_| self.presence.holder(id).is_none())
            .map_or(id, String::as_str)
            .to_owned();

        if row_changed && self.presence.check_released(&root, locks, now) {
            // This row may be older than the release, so it is read again.
            self.due.insert(id.to_owned(), due);
            self.lock_changed(&root, now);
            return None;
        }
        let starts = running && row_changed && !self.entry(id).wanted.in_turn;
        if starts && self.presence.check_taken(&root, locks) && root != id {
            self.lock_changed(&root, now);
        }
        let lock = match self.presence.lock(&root) {
            Lock::Held(process) if root != id => Lock::HeldForParent(process),
            lock => lock,
        };

        let followed = self.entry(id);
        let from_step = followed
            .wanted
            .from_step
            .or(found.and_then(|row| row.progress.steps))
            .unwrap_or(i64::MAX);
        let (version, ledger) = (followed.store.version(), followed.store.ledger().cloned());
        let mut outcome = followed.store.read(&followed.wanted, from_step, now);
        // Only once, so that a slow machine still gets its events.
        if now.elapsed() > Self::MAX_SKEW && !mem::replace(&mut due.was_skewed, true) {
            outcome = Outcome::Retry(Duration::ZERO);
        }
        let (store, fault) = match outcome {
            Outcome::Read(store, fault) => (store, fault),
            Outcome::Retry(pause) => {
                self.due.insert(
                    id.to_owned(),
                    Due {
                        report: Report::Always,
                        ..due
                    },
                );
                self.look_at(now + pause);
                return None;
            }
        };
        if row_changed {
            (followed.row, followed.root) = (found.cloned(), root);
        }
        let leaver = followed
            .wanted
            .holder
            .clone()
            .filter(|was| !lock.holder().is_some_and(|is| is.is(was)));
        if !(due.report == Report::Always
            || row_changed
            || ledger.is_none()
            || ledger.as_ref() != store.ledger())
        {
            self.dull_commits += u32::from(followed.store.version() != version);
            return None;
        }
        self.dull_commits = 0;
        if let Some(fault) = fault {
            let message = format!(
                "cannot read the store of conversation {id:?}: {fault}. Its dialogs go unseen and its reasons are unknown"
            );
            self.warn_once(&fault, &message);
        }
        let novelty = due.arrival.novelty(found, is_known, &lock);
        Some(Observation {
            leaver: leaver.map(|process| self.presence.fate(&process)),
            lock,
            row,
            store,
            novelty,
        })
    }
}
