//! Reads one conversation's store again and again, and falls back on its transcript.

use std::time::{Duration, Instant};

use super::busy_retry::BusyRetry;
use super::facts::{self, Tally};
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
    /// While the store's version and the selection stay the same, this is not read again.
    last: Option<LastRead>,
    tally: Tally,
    busy: BusyRetry,
}

#[derive(Clone)]
struct LastRead {
    version: u32,
    selection: Selection,
    view: StoreView,
}

pub enum Attempt {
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
    /// It was written, and nothing that we read has changed.
    Dull,
    News,
}

impl StoreReader {
    pub fn new(layout: &Layout, id: &str) -> Self {
        Self {
            layout: layout.clone(),
            id: id.to_owned(),
            database: layout.store(id).map(Database::new),
            last: None,
            tally: Tally::new(id),
            busy: BusyRetry::default(),
        }
    }

    pub fn read(&mut self, selection: &Selection, now: Instant) -> Attempt {
        let query = |snapshot: &Snapshot<'_>| {
            if let Some(last) = &self.last
                && last.version == snapshot.version
                && last.selection == *selection
            {
                return Ok((last.clone(), None));
            }
            let view = read_view(snapshot, selection)?;
            let update = self.tally.read(snapshot.sql, &view)?;
            let read = LastRead {
                version: snapshot.version,
                selection: selection.clone(),
                view,
            };
            Ok((read, Some(update)))
        };
        let result = match &mut self.database {
            Some(database) => database.read(query),
            None => Err(sqlite::Error::Missing),
        };
        if let Some(pause) = self.busy.retry(&result, now) {
            return Attempt::Retry(pause);
        }
        let (read, update) = match result {
            Ok(read) => read,
            Err(error) => return self.fall_back(error),
        };
        if let Some(update) = update {
            self.tally.apply(update);
        }
        let change = match &self.last {
            Some(last) if last.view != read.view => Change::News,
            Some(last) if last.version != read.version => Change::Dull,
            Some(_) => Change::None,
            None => Change::News,
        };
        let store = Store::Read(read.view.clone());
        self.last = Some(read);
        Attempt::Read {
            store,
            fault: None,
            change,
        }
    }

    /// For a store that cannot be read, the transcript may still show a deny.
    fn fall_back(&mut self, error: sqlite::Error) -> Attempt {
        self.last = None;
        self.tally = Tally::new(&self.id);
        let deny = transcript::last_deny(&self.layout, &self.id);
        let (store, fault) = match error {
            sqlite::Error::Missing => (Store::Missing(deny), None),
            error => (Store::Unreadable(deny), Some(error.to_string())),
        };
        Attempt::Read {
            store,
            fault,
            change: Change::News,
        }
    }

    /// Gives an event the fields that no decision needed. What cannot be read stays as it is.
    pub fn fill_in(&mut self, event: &mut Event, private: PrivateFields) {
        if event.record.steps.is_empty() {
            return;
        }
        let is_end = event.kind == Kind::TurnEnd;
        if is_end {
            self.tally.give_totals(event);
        }
        if facts::needs_the_store(event, private) {
            self.read_facts(event, private);
        }
        if is_end {
            self.tally.forget(event);
        }
    }

    fn read_facts(&mut self, event: &mut Event, private: PrivateFields) {
        let query = |snapshot: &Snapshot<'_>| {
            // A read that a writer disturbs is made again, and must leave nothing behind.
            let mut filled = event.clone();
            facts::read(snapshot.sql, &self.tally, &mut filled, private)?;
            Ok(filled)
        };
        if let Some(database) = &mut self.database
            && let Ok(filled) = database.read_patiently(query)
        {
            *event = filled;
        }
    }

    /// Frees the memory that only makes the next read quicker.
    pub fn rest(&mut self) {
        if let Some(database) = &mut self.database {
            database.disconnect();
        }
    }
}

fn read_view(snapshot: &Snapshot<'_>, selection: &Selection) -> rusqlite::Result<StoreView> {
    let has_tables = || {
        snapshot
            .sql
            .prepare("SELECT 1 FROM sqlite_schema")?
            .exists([])
    };
    let mut view = match store::read(snapshot.sql, selection) {
        // agy is still making them.
        Err(_) if !has_tables()? => StoreView::default(),
        view => view?,
    };
    view.born = snapshot.file.born();
    Ok(view)
}
