//! A one-off look at a data directory, for `doctor`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use jiff::Timestamp;

use super::layout::{Layout, PROGRAMS, id_of_store};
use super::machine::{Machine, ThisMachine};
use super::reader::{Record, Surroundings};
use super::row::{self, Entry, Schema};
use crate::model::{Event, PrivateFields};
use crate::sqlite::{Database, Error};
use crate::tracker::Conversation;
use crate::tracker::observation::{Lock, Mark, Mode, Observation, Row, RowRead, Status, Store};

/// How many of the newest conversations are read.
const CONVERSATIONS: usize = 20;
/// Longer than the tracker ever waits for agy's files to agree.
const ALL_WAITS: Duration = Duration::from_secs(60);

pub struct SummariesFacts {
    pub rows: usize,
    /// The ids of the rows that say running.
    pub running: Vec<String>,
    pub missing_columns: Vec<&'static str>,
}

pub fn summaries(layout: &Layout) -> Result<SummariesFacts, Error> {
    let facts = Database::new(layout.summaries()).read_patiently(|snapshot| {
        Ok(match Schema::read(snapshot.sql)? {
            Schema::Empty => Err(Error::Missing),
            Schema::Unknown(why) => Err(Error::Damaged(why)),
            Schema::Known(table) => {
                let (mut rows, mut running) = (0, Vec::new());
                let mut query = snapshot.sql.prepare(&table.brief)?;
                let mut all = query.query([])?;
                while let Some(brief) = all.next()? {
                    rows += 1;
                    if let (Some(id), Status::Running) =
                        (row::id(brief.get_ref(0)?), row::status(brief.get_ref(1)?))
                        && matches!(table.entry(snapshot.sql, layout, id)?, Entry::Row(..))
                    {
                        running.push(id.to_owned());
                    }
                }
                Ok(SummariesFacts {
                    rows,
                    running,
                    missing_columns: table.missing_columns,
                })
            }
        })
    });
    facts.flatten()
}

/// A folder with conversations that is not watched.
pub struct Sibling {
    pub path: PathBuf,
    /// Such as `the desktop app`, if its name tells.
    pub program: Option<&'static str>,
}

/// The folders that have conversations, lie beside these data directories and are not among them.
pub fn siblings(data_dirs: &[PathBuf]) -> Vec<Sibling> {
    let mut known = Vec::from_iter(data_dirs.iter().filter_map(|dir| dir.canonicalize().ok()));
    let parents = data_dirs.iter().filter_map(|dir| dir.parent());
    let mut paths = Vec::from_iter(parents.flat_map(entries).map(|entry| entry.path()));
    paths.sort();
    let mut siblings = Vec::new();
    for path in paths {
        if let Ok(real) = path.canonicalize()
            && !known.contains(&real)
            && Layout(real.clone()).summaries().exists()
        {
            known.push(real);
            let program = PROGRAMS.into_iter().find(|(name, _)| path.ends_with(name));
            let program = program.map(|(_, program)| program);
            siblings.push(Sibling { path, program });
        }
    }
    siblings
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// The events of each of the newest conversations, from its first step on.
pub fn newest_conversations(layout: &Layout) -> Vec<Result<Vec<Event>, Error>> {
    let mut written = BTreeMap::new();
    for entry in entries(&layout.stores()) {
        let modified = entry.metadata().and_then(|metadata| metadata.modified());
        if let (Some(id), Ok(modified)) = (id_of_store(&entry.file_name()), modified) {
            let newest = written.entry(id.to_owned()).or_insert(modified);
            *newest = modified.max(*newest);
        }
    }
    let mut ids = Vec::from_iter(written.iter().map(|(id, modified)| (modified, id)));
    ids.sort_unstable();
    let newest = ids.into_iter().rev().take(CONVERSATIONS);
    newest.map(|(_, id)| events_of(layout, id)).collect()
}

/// Reads it as the daemon would after a gap that took in all of it.
fn events_of(layout: &Layout, id: &str) -> Result<Vec<Event>, Error> {
    let row = row_of(layout, id).unwrap_or_default();
    let observation = Observation {
        mode: Mode::CatchUp(Timestamp::UNIX_EPOCH),
        // Nothing tells afterwards who held the lock.
        lock: Lock::NoFile,
        row: RowRead::Found(row),
        is_row_new: false,
        store: Store::Missing(None),
        former_holder: None,
    };
    let machine = ThisMachine {
        wakeup: crossbeam_channel::bounded(1).0,
    };
    let start = Mark {
        step: Some(0),
        ..Mark::at(Timestamp::UNIX_EPOCH)
    };
    let mut record = Record::new(id, Conversation::new(start), layout);
    let mut events = Vec::new();
    loop {
        let around = Surroundings {
            layout,
            machine: &machine,
            private: PrivateFields::default(),
            began: machine.now().steady + ALL_WAITS,
            read_until: Timestamp::UNIX_EPOCH,
            birth: &|_| None,
            begins_another: &|_| false,
        };
        match record.read(id, &observation, &around) {
            Ok(outcome) => {
                outcome.fault.map_or(Ok(()), Err)?;
                events.extend(outcome.conclusions.events);
                record.conversation = outcome.conversation;
                if record.conversation.deadline().is_none() {
                    return Ok(events);
                }
            }
            Err(pause) => thread::sleep(pause),
        }
    }
}

fn row_of(layout: &Layout, id: &str) -> Option<Row> {
    let entry = Database::new(layout.summaries()).read_patiently(|snapshot| {
        match Schema::read(snapshot.sql)? {
            Schema::Known(table) => table.entry(snapshot.sql, layout, id),
            Schema::Empty | Schema::Unknown(_) => Ok(Entry::Missing),
        }
    });
    match entry {
        Ok(Entry::Row(row, _)) => Some(row),
        _ => None,
    }
}
