//! Keeps a workspace hook off a checkout in which agy has begun a newer turn.

use super::queues::Group;
use super::run::{Run, Stage};
use super::{Conditions, Runs, give_up};
use crate::core::effects::Action;
use crate::core::saved::Round;
use crate::core::step::Step;
use crate::model::Event;
use crate::model::outcome::{Outcome, SUPERSEDED};

impl Runs {
    /// Ends the runs that a new turn supersedes. `is_over` says that the turn has ended already.
    pub fn note_turn_start(&mut self, turn: &Event, is_over: bool, step: &mut Step) {
        let own = Group::Changeable(turn.conversation.clone());
        let is_waiting = |run: &Run| run.hook.can_be_superseded() && !run.stage.has_started();
        for run in self.queues.remove_from(&own, is_waiting) {
            self.supersede(run, step);
        }

        let must_stop = |run: &Run| {
            let is_own = run.event.conversation == turn.conversation;
            let is_running = matches!(
                run.stage,
                Stage::Started {
                    is_superseded: false,
                    ..
                }
            );
            let is_concerned = is_own || (!is_over && shares_workspace(run, turn));
            is_running && is_concerned && could_undo(run, turn)
        };
        for mut run in self.queues.remove_from(&Group::Active, must_stop) {
            self.left_files.add(&run, step);
            step.effects.act(Action::StopRun(run.id()));
            if let Stage::Started { is_superseded, .. } = &mut run.stage {
                *is_superseded = true;
            }
            self.queues.insert(run);
        }
    }

    pub(super) fn supersede(&mut self, run: Run, step: &mut Step) {
        if run.round == Round::First {
            self.left_files.add(&run, step);
        }
        give_up(run, Outcome::Skipped, SUPERSEDED, step);
    }
}

/// Whether a run must not start, as another conversation's turn runs in its workspace.
pub fn is_in_the_way(run: &Run, at: &Conditions) -> bool {
    let mut turns = at.conversations.in_turn().map(|it| it.about());
    run.hook.takes_files() && turns.any(|turn| shares_workspace(run, turn) && could_undo(run, turn))
}

pub fn shares_workspace(run: &Run, turn: &Event) -> bool {
    let workspace = run.event.workspaces.get(run.workspace());
    turn.conversation.remote == run.event.conversation.remote
        && workspace.is_some_and(|it| turn.workspaces.contains(it))
}

/// A turn of an agy that a hook started may be this very run's work.
fn could_undo(run: &Run, turn: &Event) -> bool {
    run.hook.takes_files() && run.hook.can_be_superseded() && (run.event.nested || !turn.nested)
}
