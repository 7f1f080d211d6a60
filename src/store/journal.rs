//! What the daemon owes and has open, in a small database that is written before each hook starts.
//!
//! All of it is in memory too. So when the file is deleted or cannot be written, it is written anew,
//! in a spare folder if need be. What must never be left is an old copy, which would tell things twice.
//! No write waits for the disk: a kill loses nothing, and a power cut can lose the last seconds.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::mem;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use log::{error, info, warn};
use nix::unistd::{AccessFlags, access};
use rusqlite::Connection;

use super::folder::{StateDir, private_file};
use super::history::allow_large_values;
use crate::model::saved_state::{SavedState, StateChange};
use crate::platform::clock;
use crate::platform::files::sibling;
use crate::platform::places::show;
use crate::platform::procfs::identity;
use crate::sqlite::{self, Database};

/// Format 1 has the same tables, and other records.
const FORMAT: i64 = 2;
/// Titles and commands lie apart, in a table that is often empty and is then wiped whole.
const TABLES: [&str; 2] = ["plain", "private"];
const COMMITS_IN_A_LOG: u32 = 32;
/// A table of more rows than this is not written anew by a wipe, which would take too long.
const MAX_WIPED_ROWS: usize = 256;
const RETRY: Duration = Duration::from_secs(1);

pub struct Journal {
    dir: StateDir,
    name: String,
    /// Whether a key's value may hold titles or commands.
    is_private: fn(&str) -> bool,
    contents: SavedState,
    dirty: BTreeSet<String>,
    file: Option<Open>,
    retry_at: Instant,
    commits: u32,
    /// For each table, whether a row has been deleted since the last wipe.
    has_leftovers: [bool; 2],
    has_complained: bool,
}

struct Open {
    sql: Connection,
    path: PathBuf,
    identity: (u64, u64),
}

pub enum Contents {
    Current(SavedState),
    Format1(SavedState),
    NoFile,
    /// It is damaged, or cannot be trusted.
    Lost,
}

/// What a journal holds, read with no lock.
pub fn read(dir: &StateDir, name: &str) -> Contents {
    // The spare exists only while it is the newer.
    let spare = Some(dir.spare())
        .filter(|spare| is_ours(spare))
        .map(|spare| spare.join(name));
    let path = spare
        .filter(|path| path.exists())
        .unwrap_or_else(|| dir.path().join(name));
    if path.starts_with(dir.path()) && may_have_lost_its_spare(dir, &path) {
        warn!(
            "{} is read-only and may be out of date, so what happened while the daemon was down fires no events",
            show(&path)
        );
        return Contents::Lost;
    }
    let read = Database::new(path.clone()).read_patiently(|snapshot| {
        allow_large_values(snapshot.sql)?;
        match snapshot
            .sql
            .query_row("PRAGMA user_version", [], |row| row.get(0))?
        {
            0 => Ok(Err(sqlite::Error::Missing)),
            format @ 1..=FORMAT => {
                let mut query = snapshot
                    .sql
                    .prepare("SELECT * FROM plain UNION ALL SELECT * FROM private")?;
                query
                    .query_map([], |row| row.try_into())?
                    .collect::<Result<SavedState, _>>()
                    .map(|contents| Ok((format, contents)))
            }
            format => Ok(Err(sqlite::Error::Damaged(format!(
                "it has the format {format}, of a newer release"
            )))),
        }
    });
    match read.flatten() {
        Ok((1, contents)) => Contents::Format1(contents),
        Ok((_, contents)) => Contents::Current(contents),
        Err(sqlite::Error::Missing) => Contents::NoFile,
        Err(why) => {
            warn!(
                "cannot read {}: {why}. What happened while the daemon was down fires no events, and delayed runs are lost",
                show(&path)
            );
            Contents::Lost
        }
    }
}

impl Journal {
    /// If `contents` cannot be written anywhere it is dropped, or each start would catch up from it again.
    pub fn start(
        dir: StateDir,
        name: &str,
        contents: SavedState,
        is_private: fn(&str) -> bool,
    ) -> Self {
        let mut journal = Self {
            dir,
            name: name.to_owned(),
            is_private,
            contents,
            dirty: BTreeSet::new(),
            file: None,
            retry_at: Instant::now(),
            commits: 0,
            has_leftovers: [false; 2],
            has_complained: false,
        };
        journal.write_anew();
        if journal.file.is_none() {
            journal.contents.clear();
        }
        journal
    }

