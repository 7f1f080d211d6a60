//! Reads the history, the same lock-free way as agy's files: so it needs no daemon and stalls none.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::StateDir;
use super::history::FORMAT;
use crate::event::Event;
use crate::hooks::Record;
use crate::os::places::show;
use crate::sqlite::{self, Database};
use crate::tracker::Conversation;

#[derive(Debug)]
pub enum Fault {
    Newer { path: PathBuf, format: i64 },
    Unreadable { path: PathBuf, why: sqlite::Error },
}

pub struct Entry {
    pub event: Event,
    pub hooks: Vec<Record>,
}

/// With no history yet, the result is the default.
pub(super) fn read<T: Default>(
    dir: &StateDir,
    mut query: impl FnMut(&Connection) -> rusqlite::Result<T>,
) -> Result<T, Fault> {
    let path = dir.history();
    let result = Database::new(path.clone()).read_patiently(|snapshot| {
        match snapshot
            .sql
            .query_row("PRAGMA user_version", [], |row| row.get(0))?
        {
            0 => Ok(Ok(T::default())),
            FORMAT => query(snapshot.sql).map(Ok),
            format => Ok(Err(format)),
        }
    });
    match result {
        Ok(value) => value.map_err(|format| Fault::Newer { path, format }),
        Err(sqlite::Error::Missing) => Ok(T::default()),
        Err(why) => Err(Fault::Unreadable { path, why }),
    }
}

/// The last `count` events, oldest first.
pub fn recent(dir: &StateDir, count: u32) -> Result<Vec<Entry>, Fault> {
    read(dir, |sql| {
        let mut events = sql.prepare("SELECT id, event FROM events ORDER BY id DESC LIMIT ?1")?;
        let mut runs = sql.prepare("SELECT record FROM runs WHERE event_id = ?1")?;
        let mut entries = Vec::new();
        for row in events.query_map([count], |row| <(i64, String)>::try_from(row))? {
            let (id, event) = row?;
            let records = runs
                .query_map([id], |row| row.get(0))?
                .collect::<Result<Vec<String>, _>>()?;
            let hooks = records
                .iter()
                .filter_map(|record| serde_json::from_str(record).ok())
                .collect();
            entries.extend(
                serde_json::from_str(&event)
                    .ok()
                    .map(|event| Entry { event, hooks }),
            );
        }
        entries.reverse();
        Ok(entries)
    })
}

/// The conversations that a daemon left with open pairs. None if they cannot be trusted.
pub fn open_pairs(dir: &StateDir, data_dir: &Path) -> Vec<(String, Conversation)> {
    let saved = read(dir, |sql| {
        let mut query =
            sql.prepare("SELECT conversation_id, state FROM pairs WHERE data_dir = ?1")?;
        query
            .query_map([data_dir.as_os_str().as_bytes()], |row| row.try_into())?
            .collect::<Result<Vec<(String, String)>, _>>()
    });
    let saved = saved
        .ok()
        .filter(|_| !dir.outdated_mark().exists())
        .unwrap_or_default();
    saved
        .into_iter()
        .filter_map(|(id, state)| Some((id, serde_json::from_str(&state).ok()?)))
        .collect()
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Newer { path, format } => {
                write!(
                    f,
                    "{} is from a newer agy-hookd (format {format}, and this one knows {FORMAT}), and is left untouched. Upgrade agy-hookd, or move the file away",
                    show(path)
                )
            }
            Self::Unreadable { path, why } => write!(
                f,
                "cannot read {}: {why}. The daemon sets a damaged history aside when it next writes",
                show(path)
            ),
        }
    }
}

impl std::error::Error for Fault {}
