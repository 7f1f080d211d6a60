//! A note that is still true, and how far it has come.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::note::{Note, NoteKind};

/// Some desktops keep a notification for ever and never say that it closed, so we close it then.
const LIFE: Duration = Duration::from_hours(24);
pub const LONGEST_LIFE: Duration = Duration::from_hours(7 * 24);
const SHORTCUT_LIFE: Duration = Duration::from_secs(20);

/// Identifies one arrival of a note. A later one has a greater number.
pub type Serial = u64;

/// What a notification is for. It stays the same while a group grows and shrinks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    One(Serial),
    LateEnds,
    /// The completed headless runs of this workspace.
    Runs(String),
    /// More dialogs than the desktop has room for.
    Dialogs,
    /// The older notes that the desktop has no room for.
    Earlier,
    /// An earlier helper put it up, with this id. We lack its text, so it can only be closed.
    Inherited(u32),
}

pub struct Entry {
    pub serial: Serial,
    pub note: Note,
    /// The notification that it belongs in, while the desktop has room.
    pub key: Key,
    pub stage: Stage,
    pub arrived: Instant,
    /// The same for the file, which outlasts us.
    pub written: Timestamp,
}

#[derive(Clone, PartialEq)]
pub enum Stage {
    /// A late end that waits for others.
    Held,
    Due,
    /// The desktop wants a pause before it.
    NotBefore(Instant),
    /// A desktop has taken it, though maybe not the present one.
    Shown,
    Refused(String),
}

impl Entry {
    pub fn new(serial: Serial, note: Note, now: Instant) -> Self {
        let (key, stage) = match &note.kind {
            NoteKind::LateEnd => (Key::One(serial), Stage::Held),
            NoteKind::Run { workspace } => (Key::Runs(workspace.clone()), Stage::Due),
            _ => (Key::One(serial), Stage::Due),
        };
        Self {
            serial,
            note,
            key,
            stage,
            arrived: now,
            written: Timestamp::now(),
        }
    }

    pub fn was_shown(&self) -> bool {
        self.stage == Stage::Shown
    }

    pub fn is_inherited(&self) -> bool {
        matches!(self.key, Key::Inherited(_))
    }

    pub fn belongs_on_screen(&self) -> bool {
        matches!(self.stage, Stage::Due | Stage::Shown)
    }

    pub fn expiry(&self) -> Instant {
        match self.note.kind {
            NoteKind::Shortcut => self.arrived + SHORTCUT_LIFE,
            _ if self.note.is_lasting || self.is_inherited() => self.arrived + LONGEST_LIFE,
            _ => self.arrived + LIFE,
        }
    }
}
