//! Who holds which presence lock.
//!
//! If agy finds its lock taken, even for an instant, it never tries again. So we ask `/proc`, and
//! never open a lock file. Locking raises no file event, and the open comes before it: after a hint
//! we look a few times.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirEntryExt;
use std::path::PathBuf;
use std::time::Instant;

use super::layout::{Layout, id_of_lock};
use crate::backoff::Backoff;
use crate::observation::{Fate, Lock, Process};
use crate::os::files::is_shortage;
use crate::os::procfs::{self, Flock};

const AFTER_OPEN_MS: &[u64] = &[0, 1, 4, 15, 60, 250, 700];
/// A close can come just before the release, and another process may be queued for the lock.
const AFTER_CLOSE_MS: &[u64] = &[10, 100];
const AFTER_SHORTAGE_MS: &[u64] = &[100];
/// A lock file may have been opened before the folder was watched, and locked after.
const SURVEYS_MS: &[u64] = &[0, 20, 200];

pub struct Presence {
    layout: Layout,
    holders: BTreeMap<String, Holder>,
    probes: BTreeMap<String, Backoff>,
    surveys: Backoff,
}

struct Holder {
    process: Process,
    file: (u64, u64),
    /// `None` for a process whose descriptors we may not see.
    fd: Option<u32>,
}

/// `/proc/locks`, read only if needed and then at most once.
#[derive(Default)]
pub struct LockTable(Option<BTreeSet<Flock>>);

impl LockTable {
    fn get(&mut self) -> io::Result<&BTreeSet<Flock>> {
        let locks = self.0.take().map_or_else(procfs::flocks, Ok)?;
        Ok(self.0.insert(locks))
    }
}

impl Holder {
    fn still_holds(&mut self, table: &mut LockTable) -> io::Result<bool> {
        let (pid, file) = (self.process.pid, self.file);
        let Some(fd) = self.fd else {
            return Ok(table
                .get()?
                .iter()
                .any(|lock| (lock.pid, lock.inode) == (pid, file.1)));
        };
        if !procfs::holds(pid, fd, file)? {
            let Some(moved) = procfs::locking_descriptor(pid, file)? else {
                return Ok(false);
            };
            self.fd = Some(moved);
        }
        Ok(true)
    }
}

