//! From file events to our events, for any number of data directories. It runs nothing, so `watch`,
//! `wait` and `status` use it too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::Result;
use crossbeam_channel::Receiver;
use log::{error, info};

use super::folder::Folder;
use crate::event::Event;
use crate::hints::{Hints, Sense};
use crate::os::clock::Stamper;
use crate::os::places::{real, show, this_host};
use crate::state::history::PairChange;
use crate::text;
use crate::tracker::Conversation;

/// How long hints from the stores are put off while a reply streams. A dialog can be this late.
const DOZE: Duration = Duration::from_millis(100);
/// How often we look, and try again, when watches run out in mid-run.
const WITHOUT_WATCHES: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Target {
    Place,
    Summaries(usize),
    Stores(usize),
    Locks(usize),
    Config,
}

#[derive(Default)]
pub struct Feed {
    folders: Vec<Folder>,
    hints: Hints,
    targets: Vec<Target>,
    config_file: Option<PathBuf>,
    config_touched: bool,
    poll_interval: Option<Duration>,
    next_poll: Option<Instant>,
    lacks_watches: bool,
    stamper: Stamper,
    host: Option<String>,
}

impl Feed {
    pub fn new(config_file: Option<PathBuf>) -> Self {
        Self {
            config_file,
            host: this_host(),
            ..Self::default()
        }
    }

    /// Follows these data directories from now on. `saved` gives a new one's open pairs.
    pub fn set_data_dirs(
        &mut self,
        data_dirs: &[PathBuf],
        mut saved: impl FnMut(&Path) -> Vec<(String, Conversation)>,
    ) {
        let mut before = mem::take(&mut self.folders);
        for dir in data_dirs {
            let kept = before
                .iter()
                .position(|folder| folder.path() == dir)
                .map(|at| before.swap_remove(at));
            self.folders
                .push(kept.unwrap_or_else(|| Folder::new(dir.clone(), saved(dir))));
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
    pub fn watch(&mut self, poll_interval: Option<Duration>) -> Result<()> {
        self.drop_aliases();
        let mut targets = Vec::new();
        for (at, folder) in self.folders.iter().enumerate() {
            let layout = folder.source.layout();
            targets.extend([
                (Target::Place, (Sense::Place, layout.0.clone())),
                (Target::Summaries(at), (Sense::File, layout.summaries())),
                (Target::Stores(at), (Sense::BusyFolder, layout.stores())),
                (Target::Locks(at), (Sense::Opens, layout.presence())),
            ]);
            targets.extend(
                folder
                    .source
                    .stray_locks()
                    .into_iter()
                    .map(|lock| (Target::Place, (Sense::Opens, lock))),
            );
        }
        targets.extend(
            self.config_file
                .clone()
                .map(|file| (Target::Config, (Sense::File, file))),
        );
        let paths: Vec<_>;
        (self.targets, paths) = targets.into_iter().unzip();

        let result = self
            .hints
            .watch(&paths)
            .or_else(|error| poll_interval.map(drop).ok_or(error));
        let now = Instant::now();
        self.folders.iter_mut().for_each(|folder| {
            folder
                .source
                .hint_everything(result.is_ok() && poll_interval.is_none(), now)
        });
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

    /// Takes the first look. Only pairs that closed while no daemon ran come of it.
    pub fn first_look(&mut self) -> Vec<Event> {
        let mut events = self.poll();
        while self
            .folders
            .iter()
            .any(|folder| folder.source.is_starting())
        {
            let Some(deadline) = self.deadline() else {
                break;
            };
            thread::sleep(deadline.saturating_duration_since(Instant::now()));
            events.extend(self.poll());
        }
        events
    }

    pub fn bell(&self) -> &Receiver<()> {
        self.hints.bell()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.folders
            .iter()
            .filter_map(Folder::deadline)
            .chain(self.next_poll)
            .min()
    }

    /// Sleeps until something may have happened, or until `limit`, and returns the new events.
    pub fn wait(&mut self, limit: Option<Instant>) -> Vec<Event> {
        self.folders
            .iter_mut()
            .for_each(Folder::forget_pair_changes);
        // A ring and a deadline both mean "look".
        let _ = match self.deadline().into_iter().chain(limit).min() {
            Some(deadline) => self.bell().recv_deadline(deadline).ok(),
            None => self.bell().recv().ok(),
        };
        self.poll()
    }

    /// Reads what the hints and deadlines call for.
    pub fn poll(&mut self) -> Vec<Event> {
        self.take_hints();
        let now = Instant::now();
        let mut events: Vec<Event> = self
            .folders
            .iter_mut()
            .flat_map(|folder| folder.poll(now))
            .collect();
        for event in &mut events {
            (event.time, event.host) = (self.stamper.stamp(event.time), self.host.clone());
        }
        let streaming = self
            .folders
            .iter_mut()
            .map(|folder| folder.source.take_streaming())
            .fold(false, |any, one| any | one);
        if !events.is_empty() || self.folders.iter().any(|folder| folder.source.is_urgent()) {
            self.hints.doze(None);
        } else if streaming {
            self.hints.doze(Some(now + DOZE));
        }
        events
    }

    fn take_hints(&mut self) {
        let (batch, now) = (self.hints.take(), Instant::now());
        for hint in &batch.hints {
            let name = &hint.name;
            match self.targets.get(hint.target) {
                Some(&Target::Summaries(at)) => {
                    let is_new_log =
                        hint.is_creation() && name.as_encoded_bytes().ends_with(b"-wal");
                    self.folders[at].source.hint_summaries(is_new_log, now)
                }
                Some(&Target::Stores(at)) => self.folders[at].source.hint_store(name, now),
                Some(&Target::Locks(at)) => {
                    self.folders[at].source.hint_lock(name, !hint.closed, now)
                }
                Some(Target::Config) => self.config_touched = true,
                Some(Target::Place) | None => {}
            }
        }
        let poll_is_due = self.next_poll.is_some_and(|at| at <= now);
        if batch.upheaval || (poll_is_due && self.lacks_watches) {
            self.watch_or_poll(self.poll_interval);
        } else if poll_is_due {
            self.folders
                .iter_mut()
                .for_each(|folder| folder.source.hint_everything(false, now));
            self.next_poll = self.poll_interval.map(|pause| now + pause);
        }
        self.config_touched |= batch.upheaval || poll_is_due;
    }

    /// Whether the config file may have changed since the last call.
    pub fn take_config_touched(&mut self) -> bool {
        mem::take(&mut self.config_touched)
    }

    pub fn take_pair_changes(&mut self, all: bool) -> Vec<PairChange> {
        self.folders
            .iter_mut()
            .flat_map(|folder| folder.take_pair_changes(all))
            .collect()
    }

    /// The innermost open pair of each conversation, as its opening event.
    pub fn open_pairs(&self) -> Vec<Event> {
        self.folders
            .iter()
            .flat_map(Folder::open_pairs)
            .map(|event| Event {
                host: self.host.clone(),
                ..event
            })
            .collect()
    }
}
