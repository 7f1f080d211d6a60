//! Chooses the conversations that a look reads, and their order.

use std::collections::BTreeSet;
use std::time::Instant;

use jiff::Timestamp;

use super::Reader;
use super::agenda::When;
use super::record::Record;
use crate::agy::summaries::{Found, Interest, Reading};
use crate::platform::files;
use crate::tracker::observation::{Lock, Mode, Row, RowRead, Status};

/// A conversation whose lock and row have been read.
pub struct Visit {
    pub id: String,
    pub lock: Lock,
    pub row: RowRead,
}

/// The order of one look's visits.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// A subagent ends before its parent.
    EndingSubagent,
    /// A process leaves one conversation before it arrives in another.
    NotHeld,
    Held,
    RunningSubagent,
}

impl Reader {
    /// Reads the rows that are due or have changed.
    pub(super) fn plan_visits(&mut self) -> Vec<Visit> {
        let now = self.machine.instant();
        let due = self.agenda.take(now, self.presence.answered());
        if due.is_empty() && self.rows.deadline().is_none_or(|at| at > now) {
            return Vec::new();
        }
        let is_first_look = self.rows.is_starting();
        let reading = match self.read_rows(&due, now) {
            Ok(reading) => reading,
            Err(retry_at) => {
                for id in &due {
                    self.agenda.plan(id, When::Unread(retry_at));
                }
                return Vec::new();
            }
        };
        if let (true, Mode::FirstStart, Some(time)) =
            (is_first_look, self.start_mode, reading.newest)
        {
            self.floor.note_old_row(time);
        }
        let mut visits = Vec::new();
        for (id, found) in reading.rows {
            let is_due = due.contains(&id);
            visits.extend(self.plan_visit(id, found, is_due, is_first_look));
        }
        visits.sort_by_key(Visit::rank);
        visits
    }

    fn read_rows(&mut self, due: &BTreeSet<String>, now: Instant) -> Result<Reading, Instant> {
        let mut asked = Vec::from_iter(due.iter().map(String::as_str));
        let mut open = Vec::new();
        for (id, Record { conversation, .. }) in &self.records {
            // With no lock, a turn ends when its row is deleted, and that leaves no rowid behind.
            if conversation.is_in_turn() && conversation.process().is_none() {
                asked.push(id);
            } else if !conversation.is_at_rest() {
                open.push(id.as_str());
            }
        }
        let floor = self.floor.time();
        let matters = |id: &str, status, time| match self.records.get(id) {
            Some(record) => {
                !record.conversation.is_at_rest() || !record.conversation.knows_row(status, time)
            }
            None => may_have_news(status, time, floor),
        };
        let interest = Interest {
            asked: &asked,
            open: &open,
            matters: &matters,
        };
        self.rows.read(&interest, now)
    }

    /// `None` if the conversation has nothing new, or can wait.
    fn plan_visit(
        &mut self,
        id: String,
        found: Found,
        is_due: bool,
        is_first_look: bool,
    ) -> Option<Visit> {
        let row = found.row.found();
        let known = self.records.get(&id);
        let root = match found.root {
            _ if self.presence.is_held(&id) => id.clone(),
            Some(root) => root,
            None => known.map_or(&id, |record| &record.root).clone(),
        };
        let lock = self.presence.lock_for(&id, &root);
        let is_wanted = match (known, row) {
            (Some(record), _) => is_due || record.has_row_changed(&found.row),
            (None, _) if matches!(lock, Lock::Held(_)) => !found.is_mirrored,
            (None, Some(row)) if lock == Lock::Free && !is_due => self.has_left_news(&id, row),
            (None, Some(row)) => {
                may_have_news(row.status, row.progress.modified, self.floor.time())
            }
            (None, None) => false,
        };
        if !is_wanted {
            if is_due {
                self.presence.note_read(&id);
                self.dull_reads = self.dull_reads.saturating_add(1);
            }
            return None;
        }

        let mut record = self
            .records
            .remove(&id)
            .unwrap_or_else(|| self.new_record(&id));
        record.root = root;
        record.is_row_new |= found.is_new;
        if is_first_look && !record.is_observed {
            self.starting.insert(id.clone());
        }
        // An agy whose lock we cannot see shows only by its row.
        let has_begun_to_run = !is_first_look && row.is_some_and(|it| it.status == Status::Running);
        let can_wait = !record.is_observed && lock.holder().is_none() && !has_begun_to_run;
        self.records.insert(id.clone(), record);
        if can_wait && !is_due {
            self.agenda.postpone(&id);
            return None;
        }
        let row = found.row;
        self.agenda
            .take_early(&id)
            .then_some(Visit { id, lock, row })
    }

    /// For a conversation with no record and no agy. A kill leaves its row running, with the time of the
    /// turn before, so then only its store's time tells whether that happened after the floor.
    fn has_left_news(&self, id: &str, row: &Row) -> bool {
        let floor = self.floor.time();
        let is_after_floor = |time: Timestamp| floor.duration_since(time) < files::TIME_TICK;
        let was_written = || {
            self.machine
                .last_write(&self.layout, id)
                .is_some_and(is_after_floor)
        };
        row.progress.modified > Some(floor) || (row.status == Status::Running && was_written())
    }
}

/// Whether the store of a conversation with no record is worth a read. A running row keeps the time
/// of the last turn.
fn may_have_news(status: Status, time: Option<Timestamp>, floor: Timestamp) -> bool {
    status == Status::Running || time.is_some_and(|time| time > floor)
}

impl Visit {
    fn rank(&self) -> Rank {
        let is_held = self.lock.holder().is_some();
        match self.row.found().filter(|row| row.parent.is_some()) {
            Some(row) if is_held && row.status == Status::Running => Rank::RunningSubagent,
            Some(_) => Rank::EndingSubagent,
            None if is_held => Rank::Held,
            None => Rank::NotHeld,
        }
    }
}
