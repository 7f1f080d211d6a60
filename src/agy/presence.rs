//! Who holds which presence lock.
//!
//! If agy finds its lock taken, even for an instant, it never tries again. So we ask the kernel, and
//! never open a lock file. Locking raises no file event, and the open comes before it: after a hint
//! we look a few times.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, TryRecvError};

use super::layout::Layout;
use super::lock_search::{Findings, Holder, Search, lock_file};
use super::machine::Machine;
use crate::backoff::Backoff;
use crate::platform::files::is_shortage;
use crate::platform::procfs;
use crate::tracker::observation::{FormerHolder, Lock, Process};

const AFTER_OPEN_MS: &[u64] = &[0, 1, 4, 15, 60, 250, 700];
/// A close can come just before the release, and another process may be queued for the lock.
const AFTER_CLOSE_MS: &[u64] = &[10, 100];
const AFTER_SHORTAGE_MS: &[u64] = &[100];
/// A lock file may have been opened before the folder was watched, and locked after.
const SURVEYS_MS: &[u64] = &[0, 20, 200];

/// Searches are numbered. One that is asked for after a read shows every lock taken before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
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
    machine: Arc<dyn Machine>,
}

impl Presence {
    pub fn new(layout: Layout, machine: Arc<dyn Machine>) -> Self {
        Self {
            layout,
            holders: BTreeMap::new(),
            probes: BTreeMap::new(),
            surveys: Backoff::default(),
            abandoned: BTreeSet::new(),
            next: None,
            running: None,
            finished: SearchNumber::default(),
            machine,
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

    /// The last search that has finished.
    pub fn answered(&self) -> SearchNumber {
        self.finished
    }

    /// Whether a lock's file was touched, and we may not yet know what came of that.
    pub fn expects_change(&self, id: &str) -> bool {
        self.probes.contains_key(id)
    }

    /// Whether the first survey is done.
    pub fn is_ready(&self) -> bool {
        self.finished >= SearchNumber(1)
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
        if let Some(mut search) = self.next.take_if(|_| self.running.is_none()) {
            search.known = self.holders.values().map(|holder| holder.file).collect();
            self.running = Some(self.machine.search(&self.layout, search));
        }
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
        let Some(holder) = self.holders.get_mut(id) else {
            return false;
        };
        let Some(fd) = holder.fd else {
            return false;
        };
        match self.machine.descriptor(holder, fd) {
            Ok(Some(fd)) => holder.fd = Some(fd),
            Err(error) if is_shortage(&error) => {
                self.probes
                    .insert(id.to_owned(), Backoff::start(AFTER_SHORTAGE_MS, now));
            }
            Ok(None) | Err(_) => return self.holders.remove(id).is_some(),
        }
        false
    }

    pub fn is_held(&self, id: &str) -> bool {
        self.holders.contains_key(id)
    }

    /// `root` is the conversation itself, or a subagent's first ancestor.
    pub fn lock_for(&self, id: &str, root: &str) -> Lock {
        let holder = self.holders.get(root);
        match holder.map(|holder| holder.process_at(self.machine.now())) {
            Some(process) if root == id => Lock::Held(process),
            Some(process) => Lock::HeldForParent(process),
            None if lock_file(&self.layout, root).is_none() => Lock::NoFile,
            None if self.abandoned.contains(id) => Lock::Abandoned,
            None => Lock::Free,
        }
    }

    /// The conversation has been read since its lock's file was closed.
    pub fn note_read(&mut self, id: &str) {
        self.abandoned.remove(id);
    }

    pub fn what_became_of(&self, process: &Process) -> FormerHolder {
        let holds_one = |holder: &Holder| {
            let still_holds = |fd| matches!(self.machine.descriptor(holder, fd), Ok(Some(_)));
            holder.process.is(process) && holder.fd.is_none_or(still_holds)
        };
        let holds_another = self.holders.values().any(holds_one);
        if !self.machine.is_alive(process) {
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
