//! Finds the holders of presence locks in the kernel's list of all locks. That takes from
//! milliseconds to tenths of a second, so a search runs on a thread of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirEntryExt;

use jiff::Timestamp;

use super::headless::is_headless;
use super::layout::{Layout, id_of_lock};
use crate::model::moment::Moment;
use crate::platform::clock;
use crate::platform::procfs::{self, Descriptors, Flock};
use crate::tracker::observation::Process;

pub struct Holder {
    pub process: Process,
    pub file: (u64, u64),
    /// `None` for a process whose descriptors we may not see.
    pub fd: Option<u32>,
    pub found: Moment,
}

impl Holder {
    /// Its own steps must never seem older than it. So if the clock has been set back since it was
    /// found, its start moves back too.
    pub fn process_at(&self, now: Moment) -> Process {
        let elapsed = now.steady.since(self.found.steady);
        let shift = |started: Timestamp| {
            let age = self.found.wall.duration_since(started).unsigned_abs() + elapsed;
            now.wall
                .checked_sub(age)
                .map_or(started, |it| it.min(started))
        };
        Process {
            started: self.process.started.map(shift),
            ..self.process.clone()
        }
    }
}

#[derive(Default)]
pub struct Search {
    pub ids: BTreeSet<String>,
    /// Every lock file in the folder, too.
    pub all: bool,
    /// The files whose holders need not be found again.
    pub known: BTreeSet<(u64, u64)>,
}

pub struct Findings {
    pub holders: BTreeMap<String, Holder>,
    /// The pid and the inode of every lock on the machine.
    pub locks: BTreeSet<(i32, u64)>,
}

impl Search {
    pub fn run(mut self, layout: &Layout) -> io::Result<Findings> {
        let locks = procfs::flocks()?;
        let on_inode = |inode| {
            locks
                .range(
                    Flock {
                        inode,
                        device: 0,
                        pid: 0,
                    }..,
                )
                .take_while(move |lock| lock.inode == inode)
        };
        if self.all && !locks.is_empty() {
            // Old lock files stay for ever, so the folder's inode numbers are matched and none is `stat`ed.
            let entries = fs::read_dir(layout.presence())
                .into_iter()
                .flatten()
                .flatten();
            let locked = entries.filter(|entry| on_inode(entry.ino()).next().is_some());
            self.ids.extend(
                locked.filter_map(|entry| id_of_lock(&entry.file_name()).map(str::to_owned)),
            );
        }

        let (mut holders, mut descriptors) = (BTreeMap::new(), BTreeMap::new());
        for id in self.ids {
            let Some(file) = lock_file(layout, &id).filter(|file| !self.known.contains(file))
            else {
                continue;
            };
            // Inode numbers repeat across devices and subvolumes, so the process's descriptor decides.
            let confirm = |lock: &Flock| {
                let is_on_device = || {
                    lock.device == file.0
                        || Some(lock.device) == procfs::mount_device(&layout.presence())
                };
                let fd = match descriptors
                    .entry(lock.pid)
                    .or_insert_with(|| Descriptors::of(lock.pid))
                {
                    Ok(descriptors) => Some(descriptors.locking(file).ok()??),
                    Err(error) if error.kind() == ErrorKind::PermissionDenied && is_on_device() => {
                        None
                    }
                    Err(_) => return None,
                };
                Some(Holder {
                    process: agy_process(lock.pid)?,
                    file,
                    fd,
                    found: clock::moment(),
                })
            };
            if let Some(holder) = on_inode(file.1).find_map(confirm) {
                holders.insert(id, holder);
            }
        }
        Ok(Findings {
            holders,
            locks: locks.iter().map(|lock| (lock.pid, lock.inode)).collect(),
        })
    }
}

/// Its command line can hold a prompt, so none of that is kept.
fn agy_process(pid: i32) -> Option<Process> {
    let mut process = procfs::process(pid)?;
    process.headless = procfs::arguments(pid).map(|arguments| is_headless(&arguments));
    process.nested |= process.headless == Some(true) && procfs::may_be_a_hooks_command(pid);
    Some(process)
}

/// The device and the inode of a conversation's lock file.
pub fn lock_file(layout: &Layout, id: &str) -> Option<(u64, u64)> {
    Some(procfs::identity(&fs::metadata(layout.lock(id)?).ok()?))
}
