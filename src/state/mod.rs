//! The state folder: its lock, its pause file and its history.

pub mod history;
pub mod pause;
pub mod recall;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use crate::os::places;

#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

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
        places::state_dir().map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes the folder, for its owner alone.
    pub fn create(&self) -> io::Result<&Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)?;
        fs::set_permissions(&self.0, Permissions::from_mode(0o700))?;
        Ok(self)
    }

    pub fn history(&self) -> PathBuf {
        self.0.join("history.db")
    }

    /// Exists while the history's open pairs are behind the truth. An empty file fits on a full disk.
    fn outdated_mark(&self) -> PathBuf {
        self.0.join("history.outdated")
    }

    pub fn notifications(&self) -> PathBuf {
        self.0.join("notifications.json")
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

    fn lock(&self) -> PathBuf {
        self.0.join("daemon.lock")
    }
}

fn private_file(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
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
