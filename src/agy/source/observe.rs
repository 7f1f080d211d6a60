//! Adds the lock and the store to a row.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Due, Report, Source};
use crate::agy::presence::LockTable;
use crate::agy::store_reader::Outcome;
use crate::observation::{Lock, Observation, RowRead, Status};

/// An observation that can still be taken back.
struct Draft {
    id: String,
    seen: Observation,
    due: Due,
    /// The conversation whose lock counts, if the row has changed.
    new_root: Option<String>,
}

impl Source {
    /// A look that takes longer than this is taken again. A store that is read long after its row
    /// could tell of a later process than the row does.
    pub const MAX_SKEW: Duration = Duration::from_millis(100);

    /// `now` is from before the rows were read.
    pub(super) fn observe(
        &mut self,
        rows: BTreeMap<String, RowRead>,
        now: Instant,
    ) -> Vec<(String, Observation)> {
        // No older than the rows, or a turn could start without the lock that was taken before it.
        let mut locks = LockTable::default();
        let drafts: Vec<Draft> = rows
            .into_iter()
            .filter_map(|(id, row)| self.draft(&id, row, &mut locks, now))
            .collect();
        // All of it, to keep the order, and never twice running, so that a slow machine gets its events.
        self.is_retaking =
            !self.is_retaking && !drafts.is_empty() && now.elapsed() > Self::MAX_SKEW;
        let mut kept = Vec::new();
        for Draft {
            id,
            seen,
            due,
            new_root,
        } in drafts
        {
            if self.is_retaking {
                self.retry(&id, due, now);
                continue;
            }
            if let Some(root) = new_root {
                let followed = self.entry(&id);
                (followed.row, followed.root) = (seen.row.found().cloned(), root);
            }
            kept.push((id, seen));
        }
        kept
    }

    fn retry(&mut self, id: &str, due: Due, at: Instant) {
        self.due.insert(id.to_owned(), due);
        self.revisit(id, at);
    }

    /// `None` if there is nothing new, or a read must wait.
    fn draft(
        &mut self,
        id: &str,
        row: RowRead,
        locks: &mut LockTable,
        now: Instant,
    ) -> Option<Draft> {
        let due = self.due.remove(id).unwrap_or_default();
        let found = row.found();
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
        let (store, fault) = match followed.store.read(&followed.wanted, from_step, now) {
            Outcome::Read(store, fault) => (store, fault),
            Outcome::Retry(pause) => {
                self.retry(id, due, now + pause);
                return None;
            }
        };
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
        let seen = Observation {
            leaver: leaver.map(|process| self.presence.fate(&process)),
            lock,
            row,
            store,
            novelty,
        };
        Some(Draft {
            id: id.to_owned(),
            seen,
            due,
            new_root: row_changed.then_some(root),
        })
    }
}
