//! The ways in which a path can be watched.

use notify::EventKindMask;

/// Each kind has a watcher of its own, as a watcher has one event mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WatchKind {
    /// Only whether the path still leads to the same place.
    Path,
    /// Writes to one file, or to its SQLite log or journal.
    File,
    /// Writes to the files of a folder. Their hints can be put off.
    BusyFolder,
    /// Opens and closes of the files of a folder, or of a file given as `/proc/PID/fd/N`.
    Opens,
}

impl WatchKind {
    pub(super) fn mask(self) -> EventKindMask {
        let moves = EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_NAME;
        match self {
            Self::Path => moves,
            // With opens in the mask, our own reads would wake us for ever.
            Self::File | Self::BusyFolder => EventKindMask::CORE,
            Self::Opens => moves | EventKindMask::ALL_ACCESS,
        }
    }
}
