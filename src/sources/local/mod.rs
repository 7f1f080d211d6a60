//! From file events to our events, for any number of data directories. It runs nothing, so `watch`,
//! `wait` and `status` use it too.

mod branches;
mod folder;
mod news;
pub mod trace;

use std::collections::BTreeSet;
use std::mem;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;
use log::{error, info};

use crate::model::moment::just_after;
use crate::model::saved_state::{FOLDER, PAIRS, SavedState, StateChange};
use crate::model::{ConversationId, Event, PrivateFields, Update};
use crate::platform::paths::{real, show};
use crate::platform::watch::{Hints, WatchKind, raises_events};
use crate::text;
use branches::Branches;
use folder::Folder;
pub use news::News;
use trace::Trace;

/// How long hints from the stores are put off while a reply streams. A dialog can be this late.
const WHILE_STREAMING: Duration = Duration::from_millis(100);
/// How often we look when the file system raises no events, or watches run out in mid-run.
const WITHOUT_WATCHES: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Target {
    /// It gives no hints, and any change to it is a rescan.
    OnlyRescans,
    Summaries(usize),
    Stores(usize),
    Locks(usize),
    Own,
}

#[derive(Default)]
pub struct Feed {
    folders: Vec<Folder>,
    hints: Hints,
    targets: Vec<Target>,
    /// Files of our own that the caller wants to hear of.
    own_files: Vec<(WatchKind, PathBuf)>,
    own_touched: bool,
    private: PrivateFields,
    trace: Option<Trace>,
    /// Those that [`Self::read_again`] has yet to report.
    awaited: BTreeSet<ConversationId>,
    configured_interval: Option<Duration>,
    /// The same, or our own on a file system that raises no events.
    poll_interval: Option<Duration>,
    next_poll: Option<Instant>,
    lacks_watches: bool,
    /// Of the last event that was on time.
    last_time: Timestamp,
    branches: Branches,
}

impl Feed {
    pub fn new(own_files: Vec<(WatchKind, PathBuf)>) -> Self {
        Self {
            own_files,
            ..Self::default()
        }
    }

    /// Events get these fields from now on.
    pub fn read_private_fields(&mut self, private: PrivateFields) {
        self.private = private;
    }

    pub fn write_trace(&mut self, trace: Trace) {
        self.trace = Some(trace);
    }

    /// Follows these data directories from now on. A new one catches up from `saved`.
    pub fn set_data_dirs(&mut self, data_dirs: &[PathBuf], saved: &SavedState) {
        let mut before = mem::take(&mut self.folders);
        for dir in data_dirs {
            let mut folder = match before.iter().position(|folder| folder.is_at(dir)) {
                Some(at) => before.swap_remove(at),
                None => Folder::new(dir.clone(), saved, self.hints.waker()),
            };
            if folder.path() != dir {
                folder.reader.respell(dir.clone());
            }
            self.folders.push(folder);
        }
        self.drop_aliases();
    }

    /// Two names for one folder would fire each event twice. That shows only once it exists.
    fn drop_aliases(&mut self) {
        let mut seen = BTreeSet::new();
        self.folders
            .retain(|folder| seen.insert(real(folder.path())));
    }

    pub fn data_dirs(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(Folder::path)
    }

    /// Such as `~/.gemini/antigravity-cli (not there yet)`.
    pub fn describe(&self) -> String {
        let name = |dir: &Path| show(dir) + if dir.exists() { "" } else { " (not there yet)" };
        self.data_dirs().map(name).collect::<Vec<_>>().join(", ")
    }

    /// Sets the watches. With a `poll_interval` it can do without them.
    pub fn watch(&mut self, configured_interval: Option<Duration>) -> Result<()> {
        let is_silent = self.data_dirs().any(|dir| !raises_events(dir));
        let poll_interval = configured_interval.or(is_silent.then_some(WITHOUT_WATCHES));
        self.drop_aliases();
        let mut targets = Vec::new();
        for (at, folder) in self.folders.iter().enumerate() {
            let layout = folder.reader.layout();
            targets.extend([
                (Target::OnlyRescans, (WatchKind::Path, layout.0.clone())),
                (Target::Summaries(at), (WatchKind::File, layout.summaries())),
                (Target::Stores(at), (WatchKind::BusyFolder, layout.stores())),
                (Target::Locks(at), (WatchKind::Opens, layout.presence())),
            ]);
            targets.extend(
                folder
                    .reader
                    .stray_locks()
                    .into_iter()
                    .map(|lock| (Target::OnlyRescans, (WatchKind::Opens, lock))),
            );
        }
        targets.extend(
            self.own_files
                .iter()
                .map(|file| (Target::Own, file.clone())),
        );
        let paths: Vec<_>;
        (self.targets, paths) = targets.into_iter().unzip();

        let result = self
            .hints
            .watch(&paths)
            .or_else(|error| poll_interval.map(drop).ok_or(error));
        let now = Instant::now();
        for folder in &mut self.folders {
            folder
                .reader
                .hint_everything(result.is_ok() && poll_interval.is_none());
        }
        self.configured_interval = configured_interval;
        self.poll_interval = poll_interval;
        self.next_poll = poll_interval
            .or(result.is_err().then_some(WITHOUT_WATCHES))
            .map(|pause| now + pause);
        result
    }

