//! Keeps what must outlast us: the journal at once, and the history soon after.

use std::fs::File;
use std::hash::Hasher;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, mem};

use jiff::Timestamp;

use crate::hooks::RUN;
use crate::model::Event;
use crate::model::memory::{self, Change, Memory};
use crate::model::outcome::Record;
use crate::store::history::Reader;
use crate::store::journal::{self, Journal};
use crate::store::{Batch, HistoryWriter, JOURNAL, Recorded, StateDir};

/// `unrecorded NUMBER` in the journal has a batch that the history may lack.
const UNRECORDED: &str = "unrecorded";
/// With a history, text lies in the journal's files no longer than this after its last use.
const WIPE_EVERY: Duration = Duration::from_secs(3600);
const MAX_RELAYS: usize = 64;

pub struct Keeper {
    pub state: StateDir,
    journal: Journal,
    history: HistoryWriter,
    days: u32,
    batch: Batch,
    /// In the journal, and not yet given to the history.
    unsent: Vec<(i64, Batch)>,
    last_number: i64,
    wiped: Instant,
    /// A relay's hold on its journal.
    relay_lock: Option<(File, PathBuf)>,
}

/// What the last daemon left, or an older release's daemon, which had read `data_dirs`.
pub fn read_memory(state: &StateDir, data_dirs: &[PathBuf]) -> Memory {
    journal::read(state, JOURNAL)
        .unwrap_or_else(|| Reader::new(state).pairs_of_format_1(state, data_dirs))
}

fn is_private(key: &str) -> bool {
    key.starts_with(RUN) || key.starts_with(UNRECORDED)
}

impl Keeper {
    pub fn of_daemon(state: StateDir, data_dirs: &[PathBuf]) -> io::Result<Self> {
        let is_new = !state.journal().exists();
        let keeper = Self::start(state.clone(), JOURNAL, read_memory(&state, data_dirs))?;
        if is_new {
            keeper.history.settle();
        }
        Ok(keeper)
    }

    /// Several relays can run at once. Each takes the first free journal of its config.
    pub fn of_relay(state: StateDir, config: &Path) -> io::Result<Self> {
        let mut hash = fnv::FnvHasher::default();
        hash.write(config.as_os_str().as_encoded_bytes());
        let name = |nth: usize| format!("relay-{:x}-{nth}.db", hash.finish());
        let claim = |nth| {
            let path = state.create().ok()?.path().join(name(nth) + ".lock");
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(&path)
                .ok()?;
            file.try_lock().is_ok().then_some((nth, (file, path)))
        };
        let (nth, lock) = (0..MAX_RELAYS).find_map(claim).unzip();
        let name = name(nth.unwrap_or(std::process::id() as usize));
        let memory = journal::read(&state, &name).unwrap_or_default();
        Ok(Self {
            relay_lock: lock,
            ..Self::start(state, &name, memory)?
        })
    }

    fn start(state: StateDir, name: &str, memory: Memory) -> io::Result<Self> {
        let journal = Journal::start(state.clone(), name, memory, is_private);
        let load = |(number, batch): (&str, &str)| {
            Some((
                number.parse().ok()?,
                serde_json::from_str(batch).unwrap_or_default(),
            ))
        };
        let unsent: Vec<(i64, Batch)> = memory::under(journal.memory(), UNRECORDED)
            .filter_map(load)
            .collect();
        Ok(Self {
            history: HistoryWriter::start(state.clone())?,
            last_number: unsent.last().map_or(0, |&(number, _)| number),
            unsent,
            state,
            journal,
            days: u32::MAX,
            batch: Batch::default(),
            wiped: Instant::now(),
            relay_lock: None,
        })
    }

    pub fn memory(&self) -> &Memory {
        self.journal.memory()
    }

    pub fn set_days(&mut self, days: u32) {
        if mem::replace(&mut self.days, days) != days {
            self.tidy();
            // A relay shares the history, and leaves its pruning to the daemon if there is one.
            if self.relay_lock.is_none() || self.state.daemon().is_none() {
                self.history.keep(days);
            }
        }
    }

    pub fn record_event(&mut self, id: i64, event: &Event, skips: Vec<Record>) {
        if self.days > 0 {
            let line = Event {
                message: None,
                ..event.clone()
            }
            .to_json();
            self.batch.events.push(Recorded { id, line, skips });
        }
    }

    pub fn record_run(&mut self, id: i64, record: Record) {
        if self.days > 0 {
            self.batch.runs.push((id, record));
        }
    }

    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        self.journal.apply(changes);
    }

    /// Saves all that has been applied or recorded, as one transaction.
    pub fn commit(&mut self) {
        if !(self.batch.events.is_empty() && self.batch.runs.is_empty()) {
            self.last_number = Timestamp::now().as_microsecond().max(self.last_number + 1);
            let batch = mem::take(&mut self.batch);
            self.journal
                .apply([(key(self.last_number), serde_json::to_string(&batch).ok())]);
            self.unsent.push((self.last_number, batch));
        }
        if self.journal.is_dirty() {
            self.forget_recorded(self.history.written());
            self.journal.commit();
        }
    }

    /// Work that no hook should wait for.
    pub fn tidy(&mut self) {
        for (number, batch) in self.unsent.drain(..) {
            self.history.write(number, batch);
        }
        if self.days == 0 {
            self.forget_recorded(i64::MAX);
            self.journal.commit();
        }
        let wipes = self.days == 0 || self.wiped.elapsed() > WIPE_EVERY;
        self.journal.tidy(wipes);
        if wipes {
            self.wiped = Instant::now();
        }
    }

    pub fn repair(&mut self) {
        self.journal.repair();
    }

    pub fn close(mut self) {
        self.commit();
        self.tidy();
        let written = self.history.close();
        let recorded = recorded(self.journal.memory(), written);
        self.journal.apply(recorded);
        self.journal.close();
        if let Some((_, path)) = &self.relay_lock {
            let _ = fs::remove_file(path);
        }
    }

    fn forget_recorded(&mut self, written: i64) {
        let recorded = recorded(self.journal.memory(), written);
        self.journal.apply(recorded);
    }
}

fn key(number: i64) -> String {
    format!("{UNRECORDED} {number:020}")
}

fn recorded(memory: &Memory, written: i64) -> Vec<Change> {
    let numbers = memory::under(memory, UNRECORDED).filter_map(|(number, _)| number.parse().ok());
    numbers
        .take_while(|&number| number <= written)
        .map(|number| (key(number), None))
        .collect()
}
