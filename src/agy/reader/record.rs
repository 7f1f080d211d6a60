//! All that we know of one conversation, and one read of it.

use std::time::Duration;

use jiff::Timestamp;
use log::debug;

use crate::agy::busy_retry::BusyRetry;
use crate::agy::layout::Layout;
use crate::agy::machine::Machine;
use crate::agy::news::Origin;
use crate::agy::{facts, step, store, transcript};
use crate::model::moment::{ReadTime, Steady};
use crate::model::{Event, PrivateFields};
use crate::platform::files::Identity;
use crate::sqlite::{self, Database, Snapshot};
use crate::tracker::observation::{Mode, Observation, Row, RowRead, Store};
use crate::tracker::{Conclusions, Conversation};

pub struct Record {
    pub conversation: Conversation,
    /// The conversation whose lock counts: itself, or a subagent's first ancestor.
    pub root: String,
    /// As the tracker last saw it.
    pub row: Option<Row>,
    /// Its row has come as a new one, and the tracker has not seen it yet.
    pub is_row_new: bool,
    /// What was saved of it could not be read, so it is taken up as at a first start.
    pub is_lost: bool,
    /// Whether this process has observed it.
    pub is_observed: bool,
    /// The locks have been searched for it since a read that began a turn under a free one.
    pub is_searched: bool,
    /// When its first step was made, if we have seen it in use. A fork of it begins at the same time.
    pub began: Option<Timestamp>,
    /// What was last given out to be saved.
    pub saved: Option<String>,
    /// `None` for an id that is no file name. It keeps the index of its log from read to read.
    store: Option<Database>,
    busy: BusyRetry,
}

/// What a read needs besides the record.
pub struct Surroundings<'a> {
    pub layout: &'a Layout,
    pub machine: &'a dyn Machine,
    pub private: PrivateFields,
    /// From before the lock and the row were read.
    pub began: Steady,
    pub read_until: Timestamp,
    /// When the store's file was made.
    pub birth: &'a dyn Fn(Identity) -> Option<Timestamp>,
    pub begins_another: &'a dyn Fn(Timestamp) -> bool,
}

/// What a read has made of a conversation. The record changes only if it is accepted.
pub struct Outcome {
    pub conversation: Conversation,
    pub conclusions: Conclusions,
    pub observation: Observation,
    pub read: ReadTime,
    /// Why the store could not be read.
    pub fault: Option<sqlite::Error>,
    /// When the store's first step was made, if the record did not know.
    pub began: Option<Timestamp>,
}

impl Record {
    pub fn new(id: &str, conversation: Conversation, layout: &Layout) -> Self {
        Self {
            conversation,
            root: id.to_owned(),
            row: None,
            is_row_new: false,
            is_lost: false,
            is_observed: false,
            is_searched: false,
            began: None,
            saved: None,
            store: layout.store(id).map(Database::new),
            busy: BusyRetry::default(),
        }
    }

    /// A read that failed shows no change.
    pub fn has_row_changed(&self, read: &RowRead) -> bool {
        *read != RowRead::Failed && self.row.as_ref() != read.found()
    }

    pub fn respell(&mut self, id: &str, layout: &Layout) {
        if let (Some(store), Some(path)) = (&mut self.store, layout.store(id)) {
            store.path = path;
        }
    }

    /// Frees the memory that only makes the next read quicker.
    pub fn disconnect(&mut self) {
        if let Some(store) = &mut self.store {
            store.disconnect();
        }
    }

    /// Adds the store to an observation, and shows that to a copy of the tracker. The events get
    /// their fields from the same snapshot. The error says how soon to go on.
    pub fn read(
        &mut self,
        id: &str,
        without_store: &Observation,
        around: &Surroundings,
    ) -> Result<Outcome, Duration> {
        let observe = |store| {
            let observation = Observation {
                store,
                ..without_store.clone()
            };
            let read = ReadTime {
                began: around.began,
                ended: around.machine.now(),
            };
            let mut conversation = self.conversation.clone();
            Outcome {
                conclusions: conversation.observe(id, &observation, read),
                conversation,
                observation,
                read,
                fault: None,
                began: None,
            }
        };
        let selection = self.conversation.selection();
        let query = |snapshot: &Snapshot<'_>| {
            let origin = Origin {
                born: (around.birth)(snapshot.file),
                read_until: around.read_until,
                now: around.machine.now().wall,
                begins_another: around.begins_another,
            };
            let view = store::read(snapshot.sql, id, &selection, &origin)?;
            let asks_beginning = self.began.is_none() && view.end > 0;
            let mut outcome = observe(Store::Read(view));
            for event in &mut outcome.conclusions.events {
                facts::read(snapshot.sql, event, around.private)?;
            }
            let is_in_use =
                without_store.mode == Mode::Live || without_store.lock.holder().is_some();
            if asks_beginning && is_in_use {
                outcome.began = step::created(snapshot.sql, 0)?;
            }
            Ok(outcome)
        };
        let now = around.machine.instant();
        let result = match &mut self.store {
            Some(store) => store.read(query),
            None => Err(sqlite::Error::Missing),
        };
        if let Some(pause) = self.busy.retry(&result, now) {
            return Err(pause);
        }
        // For a store that cannot be read, the transcript may still show a deny.
        let deny = || transcript::last_deny(around.layout, id);
        Ok(match result {
            Ok(outcome) => outcome,
            Err(sqlite::Error::Missing) => observe(Store::Missing(deny())),
            Err(fault) => Outcome {
                fault: Some(fault),
                ..observe(Store::Unreadable(deny()))
            },
        })
    }

    /// Reads an earlier event's private fields again. It waits for no writer.
    pub fn fill_in(&mut self, event: &mut Event, private: PrivateFields, machine: &dyn Machine) {
        let Some(store) = &mut self.store else {
            return;
        };
        let query = |snapshot: &Snapshot<'_>| {
            // A read that a writer disturbs is made again, and must leave nothing behind.
            let mut filled = event.clone();
            facts::read_private_again(snapshot.sql, &mut filled, private, machine.now().wall)?;
            Ok(filled)
        };
        let mut slices = BusyRetry::default();
        let mut result = store.read(query);
        while slices.retry(&result, machine.instant()) == Some(Duration::ZERO) {
            result = store.read(query);
        }
        store.disconnect();
        match result {
            Ok(filled) => *event = filled,
            Err(error) => debug!("{}: {error}", store.path.display()),
        }
    }
}
