//! Writes and prunes the history on a thread of its own, so that no disk and no large file holds up
//! an event. The journal keeps each batch until it has been written.

use std::collections::VecDeque;
use std::fs;
use std::hash::Hasher;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use anyhow::{Result, bail};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use jiff::Timestamp;
use log::{error, info, warn};
use rusqlite::{Connection, ErrorCode, params};
use serde::{Deserialize, Serialize};

use super::folder::{DAMAGED, StateDir, private_file, set_aside};
use super::history::{FORMAT, Fault, OUTDATED_MARK, Reader};
use crate::model::outcome::Record;
use crate::platform::paths::show;
use crate::platform::procfs::identity;
use crate::platform::threads;

/// An event's id is its time in microseconds, made unique. `event`, `record` and `records` are JSON.
/// Most hooks skip most events for the same reasons, so events share their lists of skips.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, event TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS runs (event_id INTEGER NOT NULL, hook TEXT NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (event_id, hook)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS skipped (event_id INTEGER PRIMARY KEY, list INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS skip_lists (id INTEGER PRIMARY KEY, records TEXT NOT NULL);";
/// The parameter is a JSON list of the events whose runs are still owed.
const LOST_RUNS: &str = "
    UPDATE runs SET record = json_set(record, '$.outcome', 'dropped', '$.why', 'the journal that owed it was lost')
    WHERE instr(record, '\"outcome\":\"pending\"') AND event_id NOT IN (SELECT value FROM json_each(?1))";
const MICROSECONDS_A_DAY: i64 = 86_400_000_000;
/// While the disk does not answer, or refuses, more batches than this are given up.
const MAX_BACKLOG: usize = 16_384;
/// Leaves the processor to the hooks that are starting, and lets their outcomes join the batch.
const BEFORE_WRITE: Duration = Duration::from_millis(5);
/// After a failed write. It doubles with each failure.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// How long a daemon that stops waits for the last writes. The next one makes up for the rest.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    pub events: Vec<Recorded>,
    /// Each with its event's id.
    pub runs: Vec<(i64, Record)>,
}

#[derive(Serialize, Deserialize)]
pub struct Recorded {
    pub id: i64,
    pub line: String,
    pub skips: Vec<Record>,
}

enum Order {
    Write(i64, Batch),
    Keep {
        days: u32,
    },
    /// The journal was lost, so what the file shows as pending is not, but for these events.
    DropPendingRuns {
        owed: Vec<i64>,
    },
}

pub struct HistoryWriter {
    /// `None` once it is finished.
    orders: Option<Sender<Order>>,
    written: Arc<AtomicI64>,
    /// Tells that `written` has risen, and closes when the thread ends.
    progress: Receiver<()>,
}

struct Writer {
    dir: StateDir,
    sql: Option<(Connection, (u64, u64))>,
    /// The file is from a newer release, and is never touched.
    is_foreign: bool,
    is_failing: bool,
    /// `None` leaves the pruning to another process.
    days: Option<u32>,
    pruned_at: i64,
    /// The batches that have yet to be written, oldest first.
    backlog: VecDeque<(i64, Batch)>,
    /// After a failed write: when to try again, and how long that wait is.
    retry: Option<(Instant, Duration)>,
    written: Arc<AtomicI64>,
    /// It is last, so that it closes after the file.
    tell: Sender<()>,
}

impl HistoryWriter {
    pub fn start(dir: StateDir) -> io::Result<Self> {
        let (orders, inbox) = crossbeam_channel::unbounded();
        let (tell, progress) = crossbeam_channel::bounded(1);
        let written = Arc::<AtomicI64>::default();
        let mut writer = Writer {
            dir,
            sql: None,
            is_foreign: false,
            is_failing: false,
            days: None,
            pruned_at: 0,
            backlog: VecDeque::new(),
            retry: None,
            written: Arc::clone(&written),
            tell,
        };
        threads::start("history", move || {
            writer.obey(&inbox);
        })?;
        Ok(Self {
            orders: Some(orders),
            written,
            progress,
        })
    }

    /// The numbers of batches must rise.
    pub fn write(&self, number: i64, batch: Batch) {
        self.send(Order::Write(number, batch));
    }

    /// Prunes now, and from then on once an hour while there are writes, so that it needs no timer.
    pub fn keep(&self, days: u32) {
        self.send(Order::Keep { days });
    }

    pub fn drop_pending_runs(&self, owed: Vec<i64>) {
        self.send(Order::DropPendingRuns { owed });
    }

    /// The last batch that the journal need not keep: it is written, or given up.
    pub fn written(&self) -> i64 {
        self.written.load(Ordering::Relaxed)
    }

