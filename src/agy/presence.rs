//! Who holds which presence lock.
//!
//! If agy finds its lock taken, even for an instant, it never tries again. So we ask the kernel, and
//! never open a lock file. Locking raises no file event, and the open comes before it: after a hint
//! we look a few times.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Instant;
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::layout::Layout;
use super::lock_search::{Findings, Holder, Search, lock_file};
use crate::backoff::Backoff;
use crate::observation::{FormerHolder, Lock, Process};
use crate::platform::files::is_shortage;
use crate::platform::procfs;

const AFTER_OPEN_MS: &[u64] = &[0, 1, 4, 15, 60, 250, 700];
/// A close can come just before the release, and another process may be queued for the lock.
const AFTER_CLOSE_MS: &[u64] = &[10, 100];
const AFTER_SHORTAGE_MS: &[u64] = &[100];
/// A lock file may have been opened before the folder was watched, and locked after.
const SURVEYS_MS: &[u64] = &[0, 20, 200];

/// Searches are numbered. One that is asked for after a read shows every lock taken before it.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct SearchNumber(u64);

pub struct Presence {
    layout: Layout,
    holders: BTreeMap<String, Holder>,
    /// When to look at each lock whose file was touched.
    probes: BTreeMap<String, Backoff>,
    /// When to look at all locks.
    surveys: Backoff,
    /// Closed with no holder that we knew, and not yet observed.
    abandoned: BTreeSet<String>,
    /// The search that has been asked for, and the one that is under way.
    next: Option<Search>,
    running: Option<Receiver<io::Result<Findings>>>,
    finished: SearchNumber,
    wakeup: Sender<()>,
}

impl Presence {
    /// `wakeup` is told when a search has finished.
    pub fn new(layout: Layout, wakeup: Sender<()>) -> Self {
        Self {
            layout,
            holders: BTreeMap::new(),
            probes: BTreeMap::new(),
            surveys: Backoff::default(),
            abandoned: BTreeSet::new(),
            next: None,
            running: None,
            finished: SearchNumber::default(),
            wakeup,
        }
    }

    pub fn respell(&mut self, layout: Layout) {
        self.layout = layout;
    }

