//! One data directory: its reader, and the names by which its events and its saved state go.

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossbeam_channel::Sender;
use jiff::Timestamp;
use log::{debug, warn};

use super::news::News;
use super::trace::Trace;
use crate::agy::{Layout, Reader, ThisMachine};
use crate::model::saved_state::{self, FOLDER, PAIRS, SavedState, StateChange};
use crate::model::{ConversationId, Event, Kind, PrivateFields, Reason, Update};
use crate::platform::paths::{real, show, this_host};
use crate::text::clean;

pub struct Folder {
    pub reader: Reader,
    /// Its word in the keys of what is saved, which another spelling does not change.
    word: String,
    host: Option<String>,
    /// Whether this process has yet saved how far the folder is read.
    has_saved_progress: bool,
    /// The `time` of a pair whose start is unknown. It must not change from read to read.
    watched_since: Timestamp,
    explained_unknown: bool,
}

impl Folder {
    pub fn new(path: PathBuf, saved: &SavedState, wakeup: Sender<()>) -> Self {
        let real_path = real(&path);
        let known = saved_state::under(saved, FOLDER)
            .find(|(word, _)| real(&saved_state::path_of(word)) == real_path);
        let word = known.map_or_else(
            || saved_state::path_word(&real_path),
            |(word, _)| word.to_owned(),
        );
        let machine = Arc::new(ThisMachine { wakeup });
        let mut reader = Reader::new(Layout(path.clone()), machine, known.map(|(_, it)| it));
        for (id, saved) in saved_state::under(saved, &format!("{PAIRS} {word}")) {
            if let Err(error) = reader.resume(id, saved) {
                warn!(
                    "cannot read what was saved of conversation {id:?} in {} (at column {}). What happened in it while the daemon was down fires no events",
                    show(&path),
                    error.column()
                );
            }
        }
        Self {
            reader,
            word,
            host: this_host(),
            has_saved_progress: false,
            watched_since: Timestamp::now(),
            explained_unknown: false,
        }
    }

    /// As the user spells it now.
    pub fn path(&self) -> &Path {
        &self.reader.layout().0
    }

    pub fn is_at(&self, path: &Path) -> bool {
        real(self.path()) == real(path)
    }

    /// Reads what is due, and adds what it finds to `news`.
    pub fn poll(
        &mut self,
        private: PrivateFields,
        mut trace: Option<(&mut Trace, usize)>,
        news: &mut News,
    ) {
        let look = self.reader.look(private);
        for report in look.reports {
            if let Some((trace, folder)) = &mut trace {
                trace.note(*folder, &report);
            }
            for why in &report.conclusions.whys {
                debug!("{}: {why}", report.id);
            }
            if report.saved.is_some() {
                self.explain_unknown(&report.conclusions.events);
                news.changes.push((self.key(&report.id), report.saved));
                news.updates
                    .push(self.update(&report.id, report.conclusions.events));
            }
        }
        let forgotten = look.forgotten.iter().map(|id| (self.key(id), None));
        news.changes.extend(forgotten);
        if (!self.has_saved_progress || !look.forgotten.is_empty())
            && let Some(progress) = self.progress()
        {
            news.changes.push(progress);
            self.has_saved_progress = true;
        }
    }

    fn key(&self, id: &str) -> String {
        format!("{PAIRS} {} {id}", self.word)
    }

    /// How far the conversations with nothing saved of their own have been read.
    pub fn progress(&self) -> Option<StateChange> {
        Some((
            format!("{FOLDER} {}", self.word),
            Some(self.reader.saved()?),
        ))
    }

    /// An update with no events for each conversation in which something is open.
    pub fn all_open(&self) -> impl Iterator<Item = Update> {
        self.reader.open().map(|id| self.update(id, Vec::new()))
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

    fn update(&self, id: &str, mut events: Vec<Event>) -> Update {
        let mut snapshot = self.reader.snapshot(id, self.watched_since);
        for event in events.iter_mut().chain(&mut snapshot.pairs) {
            event.data_dir = Some(self.path().to_owned());
            event.transcript = self.reader.layout().full_transcript(id);
            event.conversation = self.conversation(id);
            event.host.clone_from(&self.host);
        }
        Update {
            conversation: self.conversation(id),
            events,
            snapshot,
        }
    }

    fn explain_unknown(&mut self, events: &[Event]) {
        // With a tool, we know where it stopped: at a dialog that nobody could answer.
        let is_unknown = |event: &Event| {
            event.kind == Kind::TurnEnd
                && event.reason == Some(Reason::Unknown)
                && event.tool.is_none()
        };
        if events.iter().any(is_unknown) && !mem::replace(&mut self.explained_unknown, true) {
            warn!(
                "a turn's store is missing or does not show why it ended. If that is usual, agy may have changed its format: run `agy-hookd doctor`"
            );
        }
    }
}
