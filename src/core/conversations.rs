//! All conversations, local and remote. Whatever changes one also brings the outside in line with
//! it: notifications that are no longer true go, and the user is watched while an end is unseen.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use jiff::Timestamp;

use super::closed::Closed;
use super::effects::Action;
use super::input::Shown;
use super::saved::Change;
use super::step::Step;
use crate::model::moment::just_after;
use crate::model::{Conversation, ConversationId, Event, Snapshot, State, Update, Visits};

/// Another machine is not trusted to have more open than this. Those beyond it count as closed.
const MAX_OPEN_ON_A_REMOTE: usize = 1024;

#[derive(Default)]
pub struct Conversations {
    all: BTreeMap<ConversationId, Conversation>,
    in_turn: BTreeSet<ConversationId>,
    /// Without those that were due to be forgotten while a run was owed in them.
    closed: Closed,
    visits: Visits,
    last_received: Timestamp,
    /// In this step.
    changed: BTreeSet<ConversationId>,
    /// In this step, each as it last was.
    forgotten: BTreeMap<ConversationId, Conversation>,
    /// Forgotten, and still in the journal. It keeps a conversation until no run can put up a
    /// notification of it and the last has been taken down, so that after a crash the next daemon
    /// forgets it again.
    in_journal: BTreeSet<ConversationId>,
    /// Those of them that the next step deletes.
    to_delete: Vec<ConversationId>,
}

impl Conversations {
    pub fn resume(saved: Vec<Conversation>) -> Self {
        let mut conversations = Self::default();
        for conversation in saved {
            conversations.insert(&conversation.latest().conversation.clone(), conversation);
        }
        conversations
    }

    pub fn get(&self, id: &ConversationId) -> Option<&Conversation> {
        self.all.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ConversationId, &Conversation)> {
        self.all.iter()
    }

    /// Those that are running or waiting.
    pub fn in_turn(&self) -> impl Iterator<Item = &Conversation> {
        self.in_turn.iter().filter_map(|id| self.all.get(id))
    }

    pub fn on_remote(&self, name: &str) -> impl Iterator<Item = (&ConversationId, &Conversation)> {
        self.iter()
            .filter(move |(id, _)| id.remote.as_deref() == Some(name))
    }

    /// Whether a notification of this event would still be true.
    pub fn is_current(&self, event: &Event) -> bool {
        self.get(&event.conversation)
            .is_some_and(|it| it.is_current(event))
    }

    /// Returns the update's events, numbered.
    pub fn apply(&mut self, update: Update, step: &mut Step) -> Vec<Arc<Event>> {
        let id = update.conversation;
        let known = self.all.get(&id).cloned();
        let Some(mut conversation) =
            known.or_else(|| Conversation::first_seen(&update.events, &update.snapshot))
        else {
            return Vec::new();
        };
        let mut events = Vec::new();
        for mut event in update.events {
            step.totals.last_seq += 1;
            event.seq = step.totals.last_seq;
            event.time = just_after(conversation.latest().time, event.time);
            event.received = just_after(self.last_received, step.now.wall);
            self.last_received = event.received;
            conversation.note_event(&event, step.now.wall);
            events.push(Arc::new(event));
        }
        if conversation.state() == State::Closed && self.is_remote_full(&id) {
            conversation.set_snapshot(Snapshot::default());
        } else {
            conversation.set_snapshot(update.snapshot);
        }
        if let Some(visit) = self.visit_of(&conversation, step) {
            conversation.note_visit(visit);
        }
        self.replace(&id, conversation, step);
        events
    }

    pub fn mark_seen(&mut self, id: &ConversationId, step: &mut Step) {
        if let Some(mut conversation) = self.all.get(id).cloned() {
            conversation.mark_seen(step.now.wall);
            self.replace(id, conversation, step);
        }
    }

    pub fn set_visits(&mut self, visits: Visits, step: &mut Step) {
        self.visits = visits;
        let visited = self
            .iter()
            .filter(|(_, it)| self.visit_of(it, step).is_some());
        for id in Vec::from_iter(visited.map(|(id, _)| id.clone())) {
            self.mark_seen(&id, step);
        }
    }

    /// Takes down a notification that ceased to be true while no daemon could say so, and takes
    /// charge of one whose dialog still waits.
    pub fn take_over(&mut self, shown: Shown, step: &mut Step) {
        let mut is_ours = shown.is_local_dialog;
        for conversation in self
            .all
            .values_mut()
            .filter(|it| it.latest().topic() == shown.topic)
        {
            if shown.is_local_dialog {
                conversation.adopt_dialog(shown.time);
            }
            let is_it =
                |event: &&Arc<Event>| event.time.as_microsecond() == shown.time.as_microsecond();
            if let Some(event) = conversation.current_events().find(is_it) {
                if shown.is_local_dialog {
                    step.effects.act(Action::KeepUp(Arc::clone(event)));
                }
                return;
            }
            is_ours = true;
        }
        // Any other may be from `test`, or from a daemon that reads standard input.
        if is_ours {
            step.effects
                .act(Action::TakeDown(shown.topic, Some(shown.time)));
        }
    }

