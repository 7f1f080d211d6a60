//! Finds the rows of `conversation_summaries.db` that matter now, without scanning it each time.
//!
//! The pages that a commit wrote name the rows worth a look. Only when that trail is lost is the
//! table scanned, a slice in each read, so that a large table never holds up an event.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, Result};

use super::layout::Layout;
use super::row::{self, Entry, Schema, Table};
use crate::observation::{Row, Status};
use crate::platform::files::Identity;
use crate::sqlite::{self, Database, Snapshot, Trail};

const SLICE: usize = 500;
/// This many new rows at rest in one read are a refill: nobody forks so fast.
const BULK: usize = 20;
const MAX_NESTING: usize = 16;

pub struct Summaries {
    database: Database,
    known: Option<Known>,
}

struct Known {
    table: Table,
    mark: Mark,
}

/// Where the last read left off.
#[derive(Clone, Copy)]
struct Mark {
    file: Identity,
    schema_version: i64,
    last_rowid: i64,
    /// The scan in progress has passed this rowid.
    scanned: Option<i64>,
}

/// Whom a read should tell about, besides every running row that it comes across.
pub struct Interest<'a> {
    /// Always.
    pub asked: &'a [&'a str],
    /// If their rows may have changed.
    pub followed: &'a [&'a str],
    /// If their rows are at rest and have a time in this span: a whole turn may have gone by.
    pub recent: Option<Range<Timestamp>>,
}

#[derive(Default)]
pub struct Reading {
    pub entries: BTreeMap<String, Entry>,
    /// The first ancestor of each subagent among them.
    pub roots: BTreeMap<String, String>,
    /// Those that were inserted since the last read.
    pub inserted: Vec<String>,
    /// This is not the file that the last good read saw.
    pub replaced: bool,
    /// Many rows have come or gone at once.
    pub filled: bool,
    pub emptied: bool,
}

impl Summaries {
    pub fn new(path: PathBuf) -> Self {
        Self {
            database: Database::tracking_changes(path),
            known: None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.database.path
    }

    pub fn respell(&mut self, path: PathBuf) {
        self.database.path = path;
    }

    pub fn trail(&mut self) -> &mut Trail {
        &mut self.database.trail
    }

    pub fn is_scanning(&self) -> bool {
        self.known
            .as_ref()
            .is_some_and(|known| known.mark.scanned.is_some())
    }

    pub fn missing_columns(&self) -> &[&'static str] {
        self.known
            .as_ref()
            .map_or(&[], |known| &known.table.missing_columns)
    }

    /// Reads the rows of interest, and with `scan` one more slice of a scan in progress.
    pub fn read(&mut self, interest: &Interest<'_>, scan: bool) -> Result<Reading, sqlite::Error> {
        let known = self.known.as_ref();
        let layout = Layout(self.path().parent().map(Path::to_owned).unwrap_or_default());
        let outcome = self
            .database
            .read(|snapshot| read(snapshot, &layout, known, interest, scan))
            .flatten();
        match outcome {
            Ok((reading, mark, table)) => {
                let table = table.or_else(|| self.known.take().map(|known| known.table));
                self.known = table.map(|table| Known { table, mark });
                Ok(reading)
            }
            // These say nothing of the file's content.
            Err(
                error @ (sqlite::Error::Busy(_) | sqlite::Error::Behind | sqlite::Error::Io(_)),
            ) => Err(error),
            Err(error) => {
                self.known = None;
                Err(error)
            }
        }
    }
}

/// What was read, where it left off, and the table's layout if that was read anew.
type ReadResult = Result<(Reading, Mark, Option<Table>), sqlite::Error>;

fn read(
    snapshot: &Snapshot<'_>,
    layout: &Layout,
    known: Option<&Known>,
    interest: &Interest<'_>,
    scan: bool,
) -> Result<ReadResult> {
    let sql = snapshot.sql;
    let schema_version = sql
        .prepare_cached("PRAGMA schema_version")?
        .query_row([], |row| row.get(0))?;
    let known = known.filter(|known| known.mark.file == snapshot.file);
    let changes = snapshot.changes.filter(|changes| !changes.incomplete);
    let mut new_table = None;
    let (table, changes) = match known {
        Some(known) if changes.is_some() && known.mark.schema_version == schema_version => {
            (&known.table, changes)
        }
        _ => match Schema::read(sql)? {
            Schema::Known(table) => (&*new_table.insert(table), None),
            Schema::Empty => return Ok(Err(sqlite::Error::Missing)),
            Schema::Unknown(why) => return Ok(Err(sqlite::Error::Damaged(why))),
        },
    };

    let mut reading = Reading {
        replaced: known.is_none(),
        ..Reading::default()
    };
    let mut mark = Mark {
        file: snapshot.file,
        schema_version,
        last_rowid: 0,
        scanned: known.and_then(|known| known.mark.scanned),
    };
    let mut ids: Vec<String> = interest.asked.iter().map(|&id| id.to_owned()).collect();
    let mut consider = |row: &rusqlite::Row<'_>| -> Result<Status> {
        let status = row::status(row.get_ref(1)?);
        let time = row.get_ref(2)?.as_bytes().unwrap_or_default();
        let is_recent =
            |span: &Range<Timestamp>| row::time(time).is_some_and(|time| span.contains(&time));
        let matters = |id: &&str| {
            status == Status::Running
                || interest.followed.binary_search(id).is_ok()
                || interest.recent.as_ref().is_some_and(is_recent)
        };
        ids.extend(row::id(row.get_ref(0)?).filter(matters).map(str::to_owned));
        Ok(status)
    };

