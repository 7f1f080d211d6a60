//! Which process is on which terminal.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use nix::fcntl::OFlag;
use nix::sys::stat::{major, minor};
use nix::sys::termios::{LocalFlags, tcgetattr};

use super::locks::{descriptor, identity};
use super::processes::{all_pids, stat};

const PSEUDO_TERMINALS: u64 = 136;
const CONSOLES: u64 = 4;

/// A process's controlling terminal, or else the one that it reads or writes. `None` if the
/// terminal is a container's, whose name means another terminal here.
pub fn terminal(pid: i32) -> Option<PathBuf> {
    let standard = |fd| {
        fs::read_link(descriptor(pid, fd))
            .ok()
            .filter(|path| path.starts_with("/dev/pts"))
    };
    name_of_device(stat(pid)?.tty)
        .or_else(|| (0..3).find_map(standard))
        .filter(|name| is_the_same_here(pid, name))
}

fn name_of_device(device: u64) -> Option<PathBuf> {
    match (major(device), minor(device)) {
        (PSEUDO_TERMINALS, number) => Some(format!("/dev/pts/{number}").into()),
        (CONSOLES, number @ 1..64) => Some(format!("/dev/tty{number}").into()),
        _ => None,
    }
}

/// Each container numbers its pseudo-terminals from 0. A sandbox with numbers of its own may still
/// be on one of ours, so the process's open descriptors count before its files do.
fn is_the_same_here(pid: i32, name: &Path) -> bool {
    if !name.starts_with("/dev/pts") {
        return true;
    }
    let Ok(ours) = fs::metadata(name) else {
        return false;
    };
    let open = (0..3)
        .filter_map(|fd| fs::metadata(descriptor(pid, fd)).ok())
        .find(|open| open.rdev() == ours.rdev());
    match open.map_or_else(|| fs::metadata(as_seen_by(pid, name)), Ok) {
        Ok(theirs) => identity(&theirs) == identity(&ours),
        Err(why) if why.kind() == io::ErrorKind::PermissionDenied => {
            pseudo_terminal_device(&pid.to_string()) == pseudo_terminal_device("self")
        }
        Err(_) => false,
    }
}

/// A path to the file that a process means by this absolute path.
pub(super) fn as_seen_by(pid: i32, path: &Path) -> PathBuf {
    let mut whole = std::ffi::OsString::from(format!("/proc/{pid}/root"));
    whole.push(path);
    whole.into()
}

/// The device that is mounted on a process's `/dev/pts`. Anybody may read that.
fn pseudo_terminal_device(process: &str) -> Option<String> {
    let mounts = fs::read(format!("/proc/{process}/mountinfo")).ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mount = mounts
        .lines()
        .rfind(|line| line.split(' ').nth(4) == Some("/dev/pts"))?;
    mount.split(' ').nth(2).map(str::to_owned)
}

/// The first process on a terminal, such as the shell in a window.
pub struct Leader {
    pub pid: i32,
    pub parent: i32,
    pub terminal: PathBuf,
}

pub fn leaders() -> Vec<Leader> {
    let leader = |pid| {
        let stat = stat(pid).filter(|stat| stat.session == pid && !stat.is_exiting)?;
        Some(Leader {
            pid,
            parent: stat.parent,
            terminal: name_of_device(stat.tty).filter(|name| is_the_same_here(pid, name))?,
        })
    };
    all_pids().filter_map(leader).collect()
}

/// Whether a process has taken over its terminal as an editor does, or is suspended there. A
/// program with a window of its own, which a shell has merely started, does neither.
pub fn runs_full_screen(pid: i32) -> bool {
    let (Some(stat), Some(name)) = (stat(pid), terminal(pid)) else {
        return false;
    };
    if fs::read_link(descriptor(pid, 0)).ok().as_ref() != Some(&name) {
        return false;
    }
    stat.is_stopped || (stat.is_in_foreground && takes_single_keys(&name))
}

fn takes_single_keys(terminal: &Path) -> bool {
    let flags = OFlag::O_NOCTTY | OFlag::O_NONBLOCK;
    let opened = File::options()
        .write(true)
        .custom_flags(flags.bits())
        .open(terminal);
    let modes = opened.ok().and_then(|file| tcgetattr(file).ok());
    modes.is_some_and(|modes| !modes.local_flags.contains(LocalFlags::ICANON))
}

/// When a program last read input from a terminal. The kernel's answer is up to 8 s too early.
pub fn last_read(terminal: &Path) -> Option<Timestamp> {
    fs::metadata(terminal)
        .ok()?
        .accessed()
        .ok()?
        .try_into()
        .ok()
}
