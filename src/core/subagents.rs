//! Adds the files that subagents have edited to their parent's turn.

use std::collections::BTreeMap;
use std::ffi::OsString;

use jiff::{SignedDuration, Timestamp};

use super::runs::each_once;
use super::saved::{Change, Edits, Kept, KeptId};
use super::step::Step;
use crate::model::{ConversationId, Event, Kind, Reason, Update};

/// For one more, the parent whose subagents ended longest ago loses its list.
const MAX_PARENTS: usize = 256;
/// Events that are read together can be dated in either order.
const SAME_TIME: SignedDuration = SignedDuration::from_secs(1);

/// By the parent, until its next end.
#[derive(Default)]
pub struct SubagentEdits(BTreeMap<ConversationId, Vec<Edits>>);

impl SubagentEdits {
    pub fn resume(&mut self, parent: ConversationId, edits: Vec<Edits>) {
        self.0.insert(parent, edits);
    }

    /// Call it for all updates of a step before any is applied, as a parent's may come first.
    pub fn note(&mut self, update: &Update, step: &mut Step) {
        for end in update.events.iter().filter(|it| it.kind == Kind::TurnEnd) {
            let files = end.files.iter().flatten().map(OsString::from);
            self.add(end, files.collect(), step);
        }
    }

    /// Gives each end of a turn the files that its subagents have edited.
    pub fn add_to(&mut self, update: &mut Update, step: &mut Step) {
        for end in update
            .events
            .iter_mut()
            .filter(|it| it.kind == Kind::TurnEnd)
        {
            let files = self.take_for(end, step);
            if files.is_empty() {
                continue;
            }
            // A subagent may have subagents too.
            self.add(end, files.clone(), step);
            let own = end.files.iter().flatten().map(OsString::from);
            let all = each_once(own.chain(files));
            end.files = Some(all.into_iter().map(Into::into).collect());
        }
    }

    pub fn forget(&mut self, parent: &ConversationId, step: &mut Step) {
        if self.0.contains_key(parent) {
            self.set(parent, Vec::new(), step);
        }
    }

    fn add(&mut self, end: &Event, files: Vec<OsString>, step: &mut Step) {
        let Some(parent) = end.parent().filter(|_| !files.is_empty()) else {
            return;
        };
        let mut edits = self.0.remove(&parent).unwrap_or_default();
        edits.push(Edits {
            began: began(end),
            ended: end.happened(),
            files,
        });
        self.set(&parent, edits, step);
        if self.0.len() > MAX_PARENTS
            && let Some((oldest, _)) = self
                .0
                .iter()
                .min_by_key(|(_, it)| it.last().map(|it| it.ended))
        {
            self.forget(&oldest.clone(), step);
        }
    }

    /// A subagent can outlast the turn that started it. Its files then wait for a turn that
    /// completes, so that a revert after a deny gets none of another turn's.
    fn take_for(&mut self, end: &Event, step: &mut Step) -> Vec<OsString> {
        let Some(all) = self.0.remove(&end.conversation) else {
            return Vec::new();
        };
        let belongs = |edits: &Edits| {
            let has_ended = edits.ended.duration_since(end.happened()) < SAME_TIME;
            let is_of_this_turn =
                matches!((began(end), edits.began), (Some(turn), Some(own)) if turn <= own);
            has_ended && (is_of_this_turn || end.reason == Some(Reason::Completed))
        };
        let (taken, left): (Vec<_>, Vec<_>) = all.into_iter().partition(belongs);
        self.set(&end.conversation, left, step);
        taken.into_iter().flat_map(|edits| edits.files).collect()
    }

    fn set(&mut self, parent: &ConversationId, edits: Vec<Edits>, step: &mut Step) {
        let parent = parent.clone();
        if edits.is_empty() {
            self.0.remove(&parent);
            return step
                .effects
                .change(Change::Kept(KeptId::SubagentEdits(parent), None));
        }
        self.0.insert(parent.clone(), edits.clone());
        step.effects
            .change(Change::keep(Kept::SubagentEdits { parent, edits }));
    }
}

/// When the turn began that this event ends.
fn began(end: &Event) -> Option<Timestamp> {
    end.happened().checked_sub(end.duration?).ok()
}
