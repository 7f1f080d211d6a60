//! The journal's database. A commit never waits for the disk, and a power cut leaves it whole.
//!
//! A commit only appends to SQLite's log, of which a power cut can lose no more than the end. All
//! that must wait for the disk is done by a second thread, a moment later.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use log::{debug, warn};
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};

use super::folder::private_file;
use crate::platform::procfs::identity;
use crate::platform::threads;

/// Format 1 has the same tables, and other records.
pub const FORMAT: i64 = 2;
/// Titles and commands lie apart, in a table that is often empty and is then wiped whole.
pub const TABLES: [&str; 2] = ["plain", "private"];
/// How long commits gather before they go to the disk together.
const BEFORE_FLUSH: Duration = Duration::from_secs(1);
/// In pages, so 32 MiB. If commits never pause until the log is this long, they wait while it is emptied.
const LONGEST_LOG: i64 = 8192;

/// A table's place in [`TABLES`], a key, and its value or `None` to delete it.
pub type Row<'a> = (usize, &'a String, Option<&'a String>);

pub struct JournalFile {
    pub path: PathBuf,
    identity: (u64, u64),
    /// It must close before the flusher's connections. The last to close copies the log, and only
    /// they wait for the disk as they do so.
    sql: Connection,
    flusher: FlusherThread,
}

/// Whether there are commits that no flush has begun with. Its lock is held during each commit.
#[derive(PartialEq)]
enum Commits {
    None,
    New,
    Announced,
}

struct FlusherThread {
    commits: Arc<Mutex<Commits>>,
    /// The thread ends when its channel closes.
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Flusher {
    commits: Arc<Mutex<Commits>>,
    sql: Connection,
    /// Once a log has been copied, the next commit would overwrite it from its start, and a power cut
    /// could leave a part of the old log valid. While this one reads, commits append instead.
    reader: Connection,
}

impl JournalFile {
    /// Replaces all that the file holds, in one transaction.
    pub fn create<'a>(path: &Path, rows: impl Iterator<Item = Row<'a>>) -> Result<Self> {
        let identity = identity(&private_file(path)?.metadata()?);
        let sql = connect(path, "OFF")?;
        sql.execute_batch(
            "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;
             PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY",
        )?;
        let file = Self {
            path: path.to_owned(),
            identity,
            sql,
            flusher: FlusherThread::start(path)?,
        };
        file.commit(|sql| {
            for table in TABLES {
                sql.execute_batch(&format!(
                    "DROP TABLE IF EXISTS {table};
                     CREATE TABLE {table} (key TEXT PRIMARY KEY, value TEXT NOT NULL)"
                ))?;
            }
            sql.pragma_update(None, "user_version", FORMAT)?;
            put(sql, rows)
        })?;
        // A file that was made without `auto_vacuum` takes it on only in this way.
        let shrinks: bool = file
            .sql
            .pragma_query_value(None, "auto_vacuum", |row| row.get(0))?;
        if !shrinks {
            file.sql.execute_batch("VACUUM")?;
        }
        Ok(file)
    }

    pub fn write<'a>(&self, rows: impl Iterator<Item = Row<'a>>) -> rusqlite::Result<()> {
        self.commit(|sql| put(sql, rows))
    }

    /// Makes these the only rows of a table.
    pub fn rewrite<'a>(
        &self,
        table: usize,
        rows: impl Iterator<Item = Row<'a>>,
    ) -> rusqlite::Result<()> {
        self.commit(|sql| {
            sql.execute_batch(&format!("DELETE FROM {}", TABLES[table]))?;
            put(sql, rows)
        })
    }

    /// Has the commits so far go to the disk, and the log emptied. It does not wait for that.
    pub fn flush_soon(&self) {
        let mut commits = self.flusher.commits.lock();
        if let (Commits::New, Some((wake, _))) = (&*commits, &self.flusher.running) {
            *commits = Commits::Announced;
            let _ = wake.send(());
        }
    }

    pub fn is_at_its_path(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|now| identity(&now) == self.identity)
    }

    /// After an error the file is of no more use.
    fn commit(
        &self,
        write: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        let mut commits = self.flusher.commits.lock();
        if *commits == Commits::None {
            *commits = Commits::New;
        }
        self.sql.prepare_cached("BEGIN")?.execute([])?;
        write(&self.sql)?;
        self.sql.prepare_cached("COMMIT")?.execute([]).map(drop)
    }
}

impl FlusherThread {
    fn start(path: &Path) -> Result<Self> {
        let commits = Arc::new(Mutex::new(Commits::None));
        let flusher = Flusher {
            commits: Arc::clone(&commits),
            sql: connect(path, "NORMAL")?,
            reader: connect(path, "NORMAL")?,
        };
        let (wake, wakes) = crossbeam_channel::unbounded();
        let thread = threads::start("journal", move || flusher.run(&wakes));
        // A lack of threads is no reason to give up a file that can be written.
        let thread = thread.inspect_err(|error| {
            warn!("cannot start a thread: {error}. Until a restart, a power cut can damage the journal")
        });
        Ok(Self {
            commits,
            running: thread.ok().map(|thread| (wake, thread)),
        })
    }
}

impl Drop for FlusherThread {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.running.take() {
            drop(wake);
            let _ = thread.join();
        }
    }
}

impl Flusher {
    fn run(self, wakes: &Receiver<()>) {
        while wakes.recv().is_ok() {
            let pause = wakes.recv_timeout(BEFORE_FLUSH);
            if pause.is_err_and(|end| end.is_disconnected()) {
                return;
            }
            // One that fails is made up for by the next. A disk that stays full fails a commit too.
            if let Err(error) = self.flush() {
                debug!("cannot flush the journal: {error}");
            }
        }
    }

    fn flush(&self) -> rusqlite::Result<()> {
        *self.commits.lock() = Commits::None;
        let reading = self.reader.unchecked_transaction()?;
        reading.query_row("PRAGMA schema_version", [], |_| Ok(()))?;
        let pages: i64 = self
            .sql
            .query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |row| row.get(1))?;

        let commits = self.commits.lock();
        drop(reading);
        // With no new commit there is nothing left to copy, so this does not wait for the disk.
        if *commits == Commits::None || pages > LONGEST_LOG {
            self.sql.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        }
        Ok(())
    }
}

/// With this VFS the connections of one process share the log's index in memory, and need no third file.
fn connect(path: &Path, synchronous: &str) -> rusqlite::Result<Connection> {
    let sql = Connection::open_with_flags_and_vfs(path, OpenFlags::default(), "unix-excl")?;
    sql.pragma_update(None, "synchronous", synchronous)?;
    sql.pragma_update(None, "cache_size", -48)?;
    Ok(sql)
}

fn put<'a>(sql: &Connection, rows: impl Iterator<Item = Row<'a>>) -> rusqlite::Result<()> {
    const PUT: [&str; 2] = [
        "REPLACE INTO plain VALUES (?1, ?2)",
        "REPLACE INTO private VALUES (?1, ?2)",
    ];
    const DELETE: [&str; 2] = [
        "DELETE FROM plain WHERE key = ?1",
        "DELETE FROM private WHERE key = ?1",
    ];
    for (table, key, value) in rows {
        match value {
            Some(value) => sql.prepare_cached(PUT[table])?.execute([key, value])?,
            None => sql.prepare_cached(DELETE[table])?.execute([key])?,
        };
    }
    Ok(())
}