    pub fn contents(&self) -> &SavedState {
        &self.contents
    }

    pub fn apply(&mut self, changes: impl IntoIterator<Item = StateChange>) {
        for (key, value) in changes {
            if self.contents.get(&key) != value.as_ref() {
                match value {
                    Some(value) => self.contents.insert(key.clone(), value),
                    None => self.contents.remove(&key),
                };
                self.dirty.insert(key);
            }
        }
    }

    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Writes all changes as one transaction.
    pub fn commit(&mut self) {
        let dirty = mem::take(&mut self.dirty);
        if dirty.is_empty() {
            return;
        }
        self.commits += 1;
        for key in dirty.iter().filter(|&key| !self.contents.contains_key(key)) {
            self.has_leftovers[self.table_of(key)] = true;
        }
        match &self.file {
            Some(file) if self.write(&file.sql, dirty.iter()).is_ok() => {}
            None if Instant::now() < self.retry_at => {}
            _ => self.write_anew(),
        }
    }

    /// Goes back to the state folder when that can be written again, and keeps the log short.
    pub fn maintain(&mut self) {
        let is_at_home = self
            .file
            .as_ref()
            .is_some_and(|file| file.path.starts_with(self.dir.path()));
        if !is_at_home && self.commits > 0 && Instant::now() >= self.retry_at {
            self.write_anew();
        }
        if let Some(file) = self
            .file
            .as_ref()
            .filter(|_| self.commits >= COMMITS_IN_A_LOG)
        {
            self.commits = 0;
            // One that fails now is made up for by the next.
            let _ = file.sql.execute_batch("PRAGMA wal_checkpoint(RESTART)");
        }
    }

    /// Has the next wipe take the old values of rows that were replaced, too.
    pub fn note_leftovers(&mut self) {
        self.has_leftovers = [true; 2];
    }

    /// Leaves nothing in the files of what has been deleted. A delete zeroes its row, but a copy
    /// can stay in the log, or where the row lay before a page was split.
    pub fn wipe(&mut self) {
        let has_leftovers = mem::take(&mut self.has_leftovers);
        let Some(file) = self.file.as_ref().filter(|_| has_leftovers.contains(&true)) else {
            return;
        };
        let rewrite = || {
            for table in (0..TABLES.len()).filter(|&table| has_leftovers[table]) {
                let keys = self
                    .contents
                    .keys()
                    .filter(|key| self.table_of(key) == table);
                if keys.clone().count() <= MAX_WIPED_ROWS {
                    file.sql
                        .execute_batch(&format!("BEGIN; DELETE FROM {}", TABLES[table]))?;
                    self.write(&file.sql, keys)?;
                }
            }
            file.sql.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        };
        if rewrite().is_err() {
            self.write_anew();
        }
    }

    /// Writes the file again if it is gone. With no file at all, the next commit tries: a try from
    /// here would raise the file event that calls this again.
    pub fn repair(&mut self) {
        let is_there =
            |file: &Open| fs::metadata(&file.path).is_ok_and(|now| identity(&now) == file.identity);
        if self.file.as_ref().is_some_and(|file| !is_there(file)) {
            self.write_anew();
        }
    }

    /// Leaves no file if there is nothing to remember.
    pub fn close(mut self) {
        self.commit();
        match self.file {
            _ if self.contents.is_empty() => {}
            Some(_) => self.repair(),
            None => self.write_anew(),
        }
        self.wipe();
        self.maintain();
        if let Some(Open { sql, path, .. }) = self.file.take().filter(|_| self.contents.is_empty())
        {
            drop(sql);
            remove(&path);
        }
    }

    fn table_of(&self, key: &str) -> usize {
        usize::from((self.is_private)(key))
    }

