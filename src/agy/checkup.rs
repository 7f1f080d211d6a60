//! A one-off look at whether a data directory's files can be read, for `doctor`.

use std::fs;
use std::path::PathBuf;

use super::layout::{Layout, PROGRAMS, id_of_store};
use super::row::{self, Entry, Schema};
use super::store;
use crate::observation::{Selection, Status};
use crate::sqlite::{Database, Error};

/// How many of the newest stores are tried.
const STORES: usize = 10;

pub struct SummariesFacts {
    pub rows: usize,
    /// The ids of the rows that say running.
    pub running: Vec<String>,
    pub missing_columns: Vec<&'static str>,
}

pub fn summaries(layout: &Layout) -> Result<SummariesFacts, Error> {
    let facts = Database::new(layout.summaries()).read_patiently(|snapshot| {
        Ok(match Schema::read(snapshot.sql)? {
            Schema::Empty => Err(Error::Missing),
            Schema::Unknown(why) => Err(Error::Damaged(why)),
            Schema::Known(table) => {
                let (mut rows, mut running) = (0, Vec::new());
                let mut query = snapshot.sql.prepare(&table.brief)?;
                let mut all = query.query([])?;
                while let Some(brief) = all.next()? {
                    rows += 1;
                    if let (Some(id), Status::Running) =
                        (row::id(brief.get_ref(0)?), row::status(brief.get_ref(1)?))
                        && matches!(table.entry(snapshot.sql, layout, id)?, Entry::Row(_))
                    {
                        running.push(id.to_owned());
                    }
                }
                Ok(SummariesFacts {
                    rows,
                    running,
                    missing_columns: table.missing_columns,
                })
            }
        })
    });
    facts.flatten()
}

/// The data directory of another Antigravity program.
pub struct Sibling {
    pub path: PathBuf,
    /// Such as `the desktop app`.
    pub program: &'static str,
}

/// The folders that have conversations, lie beside these data directories and are not among them.
pub fn siblings(data_dirs: &[PathBuf]) -> Vec<Sibling> {
    let mut known: Vec<PathBuf> = data_dirs
        .iter()
        .filter_map(|dir| dir.canonicalize().ok())
        .collect();
    let mut siblings = Vec::new();
    for dir in data_dirs {
        for (name, program) in PROGRAMS {
            let path = dir.with_file_name(name);
            if let Ok(real) = path.canonicalize()
                && !known.contains(&real)
                && Layout(real.clone()).summaries().exists()
            {
                known.push(real);
                siblings.push(Sibling { path, program });
            }
        }
    }
    siblings
}

/// The outcome of reading each of the newest stores.
pub fn stores(layout: &Layout) -> Vec<Result<(), Error>> {
    let entries = fs::read_dir(layout.stores())
        .into_iter()
        .flatten()
        .flatten();
    let dated = |entry: fs::DirEntry| {
        let path = layout
            .store(id_of_store(&entry.file_name())?)
            .filter(|path| *path == entry.path())?;
        Some((entry.metadata().ok()?.modified().ok()?, path))
    };
    let mut stores: Vec<_> = entries.filter_map(dated).collect();
    stores.sort_unstable();
    let read = |(_, path)| {
        Database::new(path)
            .read_patiently(|snapshot| store::read(snapshot.sql, &Selection::default()).map(drop))
    };
    stores.into_iter().rev().take(STORES).map(read).collect()
}
