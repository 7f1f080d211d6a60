//! The conversations of one data directory that are open, in a turn, or stale.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::conversation::{Activity, Conversation};
use super::emitter::{Emitter, Mode, Outcome};
use super::owner::Owner;
use super::saved;
use crate::event::{End, Event, Kind};
use crate::moment::{Moment, ReadTime, Steady};
use crate::observation::{Novelty, Observation, Wanted};

#[derive(Default)]
pub struct Tracker {
    conversations: BTreeMap<String, Conversation>,
    /// All that happened until then has been told, by us or by an earlier daemon.
    read_until: Option<Timestamp>,
}

/// What is open in a conversation.
pub struct Open {
    /// The opening event of each pair, outermost first.
    pub pairs: Vec<Event>,
    pub last_end: Option<End>,
}

impl Tracker {
    /// One that catches up on what has happened since an earlier daemon last read the files.
    pub fn after(read_until: Option<Timestamp>) -> Self {
        Self {
            read_until,
            ..Self::default()
        }
    }

    /// Takes up a conversation from [`Self::saved`], or from an earlier release. If that cannot be
    /// read, we do not know what has been told of it, and its first look fires nothing.
    pub fn resume(&mut self, id: &str, saved: &str, now: Moment) -> serde_json::Result<()> {
        let (conversation, result) =
            match saved::load(saved, self.read_until.unwrap_or(now.wall), now) {
                Ok(conversation) => (conversation, Ok(())),
                Err(error) => (Conversation::new(Mode::FirstLook, now.wall), Err(error)),
            };
        self.conversations.insert(id.to_owned(), conversation);
        result
    }

    /// `None` if it has no open pair.
    pub fn saved(&self, id: &str) -> Option<String> {
        let has_pairs = |it: &&Conversation| it.turn().is_some() || it.owner.session().is_some();
        self.conversations
            .get(id)
            .filter(has_pairs)
            .and_then(saved::store)
    }

    pub fn observe(&mut self, id: &str, seen: &Observation, read: ReadTime) -> Outcome {
        let read_until = self.read_until.unwrap_or(read.ended.wall);
        let mode = match (seen.novelty, self.read_until) {
            (Novelty::FirstLook, None) => Mode::FirstLook,
            (Novelty::FirstLook, Some(_)) => Mode::CatchUp,
            _ => Mode::Live,
        };
        let conversation = self
            .conversations
            .entry(id.to_owned())
            .or_insert_with(|| Conversation::new(mode, read_until));
        let mut out = Emitter::new(id, conversation.mode, read, read_until);
        conversation.observe(seen, &mut out);
        let is_unsettled = conversation.wait.is_some_and(|wait| wait.timer.is_short());
        if !(conversation.mode == Mode::CatchUp && is_unsettled) {
            conversation.mode = Mode::Live;
        }
        out.outcome
    }

    /// Every change until `time` has been observed. Returns the conversations that are forgotten:
    /// those at rest since before then, whose turns will not be taken for news.
    pub fn note_read_until(&mut self, time: Moment) -> Vec<String> {
        self.read_until = Some(time.wall);
        let is_at_rest = |_: &String, it: &mut Conversation| {
            let is_open = it.owner.session().is_some() || it.wait.is_some();
            matches!(it.activity, Activity::Unseen | Activity::Idle(_))
                && !is_open
                && it.observed < time.steady
        };
        self.conversations
            .extract_if(.., is_at_rest)
            .map(|(id, _)| id)
            .collect()
    }

    pub fn read_until(&self) -> Option<Timestamp> {
        self.read_until
    }

    pub fn is_catching_up(&self) -> bool {
        self.conversations
            .values()
            .any(|it| it.mode == Mode::CatchUp)
    }

    /// What the next read of a conversation must hold. `None` for one that we do not follow.
    pub fn wanted(&self, id: &str) -> Option<Wanted> {
        let it = self.conversations.get(id)?;
        Some(Wanted {
            steps: it.cursor.selection(),
            holder: it.owner.holder().map(|holder| holder.process.clone()),
            leaving: matches!(it.owner, Owner::Leaving(..)),
            in_turn: it.turn().is_some(),
            urgent: it.turn().is_some() && it.wait.is_some_and(|wait| wait.timer.is_short()),
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.conversations.keys()
    }

    /// When a conversation must next be observed, even if no file changes.
    pub fn deadline(&self) -> Option<Steady> {
        self.conversations
            .values()
            .filter_map(|it| Some(it.wait?.until))
            .min()
    }

    /// The conversations whose deadline has come. The caller now owes each an observation.
    pub fn take_due(&mut self, now: Steady) -> Vec<String> {
        let due = |(id, it): (&String, &mut Conversation)| {
            it.wait
                .take_if(|wait| wait.until <= now)
                .map(|_| id.clone())
        };
        self.conversations.iter_mut().filter_map(due).collect()
    }

    pub fn open(&self, id: &str, now: Timestamp) -> Option<Open> {
        let it = self.conversations.get(id)?;
        let opening = |kind, since: Option<Moment>| {
            let began = since.map(|since| since.wall);
            let mut event = Event {
                began,
                ..Event::new(kind, id, began.unwrap_or(now))
            };
            it.describe(&mut event);
            event
        };
        let mut pairs = Vec::from_iter(
            it.owner
                .session()
                .map(|session| opening(Kind::ConversationOpen, session.since)),
        );
        if let Some(turn) = it.turn() {
            pairs.push(opening(Kind::TurnStart, turn.since));
            pairs.extend(turn.dialogs.open.as_ref().map(|dialog| Event {
                reason: Some(dialog.reason),
                tool: dialog.call.tool.clone(),
                detail: dialog.call.detail.clone(),
                ..opening(Kind::Waiting, dialog.since)
            }));
        }
        Some(Open {
            pairs,
            last_end: it.last_end,
        })
    }
}