impl Presence {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            holders: BTreeMap::new(),
            probes: BTreeMap::new(),
            surveys: Backoff::default(),
        }
    }

    /// Notes that a lock file was touched. Returns whether its holder has let go.
    pub fn hint(&mut self, id: &str, opened: bool, now: Instant) -> bool {
        let plan = Backoff::start(
            if opened {
                AFTER_OPEN_MS
            } else {
                AFTER_CLOSE_MS
            },
            now,
        );
        if opened || !self.probes.contains_key(id) {
            self.probes.insert(id.to_owned(), plan);
        }
        self.check_released(id, &mut LockTable::default(), now)
    }

    /// Plans a look at every lock. `again` adds the later looks that a new watch needs.
    pub fn survey(&mut self, again: bool, now: Instant) {
        self.surveys = Backoff::start(if again { SURVEYS_MS } else { &[0] }, now);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.probes
            .values()
            .chain([&self.surveys])
            .filter_map(Backoff::deadline)
            .min()
    }

    /// Takes the looks that are due. Returns the conversations whose lock has changed hands.
    pub fn look(&mut self, now: Instant) -> Vec<String> {
        let (table, mut ids) = (&mut LockTable::default(), BTreeSet::new());
        if self.surveys.take_due(now) {
            ids.extend(self.holders.keys().cloned());
            ids.extend(self.locked_files(table));
        }
        self.probes.retain(|id, probe| {
            if probe.take_due(now) {
                ids.insert(id.clone());
            }
            probe.deadline().is_some()
        });
        ids.into_iter()
            .filter(|id| self.check_released(id, table, now) | self.check_taken(id, table))
            .collect()
    }

    /// Old lock files stay for ever, so the folder's inode numbers are matched and none is `stat`ed.
    fn locked_files(&self, table: &mut LockTable) -> Vec<String> {
        let Ok(entries) = fs::read_dir(self.layout.presence()) else {
            return Vec::new();
        };
        let locked: BTreeSet<u64> = table
            .get()
            .into_iter()
            .flatten()
            .map(|lock| lock.inode)
            .collect();
        let entries = entries.flatten().take_while(|_| !locked.is_empty());
        entries
            .filter(|entry| locked.contains(&entry.ino()))
            .filter_map(|entry| id_of_lock(&entry.file_name()).map(str::to_owned))
            .collect()
    }

    /// Returns whether the known holder has let go. This takes microseconds.
    pub fn check_released(&mut self, id: &str, table: &mut LockTable, now: Instant) -> bool {
        match self
            .holders
            .get_mut(id)
            .map(|holder| holder.still_holds(table))
        {
            None | Some(Ok(true)) => false,
            Some(Err(error)) if is_shortage(&error) => {
                self.probes
                    .insert(id.to_owned(), Backoff::start(AFTER_SHORTAGE_MS, now));
                false
            }
            Some(Ok(false) | Err(_)) => self.holders.remove(id).is_some(),
        }
    }

    /// Returns whether the lock has a holder that we did not know.
    pub fn check_taken(&mut self, id: &str, table: &mut LockTable) -> bool {
        let Some(file) = self.file(id) else {
            return false;
        };
        if self
            .holders
            .get(id)
            .is_some_and(|holder| holder.file == file)
        {
            return false;
        }
        // Inode numbers repeat across devices and subvolumes, so the process's descriptor decides.
        let confirm = |lock: &Flock| {
            let fd = match procfs::locking_descriptor(lock.pid, file) {
                Err(error)
                    if error.kind() == ErrorKind::PermissionDenied && lock.device == file.0 =>
                {
                    None
                }
                found => Some(found.ok()??),
            };
            Some(Holder {
                process: procfs::process(lock.pid)?,
                file,
                fd,
            })
        };
        let Some(holder) = table
            .get()
            .into_iter()
            .flatten()
            .filter(|lock| lock.inode == file.1)
            .find_map(confirm)
        else {
            return false;
        };
        self.probes.remove(id);
        self.holders.insert(id.to_owned(), holder);
        true
    }

    fn file(&self, id: &str) -> Option<(u64, u64)> {
        fs::metadata(self.layout.lock(id)?)
            .ok()
            .as_ref()
            .map(procfs::identity)
    }

    pub fn holder(&self, id: &str) -> Option<&Process> {
        self.holders.get(id).map(|holder| &holder.process)
    }

    pub fn lock(&self, id: &str) -> Lock {
        match self.holder(id) {
            Some(process) => Lock::Held(process.clone()),
            None if self.file(id).is_some() => Lock::Free,
            None => Lock::NoFile,
        }
    }

    pub fn fate(&self, process: &Process) -> Fate {
        let holds_one = |holder: &Holder| {
            holder.process.is(process)
                && holder
                    .fd
                    .is_none_or(|fd| procfs::holds(process.pid, fd, holder.file).unwrap_or(false))
        };
        let holds_another = self.holders.values().any(holds_one);
        match procfs::start_ticks(process.pid) == Some(process.ticks) {
            false => Fate::Gone,
            true if holds_another => Fate::HoldsAnother,
            true => Fate::Alive,
        }
    }

    /// Held locks whose files have been deleted or moved. Only the holder's descriptor leads to them.
    pub fn strays(&self) -> Vec<PathBuf> {
        let strays = self
            .holders
            .iter()
            .filter(|(id, holder)| self.file(id) != Some(holder.file));
        strays
            .filter_map(|(_, holder)| Some(procfs::descriptor(holder.process.pid, holder.fd?)))
            .collect()
    }
}
