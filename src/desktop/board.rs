//! Which notification each conversation has on screen, shared by all runs of `notify`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::event::Event;

const KEPT: SignedDuration = SignedDuration::from_hours(24);
/// An event that is older than a conversation's note by more than this means that the clock jumped.
const OVERTAKEN: SignedDuration = SignedDuration::from_secs(10);

/// Holds a lock on its file, so that two runs take turns.
pub struct Board {
    file: File,
    notes: BTreeMap<String, Note>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    /// The server that gave out `id`. Another may have given that id to another program.
    pub server: String,
    /// `None` once it has been taken down.
    pub id: Option<u32>,
    pub is_dialog: bool,
    pub event_time: Timestamp,
    pub written: Timestamp,
    /// The pid and start ticks of the process that waits for a click on it.
    pub listener: Option<(i32, u64)>,
}

impl Note {
    /// Whether a later event's run has got here first, as it can when two hooks share the work.
    pub fn is_newer_than(&self, event: &Event) -> bool {
        let lead = self.event_time.duration_since(event.time);
        lead.is_positive() && lead < OVERTAKEN
    }
}

fn key(event: &Event) -> String {
    format!(
        "{} {}",
        event.host.as_deref().unwrap_or_default(),
        event.conversation_id
    )
}

impl Board {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path)?;
        file.lock()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // If it is damaged, the worst result is one notification that is not replaced.
        Ok(Self {
            file,
            notes: serde_json::from_slice(&bytes).unwrap_or_default(),
        })
    }

    pub fn note(&self, event: &Event) -> Option<Note> {
        self.notes.get(&key(event)).cloned()
    }

    pub fn post(mut self, event: &Event, note: Note) -> io::Result<()> {
        self.notes
            .retain(|_, old| note.written.duration_since(old.written) < KEPT);
        self.notes.insert(key(event), note);
        let bytes = serde_json::to_vec(&self.notes)?;
        self.file.write_all_at(&bytes, 0)?;
        self.file.set_len(bytes.len() as u64)
    }
}