    /// Has a message whenever [`Self::written`] has risen.
    pub fn progress(&self) -> &Receiver<()> {
        &self.progress
    }

    /// Waits for the last writes, and returns [`Self::written`].
    pub fn finish(&mut self) -> i64 {
        self.orders = None;
        let limit = Instant::now() + CLOSE_TIMEOUT;
        while self.progress.recv_deadline(limit).is_ok() {}
        self.written()
    }

    fn send(&self, order: Order) {
        if let Some(orders) = self
            .orders
            .as_ref()
            .filter(|orders| orders.len() < MAX_BACKLOG)
        {
            let _ = orders.send(order);
        }
    }
}

impl Writer {
    fn obey(&mut self, orders: &Receiver<Order>) {
        loop {
            let first = match self.retry {
                Some((at, _)) => orders.recv_deadline(at),
                None => orders.recv().map_err(RecvTimeoutError::from),
            };
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return self.write_backlog();
            }
            thread::sleep(BEFORE_WRITE);
            let mut must_erase = false;
            for order in first.into_iter().chain(orders.try_iter().take(1000)) {
                match order {
                    Order::Write(number, batch) => self.backlog.push_back((number, batch)),
                    Order::Keep { days } => self.set_days(days),
                    Order::DropPendingRuns { owed } => must_erase |= self.drop_pending_runs(&owed),
                }
            }
            while self.backlog.len() > MAX_BACKLOG
                && let Some((oldest, _)) = self.backlog.pop_front()
            {
                self.note_written(oldest);
            }
            if self.retry.is_none_or(|(at, _)| at <= Instant::now()) {
                self.write_backlog();
            }
            let now = Timestamp::now().as_microsecond();
            let is_due = (now - self.pruned_at).abs() > MICROSECONDS_A_DAY / 24;
            if let Some(days) = self.days.filter(|_| is_due) {
                must_erase |= self.prune(now, days);
            }
            if must_erase {
                self.erase_deleted();
            }
        }
    }

    fn note_written(&self, number: i64) {
        self.written.store(number, Ordering::Relaxed);
        let _ = self.tell.try_send(());
    }

    fn set_days(&mut self, days: u32) {
        self.days = Some(days);
        self.pruned_at = 0;
        if days == 0 {
            self.backlog.clear();
        }
    }

    fn write_backlog(&mut self) {
        let last_wait = self.retry.take().map(|(_, wait)| wait);
        let Some(&(last, _)) = self.backlog.back() else {
            return;
        };
        let batches = mem::take(&mut self.backlog);
        let result = self.write(|sql| batches.iter().try_for_each(|(_, batch)| insert(sql, batch)));
        if result.is_some() || self.is_foreign {
            self.note_written(last);
        } else {
            let wait = last_wait.map_or(FIRST_RETRY, |wait| LONGEST_RETRY.min(wait * 2));
            self.retry = Some((Instant::now() + wait, wait));
            self.backlog = batches;
        }
    }

    /// Returns whether it has dropped the pairs of format 1, which hold titles.
    fn drop_pending_runs(&mut self, owed: &[i64]) -> bool {
        let _ = fs::remove_file(self.dir.path().join(OUTDATED_MARK));
        if !self.dir.history().exists() {
            return false;
        }
        let owed = serde_json::to_string(owed).unwrap_or_default();
        let had_pairs = self.write(|sql| {
            sql.execute(LOST_RUNS, [&owed])?;
            let had_pairs = sql.table_exists(None, "pairs")?;
            sql.execute("DROP TABLE IF EXISTS pairs", [])?;
            Ok(had_pairs)
        });
        had_pairs == Some(true)
    }

    /// A delete leaves text in free pages and in the log. Only a new copy has none.
    fn erase_deleted(&self) {
        if let Some((sql, _)) = &self.sql
            && let Err(error) = sql.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        {
            warn!(
                "cannot erase what was pruned from the history: {error}. It is tried again in an hour"
            );
        }
    }

    /// Returns whether the file has text that is to be erased.
    fn prune(&mut self, now: i64, days: u32) -> bool {
        self.pruned_at = now;
        let oldest = if days == 0 {
            i64::MAX
        } else {
            now - i64::from(days) * MICROSECONDS_A_DAY
        };
        for entry in fs::read_dir(self.dir.path())
            .into_iter()
            .flatten()
            .flatten()
        {
            let set_aside = entry
                .metadata()
                .map_or(i64::MAX, |file| file.ctime().saturating_mul(1_000_000));
            if entry.file_name().to_string_lossy().contains(DAMAGED) && set_aside < oldest {
                let _ = fs::remove_file(entry.path());
            }
        }
        let delete = |sql: &Connection| {
            sql.execute("DELETE FROM runs WHERE event_id < ?1", [oldest])?;
            sql.execute("DELETE FROM skipped WHERE event_id < ?1", [oldest])?;
            let deleted = sql.execute("DELETE FROM events WHERE id < ?1", [oldest])?;
            if deleted > 0 {
                sql.execute(
                    "DELETE FROM skip_lists WHERE id NOT IN (SELECT list FROM skipped)",
                    [],
                )?;
            }
            // Free pages are what an erasure that was cut short has left.
            Ok(deleted > 0
                || sql.query_row("PRAGMA freelist_count", [], |row| row.get::<_, i64>(0))? > 0)
        };
        self.write(delete) == Some(true)
    }

    /// Runs one transaction. A damaged file is set aside.
    fn write<T>(&mut self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        let mut result = self.try_write(&work);
        if let Err(error) = &result
            && is_damage(error)
            && let Ok(aside) = set_aside(&self.dir.history())
        {
            warn!(
                "the history is damaged ({error:#}). It is set aside as {}, and a new one begins",
                show(&aside)
            );
            result = self.try_write(&work);
        }
        match (&result, self.is_failing) {
            (Err(error), false) if self.is_foreign => {
                warn!("{error:#}. Hooks run, and nothing is recorded")
            }
            (Err(error), false) => error!(
                "cannot write the history {}: {error:#}. Hooks still run; check the disk's free space and the folder's permissions",
                show(&self.dir.history())
            ),
            (Ok(_), true) => info!("the history is being written again"),
            _ => {}
        }
        self.is_failing = result.is_err();
        result.ok()
    }

    /// A connection is kept only while it works, and while its file is the one at the path.
    fn try_write<T>(&mut self, work: &impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let current = fs::metadata(self.dir.history())
            .ok()
            .map(|file| identity(&file));
        let (mut sql, file) = match self.sql.take().filter(|(_, file)| Some(*file) == current) {
            Some(open) => open,
            None => self.connect()?,
        };
        let transaction =
            sql.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        let value = work(&transaction)?;
        transaction.commit()?;
        self.sql = Some((sql, file));
        Ok(value)
    }

    /// Brings an older format up to this one, which only adds tables.
    fn connect(&mut self) -> Result<(Connection, (u64, u64))> {
        // This look takes no lock and writes nothing, as the file may not be ours to touch.
        let format = Reader::new(&self.dir).format();
        self.is_foreign = matches!(format, Err(Fault::Newer { .. }));
        if let Err(fault @ Fault::Newer { .. }) = format {
            bail!(fault);
        }
        let file = identity(&private_file(&self.dir.create()?.history())?.metadata()?);
        let sql = Connection::open(self.dir.history())?;
        // Another writer is a `run --events -`.
        sql.busy_timeout(Duration::from_secs(10))?;
        sql.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 64; PRAGMA cache_size = -48")?;
        if !matches!(format, Ok(FORMAT)) {
            sql.execute_batch(&format!(
                "BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT"
            ))?;
        }
        Ok((sql, file))
    }
}

