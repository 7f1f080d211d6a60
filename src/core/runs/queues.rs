//! Holds the runs, and finds those that a change concerns without looking at the others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::run::{Run, Stage};
use crate::core::run_id::RunId;
use crate::core::saved::Round;
use crate::model::ConversationId;

/// The most runs that one hook may have waiting.
pub const MAX_WAITING: usize = 1024;
/// The same for late events, which come all at once after a gap.
pub const MAX_WAITING_LATE: usize = 16_384;

/// A set of runs that can be asked for. A hook is named by its key, which outlasts a reload.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// Those that have a slot.
    Active,
    Paused,
    /// Those that wait for their source to say that it has no newer event.
    Checking,
    /// Those that have yet to have their first outcome.
    Owed(ConversationId),
    /// All but those that will start whatever the conversation does next.
    Changeable(ConversationId),
    /// Those of a hook that wait for nothing but a slot, their turn or the user's focus.
    Startable(String),
    /// Those that a hook takes one at a time, in the order of their events.
    Line(String, ConversationId),
    /// Those of a hook that have no slot, by whether their event is late.
    Waiting(String, bool),
}

/// A hook, and the checkout that its run needs to itself.
type Gate = (String, Option<PathBuf>);
/// A live event goes before late ones.
type Rank = (bool, Arc<RunId>);

#[derive(Default)]
pub struct Queues {
    runs: BTreeMap<Arc<RunId>, Run>,
    /// None is empty.
    groups: BTreeMap<Group, BTreeSet<Arc<RunId>>>,
    /// The first run of each line, if it is queued and the one before it has ended.
    heads: BTreeMap<Gate, BTreeSet<Rank>>,
}

impl Queues {
    pub fn insert(&mut self, run: Run) {
        let id = Arc::new(run.id());
        self.withdraw_head(&id);
        for group in groups_of(&run) {
            self.groups
                .entry(group)
                .or_default()
                .insert(Arc::clone(&id));
        }
        self.runs.insert(Arc::clone(&id), run);
        self.offer_head(&id);
    }

    pub fn remove(&mut self, id: &RunId) -> Option<Run> {
        let groups = groups_of(self.runs.get(id)?);
        self.withdraw_head(id);
        for group in groups {
            if let Some(members) = self.groups.get_mut(&group) {
                members.remove(id);
                if members.is_empty() {
                    self.groups.remove(&group);
                }
            }
        }
        let run = self.runs.remove(id);
        self.offer_head(id);
        run
    }

    /// Takes out the runs of a group that are chosen, oldest first.
    pub fn remove_from(&mut self, group: &Group, is_chosen: impl Fn(&Run) -> bool) -> Vec<Run> {
        let ids = Vec::from_iter(self.group(group).filter(|run| is_chosen(run)).map(Run::id));
        ids.iter().filter_map(|id| self.remove(id)).collect()
    }

    /// The same among all runs, for what happens seldom.
    pub fn remove_where(&mut self, is_chosen: impl Fn(&Run) -> bool) -> Vec<Run> {
        let ids = Vec::from_iter(self.all().filter(|run| is_chosen(run)).map(Run::id));
        ids.iter().filter_map(|id| self.remove(id)).collect()
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Run> {
        self.runs.values()
    }

    /// Oldest first.
    pub fn group(&self, group: &Group) -> impl Iterator<Item = &Run> + use<'_> {
        let ids = self.groups.get(group).into_iter().flatten();
        ids.filter_map(|id| self.runs.get(id))
    }

    pub fn has(&self, group: &Group) -> bool {
        self.groups.contains_key(group)
    }

    /// The runs of all hooks for one event.
    pub fn of_event(&self, seq: u64) -> impl Iterator<Item = &Run> {
        let first = RunId {
            seq,
            hook: String::new(),
            conversation: ConversationId::default(),
        };
        let from_first = self.runs.range(first..).map(|(_, run)| run);
        from_first.take_while(move |run| run.event.seq == seq)
    }

    /// For each hook and checkout, the run that is next.
    pub fn heads(&self) -> impl Iterator<Item = &Run> {
        let firsts = self.heads.values().filter_map(BTreeSet::first);
        firsts.filter_map(|(_, id)| self.runs.get(id))
    }

    /// Whether a hook has as many runs waiting as it may.
    pub fn is_full(&self, hook: &str) -> bool {
        self.waiting(hook, false) + self.waiting(hook, true) >= MAX_WAITING
    }

    /// Takes out a hook's oldest run if it has too many, and gives the limit with it.
    pub fn remove_excess(&mut self, hook: &str) -> Option<(Run, usize)> {
        let mut limits = [(false, MAX_WAITING), (true, MAX_WAITING_LATE)].into_iter();
        let (late, limit) = limits.find(|&(late, limit)| self.waiting(hook, late) > limit)?;
        let oldest = self
            .group(&Group::Waiting(hook.to_owned(), late))
            .next()?
            .id();
        Some((self.remove(&oldest)?, limit))
    }

    fn waiting(&self, hook: &str, late: bool) -> usize {
        let group = Group::Waiting(hook.to_owned(), late);
        self.groups.get(&group).map_or(0, BTreeSet::len)
    }

    /// The head of the line that this run belongs to.
    fn head(&self, of: &RunId) -> Option<(Gate, Rank)> {
        let mut active = self.groups.get(&Group::Active).into_iter().flatten();
        if active.any(|id| id.hook == of.hook && id.conversation == of.conversation) {
            return None;
        }
        let line = Group::Line(of.hook.clone(), of.conversation.clone());
        let id = self.groups.get(&line)?.first()?;
        let run = self.runs.get(id)?;
        let is_queued = matches!(run.stage, Stage::Queued { .. });
        let checkout = run.matched.as_ref().filter(|_| is_queued)?.checkout.clone();
        Some((
            (id.hook.clone(), checkout),
            (run.event.late, Arc::clone(id)),
        ))
    }

    fn withdraw_head(&mut self, of: &RunId) {
        if let Some((gate, rank)) = self.head(of)
            && let Some(heads) = self.heads.get_mut(&gate)
        {
            heads.remove(&rank);
            if heads.is_empty() {
                self.heads.remove(&gate);
            }
        }
    }

    fn offer_head(&mut self, of: &RunId) {
        if let Some((gate, rank)) = self.head(of) {
            self.heads.entry(gate).or_default().insert(rank);
        }
    }
}

fn groups_of(run: &Run) -> Vec<Group> {
    let hook = || run.hook.key.clone();
    let conversation = || run.event.conversation.clone();
    let mut groups = vec![if run.stage.has_slot() {
        Group::Active
    } else {
        Group::Waiting(hook(), run.event.late)
    }];
    if run.round == Round::First {
        groups.push(Group::Owed(conversation()));
    }
    if !run.is_certain() {
        groups.push(Group::Changeable(conversation()));
    }
    if run.stage.is_in_line() {
        groups.push(Group::Line(hook(), conversation()));
    }
    match run.stage {
        Stage::Paused => groups.push(Group::Paused),
        Stage::Checking { .. } | Stage::Confirming { .. } => groups.push(Group::Checking),
        Stage::Queued { .. } | Stage::AskingFocus { .. } if run.matched.is_some() => {
            groups.push(Group::Startable(hook()));
        }
        _ => {}
    }
    groups
}
