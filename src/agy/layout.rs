//! Where agy keeps its files. We open only those named here: the folder also holds a sign-in token.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub const DEFAULT_DATA_DIR: &str = "~/.gemini/antigravity-cli";
pub const DEFAULT_HOOKS_FILE: &str = "~/.gemini/config/hooks.json";

#[derive(Clone, Debug, PartialEq)]
pub struct Layout(pub PathBuf);

impl Layout {
    pub fn summaries(&self) -> PathBuf {
        self.0.join("conversation_summaries.db")
    }

    pub fn stores(&self) -> PathBuf {
        self.0.join("conversations")
    }

    pub fn presence(&self) -> PathBuf {
        self.0.join("presence")
    }

    pub fn store(&self, id: &str) -> Option<PathBuf> {
        Some(self.stores().join(format!("{}.db", plain(id)?)))
    }

    pub fn lock(&self, id: &str) -> Option<PathBuf> {
        Some(self.presence().join(format!("{}.lock", plain(id)?)))
    }

    pub fn artifacts(&self, id: &str) -> Option<PathBuf> {
        Some(self.0.join("brain").join(plain(id)?))
    }

    pub fn full_transcript(&self, id: &str) -> Option<PathBuf> {
        Some(
            self.artifacts(id)?
                .join(".system_generated/logs/transcript_full.jsonl"),
        )
    }

    pub fn short_transcript(&self, id: &str) -> Option<PathBuf> {
        Some(self.full_transcript(id)?.with_file_name("transcript.jsonl"))
    }
}

/// An id goes into a path only if it is a plain file name.
fn plain(id: &str) -> Option<&str> {
    let is_plain = Path::new(id).file_name() == Some(OsStr::new(id))
        && id.len() <= 240
        && !id.contains(char::is_control);
    is_plain.then_some(id)
}

/// The conversation that a file in `conversations/` belongs to.
pub fn id_of_store(name: &OsStr) -> Option<&str> {
    let name = name.to_str()?;
    plain(
        [".db", ".db-wal", ".db-journal"]
            .iter()
            .find_map(|suffix| name.strip_suffix(suffix))?,
    )
}

/// The conversation that a file in `presence/` belongs to.
pub fn id_of_lock(name: &OsStr) -> Option<&str> {
    plain(name.to_str()?.strip_suffix(".lock")?)
}
