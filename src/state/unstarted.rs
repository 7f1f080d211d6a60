//! Marks the runs that the journal has as started, until just before their commands start.
//!
//! The journal is written first, so that no command starts twice. A command then starts on another
//! thread, a moment later. If the daemon is killed in between, the mark proves that the run is still owed.
//! A mark that is lost costs only that proof.

use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::folder::private_file;
use crate::core::{RunId, SavedRun, SavedStage};

/// A run's hash is its mark, and picks its slot in the file. So threads need share nothing else.
const SLOTS: u64 = 4096;

/// `None` if the file cannot be written.
#[derive(Clone, Default)]
pub struct Unstarted(Option<Arc<File>>);

impl Unstarted {
    /// Empties the file. First it puts those of `runs` that are marked there back in the queue.
    pub fn open(path: &Path, runs: &mut [SavedRun]) -> Self {
        Self(take_over(path, runs).ok().map(Arc::new))
    }

    pub fn mark(&self, run: &RunId) {
        let mark = Mark::of(run);
        if let Some(file) = &self.0 {
            let _ = file.write_all_at(&mark.bytes, mark.offset);
        }
    }

    /// This must come before the command starts.
    pub fn unmark(&self, run: &RunId) {
        if let Some(file) = &self.0
            && file.write_all_at(&[0; 8], Mark::of(run).offset).is_err()
        {
            let _ = file.set_len(0);
        }
    }
}

fn take_over(path: &Path, runs: &mut [SavedRun]) -> io::Result<File> {
    let file = private_file(path)?;
    let since = Timestamp::try_from(file.metadata()?.modified()?).map_err(io::Error::other)?;
    let marks = fs::read(path)?;
    // A mark that stayed could pass for one of the run's next start.
    file.set_len(0)?;
    for run in runs {
        if run.stage == SavedStage::Started && Mark::of(&run.id()).is_in(&marks) {
            run.stage = SavedStage::Queued { since };
        }
    }
    Ok(file)
}

struct Mark {
    bytes: [u8; 8],
    offset: u64,
}

impl Mark {
    fn of(run: &RunId) -> Self {
        let mut hasher = fnv::FnvHasher::default();
        run.hash(&mut hasher);
        let hash = hasher.finish();
        Self {
            bytes: hash.to_le_bytes(),
            offset: hash % SLOTS * 8,
        }
    }

    fn is_in(&self, file: &[u8]) -> bool {
        let rest = file.get(self.offset as usize..);
        rest.is_some_and(|rest| rest.starts_with(&self.bytes))
    }
}
