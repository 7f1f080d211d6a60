//! Finds the rows of `conversation_summaries.db` that matter now, without scanning it each time.
//!
//! The pages that a commit wrote name the rows worth a look. Only when agy has restarted or deleted
//! its log is the table scanned, a slice in each read, so that a large table never holds up an event.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, Result};

use super::layout::Layout;
use super::row::{self, Entry, Schema, Table};
use crate::platform::files::Identity;
use crate::sqlite::{self, Database, Snapshot};
use crate::tracker::observation::{Row, RowRead, Status};

const SLICE: usize = 500;
const MAX_NESTING: usize = 16;

pub struct Summaries {
    database: Database,
    known: Option<(Table, Cursor)>,
    /// What the next file holds was there before we came, and so is not new.
    is_first_file: bool,
}

/// Where the last read left off.
#[derive(Clone, Copy)]
struct Cursor {
    file: Identity,
    schema_version: i64,
    /// The rows up to this rowid were in the file when we last had seen all of it.
    old_until: i64,
    /// The scan in progress has passed this rowid.
    scanned: Option<i64>,
}

/// Whom a read should tell about.
pub struct Interest<'a> {
    /// Always.
    pub asked: &'a [&'a str],
    /// At once, if only a scan would show that their rows have changed.
    pub open: &'a [&'a str],
    /// Of the other rows that may have changed, by their id, status and time.
    pub matters: &'a dyn Fn(&str, Status, Option<Timestamp>) -> bool,
}

#[derive(Default)]
pub struct Reading {
    pub rows: BTreeMap<String, Found>,
    /// The newest time in the rows that were looked at.
    pub newest: Option<Timestamp>,
}

#[derive(Clone)]
pub struct Found {
    pub row: RowRead,
    /// It has just been inserted, or came with a new file.
    pub is_new: bool,
    /// A subagent's first ancestor.
    pub root: Option<String>,
    /// The row is another program's. It is given as missing.
    pub is_mirrored: bool,
}

impl Found {
    pub fn plain(row: RowRead) -> Self {
        Self {
            row,
            is_new: false,
            root: None,
            is_mirrored: false,
        }
    }
}

impl Summaries {
    pub fn new(path: PathBuf) -> Self {
        Self {
            database: Database::tracking_changes(path),
            known: None,
            is_first_file: true,
        }
    }

    pub fn path(&self) -> &Path {
        &self.database.path
    }

    pub fn respell(&mut self, path: PathBuf) {
        self.database.path = path;
    }

    pub fn is_scanning(&self) -> bool {
        let cursor = self.known.as_ref().map(|(_, cursor)| cursor);
        cursor.is_some_and(|cursor| cursor.scanned.is_some())
    }

    pub fn missing_columns(&self) -> &[&'static str] {
        let table = self.known.as_ref().map(|(table, _)| table);
        table.map_or(&[], |table| &table.missing_columns)
    }

    /// Reads the rows of interest, and with `scan` one more slice of a scan in progress.
    pub fn read(&mut self, interest: &Interest<'_>, scan: bool) -> Result<Reading, sqlite::Error> {
        let query = Query {
            layout: Layout(self.path().parent().map(Path::to_owned).unwrap_or_default()),
            known: self.known.as_ref(),
            is_first_file: self.is_first_file,
            interest,
            scan,
        };
        match self.database.read(|it| query.run(it)).flatten() {
            Ok((reading, cursor, table)) => {
                let table = table.or_else(|| self.known.take().map(|(table, _)| table));
                self.known = table.map(|table| (table, cursor));
                self.is_first_file = false;
                Ok(reading)
            }
            Err(error @ (sqlite::Error::Missing | sqlite::Error::Damaged(_))) => {
                self.known = None;
                self.is_first_file = false;
                Err(error)
            }
            // The others say nothing of the file's content.
            Err(error) => Err(error),
        }
    }
}

struct Query<'a> {
    layout: Layout,
    known: Option<&'a (Table, Cursor)>,
    is_first_file: bool,
    interest: &'a Interest<'a>,
    scan: bool,
}

/// What was read, where it left off, and the table's layout if that was read anew.
type QueryResult = Result<(Reading, Cursor, Option<Table>), sqlite::Error>;

