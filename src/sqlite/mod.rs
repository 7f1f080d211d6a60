//! Lock-free, validated snapshots of a database that another process is writing.
//!
//! SQLite's own readers take locks and create `-wal` and `-shm` files. We `pread` the main file and
//! the log instead, let SQLite run the SQL over that view, and then check that nothing moved under
//! it. Knows nothing of agy.

mod changes;
mod connection;
mod error;
mod vfs;
mod view;
mod wal;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{io, mem, thread};

use rusqlite::Connection;

use crate::platform::files::{self, Identity, Stamp, sibling};
pub use changes::Changes;
pub use error::Error;
use view::View;
use wal::{Header, Wal};

/// A database file that is read again and again. The log's index is kept between reads.
pub struct Database {
    pub path: PathBuf,
    connection: Option<Connection>,
    /// The main file at the last read, and since when we have known it so.
    main: Option<(Stamp, Instant)>,
    wal: Option<(Identity, Wal)>,
    version: u32,
    /// Present if changes are tracked.
    changes: Option<Changes>,
}

/// What a query may know about its snapshot besides the tables.
pub struct Snapshot<'a> {
    pub sql: &'a Connection,
    /// What changed since the last read that succeeded, if changes are tracked.
    pub changes: Option<&'a Changes>,
    pub file: Identity,
    /// Equal in two snapshots only if their content is.
    pub version: u32,
}

