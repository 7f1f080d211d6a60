//! One data directory as a source of observations: hints come in, and fresh reads go out.

mod observe;
mod rows;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Instant;

use log::warn;

use super::layout::{self, Layout};
use super::patience::Patience;
use super::presence::Presence;
use super::refill::{Arrival, Refill};
use super::store_reader::StoreReader;
use super::summaries::Summaries;
use crate::backoff::Backoff;
use crate::observation::{Observation, Row, Status, Wanted};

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
    scan_arrival: Arrival,
    patience: Patience,
    /// Set while the summaries cannot be read.
    failure: Option<Backoff>,
    /// The last look was too slow to be used.
    is_retaking: bool,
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
    arrival: Arrival,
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
            scan_arrival: Arrival::FirstLook,
            patience: Patience::default(),
            failure: None,
            is_retaking: false,
            dull_commits: 0,
            warned: BTreeSet::new(),
        };
        source.hint_everything(false, now);
        source
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn hint_summaries(&mut self, is_new_log: bool, now: Instant) {
        if is_new_log {
            self.summaries.trail().note_new_log();
        }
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
        self.summaries.trail().note_lost_events();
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
        self.scan_arrival == Arrival::FirstLook
            || self
                .due
                .values()
                .any(|due| due.arrival == Arrival::FirstLook)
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
        for id in self.presence.look(now) {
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
        let mut seen = self.observe(rows, now);
        // Subagents end before their parents, and a process leaves before it arrives elsewhere.
        seen.sort_by_key(|(_, seen)| {
            let row = seen.row.found();
            let is_subagent = row.is_some_and(|row| row.parent.is_some());
            let stops =
                row.is_none_or(|row| row.status != Status::Running) || seen.lock.holder().is_none();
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

    fn warn_once(&mut self, kind: &str, message: &str) {
        if self.warned.len() < MAX_WARNINGS && self.warned.insert(kind.to_owned()) {
            warn!("{message}");
        }
    }
}
