//! What the daemon owes and has open, in a small database that is written before each hook starts.
//!
//! All of it is in memory too. So when the file is deleted or cannot be written, it is written anew,
//! in a spare folder if need be. What must never be left is an old copy, which would tell things twice.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::mem;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use log::{error, info};

use super::folder::StateDir;
use super::journal_file::{JournalFile, Row, TABLES};
use crate::model::saved_state::{SavedState, StateChange};
use crate::platform::files::sibling;
use crate::platform::paths::show;

/// A table of more rows than this is not written anew by a wipe, which would take too long.
const MAX_WIPED_ROWS: usize = 256;
const RETRY: Duration = Duration::from_secs(1);

pub struct Journal {
    dir: StateDir,
    name: String,
    /// Whether a key's value may hold text that a wipe must not leave behind.
    is_private: fn(&str) -> bool,
    contents: SavedState,
    dirty: BTreeSet<String>,
    file: Option<JournalFile>,
    retry_at: Instant,
    /// Whether anything has changed since the file was last written anew.
    has_changed: bool,
    /// For each table, whether a row has been deleted since the last wipe.
    has_deleted_rows: [bool; 2],
    has_complained: bool,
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
            has_changed: false,
            has_deleted_rows: [false; 2],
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

    /// Writes all changes as one transaction.
    pub fn commit(&mut self) {
        let dirty = mem::take(&mut self.dirty);
        if dirty.is_empty() {
            return;
        }
        self.has_changed = true;
        for key in dirty.iter().filter(|&key| !self.contents.contains_key(key)) {
            self.has_deleted_rows[self.table_of(key)] = true;
        }
        match &self.file {
            Some(file) if file.write(self.rows(dirty.iter())).is_ok() => {}
            None if Instant::now() < self.retry_at => {}
            _ => self.write_anew(),
        }
    }

    /// Goes back to the state folder when that can be written again, and has the commits go to the disk.
    pub fn maintain(&mut self) {
        let is_at_home = self
            .file
            .as_ref()
            .is_some_and(|file| file.path.starts_with(self.dir.path()));
        if !is_at_home && self.has_changed && Instant::now() >= self.retry_at {
            self.write_anew();
        }
        if let Some(file) = &self.file {
            file.flush_soon();
        }
    }

    /// Has the next wipe take the old values of rows that were replaced, too.
    pub fn note_replaced_rows(&mut self) {
        self.has_deleted_rows = [true; 2];
    }

    /// Leaves nothing of what has been deleted, once the log is flushed. A delete zeroes its row,
    /// but a copy can stay where the row lay before a page was split.
    pub fn wipe(&mut self) {
        let has_deleted_rows = mem::take(&mut self.has_deleted_rows);
        let Some(file) = &self.file else { return };
        let rewrite = |table: usize| {
            let keys = self.contents.keys();
            let keys = keys.filter(|key| self.table_of(key) == table);
            if keys.clone().count() > MAX_WIPED_ROWS {
                return Ok(());
            }
            file.rewrite(table, self.rows(keys))
        };
        let mut tables = (0..TABLES.len()).filter(|&table| has_deleted_rows[table]);
        if tables.try_for_each(rewrite).is_err() {
            self.write_anew();
        }
    }

    /// Writes the file again if it is gone. With no file at all, the next commit tries: a try from
    /// here would raise the file event that calls this again.
    pub fn repair(&mut self) {
        if self
            .file
            .as_ref()
            .is_some_and(|file| !file.is_at_its_path())
        {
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
        let path = self.file.take().map(|file| file.path);
        if let Some(path) = path.filter(|_| self.contents.is_empty()) {
            remove(&path);
        }
    }

    fn table_of(&self, key: &str) -> usize {
        usize::from((self.is_private)(key))
    }

    fn rows<'a>(&'a self, keys: impl Iterator<Item = &'a String>) -> impl Iterator<Item = Row<'a>> {
        keys.map(|key| (self.table_of(key), key, self.contents.get(key)))
    }

    fn write_anew(&mut self) {
        let (home, spare) = (
            self.dir.path().join(&self.name),
            self.dir.spare().join(&self.name),
        );
        let (was_at_spare, mut cause) = (self.file.take().filter(|file| file.path == spare), None);
        (self.retry_at, self.has_changed) = (Instant::now() + RETRY, false);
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
                && (old == &home || self.dir.has_own_spare())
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

    fn create_spare(&self, path: &Path) -> Result<JournalFile> {
        ensure!(
            self.dir.has_own_spare(),
            "the spare folder is not ours alone"
        );
        self.create(path)
    }

    /// The old content stays whole until the new is committed, unless it is in the way.
    fn create(&self, path: &Path) -> Result<JournalFile> {
        let create = || JournalFile::create(path, self.rows(self.contents.keys()));
        create().or_else(|_| {
            remove(path);
            create()
        })
    }
}

fn remove(path: &Path) {
    for suffix in ["", "-wal"] {
        let _ = fs::remove_file(sibling(path, suffix));
    }
}
