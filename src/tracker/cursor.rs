//! Which of a store's steps and runs are used up. It has the one check for a rewind.
//!
//! The store lags the row and can lead it, so a turn's steps are never "the last ones". They are
//! those after the steps that earlier turns have used up.

use jiff::Timestamp;

use super::{Cut, Look, TurnSteps};
use crate::observation::{Execution, LoggedDeny, Opener, Step, StepKind, Store};

#[derive(Default)]
pub struct Cursor {
    /// The first step that is not used up. `history.rs` finds it at first, and after a rewind.
    pub next: Option<i64>,
    /// Until then, the time after which steps are news.
    pub since: Timestamp,
    /// Earlier steps that were still open when it passed them. Each may yet ask something.
    pub lingering: Vec<i64>,
    /// Runs up to this one are used up.
    pub after_execution: Option<i64>,
    /// The last opener and the last step that we have seen. A rewind changes or removes them.
    pub anchor: Option<(Opener, i64)>,
    /// An Esc adds no line to the transcript, so an earlier turn's deny can stay at its end.
    pub used_deny: Option<LoggedDeny>,
}

impl Cursor {
    /// If steps that we have seen are gone, returns the time from which to read the store again.
    pub fn check_rewind(&mut self, look: &Look) -> Option<Timestamp> {
        let view = look.seen.store.view()?;
        self.after_execution = self.after_execution.min(view.last_execution);
        let is_gone = |&mut (opener, last): &mut _| view.anchor != Some(opener) || view.end <= last;
        let (opener, _) = self.anchor.take_if(is_gone)?;
        self.lingering.clear();
        Some(look.read_until.max(opener.created.unwrap_or_default()))
    }

    /// The oldest turn in the store that is not used up.
    pub fn turn<'a>(&self, store: &'a Store, cut: Cut) -> TurnSteps<'a> {
        let mut turn = TurnSteps::default();
        if let (Some(from), Some(view)) = (self.next, store.view()) {
            let first = self.lingering.first().copied().unwrap_or(from);
            let steps = &view.steps[view.steps.partition_point(|step| step.at < first)..];
            let is_used = |run: &Execution| Some(run.number) <= self.after_execution;
            let runs = &view.executions[view.executions.partition_point(is_used)..];
            turn = cut.turn(steps, runs, from..view.end.max(from));
            (turn.is_read, turn.last_execution) = (true, view.last_execution);
            if turn.is_followed() {
                turn.last_execution = turn.runs.last().map(|run| run.number);
            }
        } else if store.logged_deny() != self.used_deny.as_ref() {
            turn.logged_deny = store.logged_deny();
        }
        turn
    }

    /// Moves up within a turn, so that a read costs no more in a long turn than in a short one.
    /// It stops at a reply that a tool follows, and stays put during a dialog and after a run.
    pub fn advance(&mut self, turn: &TurnSteps, in_dialog: bool) {
        let (is_tool, mut open) = (|step: &Step| step.kind == StepKind::Tool, Vec::new());
        for step in &turn.steps[..turn.steps.iter().rposition(is_tool).unwrap_or(0)] {
            if step.kind == StepKind::Reply && turn.runs.is_empty() && !in_dialog {
                (self.next, self.lingering) = (Some(step.at), open.clone());
            } else if is_tool(step) && step.is_open() {
                open.push(step.at);
            }
        }
        self.hold(turn.steps);
    }

    /// Moves past a turn.
    pub fn pass(&mut self, turn: &TurnSteps) {
        self.used_deny = turn.logged_deny.cloned().or(self.used_deny.take());
        self.after_execution = self.after_execution.max(turn.last_execution);
        self.hold(turn.steps);
        if turn.is_read {
            self.pass_count(turn.end);
        }
    }

    /// Moves past the steps that the row has counted, even if they reach the store only later.
    pub fn pass_count(&mut self, count: i64) {
        self.next = self.next.max(Some(count.max(0)));
        self.lingering.clear();
    }

    /// A turn starts with the row at this count. Steps that an earlier count promised from there
    /// on never came, and a run that points past the store has lost its steps.
    pub fn begin(&mut self, count: i64, store: &Store) {
        if let Some(step) = &mut self.next {
            let seen = self.anchor.map_or(0, |(_, last)| last.saturating_add(1));
            *step = count.max(seen).min(*step);
        }
        if let Some(view) = store.view()
            && view.executions.last().map(|run| run.last_step) >= Some(view.end.max(count))
        {
            self.after_execution = view.last_execution;
        }
    }

    fn hold(&mut self, steps: &[Step]) {
        for step in steps.iter().filter(|step| step.kind != StepKind::Aside) {
            let opener = step.opener().or(self.anchor.map(|(opener, _)| opener));
            self.anchor = opener.map(|opener| (opener, step.at));
        }
    }
}