/// A batch that is written twice leaves the same rows.
fn insert(sql: &Connection, batch: &Batch) -> rusqlite::Result<()> {
    for Recorded { id, line, skips } in &batch.events {
        sql.prepare_cached("REPLACE INTO events VALUES (?1, ?2)")?
            .execute(params![id, line])?;
        if !skips.is_empty() {
            let (records, mut hash) = (
                serde_json::to_string(skips).unwrap_or_default(),
                fnv::FnvHasher::default(),
            );
            hash.write(records.as_bytes());
            let list = hash.finish().cast_signed();
            sql.prepare_cached("INSERT OR IGNORE INTO skip_lists VALUES (?1, ?2)")?
                .execute(params![list, records])?;
            sql.prepare_cached("REPLACE INTO skipped VALUES (?1, ?2)")?
                .execute([*id, list])?;
        }
    }
    for (id, record) in &batch.runs {
        let json = serde_json::to_string(record).unwrap_or_default();
        sql.prepare_cached("REPLACE INTO runs VALUES (?1, ?2, ?3)")?
            .execute(params![id, record.hook, json])?;
    }
    Ok(())
}

/// A missing table or column counts: our own statements are known to be right.
fn is_damage(error: &anyhow::Error) -> bool {
    match error.downcast_ref::<rusqlite::Error>() {
        Some(rusqlite::Error::SqlInputError { .. }) => true,
        Some(error) => matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
        ),
        None => false,
    }
}
