//! Reads one conversation's store again and again, and falls back on its transcript.

use std::time::{Duration, Instant};

use super::layout::Layout;
use super::patience::Patience;
use super::{store, transcript};
use crate::observation::{Ledger, Store, Wanted};
use crate::sqlite::{self, Database};

pub struct StoreReader {
    layout: Layout,
    id: String,
    /// `None` for an id that is no file name.
    database: Option<Database>,
    last: Option<(Question, Ledger)>,
    patience: Patience,
}

/// The store's version and what was asked of it. The same question has the same answer.
type Question = (u32, Wanted, i64);

pub enum Outcome {
    /// With the reason, if it is unreadable.
    Read(Store, Option<String>),
    Retry(Duration),
}

impl StoreReader {
    pub fn new(layout: &Layout, id: &str) -> Self {
        Self {
            layout: layout.clone(),
            id: id.to_owned(),
            database: layout.store(id).map(Database::new),
            last: None,
            patience: Patience::default(),
        }
    }

    /// The version that the last good read saw.
    pub fn version(&self) -> Option<u32> {
        self.last.as_ref().map(|((version, ..), _)| *version)
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        self.last.as_ref().map(|(_, ledger)| ledger)
    }

    pub fn read(&mut self, wanted: &Wanted, from_step: i64, now: Instant) -> Outcome {
        let last = &self.last;
        let result = self
            .database
            .as_mut()
            .ok_or(sqlite::Error::Missing)
            .and_then(|database| {
                database.read(|snapshot| {
                    let question = (snapshot.version, wanted.clone(), from_step);
                    match last {
                        Some((asked, ledger)) if *asked == question => {
                            Ok(Some((question, ledger.clone())))
                        }
                        _ => match store::read(snapshot.sql, wanted, from_step) {
                            // agy is still making its tables.
                            Err(_)
                                if !snapshot
                                    .sql
                                    .prepare("SELECT 1 FROM sqlite_schema")?
                                    .exists([])? =>
                            {
                                Ok(None)
                            }
                            ledger => Ok(Some((question, ledger?))),
                        },
                    }
                })
            });
        if let Some(pause) = self.patience.retry(&result, now) {
            return Outcome::Retry(pause);
        }
        self.last = None;
        let logged_deny = || transcript::last_deny(&self.layout, &self.id);
        match result {
            Ok(Some(read)) => Outcome::Read(Store::Read(self.last.insert(read).1.clone()), None),
            Ok(None) => Outcome::Read(Store::Read(Ledger::default()), None),
            Err(sqlite::Error::Missing) => Outcome::Read(Store::Missing(logged_deny()), None),
            Err(error) => Outcome::Read(Store::Unreadable(logged_deny()), Some(error.to_string())),
        }
    }
}
