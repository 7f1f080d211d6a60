//! Reads a journal with no lock, and decides what becomes of one that cannot be read.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use log::warn;
use nix::unistd::{AccessFlags, access};

use super::folder::{StateDir, set_aside};
use super::history::allow_large_values;
use super::journal_file::FORMAT;
use crate::model::saved_state::SavedState;
use crate::platform::clock;
use crate::platform::paths::show;
use crate::sqlite::{self, Database};

/// For how long a start tries again to read its journal. No hook runs meanwhile.
const PATIENCE: Duration = Duration::from_secs(3);
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

pub enum Contents {
    Current(SavedState),
    Format1(SavedState),
    NoFile,
    /// It cannot be read, or cannot be trusted.
    Lost,
}

enum Fault {
    Newer { format: i64 },
    Unreadable(sqlite::Error),
}

/// For a command, which changes nothing.
pub fn look(dir: &StateDir, name: &str) -> Contents {
    let Some(path) = locate(dir, name) else {
        return Contents::Lost;
    };
    read(&path).unwrap_or_else(|fault| {
        warn!("{}", fault.describe(&path));
        Contents::Lost
    })
}

/// For the process that will write the journal from now on. A file that it cannot read is moved
/// out of its way.
pub fn take_over(dir: &StateDir, name: &str) -> Contents {
    let Some(path) = locate(dir, name) else {
        return Contents::Lost;
    };
    let mut result = read(&path);
    if let Err(fault @ Fault::Unreadable(_)) = &result {
        warn!("{}. Trying again", fault.describe(&path));
    }
    let limit = Instant::now() + PATIENCE;
    while matches!(result, Err(Fault::Unreadable(_))) && Instant::now() < limit {
        thread::sleep(BETWEEN_TRIES);
        result = read(&path);
    }
    result.unwrap_or_else(|fault| {
        let fate = match set_aside(&path) {
            Ok(aside) => format!("It is set aside as {}", show(&aside)),
            Err(error) => format!("It cannot be set aside ({error})"),
        };
        warn!(
            "{}. {fate}. What happened while the daemon was down fires no events, and delayed runs are lost",
            fault.describe(&path)
        );
        Contents::Lost
    })
}

/// `None` if the file may be out of date.
fn locate(dir: &StateDir, name: &str) -> Option<PathBuf> {
    // The spare exists only while it is the newer.
    let spare = dir.spare().join(name);
    if dir.has_own_spare() && spare.exists() {
        return Some(spare);
    }
    let path = dir.path().join(name);
    if may_have_lost_its_spare(dir, &path) {
        warn!(
            "{} is read-only and may be out of date, so what happened while the daemon was down fires no events",
            show(&path)
        );
        return None;
    }
    Some(path)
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

fn read(path: &Path) -> Result<Contents, Fault> {
    let read = Database::new(path.to_owned()).read_patiently(|snapshot| {
        let sql = snapshot.sql;
        allow_large_values(sql)?;
        let rows = || -> rusqlite::Result<SavedState> {
            let mut query = sql.prepare("SELECT * FROM plain UNION ALL SELECT * FROM private")?;
            query.query_map([], |row| row.try_into())?.collect()
        };
        let format = sql.query_row("PRAGMA user_version", [], |row| row.get(0))?;
        Ok(match format {
            0 => Ok(Contents::NoFile),
            1 => Ok(Contents::Format1(rows()?)),
            FORMAT => Ok(Contents::Current(rows()?)),
            format => Err(Fault::Newer { format }),
        })
    });
    match read {
        Ok(result) => result,
        Err(sqlite::Error::Missing) => Ok(Contents::NoFile),
        Err(why) => Err(Fault::Unreadable(why)),
    }
}

impl Fault {
    fn describe(&self, path: &Path) -> String {
        let path = show(path);
        match self {
            Self::Newer { format } => format!(
                "{path} is from a newer agy-hookd (format {format}, and this one knows {FORMAT})"
            ),
            Self::Unreadable(why) => format!("cannot read {path}: {why}"),
        }
    }
}
