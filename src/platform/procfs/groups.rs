//! What a process group that is being stopped still does.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nix::unistd::{Pid, getpgid};

use super::processes::{all_pids, start_ticks, stat};

/// Whether a group that was sent SIGSTOP has one of these files open for writing, or has a thread
/// that still runs and so may open one. The files are real paths, and none is touched.
pub fn may_be_writing(group: i32, files: &HashSet<PathBuf>) -> bool {
    let writes = |descriptor: DirEntry| {
        // The link's own permissions say how the file was opened.
        let link = descriptor.metadata();
        link.is_ok_and(|link| link.permissions().mode() & 0o200 != 0)
            && fs::read_link(descriptor.path()).is_ok_and(|file| files.contains(&file))
    };
    members(group).any(|pid| entries(pid, "task").any(runs) || entries(pid, "fd").any(writes))
}

/// Whether one still runs, or may. A zombie does not count: in a container nobody may ever reap it.
pub fn has_live_member(group: i32) -> bool {
    let cannot_look = all_pids().next().is_none();
    cannot_look || members(group).any(|pid| start_ticks(pid).is_some())
}

fn members(group: i32) -> impl Iterator<Item = i32> {
    all_pids().filter(move |&pid| getpgid(Some(Pid::from_raw(pid))) == Ok(Pid::from_raw(group)))
}

fn runs(thread: DirEntry) -> bool {
    let id = thread.file_name().to_str().and_then(|id| id.parse().ok());
    id.and_then(stat)
        .is_some_and(|it| !it.is_stopped && !it.is_exiting)
}

fn entries(pid: i32, folder: &str) -> impl Iterator<Item = DirEntry> + use<> {
    let entries = fs::read_dir(format!("/proc/{pid}/{folder}"));
    entries.into_iter().flatten().flatten()
}
