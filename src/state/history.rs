//! Reads the history, the same lock-free way as agy's files: so it needs no daemon and stalls none.

use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::limits::Limit;
use rusqlite::{Connection, OptionalExtension, params};

use super::folder::StateDir;
use crate::model::outcome::Record;
use crate::model::{Event, Kind, Reason};
use crate::platform::paths::show;
use crate::sqlite::{self, Database};

/// Format 2 adds the tables of skips. It needs no table `pairs`: the journal has those.
pub const FORMAT: i64 = 2;
/// Events in one read. A long read of a busy file would never hold.
const PAGE: u32 = 500;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(
        "{} is from a newer agy-hookd (format {format}, and this one knows {FORMAT}), and is left untouched. Upgrade agy-hookd, or move the file away",
        show(path)
    )]
    Newer { path: PathBuf, format: i64 },
    #[error(
        "cannot read {}: {why}. The daemon sets a damaged history aside when it next writes",
        show(path)
    )]
    Unreadable { path: PathBuf, why: sqlite::Error },
}

pub struct Entry {
    pub event: Event,
    pub hooks: Vec<Record>,
}

#[derive(Default)]
pub struct Query {
    /// The newest so many of those that pass.
    pub limit: Option<u32>,
    pub since: Option<Timestamp>,
    /// Empty for any.
    pub events: Vec<(Kind, Option<Reason>)>,
    /// Only those for which a hook failed, timed out or was dropped.
    pub failed: bool,
}

pub(super) struct OldPairs {
    /// A data directory, a conversation's id, and what the tracker saved of it.
    pub pairs: Vec<(Vec<u8>, String, String)>,
    pub last_event: Option<Timestamp>,
}

pub struct Reader(Database);

impl Reader {
    pub fn new(dir: &StateDir) -> Self {
        Self(Database::new(dir.history()))
    }

    /// 0 if there is no history yet.
    pub fn format(&mut self) -> Result<i64, Fault> {
        self.read(|_, format| Ok(format))
    }

    /// The ids of the events that pass, oldest first.
    pub fn find(&mut self, query: &Query) -> Result<Vec<i64>, Fault> {
        let (oldest, limit) = (
            query.since.map_or(i64::MIN, Timestamp::as_microsecond),
            query.limit.map_or(usize::MAX, |limit| limit as usize),
        );
        let (mut ids, mut before) = (Vec::new(), Some(i64::MAX));
        while let Some(bound) = before.filter(|_| ids.len() < limit) {
            let page: Vec<(i64, bool)> = self.read(|sql, _| {
                let mut rows = sql.prepare_cached("SELECT id, event FROM events WHERE id < ?1 AND id >= ?2 ORDER BY id DESC LIMIT ?3")?;
                let judge = |row: &rusqlite::Row<'_>| {
                    let (id, line) = (row.get(0)?, row.get_ref(1)?.as_bytes().unwrap_or_default());
                    Ok((id, query.wants(line) && (!query.failed || runs(sql, id)?.iter().any(Record::has_failed))))
                };
                rows.query_map(params![bound, oldest, PAGE], judge)?.collect()
            })?;
            before = page.last().map(|&(id, _)| id);
            ids.extend(
                page.into_iter()
                    .filter(|&(_, passes)| passes)
                    .map(|(id, _)| id),
            );
        }
        ids.truncate(limit);
        ids.reverse();
        Ok(ids)
    }

    /// These events, a few at a time, so that memory does not grow with their number.
    pub fn pages(&mut self, ids: &[i64]) -> impl Iterator<Item = Result<Vec<Entry>, Fault>> {
        ids.chunks(50).map(|ids| {
            self.read(|sql, format| {
                ids.iter()
                    .filter_map(|&id| entry(sql, id, format).transpose())
                    .collect()
            })
        })
    }

    /// What a daemon of format 1 left open. `None` if there was no such daemon.
    pub(super) fn pairs_of_format_1(&mut self) -> Option<OldPairs> {
        let read = self.read(|sql, format| {
            if !sql.table_exists(None, "pairs")? {
                return Ok(None);
            }
            let mut query =
                sql.prepare("SELECT CAST(data_dir AS BLOB), conversation_id, state FROM pairs")?;
            let pairs: Vec<_> = query
                .query_map([], |row| row.try_into())?
                .collect::<Result<_, _>>()?;
            let last_id: Option<i64> =
                sql.query_row("SELECT max(id) FROM events", [], |row| row.get(0))?;
            let last_event = last_id.and_then(|id| Timestamp::from_microsecond(id).ok());
            Ok((format == 1 || !pairs.is_empty()).then_some(OldPairs { pairs, last_event }))
        });
        read.ok().flatten()
    }

    /// With no history yet, the result is the default.
    fn read<T: Default>(
        &mut self,
        mut query: impl FnMut(&Connection, i64) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        let path = self.0.path.clone();
        let result = self.0.read_patiently(|snapshot| {
            allow_large_values(snapshot.sql)?;
            match snapshot
                .sql
                .query_row("PRAGMA user_version", [], |row| row.get(0))?
            {
                0 => Ok(Ok(T::default())),
                format @ 1..=FORMAT => query(snapshot.sql, format).map(Ok),
                format => Ok(Err(format)),
            }
        });
        match result {
            Ok(value) => value.map_err(|format| Fault::Newer { path, format }),
            Err(sqlite::Error::Missing) => Ok(T::default()),
            Err(why) => Err(Fault::Unreadable { path, why }),
        }
    }
}

/// The reader's limit is for agy's files. One event of ours can list thousands of files.
pub(super) fn allow_large_values(sql: &Connection) -> rusqlite::Result<()> {
    sql.set_limit(Limit::SQLITE_LIMIT_LENGTH, i32::MAX)
        .map(drop)
}

/// Version 0.1 left this file while it could not save its pairs.
pub(super) const OUTDATED_MARK: &str = "history.outdated";

impl Query {
    fn wants(&self, line: &[u8]) -> bool {
        let is_named = |event: Event| {
            self.events
                .iter()
                .any(|&(kind, only)| kind == event.kind && (only.is_none() || only == event.reason))
        };
        self.events.is_empty() || serde_json::from_slice(line).is_ok_and(is_named)
    }
}

fn runs(sql: &Connection, id: i64) -> rusqlite::Result<Vec<Record>> {
    let mut query = sql.prepare_cached("SELECT record FROM runs WHERE event_id = ?1")?;
    let records: Vec<String> = query
        .query_map([id], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    Ok(records
        .iter()
        .filter_map(|record| serde_json::from_str(record).ok())
        .collect())
}

fn entry(sql: &Connection, id: i64, format: i64) -> rusqlite::Result<Option<Entry>> {
    let text = |query: &str| {
        sql.prepare_cached(query)?
            .query_row([id], |row| row.get::<_, String>(0))
            .optional()
    };
    let Some(event) = text("SELECT event FROM events WHERE id = ?1")?
        .and_then(|line| serde_json::from_str::<Event>(&line).ok())
    else {
        return Ok(None);
    };
    let mut hooks = runs(sql, id)?;
    if format > 1 {
        let list = text(
            "SELECT records FROM skipped JOIN skip_lists ON list = skip_lists.id WHERE event_id = ?1",
        )?;
        let skips: Vec<Record> = list
            .and_then(|list| serde_json::from_str(&list).ok())
            .unwrap_or_default();
        hooks.extend(skips);
    }
    let mut hooks = Vec::from_iter(hooks.into_iter().map(|record| record.compared_with(&event)));
    hooks.sort_by(|a, b| a.hook.cmp(&b.hook));
    Ok(Some(Entry { event, hooks }))
}
