//! Writes the history: events, outcomes and open pairs. No fault here ever stops a hook.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use log::{error, info, warn};
use rusqlite::{Connection, ErrorCode, params};

use super::recall::{self, Fault};
use super::{StateDir, private_file};
use crate::event::Event;
use crate::hooks::{Record, Ticket};
use crate::os::files::sibling;
use crate::os::places::show;
use crate::tracker::Conversation;

pub const FORMAT: i64 = 1;
/// An event's id is its time in microseconds, made unique. `event`, `record` and `state` are JSON.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, event TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS runs (event_id INTEGER NOT NULL, hook TEXT NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (event_id, hook)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS pairs (data_dir BLOB NOT NULL, conversation_id TEXT NOT NULL, state TEXT NOT NULL,
        PRIMARY KEY (data_dir, conversation_id)) WITHOUT ROWID;";
const MICROSECONDS_A_DAY: i64 = 86_400_000_000;
/// Writes between two rounds of pruning and checkpointing.
const UPKEEP_EVERY: u32 = 256;

/// The state of a conversation with open pairs, or `None` once it has none.
pub struct PairChange {
    pub data_dir: PathBuf,
    pub id: String,
    pub state: Option<String>,
}

pub struct History {
    dir: StateDir,
    sql: Option<Connection>,
    /// The file is from a newer release, and is never touched.
    is_foreign: bool,
    is_failing: bool,
    /// A relay shares the file, and leaves its pruning to the daemon if there is one.
    is_relay: bool,
    pairs_outdated: bool,
    writes: u32,
    pruned_at: i64,
}

impl History {
    /// The file is opened by the first write.
    pub fn new(dir: StateDir, is_relay: bool) -> Self {
        let pairs_outdated = dir.outdated_mark().exists();
        Self {
            dir,
            sql: None,
            is_foreign: false,
            is_failing: false,
            is_relay,
            pairs_outdated,
            writes: 0,
            pruned_at: 0,
        }
    }

    pub fn open_pairs(&mut self, data_dir: &Path) -> Vec<(String, Conversation)> {
        // Closing any descriptor of a file drops this process's locks on it, so SQLite lets go first.
        self.sql = None;
        recall::open_pairs(&self.dir, data_dir)
    }

    /// Runs that were pending when an earlier daemon died will never end.
    pub fn close_lost_runs(&mut self) {
        let lost = "UPDATE runs SET record = json_set(record, '$.outcome', 'dropped', '$.why', 'the daemon was killed before the run ended')
            WHERE (event_id, hook) IN (SELECT event_id, hook FROM runs ORDER BY event_id DESC LIMIT 4096) AND instr(record, '\"outcome\":\"pending\"')";
        self.write(|sql| sql.execute(lost, []).map(drop));
    }

    /// Whether the next [`Self::save_pairs`] must be given every open pair.
    pub fn needs_all_pairs(&self) -> bool {
        self.pairs_outdated && !self.is_foreign
    }

    /// This comes before the hooks start, so that no kill can make an event fire twice.
    pub fn save_pairs(&mut self, changes: &[PairChange]) {
        let all = self.needs_all_pairs();
        let saved = self.write(|sql| {
            if all {
                sql.execute("DELETE FROM pairs", [])?;
            }
            for PairChange {
                data_dir,
                id,
                state,
            } in changes
            {
                let dir = data_dir.as_os_str().as_bytes();
                match state {
                    Some(state) => sql
                        .prepare_cached("INSERT OR REPLACE INTO pairs VALUES (?1, ?2, ?3)")?
                        .execute(params![dir, id, state])?,
                    None => sql
                        .prepare_cached(
                            "DELETE FROM pairs WHERE data_dir = ?1 AND conversation_id = ?2",
                        )?
                        .execute(params![dir, id])?,
                };
            }
            Ok(())
        });
        if saved && all {
            self.pairs_outdated = false;
            let _ = fs::remove_file(self.dir.outdated_mark());
        } else if !saved && !self.is_foreign {
            // Better that a restart forgets these pairs than that it closes them a second time.
            self.pairs_outdated = true;
            let _ = private_file(&self.dir.outdated_mark());
        }
    }

