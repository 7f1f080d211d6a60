//! The running rows that killed processes have left behind, once the tracker does not follow them.
//!
//! Such a row looks just like the start of a turn. So we keep its count and its time, and nothing
//! else, until agy changes or deletes it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::observation::{Progress, Row, RowRead, Status};

#[derive(Default)]
pub struct Leftovers {
    rows: BTreeMap<String, Leftover>,
}

struct Leftover {
    progress: Progress,
    since: Timestamp,
}

impl Leftovers {
    /// Keeps a row if it is running. Nothing in its conversation until `since` is news.
    pub fn keep_if_running(&mut self, id: &str, row: &Row, since: Timestamp) {
        if row.status == Status::Running {
            let progress = row.progress;
            self.rows
                .insert(id.to_owned(), Leftover { progress, since });
        }
    }

    /// Forgets a row that has changed.
    pub fn note_row(&mut self, id: &str, row: &RowRead) {
        let Some(leftover) = self.rows.get(id) else {
            return;
        };
        let has_changed = match row {
            RowRead::Found(row) => {
                row.status != Status::Running || row.progress != leftover.progress
            }
            RowRead::Missing => true,
            RowRead::Failed => false,
        };
        if has_changed {
            self.forget(id);
        }
    }

    pub fn forget(&mut self, id: &str) {
        self.rows.remove(id);
    }

    /// `None` if the conversation's row is no leftover.
    pub fn since(&self, id: &str) -> Option<Timestamp> {
        self.rows.get(id).map(|leftover| leftover.since)
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.rows.keys().map(String::as_str)
    }
}
