//! Where agy keeps its files. We open only those named here: the folder also holds a sign-in token.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode;

pub const DEFAULT_DATA_DIR: &str = "~/.gemini/antigravity-cli";
pub const DEFAULT_HOOKS_FILE: &str = "~/.gemini/config/hooks.json";
/// A longer path is no file's, in bytes.
pub const MAX_PATH: usize = 4096;
/// The data directories of the Antigravity programs, which lie side by side: each one's name, which
/// is also its rows' `app_data_dir`, and whose it is.
pub const PROGRAMS: [(&str, &str); 4] = [
    (CLI_FOLDER, "agy"),
    ("antigravity", "the desktop app"),
    ("antigravity-ide", "the IDE"),
    ("antigravity-acp", "the ACP server for editors"),
];
const CLI_FOLDER: &str = "antigravity-cli";
const ARTIFACTS: &str = "brain";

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
        Some(self.0.join(ARTIFACTS).join(plain(id)?))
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

    /// Whether a row with this `app_data_dir` is only a copy, of a conversation that another
    /// program keeps in its own folder.
    pub fn is_mirrored(&self, app_data_dir: &str, id: &str) -> bool {
        if program_folder(OsStr::new(app_data_dir)).is_none() {
            return false;
        }
        match self.program_folder() {
            Some(own) => own != app_data_dir,
            None if app_data_dir == CLI_FOLDER => false,
            // Under another name, as in a container, only the conversation's files can tell.
            None => ![self.lock(id), self.store(id)]
                .iter()
                .flatten()
                .any(|file| file.exists()),
        }
    }

    /// Which program's folder this is, by its name or by that of the folder that it links to.
    fn program_folder(&self) -> Option<&'static str> {
        let by_name = |path: &Path| program_folder(path.file_name()?);
        by_name(&self.0).or_else(|| by_name(&self.0.canonicalize().ok()?))
    }
}

fn program_folder(name: &OsStr) -> Option<&'static str> {
    PROGRAMS
        .map(|(folder, _)| folder)
        .into_iter()
        .find(|folder| name == *folder)
}

/// Whether a file lies in a conversation's own folder of plans and notes, however the data
/// directory is spelled.
pub fn is_artifact(file: &Path, id: &str) -> bool {
    let is_own_folder = |folder: &Path| {
        folder.file_name() == Some(OsStr::new(id))
            && folder
                .parent()
                .is_some_and(|parent| parent.ends_with(ARTIFACTS))
    };
    file.ancestors().any(is_own_folder)
}

/// The path in a `file://` URI. agy does not always encode it, so a space, `#` or a lone `%` stands
/// for itself.
pub fn path_of_uri(uri: &[u8]) -> Option<OsString> {
    let rest = uri.strip_prefix(b"file://")?;
    let encoded = rest.strip_prefix(b"localhost").unwrap_or(rest);
    let path: Vec<u8> = percent_decode(encoded).collect();
    let is_usable = path.starts_with(b"/") && path.len() <= MAX_PATH && !path.contains(&0);
    is_usable.then(|| OsString::from_vec(path))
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
