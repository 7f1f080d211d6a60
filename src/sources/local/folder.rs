//! One data directory: its source, its tracker, and what of them must be remembered.

use std::mem;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crossbeam_channel::Sender;
use jiff::Timestamp;
use log::{debug, warn};

use super::news::News;
use super::trace::Trace;
use crate::agy::{Layout, Observed, Source};
use crate::model::moment::Moment;
use crate::model::saved_state::{self, FOLDER, PAIRS, SavedState, StateChange};
use crate::model::{ConversationId, Event, Kind, PrivateFields, Reason, Snapshot, Update};
use crate::platform::clock;
use crate::platform::places::{real, show, this_host};
use crate::text::clean;
use crate::tracker::Tracker;

pub struct Folder {
    pub source: Source,
    /// As the user spells it now.
    pub path: PathBuf,
    /// Its word in the keys of what is saved, which another spelling does not change.
    word: String,
    host: Option<String>,
    tracker: Tracker,
    /// Whether this process has yet saved how far the folder is read.
    has_saved_read_until: bool,
    /// The `time` of a pair whose start is unknown. It must not change from read to read.
    watched_since: Timestamp,
    explained_unknown: bool,
}

impl Folder {
    pub fn new(path: PathBuf, saved: &SavedState, wakeup: Sender<()>) -> Self {
        let now = Instant::now();
        let real_path = real(&path);
        let known = saved_state::under(saved, FOLDER)
            .find(|(word, _)| real(&saved_state::path_of(word)) == real_path);
        let word = known.map_or_else(
            || saved_state::path_word(&real_path),
            |(word, _)| word.to_owned(),
        );
        let mut tracker = Tracker::new(known.and_then(|(_, time)| time.parse().ok()));
        let mut source = Source::new(Layout(path.clone()), wakeup, now);
        for (id, saved) in saved_state::under(saved, &format!("{PAIRS} {word}")) {
            if let Err(error) = tracker.resume(id, saved, clock::moment()) {
                warn!(
                    "cannot read what was saved of conversation {id:?} in {} (at column {}). What happened in it while the daemon was down fires no events",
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
            has_saved_read_until: false,
            watched_since: Timestamp::now(),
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

    /// Reads what is due, and adds what it finds to `news`.
    pub fn poll(
        &mut self,
        private: PrivateFields,
        mut trace: Option<(&mut Trace, usize)>,
        news: &mut News,
    ) {
        let now = Instant::now();
        for id in self.tracker.take_due(clock::moment().steady) {
            self.source.revisit(&id, now);
        }
        let reads = self.source.look(now, self.tracker.read_until());
        for Observed {
            id,
            observation,
            read,
        } in reads.seen
        {
            let conclusions = self.tracker.observe(&id, &observation, read);
            self.source.follow(&id, self.tracker.next_read(&id));
            for why in &conclusions.whys {
                debug!("{id}: {why}");
            }
            if let Some((trace, folder)) = &mut trace {
                trace.note_observation(*folder, &id, read, observation, &conclusions);
            }

            news.updates
                .push(self.update(&id, conclusions.events, private));
            news.changes.push((
                format!("{PAIRS} {} {id}", self.word),
                self.tracker.saved(&id),
            ));
        }
        if let Some(time) = reads.complete_until {
            self.note_read_until(time, news);
            if let Some((trace, folder)) = trace {
                trace.note_read_until(folder, time);
            }
        }
    }

    /// What was saved of a forgotten conversation kept its turns from firing again. From now on
    /// `read_until` does that, so the two change together.
    fn note_read_until(&mut self, time: Moment, news: &mut News) {
        let forgotten = self.tracker.note_read_until(time);
        for id in &forgotten {
            self.source.follow(id, None);
            let key = format!("{PAIRS} {} {id}", self.word);
            news.changes.push((key, None));
        }
        let is_first = !self.has_saved_read_until && self.tracker.read_until() == Some(time.wall);
        if is_first || !forgotten.is_empty() {
            news.changes.extend(self.read_until());
            self.has_saved_read_until = true;
        }
    }

    pub fn read_until(&self) -> Option<StateChange> {
        let time = self.tracker.read_until()?;
        Some((format!("{FOLDER} {}", self.word), Some(time.to_string())))
    }

    /// An update with no events for each conversation in which something is open.
    pub fn all_open(&self) -> impl Iterator<Item = Update> {
        let update = |id: &String| Update {
            conversation: self.conversation(id),
            events: Vec::new(),
            snapshot: self.snapshot(id),
        };
        let all = self.tracker.ids().map(update);
        all.filter(|update| !update.snapshot.pairs.is_empty())
    }

    pub fn word(&self) -> &str {
        &self.word
    }

    fn conversation(&self, id: &str) -> ConversationId {
        ConversationId {
            remote: None,
            data_dir: self.word.clone(),
            id: clean(id),
        }
    }

    fn update(&mut self, id: &str, events: Vec<Event>, private: PrivateFields) -> Update {
        let mut events = Vec::from_iter(events.into_iter().map(|event| self.locate(id, event)));
        for event in &mut events {
            self.source.fill_in(event, private);
            self.explain_unknown(event);
        }
        Update {
            conversation: self.conversation(id),
            events,
            snapshot: self.snapshot(id),
        }
    }

    fn snapshot(&self, id: &str) -> Snapshot {
        let mut snapshot = self
            .tracker
            .snapshot(id, self.watched_since)
            .unwrap_or_default();
        snapshot.pairs = snapshot
            .pairs
            .into_iter()
            .map(|pair| self.locate(id, pair))
            .collect();
        snapshot
    }

    fn explain_unknown(&mut self, event: &Event) {
        // With a tool, we know where it stopped: at a dialog that nobody could answer.
        let is_unknown = event.kind == Kind::TurnEnd
            && event.reason == Some(Reason::Unknown)
            && event.tool.is_none();
        if is_unknown && !mem::replace(&mut self.explained_unknown, true) {
            warn!(
                "a turn's store is missing or does not show why it ended. If that is usual, agy may have changed its format: run `agy-hookd doctor`"
            );
        }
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