impl Query<'_> {
    fn run(&self, snapshot: &Snapshot<'_>) -> Result<QueryResult> {
        let sql = snapshot.sql;
        let schema_version = number(sql, "PRAGMA schema_version")?;
        let known = self
            .known
            .filter(|(_, cursor)| cursor.file == snapshot.file);
        let changes = snapshot.changes.filter(|changes| !changes.incomplete);
        let mut new_table = None;
        let (table, changes) = match known {
            Some((table, cursor))
                if changes.is_some() && cursor.schema_version == schema_version =>
            {
                (table, changes)
            }
            _ => match Schema::read(sql)? {
                Schema::Known(table) => (&*new_table.insert(table), None),
                Schema::Empty => return Ok(Err(sqlite::Error::Missing)),
                Schema::Unknown(why) => return Ok(Err(sqlite::Error::Damaged(why))),
            },
        };
        let last_rowid = match table.has_rowids {
            true => number(
                sql,
                "SELECT coalesce(max(rowid), 0) FROM conversation_summaries",
            )?,
            false => 0,
        };
        let mut cursor = Cursor {
            file: snapshot.file,
            schema_version,
            old_until: match known {
                Some((_, cursor)) => cursor.old_until,
                None if self.is_first_file => last_rowid,
                None => -1,
            },
            scanned: known.and_then(|(_, cursor)| cursor.scanned),
        };

        let mut reading = Reading::default();
        let mut ids = BTreeSet::from_iter(self.interest.asked.iter().map(|&id| id.to_owned()));
        if changes.is_none() {
            ids.extend(self.interest.open.iter().map(|&id| id.to_owned()));
            cursor.scanned = table.has_rowids.then_some(i64::MIN);
        }
        let mut consider = |row: &rusqlite::Row<'_>| -> Result<()> {
            let status = row::status(row.get_ref(1)?);
            let time = row::time(row.get_ref(2)?.as_bytes().unwrap_or_default());
            reading.newest = reading.newest.max(time);
            let matters = |id: &&str| (self.interest.matters)(id, status, time);
            ids.extend(row::id(row.get_ref(0)?).filter(matters).map(str::to_owned));
            Ok(())
        };
        if !table.has_rowids {
            let mut all = sql.prepare_cached(&table.brief)?;
            all.query_map([], &mut consider)?.collect::<Result<()>>()?;
        } else if let Some(changes) = changes {
            let mut one = sql.prepare_cached(&format!("{} WHERE rowid = ?1", table.brief))?;
            for rowid in &changes.rowids {
                one.query_map([rowid], &mut consider)?
                    .collect::<Result<()>>()?;
            }
        }
        // A small table is done at once, as its rows could come and go before the next read.
        if let Some(after) = cursor
            .scanned
            .filter(|_| self.scan || last_rowid < SLICE as i64)
        {
            cursor.scanned = slice(sql, table, after, consider)?;
        }

        for id in ids {
            let found = self.find(sql, table, &id, cursor.old_until)?;
            reading.rows.insert(id, found);
        }
        if cursor.scanned.is_none() {
            cursor.old_until = last_rowid;
        }
        Ok(Ok((reading, cursor, new_table)))
    }

    fn find(&self, sql: &Connection, table: &Table, id: &str, old_until: i64) -> Result<Found> {
        Ok(match table.entry(sql, &self.layout, id)? {
            Entry::Row(row, rowid) => Found {
                is_new: rowid > old_until,
                root: self.first_ancestor(sql, table, row.parent.clone())?,
                ..Found::plain(RowRead::Found(row))
            },
            Entry::Missing => Found::plain(RowRead::Missing),
            Entry::Mirrored => Found {
                is_mirrored: true,
                ..Found::plain(RowRead::Missing)
            },
        })
    }

    fn first_ancestor(
        &self,
        sql: &Connection,
        table: &Table,
        parent: Option<String>,
    ) -> Result<Option<String>> {
        let Some(mut id) = parent else {
            return Ok(None);
        };
        for _ in 0..MAX_NESTING {
            match table.entry(sql, &self.layout, &id)? {
                Entry::Row(
                    Row {
                        parent: Some(parent),
                        ..
                    },
                    _,
                ) => id = parent,
                _ => break,
            }
        }
        Ok(Some(id))
    }
}

fn number(sql: &Connection, query: &str) -> Result<i64> {
    sql.prepare_cached(query)?.query_row([], |row| row.get(0))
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
