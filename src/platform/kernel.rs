//! What `doctor` says about the kernel: its settings, and its ways to show us files and locks.

use std::path::Path;
use std::{fs, io};

/// The name of its way to watch files.
pub const WATCHES: &str = "inotify";

/// A setting such as `kernel/osrelease`, or `unknown`.
pub fn sysctl(name: &str) -> String {
    match fs::read_to_string(Path::new("/proc/sys").join(name)) {
        Ok(value) => value.trim().to_owned(),
        Err(_) => "unknown".to_owned(),
    }
}

pub fn describe_watch_limits() -> String {
    format!(
        "max_user_watches is {}, max_user_instances is {}",
        sysctl("fs/inotify/max_user_watches"),
        sysctl("fs/inotify/max_user_instances")
    )
}

/// For an error in reading the list of all locks, with the remedy.
pub fn describe_hidden_locks(error: &io::Error) -> String {
    format!("cannot read /proc/locks: {error}. Without it no exit is seen; mount /proc whole")
}
