//! Takes in what the sources report, and closes what no source will report on again.

use std::collections::BTreeSet;

use super::conversations::Conversations;
use super::missing_events;
use super::notices::Notices;
use super::runs::{Runs, Standing};
use super::saved::Change;
use super::step::Step;
use super::subagents::SubagentEdits;
use crate::config::Config;
use crate::model::outcome::{Outcome, Record};
use crate::model::{Conversation, ConversationId, Kind, LinkBatch, Snapshot, State, Update};

const LOST_TURNS: &str =
    "the gap before this event was too long to read whole, and turns of it are missing";

/// The parts that an event reaches.
pub struct Intake<'a> {
    pub config: &'a Config,
    pub conversations: &'a mut Conversations,
    pub runs: &'a mut Runs,
    pub notices: &'a mut Notices,
    pub subagent_edits: &'a mut SubagentEdits,
}

impl Intake<'_> {
    pub fn apply(&mut self, mut update: Update, step: &mut Step) {
        self.subagent_edits.add_to(&mut update, step);
        let standings = standings(&update);
        let events = self.conversations.apply(update, step);
        for (event, standing) in events.into_iter().zip(standings) {
            if event.kind == Kind::TurnStart {
                self.runs
                    .note_turn_start(&event, standing != Standing::Open, step);
            }
            self.runs.add(&event, standing, self.config, step);
            if event.catch_up.follows_lost_turns {
                let record = Record::new("agy-hookd", Outcome::Dropped, Some(LOST_TURNS));
                step.effects.record_outcome(&event, record);
            }
            if let Some(resets_at) = event.resets_at.filter(|_| standing == Standing::LastEnd) {
                self.notices.note_used_up_quota(resets_at, step);
            }
            if event.kind == Kind::TurnStart && !event.late && event.parent_id.is_none() {
                self.notices.note_turn_start(step);
            }
        }
    }

    pub fn apply_batch(&mut self, name: &str, batch: LinkBatch, step: &mut Step) {
        let mut updates = batch.updates;
        if batch.is_complete {
            let named =
                BTreeSet::from_iter(updates.iter().map(|update| update.conversation.clone()));
            let unnamed = self
                .conversations
                .on_remote(name)
                .filter(|(id, _)| !named.contains(id));
            updates.extend(unnamed.map(|(id, _)| Update::closed(id.clone(), Vec::new())));
        }
        for update in updates {
            let nothing = Snapshot::default();
            let known = self.conversations.get(&update.conversation);
            let known = known.map_or(&nothing, Conversation::snapshot);
            self.apply(missing_events::add(known, update, step.now.wall), step);
        }
        for change in batch.changes {
            step.effects.change(Change::Source(change));
        }
    }

    pub fn note_caught_up(
        &mut self,
        data_dirs: &BTreeSet<String>,
        open: &BTreeSet<ConversationId>,
        step: &mut Step,
    ) {
        self.remove_where(
            |id| id.is_local() && !data_dirs.contains(&id.data_dir),
            step,
        );
        let is_lost = |id: &ConversationId, it: &Conversation| {
            id.is_local() && it.state() != State::Closed && !open.contains(id)
        };
        let lost = self.conversations.iter().filter(|(id, it)| is_lost(id, it));
        for id in Vec::from_iter(lost.map(|(id, _)| id.clone())) {
            self.close(&id, step);
        }
    }

    /// These conversations' source is gone from the config. Hooks hear each pair close, and
    /// nothing is left that could wait or be notified.
    pub fn remove_where(&mut self, is_gone: impl Fn(&ConversationId) -> bool, step: &mut Step) {
        let gone = self
            .conversations
            .iter()
            .map(|(id, _)| id)
            .filter(|id| is_gone(id));
        for id in Vec::from_iter(gone.cloned()) {
            self.close(&id, step);
            self.conversations.forget(&id, step);
        }
    }

    fn close(&mut self, id: &ConversationId, step: &mut Step) {
        if let Some(conversation) = self.conversations.get(id) {
            let events = conversation.snapshot().closing_events(0, step.now.wall);
            self.apply(Update::closed(id.clone(), events), step);
        }
    }
}

/// One for each of the update's events.
fn standings(update: &Update) -> Vec<Standing> {
    let mut open = Vec::from_iter(update.snapshot.pairs.iter().map(|pair| pair.kind));
    let mut has_later_end = false;
    let mut standings = Vec::new();
    for event in update.events.iter().rev() {
        standings.push(match event.kind {
            Kind::TurnEnd if !has_later_end => Standing::LastEnd,
            kind if open.contains(&kind) => Standing::Open,
            _ => Standing::Past,
        });
        has_later_end |= event.kind == Kind::TurnEnd;
        open.retain(|&kind| kind != event.kind);
    }
    standings.reverse();
    standings
}
