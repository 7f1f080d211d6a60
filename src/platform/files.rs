//! Opens files without side effects, and tells when they have changed.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use nix::errno::Errno;
use nix::fcntl::OFlag;

/// File times move in ticks of up to 10 ms. So a file's time can be this much earlier than the
/// write, and a second write within a tick leaves it as it was.
pub const TIME_TICK: SignedDuration = SignedDuration::from_millis(12);

/// Tells one file from its successor. Inode numbers are reused at once, so the birth time counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity(u64, u64, Option<SystemTime>);

impl Identity {
    /// `None` on a file system that does not record it.
    pub fn born(self) -> Option<Timestamp> {
        self.2?.try_into().ok()
    }
}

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
pub fn open_regular(path: &Path) -> io::Result<Option<(File, Metadata)>> {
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

pub fn sibling(file: &Path, suffix: &str) -> PathBuf {
    let mut path = file.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Whether an error is about our own resources, and so says nothing of the file.
pub fn is_shortage(error: &io::Error) -> bool {
    let errno = error.raw_os_error().map(Errno::from_raw);
    matches!(errno, Some(Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM))
}

/// Fills `bytes`, or returns false where the file ends first.
pub fn read_whole(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<bool> {
    match file.read_exact_at(bytes, offset) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        Err(error) => Err(error),
    }
}

pub const NO_DESCRIPTORS: &str = "no file descriptors are left. Raise the limit on open files, with `ulimit -n` or a unit's LimitNOFILE";

/// Whether we are at, or within a few of, the limit on open files.
pub fn lacks_descriptors() -> bool {
    let spare: io::Result<Vec<File>> = (0..4).map(|_| File::open("/dev/null")).collect();
    spare.is_err_and(|error| is_shortage(&error))
}
