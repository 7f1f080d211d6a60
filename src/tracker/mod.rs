//! Observations in, events out. No I/O and no clock: time is an argument.

mod conversation;
mod cursor;
mod report;
mod session;
mod turn;
mod verdict;

use std::collections::BTreeMap;

pub use crate::moment::{Moment, ReadTime, Steady};
pub use conversation::Conversation;
use report::Report;

use crate::event::{Event, Kind, Reason};
use crate::observation::{Observation, Wanted};

/// The conversations of one data directory that are open, in a turn, or stale.
#[derive(Default)]
pub struct Tracker {
    conversations: BTreeMap<String, Conversation>,
}

impl Tracker {
    /// Takes up a conversation that an earlier daemon saved.
    pub fn resume(&mut self, id: &str, mut conversation: Conversation, now: Moment) {
        conversation.resume(now);
        self.conversations.insert(id.to_owned(), conversation);
    }

    pub fn observe(&mut self, id: &str, seen: &Observation, read: ReadTime) -> Vec<Event> {
        let mut report = Report {
            id,
            read,
            muted: false,
            late: false,
            events: Vec::new(),
        };
        let conversation = self.conversations.entry(id.to_owned()).or_default();
        conversation.observe(seen, &mut report);
        if !conversation.is_worth_following() {
            self.conversations.remove(id);
        }
        report.events
    }

    /// What the next read of a conversation must hold. `None` for one that we do not follow.
    pub fn wanted(&self, id: &str) -> Option<Wanted> {
        self.conversations.get(id).map(Conversation::wanted)
    }

    pub fn conversation(&self, id: &str) -> Option<&Conversation> {
        self.conversations.get(id)
    }

    pub fn conversations(&self) -> impl Iterator<Item = (&String, &Conversation)> {
        self.conversations.iter()
    }

    /// When a conversation must next be observed, even if no file changes.
    pub fn deadline(&self) -> Option<Steady> {
        self.conversations
            .values()
            .filter_map(|conversation| conversation.deadline)
            .min()
    }

    /// The conversations whose deadline has come. The caller now owes each an observation.
    pub fn take_due(&mut self, now: Steady) -> Vec<String> {
        let due = |(id, conversation): (&String, &mut Conversation)| {
            conversation
                .deadline
                .take_if(|at| *at <= now)
                .map(|_| id.clone())
        };
        self.conversations.iter_mut().filter_map(due).collect()
    }

    /// For each conversation with an open pair, the opening event of its innermost one, with the
    /// time since then as its duration.
    pub fn open_pairs(&self, now: Moment) -> impl Iterator<Item = Event> {
        self.conversations
            .iter()
            .filter_map(move |(id, conversation)| {
                let turn = conversation.turns.front();
                let dialog = turn.and_then(|turn| turn.dialog.as_ref());
                let (kind, since) = match (dialog, turn, &conversation.session) {
                    (Some(dialog), ..) => (Kind::Waiting, dialog.since),
                    (_, Some(turn), _) => (Kind::TurnStart, turn.since),
                    (.., session) => (
                        Kind::ConversationOpen,
                        session
                            .as_ref()
                            .filter(|session| session.released.is_none())?
                            .since,
                    ),
                };
                let mut event = report::describe(id, conversation, kind, since.unwrap_or(now));
                event.duration = since.map(|since| now.steady.since(since.steady));
                if let Some(dialog) = dialog {
                    Report::name_call(&mut event, &dialog.call);
                    event.reason = Some(if dialog.is_question {
                        Reason::Question
                    } else {
                        Reason::Permission
                    });
                }
                Some(event)
            })
    }
}
