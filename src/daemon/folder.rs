//! One data directory: its source, its tracker, and which of its open pairs have been saved.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use log::warn;

use crate::agy::{Layout, Source};
use crate::event::{Event, Kind, Reason};
use crate::os::clock;
use crate::state::history::PairChange;
use crate::tracker::{Conversation, ReadTime, Tracker};

pub struct Folder {
    pub source: Source,
    tracker: Tracker,
    saved: BTreeMap<String, String>,
    /// Observed since the last save.
    touched: Vec<String>,
    explained_unknown: bool,
}

impl Folder {
    pub fn new(data_dir: PathBuf, open_pairs: Vec<(String, Conversation)>) -> Self {
        let now = Instant::now();
        let (mut source, mut tracker, mut saved) = (
            Source::new(Layout(data_dir), now),
            Tracker::default(),
            BTreeMap::new(),
        );
        for (id, conversation) in open_pairs {
            tracker.resume(&id, conversation, clock::moment());
            source.follow(&id, tracker.wanted(&id));
            source.revisit(&id, now);
            saved.insert(id, String::new());
        }
        Self {
            source,
            tracker,
            saved,
            touched: Vec::new(),
            explained_unknown: false,
        }
    }

    pub fn path(&self) -> &Path {
        &self.source.layout().0
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.tracker
            .deadline()
            .map(clock::instant)
            .into_iter()
            .chain(self.source.deadline())
            .min()
    }

    pub fn poll(&mut self, now: Instant) -> Vec<Event> {
        let began = clock::moment().steady;
        for id in self.tracker.take_due(began) {
            self.source.revisit(&id, now);
        }
        let observations = self.source.look(now);
        let ended = clock::moment();
        let mut events = Vec::new();
        for (id, seen) in observations {
            let new = self.tracker.observe(&id, &seen, ReadTime { began, ended });
            self.source.follow(&id, self.tracker.wanted(&id));
            events.extend(new.into_iter().map(|event| self.locate(&id, event)));
            if !self.touched.contains(&id) {
                self.touched.push(id);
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

    pub fn open_pairs(&self) -> Vec<Event> {
        self.tracker
            .open_pairs(clock::moment())
            .map(|event| self.locate(&event.conversation_id.clone(), event))
            .collect()
    }

    /// The open pairs that differ from those last given out, or with `all` every one.
    pub fn take_pair_changes(&mut self, all: bool) -> Vec<PairChange> {
        if all {
            self.saved.clear();
            self.touched = self
                .tracker
                .conversations()
                .map(|(id, _)| id.clone())
                .collect();
        }
        let changed = |id: String| {
            let conversation = self
                .tracker
                .conversation(&id)
                .filter(|conversation| conversation.has_open_pairs());
            let state =
                conversation.and_then(|conversation| serde_json::to_string(conversation).ok());
            let before = match &state {
                Some(state) => self.saved.insert(id.clone(), state.clone()),
                None => self.saved.remove(&id),
            };
            (before != state).then(|| PairChange {
                data_dir: self.source.layout().0.clone(),
                id,
                state,
            })
        };
        self.touched.drain(..).filter_map(changed).collect()
    }

    /// For a caller that saves nothing.
    pub fn forget_pair_changes(&mut self) {
        self.touched.clear();
    }

    fn locate(&self, id: &str, event: Event) -> Event {
        Event {
            data_dir: Some(self.path().to_owned()),
            transcript: self.source.layout().full_transcript(id),
            ..event
        }
    }
}