    pub fn record(&mut self, events: &[(i64, Arc<Event>)], records: &[Record], days: u32) {
        if days > 0 && !(events.is_empty() && records.is_empty()) {
            self.write(|sql| {
                for (id, event) in events {
                    sql.prepare_cached("INSERT OR REPLACE INTO events VALUES (?1, ?2)")?
                        .execute(params![id, event.to_json()])?;
                }
                for record in records {
                    if let (Ticket::Event(id), Ok(json)) =
                        (record.ticket, serde_json::to_string(record))
                    {
                        sql.prepare_cached("INSERT OR REPLACE INTO runs VALUES (?1, ?2, ?3)")?
                            .execute(params![id, record.hook, json])?;
                    }
                }
                Ok(())
            });
        }
        // Upkeep rides on writes, so that it needs no timer.
        let now = Timestamp::now().as_microsecond();
        if self.writes >= UPKEEP_EVERY
            || (self.writes > 0 && (now - self.pruned_at).abs() > MICROSECONDS_A_DAY / 24)
        {
            let is_guest = self.is_relay && self.dir.daemon().is_some();
            let oldest = if is_guest {
                0
            } else {
                now - i64::from(days) * MICROSECONDS_A_DAY
            };
            self.write(|sql| {
                sql.execute("DELETE FROM runs WHERE event_id < ?1", [oldest])?;
                sql.execute("DELETE FROM events WHERE id < ?1", [oldest])
                    .map(drop)
            });
            if let Some(sql) = self.sql.as_ref().filter(|_| self.writes >= UPKEEP_EVERY) {
                // One that fails now is made up for by the next.
                let _ = sql.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
            }
            (self.writes, self.pruned_at) = (0, now);
        }
    }

    /// Runs one transaction, and returns whether it was committed. A damaged file is set aside.
    fn write(&mut self, work: impl Fn(&Connection) -> rusqlite::Result<()>) -> bool {
        self.writes += 1;
        let mut result = self.try_write(&work);
        if let Err(error) = &result
            && is_damage(error)
        {
            self.set_aside(error);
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
            (Ok(()), true) => info!("the history is being written again"),
            _ => {}
        }
        self.is_failing = result.is_err();
        result.is_ok()
    }

    fn try_write(&mut self, work: &impl Fn(&Connection) -> rusqlite::Result<()>) -> Result<()> {
        let sql = match self.sql.take() {
            Some(sql) => sql,
            None => self.connect()?,
        };
        let sql = self.sql.insert(sql);
        sql.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let result = work(sql).and_then(|()| sql.prepare_cached("COMMIT")?.execute([]));
        if !sql.is_autocommit() {
            sql.execute_batch("ROLLBACK")?;
        }
        Ok(result.map(drop)?)
    }

    fn connect(&mut self) -> Result<Connection> {
        if self.is_foreign {
            bail!("the history is from a newer release");
        }
        // This look takes no lock and writes nothing, as the file may not be ours to touch.
        if let Err(fault @ Fault::Newer { .. }) = recall::read(&self.dir, |_| Ok(())) {
            self.is_foreign = true;
            return Err(fault.into());
        }
        private_file(&self.dir.create()?.history())?;
        let sql = Connection::open(self.dir.history())?;
        // Another writer is a `run --events -`, whose transactions are as short as ours.
        sql.busy_timeout(Duration::from_millis(50))?;
        // A checkpoint waits for the disk, so it is left to the upkeep that follows a spawn.
        sql.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA cache_size = -128")?;
        sql.execute_batch(&format!(
            "BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT"
        ))?;
        Ok(sql)
    }

    fn set_aside(&mut self, error: &anyhow::Error) {
        let path = self.dir.history();
        let aside = sibling(
            &path,
            &format!(
                ".damaged-{}",
                Timestamp::now().strftime("%Y%m%dT%H%M%S%.3f")
            ),
        );
        for suffix in ["", "-wal", "-shm"] {
            // The log may not exist. If the main file cannot move, the next write says so.
            let _ = fs::rename(sibling(&path, suffix), sibling(&aside, suffix));
        }
        (self.sql, self.pairs_outdated) = (None, true);
        warn!(
            "the history is damaged ({error:#}). It is set aside as {}, and a new one begins",
            show(&aside)
        );
    }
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