impl Database {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            connection: None,
            main: None,
            wal: None,
            version: 0,
            changes: None,
        }
    }

    /// A database whose snapshots say which rows changed.
    pub fn tracking_changes(path: PathBuf) -> Self {
        Self {
            changes: Some(Changes::default()),
            ..Self::new(path)
        }
    }

    /// Frees SQLite's memory until the next read. The log's index stays.
    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    /// Runs `query` on one committed state of the database. It may run more than once.
    pub fn read<T>(
        &mut self,
        mut query: impl FnMut(&Snapshot<'_>) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        for _ in 0..3 {
            if let Some(value) = self.attempt(&mut query)? {
                return Ok(value);
            }
        }
        Err(Error::Busy(Duration::from_millis(1)))
    }

    /// Like [`Self::read`], for a caller that can index a whole log and wait a second for a writer.
    pub fn read_patiently<T>(
        &mut self,
        mut query: impl FnMut(&Snapshot<'_>) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let start = Instant::now();
        loop {
            let is_early = start.elapsed() < Duration::from_secs(1);
            match self.read(&mut query) {
                Err(Error::Busy(pause)) if is_early => thread::sleep(pause),
                Err(Error::Behind) => {}
                result => return result,
            }
        }
    }

    /// `None` if the files moved during the read.
    fn attempt<T>(
        &mut self,
        query: &mut impl FnMut(&Snapshot<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, Error> {
        let real = files::resolve(&self.path);
        let (view, stamp, log) = self.open(&real)?;
        let (result, view) = vfs::lend(view, || self.run(query, stamp.identity));
        let Some(mut view) = view else {
            return Ok(None);
        };

        // What this read was shown is dealt with, if it holds. What arrived during it is not.
        let shown = self.changes.as_mut().map(mem::take);
        let held_still = self.held_still(&real, &mut view, stamp);
        let succeeded = result.is_ok() && matches!(held_still, Ok(true));
        if let (false, Some(shown), Some(changes)) = (succeeded, shown, &mut self.changes) {
            changes.rowids.extend(shown.rowids);
            changes.incomplete |= shown.incomplete;
        }
        if let (Some(identity), Some((_, wal))) = (log, view.wal) {
            self.wal = Some((identity, wal));
        }
        if !succeeded {
            // It may have read a torn schema.
            self.connection = None;
        }
        if !held_still? {
            return Ok(None);
        }
        result
            .map(Some)
            .map_err(|error| Error::Damaged(error.to_string()))
    }

    /// Opens both files and brings the index up to the last commit, or a slice nearer to it.
    fn open(&mut self, real: &Path) -> Result<(View, Stamp, Option<Identity>), Error> {
        // The log comes first: if it is gone, its last checkpoint is in the stamp that follows.
        let mut log = None;
        if let Some((file, metadata)) = files::open_regular(&sibling(real, "-wal"))? {
            let identity = Stamp::of(&metadata)?.identity;
            log = Header::read(&file)?.map(|header| (file, identity, header));
        }
        let Some((main, metadata)) = files::open_regular(real)? else {
            (self.main, self.wal, self.connection) = (None, None, None);
            return Err(Error::Missing);
        };
        let stamp = Stamp::of(&metadata)?;

        let earlier = self.main.map(|(stamp, _)| stamp);
        let since = self
            .main
            .filter(|_| earlier == Some(stamp))
            .map_or_else(Instant::now, |(_, since)| since);
        self.main = Some((stamp, since));
        let same_file = earlier.is_some_and(|earlier| earlier.identity == stamp.identity);
        let kept = match (self.wal.take(), &log) {
            (Some((was, wal)), Some((file, is, header)))
                if same_file && was == *is && wal.header == *header && wal.is_intact(file)? =>
            {
                Some(wal)
            }
            // No log has come and gone, or its checkpoint would show in the main file.
            (None, _) if earlier == Some(stamp) => None,
            _ => {
                self.start_over();
                None
            }
        };

        let mut view = View {
            main,
            main_size: stamp.size,
            wal: None,
            version: 0,
            read_from_main: Vec::new(),
        };
        let identity = log.as_ref().map(|(_, identity, _)| *identity);
        if let Some((file, identity, header)) = log {
            let mut wal = kept.unwrap_or_else(|| Wal::new(header));
            if !self.advance(&mut wal, &file)? {
                self.wal = Some((identity, wal));
                return Err(Error::Behind);
            }
            view.wal = Some((file, wal));
        } else {
            // With no log, only the file's time shows a write. It must be old enough to show the next.
            let age = SystemTime::now()
                .duration_since(stamp.modified)
                .unwrap_or_default()
                .max(since.elapsed());
            let tick = files::TIME_TICK.unsigned_abs();
            if age < tick || has_hot_journal(real)? {
                return Err(Error::Busy(tick.checked_sub(age).unwrap_or(tick)));
            }
        }
        view.version = self.version;
        Ok((view, stamp, identity))
    }

    /// The log is not the one that we have read, so anything may have changed.
    fn start_over(&mut self) {
        self.version = self.version.wrapping_add(1);
        self.connection = None;
        if let Some(changes) = &mut self.changes {
            changes.incomplete = true;
        }
    }

    /// Returns whether the index has reached the last commit.
    fn advance(&mut self, wal: &mut Wal, file: &File) -> io::Result<bool> {
        let before = wal.frames();
        let result = wal.advance(file, |frame| {
            if let Some(changes) = &mut self.changes {
                changes.note(frame);
            }
        });
        if wal.frames() != before {
            self.version = self.version.wrapping_add(1);
        }
        result
    }

    fn run<T>(
        &mut self,
        query: &mut impl FnMut(&Snapshot<'_>) -> rusqlite::Result<T>,
        file: Identity,
    ) -> rusqlite::Result<T> {
        let sql = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(connection::open()?),
        };
        sql.prepare_cached("BEGIN")?.execute([])?;
        let value = query(&Snapshot {
            sql,
            changes: self.changes.as_ref(),
            file,
            version: self.version,
        })?;
        sql.prepare_cached("COMMIT")?.execute([])?;
        // Each page is then read, and so validated, by the read that uses it.
        sql.release_memory()?;
        Ok(value)
    }

    /// The validation. New commits alone do not fail it, or a busy writer would starve us.
    fn held_still(&mut self, real: &Path, view: &mut View, before: Stamp) -> io::Result<bool> {
        let log_held = match &mut view.wal {
            Some((file, wal)) => {
                // A checkpoint writes only pages that are in the log.
                self.advance(wal, file)?
                    && !view
                        .read_from_main
                        .iter()
                        .any(|&page| wal.locate(page).is_some())
                    && wal.is_intact(file)?
                    && Header::read(file)? == Some(wal.header)
                    && file.metadata()?.nlink() > 0
            }
            None => match files::open_regular(&sibling(real, "-wal"))? {
                Some((file, _)) => Header::read(&file)?.is_none(),
                None => true,
            },
        };
        Ok(log_held && Stamp::of(&view.main.metadata()?)? == before)
    }
}

/// Whether a writer in rollback mode is part of the way through a transaction.
fn has_hot_journal(database: &Path) -> io::Result<bool> {
    let Some((journal, _)) = files::open_regular(&sibling(database, "-journal"))? else {
        return Ok(false);
    };
    let mut first = [0];
    Ok(files::read_whole(&journal, &mut first, 0)? && first != [0])
}