    if table.has_rowids {
        mark.last_rowid = sql
            .prepare_cached("SELECT max(rowid) FROM conversation_summaries")?
            .query_row([], |row| row.get::<_, Option<i64>>(0))?
            .unwrap_or(0);
        let before = known.map_or(0, |known| known.mark.last_rowid);
        reading.emptied = mark.last_rowid < before / 2;
        if mark.last_rowid > before {
            let mut at_rest = 0;
            slice(sql, table, before, |row| {
                at_rest += usize::from(consider(row)? != Status::Running);
                reading
                    .inserted
                    .extend(row::id(row.get_ref(0)?).map(str::to_owned));
                Ok(())
            })?;
            reading.filled = at_rest >= BULK;
        }
        match changes {
            Some(changes) => {
                let mut query = sql.prepare_cached(&format!("{} WHERE rowid = ?1", table.brief))?;
                for rowid in &changes.rowids {
                    query
                        .query([rowid])?
                        .next()?
                        .map(&mut consider)
                        .transpose()?;
                }
            }
            None => mark.scanned = Some(i64::MIN),
        }
        // A small table is done at once, as its rows could come and go before the next read.
        if let Some(after) = mark
            .scanned
            .filter(|_| scan || mark.last_rowid < SLICE as i64)
        {
            mark.scanned = slice(sql, table, after, |row| consider(row).map(drop))?;
        }
    } else {
        let mut query = sql.prepare_cached(&table.brief)?;
        query
            .query_map([], &mut consider)?
            .try_for_each(|row| row.map(drop))?;
    }
    if changes.is_none() {
        ids.extend(interest.followed.iter().map(|&id| id.to_owned()));
    }

    ids.sort_unstable();
    ids.dedup();
    for id in ids {
        let entry = table.entry(sql, layout, &id)?;
        if let Entry::Row(Row {
            parent: Some(parent),
            ..
        }) = &entry
        {
            reading.roots.insert(
                id.clone(),
                first_ancestor(sql, table, layout, parent.clone())?,
            );
        }
        reading.entries.insert(id, entry);
    }
    reading
        .inserted
        .retain(|id| reading.entries.contains_key(id));
    Ok(Ok((reading, mark, new_table)))
}

fn first_ancestor(
    sql: &Connection,
    table: &Table,
    layout: &Layout,
    mut id: String,
) -> Result<String> {
    for _ in 0..MAX_NESTING {
        let Entry::Row(Row {
            parent: Some(parent),
            ..
        }) = table.entry(sql, layout, &id)?
        else {
            break;
        };
        id = parent;
    }
    Ok(id)
}

/// Shows `see` the next rows after a rowid. Returns where to go on, or `None` at the table's end.
fn slice(
    sql: &Connection,
    table: &Table,
    mut after: i64,
    mut see: impl FnMut(&rusqlite::Row<'_>) -> Result<()>,
) -> Result<Option<i64>> {
    let mut query =
        sql.prepare_cached(&format!("{} WHERE rowid > ?1 ORDER BY rowid", table.brief))?;
    let mut rows = query.query([after])?;
    for _ in 0..SLICE {
        let Some(row) = rows.next()? else {
            return Ok(None);
        };
        let rowid = row.get(3)?;
        // Only in a damaged tree do rowids fail to rise, and then a scan might never end.
        if rowid <= after {
            return Err(rusqlite::Error::IntegralValueOutOfRange(3, rowid));
        }
        after = rowid;
        see(row)?;
    }
    Ok(Some(after))
}
