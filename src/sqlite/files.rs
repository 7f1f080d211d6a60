//! Opens a database's files without side effects, and tells when they have changed.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::OFlag;

/// Tells one file from its successor. Inode numbers are reused at once, so the birth time counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity(u64, u64, Option<SystemTime>);

/// What `stat` shows of a file's content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub identity: Identity,
    pub size: u64,
    pub modified: SystemTime,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> io::Result<Self> {
        Ok(Self {
            identity: Identity(metadata.dev(), metadata.ino(), metadata.created().ok()),
            size: metadata.len(),
            modified: metadata.modified()?,
        })
    }
}

/// Opens a regular file for reading. A FIFO or a device in its place must not block us.
pub fn open(path: &Path) -> io::Result<Option<(File, Metadata)>> {
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let file = match File::options()
        .read(true)
        .custom_flags(flags.bits())
        .open(path)
    {
        Ok(file) => file,
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok(Some((file, metadata)))
}

/// The real file behind `path`: its log and its journal lie beside that one.
pub fn resolve(path: &Path) -> PathBuf {
    let real = path
        .is_symlink()
        .then(|| fs::canonicalize(path).ok())
        .flatten();
    real.unwrap_or_else(|| path.to_owned())
}

pub fn sibling(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Whether a writer in rollback mode is part of the way through a transaction.
pub fn has_hot_journal(database: &Path) -> io::Result<bool> {
    let Some((journal, _)) = open(&sibling(database, "-journal"))? else {
        return Ok(false);
    };
    let mut first = [0];
    Ok(super::wal::read_whole(&journal, &mut first, 0)? && first != [0])
}

/// Whether an error is about our own resources, and so says nothing of the file.
pub fn is_shortage(error: &io::Error) -> bool {
    let errno = error.raw_os_error().map(Errno::from_raw);
    matches!(errno, Some(Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM))
}
