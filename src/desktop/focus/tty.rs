//! A terminal device, with a process on it whose environment describes it.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use crate::platform::procfs::{self, Leader};

/// Two readings of one start time differ by less than this.
const START_TIME_ERROR: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Tty {
    path: PathBuf,
    pid: i32,
}

impl Tty {
    pub fn of(pid: i32) -> Option<Self> {
        let path = procfs::terminal(pid)?;
        Some(Self { path, pid })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// `None` if it is not set, or empty.
    pub fn variable(&self, name: &str) -> Option<String> {
        let [value] = procfs::variables(self.pid, [name]);
        value?.into_string().ok().filter(|value| !value.is_empty())
    }

    pub fn is_over_ssh(&self) -> bool {
        procfs::variables(self.pid, ["SSH_CONNECTION", "SSH_TTY", "SSH_CLIENT"])
            .iter()
            .any(Option::is_some)
    }

    /// The program that has made this terminal, which is the first ancestor that is not on it.
    pub fn maker(&self) -> Option<i32> {
        self.above().next()
    }

    /// That program and the processes above it, one of which may have the window. They end at
    /// another terminal's shell, whose window is not this terminal's.
    pub fn makers(&self, leaders: &[Leader]) -> Vec<i32> {
        let mut makers = Vec::new();
        for pid in self.above() {
            makers.push(pid);
            if leaders.iter().any(|leader| leader.pid == pid) {
                break;
            }
        }
        makers
    }

    fn above(&self) -> impl Iterator<Item = i32> {
        let is_on_it = |&pid: &i32| procfs::terminal(pid).as_ref() == Some(&self.path);
        procfs::ancestors(self.pid).skip_while(is_on_it)
    }
}

/// Pids, terminals' names and panes' ids are all used again. What started after agy is not agy's.
pub fn started_after(pid: i32, agy_started: Option<Timestamp>) -> bool {
    match (procfs::start_time(pid), agy_started) {
        (Some(its), Some(agys)) => its.duration_since(agys) > START_TIME_ERROR,
        _ => false,
    }
}
