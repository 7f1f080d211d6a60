//! One data directory as a source of observations: hints come in, and fresh reads go out.

mod observe;
mod rows;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Instant;

use crossbeam_channel::Sender;
use jiff::Timestamp;
use log::warn;

use super::busy_retry::BusyRetry;
use super::layout::{self, Layout};
use super::presence::{Presence, SearchNumber};
use super::refill::{Arrival, Refill};
use super::store_reader::StoreReader;
use super::summaries::Summaries;
use crate::backoff::Backoff;
use crate::model::moment::{Moment, ReadTime};
use crate::model::{Event, PrivateFields};
use crate::observation::{NextRead, Observation, Opener, Row, RowOrigin, Status};
use crate::platform::clock;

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
    /// What has been read of these waits for a search of the locks.
    held: BTreeMap<String, (SearchNumber, Observed)>,
    /// The stores that were read last, oldest first. Only they keep SQLite's memory.
    connected: VecDeque<String>,
    next_look: Option<Instant>,
    next_slice: Option<Instant>,
    /// How the rows that the scan in progress finds came to be there.
    scan_arrival: Arrival,
    busy: BusyRetry,
    /// Set while the summaries cannot be read.
    failure: Option<Backoff>,
    /// The last look was too slow to be used.
    is_retaking: bool,
    dull_commits: u32,
    warned: BTreeSet<String>,
}

struct Followed {
    wanted: NextRead,
    row: Option<Row>,
    /// The conversation whose lock counts: itself, or a subagent's first ancestor.
    root: String,
    store: StoreReader,
    last_opener: Option<Opener>,
}

pub struct Observed {
    pub id: String,
    pub observation: Observation,
    pub read: ReadTime,
}

#[derive(Default)]
pub struct Observations {
    pub seen: Vec<Observed>,
    /// With these, every change until then has been given out.
    pub complete_until: Option<Moment>,
}

#[derive(Default)]
struct Due {
    arrival: Arrival,
    tell: ReportWhen,
    /// A subagent's first ancestor, once its row has been read.
    root: Option<String>,
}

/// When the tracker hears of a conversation that is due.
#[derive(Clone, Copy, Default, PartialEq)]
enum ReportWhen {
    IfRowChanged,
    #[default]
    IfAnythingChanged,
    Always,
}

impl Source {
    /// `wakeup` is told when a look is due before [`Self::deadline`].
    pub fn new(layout: Layout, wakeup: Sender<()>, now: Instant) -> Self {
        let mut source = Self {
            summaries: Summaries::new(layout.summaries()),
            presence: Presence::new(layout.clone(), wakeup),
            layout,
            refill: Refill::default(),
            followed: BTreeMap::new(),
            due: BTreeMap::new(),
            next_look: None,
            next_slice: None,
            scan_arrival: Arrival::FirstLook,
            busy: BusyRetry::default(),
            held: BTreeMap::new(),
            connected: VecDeque::new(),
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

    /// The same folder, by another path. The old one may cease to lead there.
    pub fn respell(&mut self, path: PathBuf) {
        self.layout = Layout(path);
        self.summaries.respell(self.layout.summaries());
        self.presence.layout = self.layout.clone();
        for (id, followed) in &mut self.followed {
            followed.store = StoreReader::new(&self.layout, id);
        }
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
        self.due.entry(id.to_owned()).or_default().tell = ReportWhen::Always;
        self.look_at(now);
    }

    /// Says what the tracker needs of a conversation from now on: `None` for nothing.
    pub fn follow(&mut self, id: &str, wanted: Option<NextRead>) {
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
        let is_first = |(_, seen): &(SearchNumber, Observed)| {
            seen.observation.row_origin == RowOrigin::FirstLook
        };
        self.scan_arrival == Arrival::FirstLook
            || self.held.values().any(is_first)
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

    /// Whether a conversation's read, or an event that waits for its reason, is just to come.
    pub fn is_settling(&self, id: &str) -> bool {
        self.due.contains_key(id)
            || self.held.contains_key(id)
            || self
                .followed
                .get(id)
                .is_some_and(|followed| followed.wanted.urgent)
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

    /// Gives an event the fields that no decision needed, from the steps that it names.
    pub fn fill_in(&mut self, event: &mut Event, private: PrivateFields) {
        let id = &event.conversation.id;
        match self.followed.get_mut(id) {
            Some(followed) => followed.store.fill_in(event, private),
            None => StoreReader::new(&self.layout, id).fill_in(event, private),
        }
    }

    /// Reads what is due. Locks come first, so that a release is never newer than the row.
    /// Of a conversation that is not followed, what has happened `since` is of interest.
    pub fn look(&mut self, now: Instant, since: Option<Timestamp>) -> Observations {
        let began = clock::moment();
        for id in self.presence.look(now) {
            self.lock_changed(&id, now);
        }
        let is_due = |at: &mut Instant| *at <= now;
        let scan = self.next_slice.take_if(is_due).is_some();
        let retry = self
            .failure
            .as_mut()
            .is_some_and(|failure| failure.take_due(now));
        let mut look = Observations::default();
        if !self.presence.is_ready() {
            self.next_look = None;
        } else if (self.next_look.take_if(is_due).is_some() || scan || retry || self.is_unread())
            && let Some(rows) = self.read_rows(scan, since, now)
        {
            look.seen = self.observe(rows, since, began.steady, now);
            let is_complete = self.due.is_empty()
                && self.held.is_empty()
                && self.failure.is_none()
                && !self.summaries.is_scanning();
            look.complete_until = is_complete.then_some(began);
        }
        look.seen.extend(self.release_held(now));
        self.presence.start_search();
        // Subagents end before their parents, and a process leaves before it arrives elsewhere.
        look.seen.sort_by_key(|seen| {
            let (row, is_held) = (
                seen.observation.row.found(),
                seen.observation.lock.holder().is_some(),
            );
            let is_subagent = row.is_some_and(|row| row.parent.is_some());
            let stops = row.is_none_or(|row| row.status != Status::Running) || !is_held;
            (!(is_subagent && stops), is_subagent, is_held)
        });
        look
    }

    /// The first read waits for the first survey of the locks.
    fn is_unread(&self) -> bool {
        self.scan_arrival == Arrival::FirstLook
            && self.next_look.is_none()
            && self.next_slice.is_none()
    }

    fn look_at(&mut self, at: Instant) {
        self.next_look = Some(self.next_look.map_or(at, |next| next.min(at)));
    }

    fn entry(&mut self, id: &str) -> &mut Followed {
        let new = || Followed {
            wanted: NextRead::default(),
            row: None,
            root: id.to_owned(),
            store: StoreReader::new(&self.layout, id),
            last_opener: None,
        };
        self.followed.entry(id.to_owned()).or_insert_with(new)
    }

    fn lock_changed(&mut self, id: &str, now: Instant) {
        let concerned = self
            .followed
            .iter()
            .filter(|(_, followed)| followed.root == id || followed.wanted.leaving);
        for id in concerned.map(|(id, _)| id.as_str()).chain([id]) {
            self.due.entry(id.to_owned()).or_default().tell = ReportWhen::Always;
        }
        self.look_at(now);
    }

    fn warn_once(&mut self, kind: &str, message: &str) {
        if self.warned.len() < MAX_WARNINGS && self.warned.insert(kind.to_owned()) {
            warn!("{message}");
        }
    }
}