    pub fn forget(&mut self, id: &ConversationId, step: &mut Step) {
        let Some(old) = self.remove(id) else {
            return;
        };
        step.effects
            .act(Action::TakeDown(old.latest().topic(), None));
        follow_watch(id, Some(&old), None, step);
        self.changed.insert(id.clone());
        self.forgotten.insert(id.clone(), old);
    }

    /// Forgets the closed conversations that are too old or too many, unless they are `needed`.
    pub fn forget_old(&mut self, is_needed: impl Fn(&ConversationId) -> bool, step: &mut Step) {
        while let Some(id) = self.closed.remove_old(step.now.wall) {
            if !is_needed(&id) {
                self.forget(&id, step);
            }
        }
    }

    /// Lets [`Self::forget_old`] look again at one that it may have found to be needed.
    pub fn note_unneeded(&mut self, id: &ConversationId) {
        if let Some(conversation) = self.all.get(id) {
            self.closed.insert(conversation);
        }
    }

    /// After a restart, nobody is watching for the ends that were unseen before it.
    pub fn watch_unseen(&self, step: &mut Step) {
        for (id, conversation) in self.iter() {
            follow_watch(id, None, Some(conversation), step);
        }
    }

    pub fn changed(&self) -> &BTreeSet<ConversationId> {
        &self.changed
    }

    pub fn save_changes(&mut self, has_runs: impl Fn(&ConversationId) -> bool, step: &mut Step) {
        for id in mem::take(&mut self.to_delete) {
            step.effects.change(Change::Conversation(id, None));
        }
        let mut forgotten = mem::take(&mut self.forgotten);
        for id in mem::take(&mut self.changed) {
            let conversation = self.all.get(&id).cloned();
            match conversation {
                Some(_) => self.in_journal.remove(&id),
                None => self.in_journal.insert(id.clone()),
            };
            let last_state = conversation.or(forgotten.remove(&id));
            step.effects.change(Change::Conversation(id, last_state));
        }
        self.to_delete = self.in_journal.extract_if(.., |id| !has_runs(id)).collect();
    }

    /// The one place where a conversation changes.
    fn replace(&mut self, id: &ConversationId, new: Conversation, step: &mut Step) {
        let old = self.all.get(id);
        if old == Some(&new) {
            return;
        }
        for event in old.into_iter().flat_map(Conversation::current_events) {
            if !new
                .current_events()
                .any(|current| current.time == event.time)
            {
                step.effects
                    .act(Action::TakeDown(event.topic(), Some(event.time)));
            }
        }
        follow_watch(id, old, Some(&new), step);
        self.remove(id);
        self.insert(id, new);
        self.changed.insert(id.clone());
    }

    fn insert(&mut self, id: &ConversationId, conversation: Conversation) {
        if conversation.state().is_in_turn() {
            self.in_turn.insert(id.clone());
        }
        self.closed.insert(&conversation);
        self.all.insert(id.clone(), conversation);
    }

    fn remove(&mut self, id: &ConversationId) -> Option<Conversation> {
        let conversation = self.all.remove(id)?;
        self.in_turn.remove(id);
        self.closed.remove(&conversation);
        Some(conversation)
    }

    /// A visit since its unseen end. One in the future is from before the clock was set back.
    fn visit_of(&self, conversation: &Conversation, step: &Step) -> Option<Timestamp> {
        let since = conversation.unseen_since()?;
        let visit = *self.visits.get(&conversation.latest().topic())?;
        (since <= visit && visit <= step.now.wall).then_some(visit)
    }

    fn is_remote_full(&self, id: &ConversationId) -> bool {
        let Some(name) = id
            .remote
            .as_deref()
            .filter(|_| self.all.len() >= MAX_OPEN_ON_A_REMOTE)
        else {
            return false;
        };
        let open = self
            .on_remote(name)
            .filter(|(_, it)| it.state() != State::Closed);
        open.count() >= MAX_OPEN_ON_A_REMOTE
    }
}

fn follow_watch(
    id: &ConversationId,
    old: Option<&Conversation>,
    new: Option<&Conversation>,
    step: &mut Step,
) {
    let watch = |conversation: &Conversation| {
        let terminal = &conversation.end()?.event.terminal;
        let since = conversation.unseen_since()?;
        terminal.is_known().then(|| (terminal.clone(), since))
    };
    let (old, new) = (old.and_then(watch), new.and_then(watch));
    if old == new {
        return;
    }
    if old.is_some() {
        step.effects.act(Action::UnwatchUser(id.clone()));
    }
    if let Some((terminal, since)) = new {
        step.effects
            .act(Action::WatchUser(id.clone(), terminal, since));
    }
}
