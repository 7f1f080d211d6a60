//! One data directory as a source of observations: hints come in, and fresh reads go out.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use log::{info, warn};

use super::backoff::Backoff;
use super::layout::{self, Layout};
use super::presence::{LockTable, Presence};
use super::refill::Refill;
use super::row::Entry;
use super::store_reader::{Outcome, PATIENCE, StoreReader};
use super::summaries::{Interest, Summaries};
use crate::observation::{Lock, Novelty, Observation, Row, RowRead, Status, Wanted};
use crate::sqlite;

/// A failed read may be a passing fault that no file event ends, such as a lack of descriptors.
const AFTER_FAILURE_MS: &[u64] = &[50, 250, 1000];
/// Lets the hooks of an event start before a scan takes the processor.
const BEFORE_SCAN: Duration = Duration::from_millis(2);
/// After this many commits in a row that change nothing for us, a reply is streaming.
const STREAMING: u32 = 3;
const MAX_WARNINGS: usize = 32;

pub struct Source {
    layout: Layout,
    summaries: Summaries,
    presence: Presence,
    refill: Refill,
    followed: BTreeMap<String, Followed>,
    /// The conversations to read at the next look.
    due: BTreeMap<String, Due>,
    next_look: Option<Instant>,
    next_slice: Option<Instant>,
    /// How the rows that the scan in progress finds came to be there.
    scan_novelty: Novelty,
    busy_since: Option<Instant>,
    /// Set while the summaries cannot be read.
    failure: Option<Backoff>,
    dull_commits: u32,
    warned: BTreeSet<String>,
}

struct Followed {
    wanted: Wanted,
    row: Option<Row>,
    /// The conversation whose lock counts: itself, or a subagent's first ancestor.
    root: String,
    store: StoreReader,
}

#[derive(Default)]
struct Due {
    novelty: Novelty,
    report: Report,
    /// A subagent's first ancestor, once its row has been read.
    root: Option<String>,
}

/// When the tracker hears of a conversation that is due.
#[derive(Clone, Copy, Default, PartialEq)]
enum Report {
    IfRowChanged,
    #[default]
    IfAnythingChanged,
    Always,
}