    /// Notes that a lock file was touched. Returns whether a holder, known or not, has let go.
    pub fn hint(&mut self, id: &str, opened: bool, now: Instant) -> bool {
        if opened || !self.probes.contains_key(id) {
            let pauses = if opened {
                AFTER_OPEN_MS
            } else {
                AFTER_CLOSE_MS
            };
            self.probes
                .insert(id.to_owned(), Backoff::start(pauses, now));
        }
        if !opened && !self.holders.contains_key(id) {
            return self.abandoned.insert(id.to_owned());
        }
        self.check_released(id, now)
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

    /// Asks who holds a lock now. [`Self::start_search`] must follow.
    pub fn ask(&mut self, id: &str) -> SearchNumber {
        self.next.get_or_insert_default().ids.insert(id.to_owned());
        SearchNumber(self.finished.0 + 1 + u64::from(self.running.is_some()))
    }

    pub fn has_answered(&self, search: SearchNumber) -> bool {
        self.finished >= search
    }

    /// Whether a lock's file was touched, and we may not yet know what came of that.
    pub fn expects_change(&self, id: &str) -> bool {
        self.probes.contains_key(id)
    }

    /// Whether the first survey is done.
    pub fn is_ready(&self) -> bool {
        self.has_answered(SearchNumber(1))
    }

    /// Takes the looks that are due. Returns the conversations whose lock has changed hands.
    pub fn take_changes(&mut self, now: Instant) -> Vec<String> {
        let mut changed = self.take_findings(now);
        let mut due = Vec::new();
        if self.surveys.take_due(now) {
            due.extend(self.holders.keys().cloned());
            self.next.get_or_insert_default().all = true;
        }
        self.probes.retain(|id, probe| {
            if probe.take_due(now) {
                due.push(id.clone());
            }
            probe.deadline().is_some()
        });
        for id in due {
            if self.check_released(&id, now) {
                changed.push(id.clone());
            }
            let file = lock_file(&self.layout, &id);
            let is_settled = match self.holders.get(&id) {
                Some(holder) => holder.fd.is_some() && file.is_none_or(|file| file == holder.file),
                None => file.is_none(),
            };
            if !is_settled {
                self.ask(&id);
            }
        }
        changed
    }

    /// Starts the search that has been asked for, unless one is under way.
    pub fn start_search(&mut self) {
        let Some(search) = self.next.take_if(|_| self.running.is_none()) else {
            return;
        };
        let layout = self.layout.clone();
        let wakeup = self.wakeup.clone();
        let known = self.holders.values().map(|holder| holder.file).collect();
        let (done, findings) = crossbeam_channel::bounded(1);
        let work = move || {
            let _ = done.send(search.run(&layout, &known));
            let _ = wakeup.try_send(());
        };
        if thread::Builder::new()
            .name("locks".into())
            .spawn(work)
            .is_err()
        {
            let _ = self.wakeup.try_send(());
        }
        self.running = Some(findings);
    }

    fn take_findings(&mut self, now: Instant) -> Vec<String> {
        let result = match self.running.as_ref().map(Receiver::try_recv) {
            None | Some(Err(TryRecvError::Empty)) => return Vec::new(),
            Some(Err(TryRecvError::Disconnected)) => Err(io::ErrorKind::OutOfMemory.into()),
            Some(Ok(result)) => result,
        };
        self.running = None;
        self.finished.0 += 1;
        let Findings { holders, locks } = match result {
            Ok(findings) => findings,
            Err(error) => {
                if is_shortage(&error) || error.kind() == io::ErrorKind::OutOfMemory {
                    self.surveys = Backoff::start(AFTER_SHORTAGE_MS, now);
                }
                return Vec::new();
            }
        };
        // Of a process whose descriptors we may not see, only the kernel's list of locks tells.
        let has_let_go = |_: &String, holder: &mut Holder| {
            holder.fd.is_none() && !locks.contains(&(holder.process.pid, holder.file.1))
        };
        let mut changed: Vec<String> = self
            .holders
            .extract_if(.., has_let_go)
            .map(|(id, _)| id)
            .collect();
        for (id, holder) in holders {
            let replaced = self.holders.insert(id.clone(), holder);
            // Its close may have reached us while the search went on.
            if !self.check_released(&id, now) || replaced.is_some() {
                if !self.abandoned.remove(&id) {
                    self.probes.remove(&id);
                }
                changed.push(id);
            }
        }
        changed
    }

    /// Returns whether the known holder has let go. This takes microseconds.
    pub fn check_released(&mut self, id: &str, now: Instant) -> bool {
        let Some(Holder {
            process,
            file,
            fd: Some(fd),
        }) = self.holders.get_mut(id)
        else {
            return false;
        };
        let holding = match procfs::holds(process.pid, *fd, *file) {
            Ok(true) => return false,
            Ok(false) => procfs::locking_descriptor(process.pid, *file),
            Err(error) => Err(error),
        };
        match holding {
            Ok(Some(moved)) => *fd = moved,
            Err(error) if is_shortage(&error) => {
                self.probes
                    .insert(id.to_owned(), Backoff::start(AFTER_SHORTAGE_MS, now));
            }
            Ok(None) | Err(_) => return self.holders.remove(id).is_some(),
        }
        false
    }

    pub fn holder(&self, id: &str) -> Option<&Process> {
        self.holders.get(id).map(|holder| &holder.process)
    }

    /// `root` is the conversation itself, or a subagent's first ancestor.
    pub fn lock_for(&self, id: &str, root: &str) -> Lock {
        match self.holder(root) {
            Some(process) if root == id => Lock::Held(process.clone()),
            Some(process) => Lock::HeldForParent(process.clone()),
            None if lock_file(&self.layout, root).is_some() => Lock::Free,
            None => Lock::NoFile,
        }
    }

    /// Whether a process that we never saw has closed the lock's file.
    pub fn is_abandoned(&self, id: &str) -> bool {
        self.abandoned.contains(id)
    }

    pub fn take_abandoned(&mut self, id: &str) -> bool {
        self.abandoned.remove(id)
    }

    pub fn what_became_of(&self, process: &Process) -> FormerHolder {
        let holds_one = |holder: &Holder| {
            holder.process.is(process)
                && holder
                    .fd
                    .is_none_or(|fd| procfs::holds(process.pid, fd, holder.file).unwrap_or(false))
        };
        let holds_another = self.holders.values().any(holds_one);
        let is_alive = procfs::start_ticks(process.pid) == Some(process.ticks);
        if !is_alive {
            FormerHolder::Gone
        } else if holds_another {
            FormerHolder::HoldsAnother
        } else {
            FormerHolder::Alive
        }
    }

    /// Held locks whose files have been deleted or moved. Only the holder's descriptor leads to them.
    pub fn strays(&self) -> Vec<PathBuf> {
        let strays = self
            .holders
            .iter()
            .filter(|(id, holder)| lock_file(&self.layout, id) != Some(holder.file));
        strays
            .filter_map(|(_, holder)| Some(procfs::descriptor(holder.process.pid, holder.fd?)))
            .collect()
    }
}
