//! Saves the core's transactions: in the journal at once, and in the history soon after.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, mem};

use crossbeam_channel::Receiver;
use jiff::{SignedDuration, Timestamp};

use super::folder::{JOURNAL, StateDir, private_file};
use super::history_writer::{Batch, HistoryWriter, Recorded};
use super::journal::Journal;
use super::journal_reader::{self, Contents};
use super::migrate;
use super::records::{self, Saved, UNRECORDED};
use super::unstarted::Unstarted;
use crate::core::Transaction;
use crate::model::Event;
use crate::model::saved_state::{self, SavedState};

/// With a history, text lies in the journal's files no longer than this after its last use.
const WIPE_EVERY: Duration = Duration::from_secs(3600);
const MAX_RELAYS: usize = 64;

pub struct Saver {
    dir: StateDir,
    journal: Journal,
    unstarted: Unstarted,
    unstarted_path: PathBuf,
    history: HistoryWriter,
    /// `None` until a config has loaded.
    history_days: Option<u32>,
    /// In the journal, and not yet given to the history.
    unsent: Vec<(i64, Batch)>,
    /// The numbers of the batches that are in the journal, lowest first.
    unrecorded: VecDeque<i64>,
    last_batch: i64,
    wiped: Instant,
    /// A relay's hold on its journal.
    relay_lock: Option<(File, PathBuf)>,
}

/// What the daemon has saved, for a command. It takes no lock.
pub fn read_saved(dir: &StateDir, data_dirs: &[PathBuf]) -> (Saved, SavedState) {
    let (journal, _) = upgrade(journal_reader::look(dir, JOURNAL), dir, data_dirs);
    (records::decode(&journal), journal)
}

/// As a journal of today's format. Also returns whether the last daemon's was there to read.
fn upgrade(contents: Contents, dir: &StateDir, data_dirs: &[PathBuf]) -> (SavedState, bool) {
    match contents {
        Contents::Current(journal) => (journal, true),
        Contents::Format1(journal) => (migrate::journal_1(journal), true),
        Contents::NoFile => (migrate::history_1(dir, data_dirs), false),
        Contents::Lost => (SavedState::new(), false),
    }
}

impl Saver {
    pub fn of_daemon(dir: StateDir, data_dirs: &[PathBuf]) -> io::Result<(Self, Saved)> {
        let contents = journal_reader::take_over(&dir, JOURNAL);
        let (journal, was_there) = upgrade(contents, &dir, data_dirs);
        let (saver, saved) = Self::start(dir, JOURNAL, journal)?;
        if !(was_there && saved.is_whole) {
            let owed = saved.runs.iter().map(|run| history_id(&run.event));
            saver.history.drop_pending_runs(owed.collect());
        }
        Ok((saver, saved))
    }

    /// Several relays can run at once. Each takes the first free journal of its config.
    pub fn of_relay(dir: StateDir, config: &Path) -> io::Result<(Self, Saved)> {
        let mut hash = fnv::FnvHasher::default();
        hash.write(config.as_os_str().as_encoded_bytes());
        let name = |nth: usize| format!("relay-{:x}-{nth}.db", hash.finish());
        let claim = |nth| {
            let path = dir.create().ok()?.path().join(name(nth) + ".lock");
            let file = private_file(&path).ok()?;
            file.try_lock().is_ok().then_some((nth, (file, path)))
        };
        let (nth, lock) = (0..MAX_RELAYS).find_map(claim).unzip();
        let name = name(nth.unwrap_or(std::process::id() as usize));
        let journal = match journal_reader::take_over(&dir, &name) {
            // What version 0.1 left in the history is the daemon's.
            Contents::NoFile => SavedState::new(),
            contents => upgrade(contents, &dir, &[]).0,
        };
        let (mut saver, saved) = Self::start(dir, &name, journal)?;
        saver.relay_lock = lock;
        Ok((saver, saved))
    }

    fn start(dir: StateDir, name: &str, contents: SavedState) -> io::Result<(Self, Saved)> {
        let record_count = contents.len();
        let mut journal = Journal::start(dir.clone(), name, contents, records::is_private);
        let mut saved = records::decode(journal.contents());
        // A journal that cannot be written anywhere is dropped.
        saved.is_whole &= journal.contents().len() == record_count;
        if !saved.is_whole {
            journal.apply(
                records::unreadable(journal.contents())
                    .into_iter()
                    .map(|key| (key, None)),
            );
        }

        let unstarted_path = dir.path().join(name).with_extension("unstarted");
        let unstarted = Unstarted::open(&unstarted_path, &mut saved.runs);

        let mut unsent = Vec::new();
        for (number, batch) in saved_state::under(journal.contents(), UNRECORDED) {
            if let Ok(number) = number.parse::<i64>() {
                unsent.push((number, serde_json::from_str(batch).unwrap_or_default()));
            }
        }
        let unrecorded = VecDeque::from_iter(unsent.iter().map(|&(number, _)| number));
        let saver = Self {
            history: HistoryWriter::start(dir.clone())?,
            history_days: None,
            last_batch: unrecorded.back().copied().unwrap_or(0),
            unsent,
            unrecorded,
            dir,
            journal,
            unstarted,
            unstarted_path,
            wiped: Instant::now(),
            relay_lock: None,
        };
        Ok((saver, saved))
    }