    /// Like [`Self::watch`], for when we are already running and must go on.
    pub fn watch_or_poll(&mut self, poll_interval: Option<Duration>) {
        let result = self.watch(poll_interval);
        match (
            &result,
            mem::replace(&mut self.lacks_watches, result.is_err()),
        ) {
            (Err(error), false) => error!(
                "{error}. Until then the files are read every {}",
                text::duration(WITHOUT_WATCHES)
            ),
            (Ok(()), true) => info!("the watches are set again"),
            _ => {}
        }
    }

    /// Whether some data directory has not been looked at yet.
    pub fn is_starting(&self) -> bool {
        self.folders
            .iter()
            .any(|folder| folder.reader.is_starting())
    }

    /// Whether more late events may follow.
    pub fn is_catching_up(&self) -> bool {
        self.folders
            .iter()
            .any(|folder| folder.reader.is_catching_up())
    }

    /// Takes the first look, for a caller with no loop of its own.
    pub fn first_look(&mut self) -> News {
        let mut all = self.poll();
        while self.is_catching_up() {
            let news = self.wait(None);
            all.updates.extend(news.updates);
            all.changes.extend(news.changes);
        }
        self.branches.await_answers();
        self.branches.take_answers();
        self.branches.fill_in(&mut all.updates);
        all
    }

    pub fn wakeup(&self) -> &Receiver<()> {
        self.hints.wakeup()
    }

    /// Ends a [`Self::wait`] from another thread.
    pub fn waker(&self) -> Sender<()> {
        self.hints.waker()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.folders
            .iter()
            .filter_map(|folder| folder.reader.deadline())
            .chain(self.next_poll)
            .min()
    }

    /// Sleeps until something may have happened, or until `limit`, and polls.
    pub fn wait(&mut self, limit: Option<Instant>) -> News {
        // A wake-up and a deadline both mean "look".
        let _ = match self.deadline().into_iter().chain(limit).min() {
            Some(deadline) => self.wakeup().recv_deadline(deadline).ok(),
            None => self.wakeup().recv().ok(),
        };
        self.poll()
    }

    /// Whether agy has written a row since the last poll, as it does at a start, a dialog and an end.
    pub fn expects_events(&self) -> bool {
        self.hints
            .has(|target| matches!(self.targets.get(target), Some(Target::Summaries(_))))
    }

    /// Reads what the hints and deadlines call for.
    pub fn poll(&mut self) -> News {
        self.take_hints();
        let mut news = News::default();
        for (at, folder) in self.folders.iter_mut().enumerate() {
            let trace = self.trace.as_mut().map(|trace| (trace, at));
            folder.poll(self.private, trace, &mut news);
        }
        for event in news
            .updates
            .iter_mut()
            .flat_map(|update| &mut update.events)
        {
            if !event.late {
                event.time = just_after(self.last_time, event.time);
                self.last_time = event.time;
            }
        }
        self.add_branches(&mut news.updates);
        if news.has_events() {
            news.changes.extend(self.read_until());
        }
        news.up_to_date = self.take_up_to_date();
        let streaming = self
            .folders
            .iter_mut()
            .map(|folder| folder.reader.take_streaming())
            .fold(false, |any, one| any | one);
        if news.has_events() || self.folders.iter().any(|folder| folder.reader.is_urgent()) {
            self.hints.put_off_busy_folders(None);
        } else if streaming {
            self.hints
                .put_off_busy_folders(Some(Instant::now() + WHILE_STREAMING));
        }
        news
    }

