//! Reads one conversation's store again and again, and falls back on its transcript.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::busy_retry::BusyRetry;
use super::layout::Layout;
use super::{store, transcript};
use crate::model::{Event, Kind, PrivateFields};
use crate::observation::{Selection, Store, StoreView};
use crate::sqlite::{self, Database, Snapshot};

pub struct StoreReader {
    layout: Layout,
    id: String,
    /// `None` for an id that is no file name.
    database: Option<Database>,
    /// The store's version and what was asked of it. The same question has the same answer.
    last: Option<((u32, Selection), StoreView)>,
    busy: BusyRetry,
}

pub enum Outcome {
    Read {
        store: Store,
        /// Why it is unreadable.
        fault: Option<String>,
        change: Change,
    },
    Retry(Duration),
}

/// Since the last read.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    None,
    /// It was written, to no purpose of ours.
    Dull,
    News,
}

impl StoreReader {
    pub fn new(layout: &Layout, id: &str) -> Self {
        Self {
            layout: layout.clone(),
            id: id.to_owned(),
            database: layout.store(id).map(Database::indexing_aside),
            last: None,
            busy: BusyRetry::default(),
        }
    }

    pub fn read(&mut self, selection: &Selection, now: Instant) -> Outcome {
        let last = &self.last;
        let query = |snapshot: &Snapshot<'_>| {
            let question = (snapshot.version, selection.clone());
            if let Some((_, view)) = last.as_ref().filter(|(asked, _)| *asked == question) {
                return Ok((question, view.clone()));
            }
            let view = match store::read(snapshot.sql, selection) {
                // agy is still making its tables.
                Err(_)
                    if !snapshot
                        .sql
                        .prepare("SELECT 1 FROM sqlite_schema")?
                        .exists([])? =>
                {
                    StoreView::default()
                }
                view => view?,
            };
            Ok((
                question,
                StoreView {
                    born: snapshot.file.born(),
                    ..view
                },
            ))
        };
        let result = match &mut self.database {
            Some(database) => database.read(query),
            None => Err(sqlite::Error::Missing),
        };
        if let Some(pause) = self.busy.retry(&result, now) {
            return Outcome::Retry(pause);
        }
        let change = match (self.last.take(), &result) {
            (Some(((was, _), before)), Ok(((is, _), view))) if before == *view => {
                if was == *is {
                    Change::None
                } else {
                    Change::Dull
                }
            }
            _ => Change::News,
        };
        let logged_deny = || transcript::last_deny(&self.layout, &self.id);
        let (store, fault) = match result {
            Ok(read) => (Store::Read(self.last.insert(read).1.clone()), None),
            Err(sqlite::Error::Missing) => (Store::Missing(logged_deny()), None),
            Err(error) => (Store::Unreadable(logged_deny()), Some(error.to_string())),
        };
        Outcome::Read {
            store,
            fault,
            change,
        }
    }

    pub fn fill_in(&mut self, event: &mut Event, private: PrivateFields) {
        if private.message && event.kind == Kind::TurnEnd {
            event.message = self.last_reply(event.record.steps.clone());
        }
    }

    fn last_reply(&mut self, steps: Range<i64>) -> Option<String> {
        let query = |snapshot: &Snapshot<'_>| store::last_reply(snapshot.sql, steps.clone());
        self.database.as_mut()?.read_patiently(query).ok()?
    }

    /// Frees the memory that only makes the next read quicker.
    pub fn rest(&mut self) {
        if let Some(database) = &mut self.database {
            database.disconnect();
        }
    }
}