impl Source {
    pub fn new(layout: Layout, now: Instant) -> Self {
        let mut source = Self {
            summaries: Summaries::new(layout.summaries()),
            presence: Presence::new(layout.clone()),
            layout,
            refill: Refill::default(),
            followed: BTreeMap::new(),
            due: BTreeMap::new(),
            next_look: None,
            next_slice: None,
            scan_novelty: Novelty::FirstLook,
            busy_since: None,
            failure: None,
            dull_commits: 0,
            warned: BTreeSet::new(),
        };
        source.hint_everything(true, now);
        source
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn hint_summaries(&mut self, now: Instant) {
        self.look_at(now);
    }

    pub fn hint_store(&mut self, name: &OsStr, now: Instant) {
        if let Some(id) = layout::id_of_store(name) {
            self.dull_commits += u32::from(!self.followed.contains_key(id));
            self.due.entry(id.to_owned()).or_default();
            self.look_at(now);
        }
    }

    pub fn hint_lock(&mut self, name: &OsStr, opened: bool, now: Instant) {
        if let Some(id) = layout::id_of_lock(name)
            && self.presence.hint(id, opened, now)
        {
            self.lock_changed(id, now);
        }
    }

    /// Anything may have changed. `new_watches` says that events may be missed a little longer.
    pub fn hint_everything(&mut self, new_watches: bool, now: Instant) {
        for id in self.followed.keys() {
            self.due.entry(id.clone()).or_default();
        }
        self.presence.survey(new_watches, now);
        self.look_at(now);
    }

    /// Has the next look report on a conversation, whether or not it has changed.
    pub fn revisit(&mut self, id: &str, now: Instant) {
        self.due.entry(id.to_owned()).or_default().report = Report::Always;
        self.look_at(now);
    }

    /// Says what the tracker needs of a conversation from now on: `None` for nothing.
    pub fn follow(&mut self, id: &str, wanted: Option<Wanted>) {
        match wanted {
            Some(wanted) => self.entry(id).wanted = wanted,
            None => drop(self.followed.remove(id)),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let retry = self.failure.and_then(|failure| failure.deadline());
        [
            self.next_look,
            self.next_slice,
            retry,
            self.presence.deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Whether the first look is still going on.
    pub fn is_starting(&self) -> bool {
        self.scan_novelty == Novelty::FirstLook
            || self
                .due
                .values()
                .any(|due| due.novelty == Novelty::FirstLook)
    }

    pub fn is_urgent(&self) -> bool {
        self.followed
            .values()
            .any(|followed| followed.wanted.urgent)
    }

    /// Whether the stores are being written to no purpose of ours, so that their hints can wait.
    pub fn take_streaming(&mut self) -> bool {
        let streaming = self.dull_commits >= STREAMING;
        if streaming {
            self.dull_commits = STREAMING - 1;
        }
        streaming
    }

    pub fn stray_locks(&self) -> Vec<PathBuf> {
        self.presence.strays()
    }

    /// Reads what is due. Locks come first, so that a release is never newer than the row.
    pub fn look(&mut self, now: Instant) -> Vec<(String, Observation)> {
        let mut locks = LockTable::default();
        for id in self.presence.look(&mut locks, now) {
            self.lock_changed(&id, now);
        }
        let is_due = |at: &mut Instant| *at <= now;
        let scan = self.next_slice.take_if(is_due).is_some();
        let retry = self
            .failure
            .as_mut()
            .is_some_and(|failure| failure.take_due(now));
        if !(self.next_look.take_if(is_due).is_some() || scan || retry) {
            return Vec::new();
        }
        let Some(rows) = self.read_rows(scan, now) else {
            return Vec::new();
        };
        let mut seen: Vec<_> = rows
            .into_iter()
            .filter_map(|(id, row)| Some((id.clone(), self.observe(&id, row, &mut locks, now)?)))
            .collect();
        // Subagents end before their parents, and a process leaves before it arrives elsewhere.
        seen.sort_by_key(|(_, seen)| {
            let is_subagent = matches!(&seen.row, RowRead::Found(row) if row.parent.is_some());
            let stops = !matches!(&seen.row, RowRead::Found(row) if row.status == Status::Running)
                || seen.lock.holder().is_none();
            (
                !(is_subagent && stops),
                is_subagent,
                seen.lock.holder().is_some(),
            )
        });
        seen
    }

    fn look_at(&mut self, at: Instant) {
        self.next_look = Some(self.next_look.map_or(at, |next| next.min(at)));
    }

    fn entry(&mut self, id: &str) -> &mut Followed {
        let new = || Followed {
            wanted: Wanted::default(),
            row: None,
            root: id.to_owned(),
            store: StoreReader::new(&self.layout, id),
        };
        self.followed.entry(id.to_owned()).or_insert_with(new)
    }

    fn lock_changed(&mut self, id: &str, now: Instant) {
        let concerned = self
            .followed
            .iter()
            .filter(|(_, followed)| followed.root == id || followed.wanted.leaving);
        for id in concerned.map(|(id, _)| id.as_str()).chain([id]) {
            self.due.entry(id.to_owned()).or_default().report = Report::Always;
        }
        self.look_at(now);
    }

    /// The rows that are due or have changed. `None` if a writer is in the way.
    fn read_rows(&mut self, scan: bool, now: Instant) -> Option<BTreeMap<String, RowRead>> {
        // A deleted row leaves no rowid behind, so those in a turn are always asked for.
        let in_turn = self
            .followed
            .iter()
            .filter(|(_, followed)| followed.wanted.in_turn)
            .map(|(id, _)| id);
        let asked: Vec<&str> = self.due.keys().chain(in_turn).map(String::as_str).collect();
        let followed: Vec<&str> = self.followed.keys().map(String::as_str).collect();
        let result = self.summaries.read(
            &Interest {
                asked: &asked,
                followed: &followed,
            },
            scan,
        );
        if let Err(sqlite::Error::Busy(pause)) = result
            && now.duration_since(*self.busy_since.get_or_insert(now)) < PATIENCE
        {
            self.look_at(now + pause);
            return None;
        }
        self.busy_since = None;

        let mut arrival = if self.scan_novelty == Novelty::FirstLook {
            Novelty::FirstLook
        } else {
            Novelty::Live
        };
        let (mut rows, mut roots) = (BTreeMap::new(), BTreeMap::new());
        match result {
            Ok(reading) => {
                self.note_success(reading.replaced);
                if self.refill.note(&reading, now) {
                    arrival = arrival.max(Novelty::Refill);
                    self.scan_novelty = self.scan_novelty.max(arrival);
                }
                roots = reading.roots;
                for (id, entry) in reading.entries {
                    match entry {
                        Entry::Row(row) => rows.insert(id, RowRead::Found(row)),
                        Entry::Mirrored if !self.followed.contains_key(&id) => {
                            self.due.remove(&id).and(None)
                        }
                        Entry::Missing | Entry::Mirrored => rows.insert(id, RowRead::Missing),
                    };
                }
            }
            Err(error) => {
                let row = self.note_failure(&error, now);
                rows.extend(
                    self.due
                        .keys()
                        .chain(self.followed.keys())
                        .map(|id| (id.clone(), row.clone())),
                );
            }
        }
        for id in rows.keys() {
            let novelty = if self.followed.contains_key(id) {
                arrival
            } else {
                self.scan_novelty
            };
            let due = self.due.entry(id.clone()).or_insert(Due {
                report: Report::IfRowChanged,
                ..Due::default()
            });
            (due.novelty, due.root) = (due.novelty.max(novelty), roots.remove(id));
        }
        if self.summaries.is_scanning() {
            self.next_slice
                .get_or_insert(if scan || arrival != Novelty::Live {
                    now
                } else {
                    now + BEFORE_SCAN
                });
        } else {
            (self.next_slice, self.scan_novelty) = (None, Novelty::Live);
        }
        Some(rows)
    }

    fn note_success(&mut self, new_file: bool) {
        if self.failure.take().is_some() {
            info!("{} can be read again", self.summaries.path().display());
        }
        if new_file && !self.summaries.missing_columns().is_empty() {
            let (path, columns) = (
                self.summaries.path().display(),
                self.summaries.missing_columns().join(", "),
            );
            let message = format!("{path} has no column {columns}: events will carry less detail");
            self.warn_once("columns", &message);
        }
    }

    fn note_failure(&mut self, error: &sqlite::Error, now: Instant) -> RowRead {
        let missing = matches!(error, sqlite::Error::Missing);
        self.refill.note_failure(missing);
        if missing {
            self.failure = None;
            return RowRead::Missing;
        }
        if self.failure.is_none() {
            warn!(
                "cannot read {}: {error}. No turn is seen until it changes; `agy-hookd doctor` says more",
                self.summaries.path().display()
            );
            self.failure = Some(Backoff::start(AFTER_FAILURE_MS, now));
        }
        RowRead::Failed
    }

    /// Adds the lock and the store to a row. `None` if there is nothing new, or a read must wait.
    fn observe(
        &mut self,
        id: &str,
        row: RowRead,
        locks: &mut LockTable,
        now: Instant,
    ) -> Option<Observation> {
        let due = self.due.remove(id).unwrap_or_default();
        let found = if let RowRead::Found(row) = &row {
            Some(row)
        } else {
            None
        };
        let running = found.is_some_and(|row| row.status == Status::Running);
        let known = self.followed.get(id);
        if known.is_none() && !running && self.presence.holder(id).is_none() {
            return None;
        }
        let is_new = known.is_none_or(|known| known.row.is_none());
        let row_changed =
            row != RowRead::Failed && known.and_then(|known| known.row.as_ref()) != found;
        if !row_changed && due.report == Report::IfRowChanged {
            return None;
        }
        let ancestor = due.root.as_ref().or(known.map(|known| &known.root));
        let root = ancestor
            .filter(|_| self.presence.holder(id).is_none())
            .map_or(id, String::as_str)
            .to_owned();

        if row_changed && self.presence.check_released(&root, locks) {
            // This row may be older than the release, so it is read again.
            self.due.insert(id.to_owned(), due);
            self.lock_changed(&root, now);
            return None;
        }
        let starts = running && row_changed && !self.entry(id).wanted.in_turn;
        if starts && self.presence.check_taken(&root, locks) && root != id {
            self.lock_changed(&root, now);
        }
        let lock = match self.presence.lock(&root) {
            Lock::Held(process) if root != id => Lock::HeldForParent(process),
            lock => lock,
        };

        let layout = self.layout.clone();
        let followed = self.entry(id);
        let from_step = followed
            .wanted
            .from_step
            .or(found.and_then(|row| row.progress.steps))
            .unwrap_or(i64::MAX);
        let (version, ledger) = (followed.store.version(), followed.store.ledger().cloned());
        let (store, fault) =
            match followed
                .store
                .read(&layout, id, &followed.wanted, from_step, now)
            {
                Outcome::Read(store, fault) => (store, fault),
                Outcome::Retry(pause) => {
                    self.due.insert(
                        id.to_owned(),
                        Due {
                            report: Report::Always,
                            ..due
                        },
                    );
                    self.look_at(now + pause);
                    return None;
                }
            };
        if row_changed {
            (followed.row, followed.root) = (found.cloned(), root);
        }
        let leaver = followed
            .wanted
            .holder
            .clone()
            .filter(|was| !lock.holder().is_some_and(|is| is.is(was)));
        if !(due.report == Report::Always
            || row_changed
            || ledger.is_none()
            || ledger.as_ref() != store.ledger())
        {
            self.dull_commits += u32::from(followed.store.version() != version);
            return None;
        }
        self.dull_commits = 0;
        if let Some(fault) = fault {
            let message = format!(
                "cannot read the store of conversation {id:?}: {fault}. Its dialogs go unseen and its reasons are unknown"
            );
            self.warn_once(&fault, &message);
        }
        let novelty = found.map_or(due.novelty, |row| {
            self.refill.judge(due.novelty, row, is_new, &lock, now)
        });
        Some(Observation {
            leaver: leaver.map(|process| self.presence.fate(&process)),
            lock,
            row,
            store,
            novelty,
        })
    }

    fn warn_once(&mut self, kind: &str, message: &str) {
        if self.warned.len() < MAX_WARNINGS && self.warned.insert(kind.to_owned()) {
            warn!("{message}");
        }
    }
}