    fn write<'a>(
        &self,
        sql: &Connection,
        keys: impl Iterator<Item = &'a String>,
    ) -> rusqlite::Result<()> {
        const PUT: [&str; 2] = [
            "REPLACE INTO plain VALUES (?1, ?2)",
            "REPLACE INTO private VALUES (?1, ?2)",
        ];
        const DELETE: [&str; 2] = [
            "DELETE FROM plain WHERE key = ?1",
            "DELETE FROM private WHERE key = ?1",
        ];
        if sql.is_autocommit() {
            sql.prepare_cached("BEGIN")?.execute([])?;
        }
        for key in keys {
            let table = self.table_of(key);
            match self.contents.get(key) {
                Some(value) => sql.prepare_cached(PUT[table])?.execute([key, value])?,
                None => sql.prepare_cached(DELETE[table])?.execute([key])?,
            };
        }
        sql.prepare_cached("COMMIT")?.execute([]).map(drop)
    }

    fn write_anew(&mut self) {
        let (home, spare) = (
            self.dir.path().join(&self.name),
            self.dir.spare().join(&self.name),
        );
        let (was_at_spare, mut cause) = (self.file.take().filter(|file| file.path == spare), None);
        (self.retry_at, self.commits) = (Instant::now() + RETRY, 0);
        let at_home = self
            .dir
            .create()
            .map_err(Into::into)
            .and_then(|_| self.create(&home));
        self.file = match at_home {
            Ok(file) => Some(file),
            Err(error) => {
                cause = Some(error);
                drop(was_at_spare);
                let _ = DirBuilder::new().mode(0o700).create(self.dir.spare());
                self.create_spare(&spare).ok()
            }
        };
        for old in [&home, &spare] {
            if self.file.as_ref().is_none_or(|file| file.path != *old)
                && (old == &home || is_ours(&self.dir.spare()))
            {
                remove(old);
            }
        }
        match (
            &cause,
            mem::replace(&mut self.has_complained, cause.is_some()),
        ) {
            (Some(why), false) => {
                let result = if self.file.is_some() {
                    "a spare folder is used until the next boot"
                } else {
                    "a restart will lose events"
                };
                error!(
                    "cannot write {}: {why:#}. Hooks still run, and {result}. Check the disk's free space and the folder's permissions",
                    show(&home)
                );
            }
            (None, true) => info!("{} is being written again", show(&home)),
            _ => {}
        }
        if cause.is_none() {
            let _ = fs::remove_dir(self.dir.spare());
        }
    }

    fn create_spare(&self, path: &Path) -> Result<Open> {
        ensure!(
            is_ours(&self.dir.spare()),
            "the spare folder is not ours alone"
        );
        self.create(path)
    }

    /// The old content stays whole until the new is committed, unless it is in the way.
    fn create(&self, path: &Path) -> Result<Open> {
        self.fill(path).or_else(|_| {
            remove(path);
            self.fill(path)
        })
    }

    fn fill(&self, path: &Path) -> Result<Open> {
        let identity = identity(&private_file(path)?.metadata()?);
        let sql = Connection::open(path)?;
        sql.execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;
             PRAGMA secure_delete = ON; PRAGMA cache_size = -48; BEGIN",
        )?;
        for table in TABLES {
            sql.execute_batch(&format!("DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (key TEXT PRIMARY KEY, value TEXT NOT NULL)"))?;
        }
        sql.pragma_update(None, "user_version", FORMAT)?;
        self.write(&sql, self.contents.keys())?;
        sql.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        Ok(Open {
            sql,
            path: path.to_owned(),
            identity,
        })
    }
}

/// A spare goes with its runtime folder, at a logout or a reboot. What it had told is then unknown.
fn may_have_lost_its_spare(dir: &StateDir, journal: &Path) -> bool {
    let written = fs::metadata(journal).and_then(|file| file.modified());
    let runtime_made = dir
        .spare()
        .parent()
        .and_then(|runtime| fs::metadata(runtime).ok()?.created().ok());
    let is_older = written.is_ok_and(|written| Some(written) < runtime_made.max(clock::boot()));
    is_older && access(dir.path(), AccessFlags::W_OK).is_err()
}

/// The spare folder may lie where anyone can make one.
fn is_ours(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|it| {
        it.is_dir() && it.uid() == nix::unistd::geteuid().as_raw() && it.mode() & 0o077 == 0
    })
}

fn remove(path: &Path) {
    for suffix in ["", "-wal"] {
        let _ = fs::remove_file(sibling(path, suffix));
    }
}
