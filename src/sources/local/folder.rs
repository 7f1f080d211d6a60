//! One data directory: its source, its tracker, and what of them must be remembered.

use std::collections::BTreeSet;
use std::mem;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crossbeam_channel::Sender;
use jiff::Timestamp;
use log::{debug, warn};

use super::trace::Trace;
use crate::agy::{Layout, Observed, Source};
use crate::model::memory::{self, Change, FOLDER, Memory, PAIRS};
use crate::model::{ConversationId, Event, Kind, Reason, Snapshot};
use crate::platform::clock;
use crate::platform::places::{real, show, this_host};
use crate::text::clean;
use crate::tracker::Tracker;

pub struct Folder {
    pub source: Source,
    /// As the user spells it now.
    pub path: PathBuf,
    /// Its word in the memory's keys, which another spelling does not change.
    word: String,
    host: Option<String>,
    tracker: Tracker,
    /// Observed or forgotten since the last call of [`Self::take_touched`].
    touched: BTreeSet<String>,
    /// No turn that has been told of ended later than this.
    told_until: Option<Timestamp>,
    explained_unknown: bool,
}

impl Folder {
    pub fn new(path: PathBuf, memory: &Memory, wakeup: Sender<()>) -> Self {
        let (now, real_path) = (Instant::now(), real(&path));
        let known = memory::under(memory, FOLDER)
            .find(|(word, _)| real(&memory::path_of(word)) == real_path);
        let word = known.map_or_else(
            || memory::path_word(&real_path),
            |(word, _)| word.to_owned(),
        );
        let mut tracker = Tracker::new(known.and_then(|(_, time)| time.parse().ok()));
        let mut source = Source::new(Layout(path.clone()), wakeup, now);
        for (id, saved) in memory::under(memory, &format!("{PAIRS} {word}")) {
            if let Err(error) = tracker.resume(id, saved, clock::moment()) {
                warn!(
                    "cannot read what was saved of conversation {id:?} in {} (at column {}). What happened in it while the daemon was down is not told",
                    show(&path),
                    error.column()
                );
            }
            source.follow(id, tracker.next_read(id));
            source.revisit(id, now);
        }
        Self {
            source,
            path,
            word,
            host: this_host(),
            tracker,
            touched: BTreeSet::new(),
            told_until: None,
            explained_unknown: false,
        }
    }

    pub fn is_at(&self, path: &Path) -> bool {
        real(&self.path) == real(path)
    }

    pub fn is_catching_up(&self) -> bool {
        self.source.is_starting() || self.tracker.is_catching_up()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.tracker
            .deadline()
            .map(clock::instant)
            .into_iter()
            .chain(self.source.deadline())
            .min()
    }

    pub fn poll(&mut self, mut trace: Option<(&mut Trace, usize)>) -> Vec<Event> {
        let now = Instant::now();
        for id in self.tracker.take_due(clock::moment().steady) {
            self.source.revisit(&id, now);
        }
        let (look, mut events) = (self.source.look(now, self.tracker.read_until()), Vec::new());
        for Observed {
            id,
            observation,
            read,
        } in look.seen
        {
            let outcome = self.tracker.observe(&id, &observation, read);
            self.source.follow(&id, self.tracker.next_read(&id));
            for why in &outcome.whys {
                debug!("{id}: {why}");
            }
            if let Some((trace, folder)) = &mut trace {
                trace.note_observation(*folder, &id, read, observation, &outcome);
            }
            if !outcome.events.is_empty() {
                self.told_until = Some(read.ended.wall);
            }
            events.extend(
                outcome
                    .events
                    .into_iter()
                    .map(|event| self.locate(&id, event)),
            );
            self.touched.insert(id);
        }
        if let Some(time) = look.complete_until {
            for id in self.tracker.note_read_until(time) {
                self.source.follow(&id, None);
            }
            if let Some((trace, folder)) = trace {
                trace.note_read_until(folder, time);
            }
        }
        let is_unknown =
            |event: &Event| event.kind == Kind::TurnEnd && event.reason == Some(Reason::Unknown);
        if !self.explained_unknown && events.iter().any(is_unknown) {
            self.explained_unknown = true;
            warn!(
                "a turn's store is missing or does not show why it ended. If that is usual, agy may have changed its format: run `agy-hookd doctor`"
            );
        }
        events
    }

    /// What is open now in each conversation that has been read, and what to remember of them.
    pub fn take_touched(&mut self) -> (Vec<(ConversationId, Snapshot)>, Vec<Change>) {
        let touched = mem::take(&mut self.touched);
        let change = |id: &String| {
            (
                format!("{PAIRS} {} {id}", self.word),
                self.tracker.saved(id),
            )
        };
        (
            touched.iter().filter_map(|id| self.open(id)).collect(),
            touched.iter().map(change).collect(),
        )
    }

    pub fn read_until(&self) -> Option<Change> {
        let time = self.tracker.read_until().max(self.told_until)?;
        Some((format!("{FOLDER} {}", self.word), Some(time.to_string())))
    }

    pub fn all_open(&self) -> impl Iterator<Item = (ConversationId, Snapshot)> {
        self.tracker.ids().filter_map(|id| self.open(id))
    }

    pub fn conversation(&self, id: &str) -> ConversationId {
        ConversationId {
            remote: None,
            data_dir: self.word.clone(),
            id: clean(id),
        }
    }

    fn open(&self, id: &str) -> Option<(ConversationId, Snapshot)> {
        let mut open = self.tracker.snapshot(id, Timestamp::now())?;
        open.pairs = open
            .pairs
            .into_iter()
            .map(|event| self.locate(id, event))
            .collect();
        Some((self.conversation(id), open))
    }

    fn locate(&self, id: &str, event: Event) -> Event {
        Event {
            data_dir: Some(self.path.clone()),
            transcript: Layout(self.path.clone()).full_transcript(id),
            conversation: self.conversation(id),
            host: self.host.clone(),
            ..event
        }
    }
}