    /// Also adds an update for each open conversation whose branch has changed.
    fn add_branches(&mut self, updates: &mut Vec<Update>) {
        let changed = self.branches.take_answers();
        self.branches.ask(updates, &self.hints.waker());
        self.branches.fill_in(updates);
        if !changed.is_empty() {
            let has_changed =
                |pair: &Event| pair.workspace().is_some_and(|it| changed.contains(it));
            let open = self.all_open().into_iter();
            updates.extend(open.filter(|update| update.snapshot.pairs.iter().any(has_changed)));
        }
    }

    fn take_hints(&mut self) {
        let (batch, now) = (self.hints.take(), Instant::now());
        for hint in &batch.hints {
            let name = &hint.name;
            match self.targets.get(hint.target) {
                Some(&Target::Summaries(at)) => self.folders[at].reader.hint_summaries(),
                Some(&Target::Stores(at)) => self.folders[at].reader.hint_store(name),
                Some(&Target::Locks(at)) => self.folders[at].reader.hint_lock(name, !hint.closed),
                Some(Target::Own) => self.own_touched = true,
                Some(Target::OnlyRescans) | None => {}
            }
        }
        let poll_is_due = self.next_poll.is_some_and(|at| at <= now);
        if batch.rescan || (poll_is_due && self.lacks_watches) {
            self.watch_or_poll(self.configured_interval);
        } else if poll_is_due {
            self.folders
                .iter_mut()
                .for_each(|folder| folder.reader.hint_everything(false));
            self.next_poll = self.poll_interval.map(|pause| now + pause);
        }
        self.own_touched |= batch.rescan || poll_is_due;
    }

    /// Whether one of our own files may have changed since the last call.
    pub fn take_own_touched(&mut self) -> bool {
        mem::take(&mut self.own_touched)
    }

    /// How far each data directory has been read, to be saved.
    pub fn read_until(&self) -> Vec<StateChange> {
        self.folders.iter().filter_map(Folder::progress).collect()
    }

    /// An update with no events for each conversation in which something is open.
    pub fn all_open(&self) -> Vec<Update> {
        let mut open = Vec::from_iter(self.folders.iter().flat_map(Folder::all_open));
        self.branches.fill_in(&mut open);
        open
    }

    /// The innermost opening event of each open conversation.
    pub fn open_pairs(&self) -> Vec<Event> {
        let all = self.all_open().into_iter();
        all.filter_map(|mut open| open.snapshot.pairs.pop())
            .collect()
    }

    /// The data directories, as a [`ConversationId`] names them.
    pub fn data_dir_names(&self) -> BTreeSet<String> {
        self.folders
            .iter()
            .map(|folder| folder.word().to_owned())
            .collect()
    }

    /// Forgets what was saved of data directories that we no longer follow. If one comes back, it
    /// starts afresh.
    pub fn forget_others(&self, saved: &SavedState) -> Vec<StateChange> {
        let followed = self.data_dir_names();
        let is_other = |key: &&String| {
            let mut words = key.split(' ');
            let is_ours = matches!(words.next(), Some(FOLDER | PAIRS));
            is_ours && words.next().is_some_and(|word| !followed.contains(word))
        };
        saved
            .keys()
            .filter(is_other)
            .map(|key| (key.clone(), None))
            .collect()
    }

    /// Reads an event's private fields again, as they are never stored.
    pub fn fill_in(&mut self, event: &mut Event) {
        let private = self.private;
        if let Some(folder) = self.folder_of(&event.conversation) {
            folder.reader.fill_in(event, private);
        }
    }

    /// Has a conversation read whether or not a file event has come. A later poll says when it has been.
    pub fn read_again(&mut self, conversation: ConversationId) {
        if let Some(folder) = self.folder_of(&conversation) {
            folder.reader.revisit(&conversation.id);
        }
        self.awaited.insert(conversation);
        let _ = self.hints.waker().try_send(());
    }

    fn take_up_to_date(&mut self) -> Vec<ConversationId> {
        let is_settling = |id: &ConversationId| {
            let mut folders = self.folders.iter();
            folders.any(|folder| folder.word() == id.data_dir && folder.reader.is_settling(&id.id))
        };
        self.awaited.extract_if(.., |id| !is_settling(id)).collect()
    }

    fn folder_of(&mut self, conversation: &ConversationId) -> Option<&mut Folder> {
        let mut folders = self.folders.iter_mut();
        folders.find(|folder| conversation.is_local() && folder.word() == conversation.data_dir)
    }
}
