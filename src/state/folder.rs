//! The state folder's paths, and its lock.

use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::Hasher;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use crate::platform::files::sibling;
use crate::platform::paths;

/// The daemon's. A relay has one of its own.
pub const JOURNAL: &str = "journal.db";
/// In the name of a database that has been set aside, before the time.
pub const DAMAGED: &str = ".damaged-";

#[derive(Clone, Debug)]
pub struct StateDir {
    path: PathBuf,
    /// Stands for the folder in names outside it.
    tag: String,
}

/// The outcome of trying to become a state folder's one daemon.
pub enum Claim {
    /// Ours for as long as this file stays open.
    Ours(File),
    Taken {
        pid: i32,
    },
}

impl StateDir {
    pub fn locate() -> anyhow::Result<Self> {
        let (path, mut hash) = (paths::state_dir()?, fnv::FnvHasher::default());
        // Its parent's real path, which another spelling and its own deletion do not change.
        let parent = paths::real(path.parent().unwrap_or(&path));
        hash.write(parent.as_os_str().as_encoded_bytes());
        // Containers can share a network, and so the names of sockets, and mean other folders by one path.
        if let Ok(home) = paths::home().and_then(|home| Ok(fs::metadata(home)?)) {
            hash.write_u64(home.dev());
            hash.write_u64(home.ino());
        }
        let tag = format!(
            "agy-hookd-{}-{:016x}",
            nix::unistd::geteuid(),
            hash.finish()
        );
        Ok(Self { path, tag })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the folder, for its owner alone.
    pub fn create(&self) -> io::Result<&Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.path)?;
        fs::set_permissions(&self.path, Permissions::from_mode(0o700))?;
        Ok(self)
    }

    pub fn history(&self) -> PathBuf {
        self.path.join("history.db")
    }

    pub fn journal(&self) -> PathBuf {
        self.path.join(JOURNAL)
    }

    pub fn notifications(&self) -> PathBuf {
        self.path.join("notifications.json")
    }

    /// A name for [`crate::platform::socket`].
    pub fn socket_name(&self, role: &str) -> String {
        format!("{}/{role}", self.tag)
    }

    /// A private folder to use in place of this one, until the next boot at most.
    pub fn spare(&self) -> PathBuf {
        paths::xdg_variable("XDG_RUNTIME_DIR")
            .unwrap_or_else(std::env::temp_dir)
            .join(&self.tag)
    }

    /// The spare folder may lie where anyone can make one.
    pub fn has_own_spare(&self) -> bool {
        fs::symlink_metadata(self.spare()).is_ok_and(|it| {
            it.is_dir() && it.uid() == nix::unistd::geteuid().as_raw() && it.mode() & 0o077 == 0
        })
    }

    /// Replaces a small file whole, so that no reader sees a part of it.
    pub fn replace(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        let mut new = tempfile::NamedTempFile::new_in(self.create()?.path())?;
        new.write_all(content)?;
        new.persist(file)?;
        Ok(())
    }

    /// A record lock, since the kernel names its holder and no child inherits it.
    pub fn claim(&self) -> io::Result<Claim> {
        let file = private_file(&self.create()?.lock())?;
        loop {
            match fcntl(&file, FcntlArg::F_SETLK(&whole_file())) {
                Ok(_) => return Ok(Claim::Ours(file)),
                Err(Errno::EAGAIN | Errno::EACCES) => {}
                Err(error) => return Err(error.into()),
            }
            if let Some(pid) = holder(&file)? {
                return Ok(Claim::Taken { pid });
            }
        }
    }

    /// The pid of the daemon that runs. The daemon must not call this: closing the file drops its lock.
    pub fn daemon(&self) -> Option<i32> {
        holder(&File::open(self.lock()).ok()?).ok()?
    }

    pub fn lock(&self) -> PathBuf {
        self.path.join("daemon.lock")
    }
}

pub fn private_file(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
}

/// Renames a database and its log, so that a new one can begin. Returns its new path.
pub fn set_aside(database: &Path) -> io::Result<PathBuf> {
    let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%.3f");
    let aside = sibling(database, &format!("{DAMAGED}{time}"));
    fs::rename(database, &aside)?;
    for suffix in ["-wal", "-shm"] {
        // These may not exist.
        let _ = fs::rename(sibling(database, suffix), sibling(&aside, suffix));
    }
    Ok(aside)
}

fn whole_file() -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    }
}

fn holder(file: &File) -> io::Result<Option<i32>> {
    let mut lock = whole_file();
    fcntl(file, FcntlArg::F_GETLK(&mut lock))?;
    Ok((i32::from(lock.l_type) != libc::F_UNLCK).then_some(lock.l_pid))
}