    pub fn dir(&self) -> &StateDir {
        &self.dir
    }

    /// It has what the sources have saved, among the rest.
    pub fn contents(&self) -> &SavedState {
        self.journal.contents()
    }

    pub fn unstarted(&self) -> Unstarted {
        self.unstarted.clone()
    }

    pub fn set_history_days(&mut self, days: u32) {
        if self.history_days.replace(days) == Some(days) {
            return;
        }
        if days == 0 {
            self.journal
                .apply(records::without_history(self.contents()));
            self.journal.note_replaced_rows();
        }
        self.after_commit();
        // A relay shares the history, and leaves its pruning to the daemon if there is one.
        if self.relay_lock.is_none() || self.dir.daemon().is_none() {
            self.history.keep(days);
        }
    }

    pub fn commit(&mut self, transaction: Transaction) {
        for run in &transaction.starting {
            self.unstarted.mark(run);
        }
        let has_history = self.has_history();
        if let Some(batch) = self.batch(&transaction) {
            self.last_batch += 1;
            self.journal
                .apply([(batch_key(self.last_batch), Some(records::json(&batch)))]);
            self.unrecorded.push_back(self.last_batch);
            self.unsent.push((self.last_batch, batch));
        }
        let changes = transaction.changes.into_iter();
        self.journal
            .apply(changes.map(|change| records::encode(change, has_history)));
        self.journal.commit();
    }

    /// Has a message when [`Self::after_commit`] has work without a new commit.
    pub fn wakeup(&self) -> &Receiver<()> {
        self.history.progress()
    }

    /// The work that no hook should wait for: the history, flushes, and wiping private text.
    pub fn after_commit(&mut self) {
        for (number, batch) in mem::take(&mut self.unsent) {
            self.history.write(number, batch);
        }
        self.forget_batches(if self.has_history() {
            self.history.written()
        } else {
            i64::MAX
        });
        self.journal.commit();
        if !self.has_history() || self.wiped.elapsed() > WIPE_EVERY {
            self.journal.wipe();
            self.wiped = Instant::now();
        }
        self.journal.maintain();
    }

    /// Writes the journal's files again if they are gone.
    pub fn repair(&mut self) {
        self.journal.repair();
        if !self.unstarted_path.exists() {
            self.unstarted = Unstarted::open(&self.unstarted_path, &mut []);
        }
    }

    pub fn close(mut self) {
        self.after_commit();
        let written = self.history.finish();
        self.forget_batches(written);
        // A relay has no source to catch up from. Only its runs are worth a file.
        let is_needed = |key: &String| records::is_work(key);
        if self.relay_lock.is_some() && !self.contents().keys().any(is_needed) {
            let keys = Vec::from_iter(self.contents().keys().cloned());
            self.journal.apply(keys.into_iter().map(|key| (key, None)));
        }
        self.journal.close();
        let _ = fs::remove_file(&self.unstarted_path);
        if let Some((_, path)) = &self.relay_lock {
            let _ = fs::remove_file(path);
        }
    }

    fn has_history(&self) -> bool {
        self.history_days != Some(0)
    }

    /// What the history should get of a transaction, if anything.
    fn batch(&self, transaction: &Transaction) -> Option<Batch> {
        if !self.has_history() {
            return None;
        }
        let kept = self.history_days.map_or(SignedDuration::MAX, |days| {
            SignedDuration::from_hours(24 * i64::from(days))
        });
        let is_kept = |event: &Event| {
            let age = |happened: Timestamp| event.received.duration_since(happened);
            event
                .catch_up
                .happened
                .is_none_or(|happened| age(happened) < kept)
        };
        let mut batch = Batch::default();
        for (event, skips) in transaction
            .events
            .iter()
            .filter(|(event, _)| is_kept(event))
        {
            batch.events.push(Recorded {
                id: history_id(event),
                line: event.without_private_fields().to_json(),
                skips: skips.clone(),
            });
        }
        for (event, record) in transaction
            .outcomes
            .iter()
            .filter(|(event, _)| is_kept(event))
        {
            batch.runs.push((history_id(event), record.clone()));
        }
        let is_empty = batch.events.is_empty() && batch.runs.is_empty();
        (!is_empty).then_some(batch)
    }

    fn forget_batches(&mut self, up_to: i64) {
        while let Some(number) = self.unrecorded.pop_front_if(|number| *number <= up_to) {
            self.journal.apply([(batch_key(number), None)]);
        }
    }
}

fn history_id(event: &Event) -> i64 {
    event.received.as_microsecond()
}

fn batch_key(number: i64) -> String {
    format!("{UNRECORDED} {number:020}")
}
