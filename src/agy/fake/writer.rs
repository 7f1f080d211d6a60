//! Carries out agy's writes, with real SQLite and real `flock`, and with as many bytes as agy's.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::script::{STORE_SCHEMA, SUMMARIES_SCHEMA, Write};
use crate::agy::Layout;

/// Google's engine commits about five times for each change that we read, three pages at a time. A
/// turn with three commands so writes 5 MiB, and SQLite restarts the log at 31 MiB.
const OTHER_COMMITS: usize = 4;
/// Three rows that take a page each.
const OTHER_TABLE: &str = "CREATE TABLE IF NOT EXISTS gen_metadata (idx integer PRIMARY KEY, count, data);
    INSERT OR IGNORE INTO gen_metadata SELECT column1, 0, zeroblob(20000) FROM (VALUES (0), (1), (2));";
const OTHER_COMMIT: &str = "UPDATE gen_metadata SET count = count + 1";

pub struct Writer {
    layout: Layout,
    databases: HashMap<PathBuf, Connection>,
    locks: HashMap<PathBuf, File>,
}

impl Writer {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            layout: Layout(data_dir.to_owned()),
            databases: HashMap::new(),
            locks: HashMap::new(),
        }
    }

    /// Makes the commits that the engine makes besides such a write, which change nothing that we read.
    pub fn follow_up(&mut self, write: &Write) -> Result<()> {
        if let Write::Store(id, _) = write {
            let store = self.store(id)?;
            for _ in 0..OTHER_COMMITS {
                store.prepare_cached(OTHER_COMMIT)?.execute([])?;
            }
        }
        Ok(())
    }

    pub fn write(&mut self, write: &Write) -> Result<()> {
        match write {
            Write::Lock(id) => {
                let path = self.layout.lock(id).context("the id is no file name")?;
                fs::create_dir_all(self.layout.presence())?;
                let file = File::options().append(true).create(true).open(&path)?;
                file.try_lock().context("Conversation already open")?;
                self.locks.insert(path, file);
            }
            Write::Unlock(id) => drop(self.layout.lock(id).map(|it| self.locks.remove(&it))),
            Write::Summaries(sql) => self.summaries(SUMMARIES_SCHEMA)?.execute_batch(sql)?,
            Write::BareSummaries(sql) => self.summaries("")?.execute_batch(sql)?,
            Write::Store(id, sql) => self.store(id)?.execute_batch(sql)?,
            Write::CloseDatabases => self.databases.clear(),
        }
        Ok(())
    }

    /// Leaves the databases as a kill does, with their logs.
    pub fn abandon_databases(&mut self) -> Result<()> {
        for (_, database) in self.databases.drain() {
            database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        }
        Ok(())
    }

    fn summaries(&mut self, schema: &str) -> Result<&Connection> {
        self.database(self.layout.summaries(), &[schema])
    }

    fn store(&mut self, id: &str) -> Result<&Connection> {
        let path = self.layout.store(id).context("the id is no file name")?;
        self.database(path, &[STORE_SCHEMA, OTHER_TABLE])
    }

    fn database(&mut self, path: PathBuf, schema: &[&str]) -> Result<&Connection> {
        Ok(match self.databases.entry(path) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => {
                place.key().parent().map_or(Ok(()), fs::create_dir_all)?;
                let connection = Connection::open(place.key())?;
                connection.busy_timeout(Duration::ZERO)?;
                // No test needs its files to survive a power cut.
                connection.execute_batch(&format!(
                    "PRAGMA synchronous = OFF; {} PRAGMA journal_mode = WAL;",
                    schema.concat()
                ))?;
                place.insert(connection)
            }
        })
    }
}
