//! The part of a turn that each read takes again. The rest is added up and left behind, so that a
//! read costs no more in a long turn than in a short one.

use super::steps::TurnSteps;
use super::totals::Totals;

#[derive(Clone)]
pub struct Window {
    /// The turn's first step.
    pub first: i64,
    /// One past the last step that has been read.
    pub next: i64,
    /// The steps below `next` that are read again.
    pub kept: Vec<i64>,
    /// The executions up to this one are not read again.
    pub after_execution: Option<i64>,
    /// How many of those were the turn's own, which a Stop hook has continued.
    continuations: usize,
    /// Of the steps that are left behind.
    totals: Totals,
}

impl Window {
    pub fn new(first: i64, after_execution: Option<i64>) -> Self {
        Self {
            first,
            next: first,
            kept: Vec::new(),
            after_execution,
            continuations: 0,
            totals: Totals::default(),
        }
    }

    /// Leaves behind all steps but the turn's landmarks and those that are `unsettled`.
    pub fn advance(&mut self, steps: &TurnSteps, unsettled: impl Iterator<Item = i64>) {
        self.next = steps.end();
        self.kept = Vec::from_iter(steps.landmarks().map(|step| step.at).chain(unsettled));
        self.kept.retain(|at| (self.first..self.next).contains(at));
        self.kept.sort_unstable();
        self.kept.dedup();
        for step in steps.own() {
            if self.kept.binary_search(&step.at).is_err() {
                self.totals.add(step);
            }
        }

        let continued = steps.continued_executions();
        self.continuations += continued.len();
        if let Some(execution) = continued.last() {
            self.after_execution = Some(execution.number);
        }
    }

    /// Of the whole turn, whose last steps these are.
    pub fn totals(&self, steps: &TurnSteps) -> Totals {
        let mut totals = self.totals.clone();
        steps.own().for_each(|step| totals.add(step));
        totals
    }

    /// How often a Stop hook has continued the turn.
    pub fn continuations(&self, steps: &TurnSteps) -> usize {
        self.continuations + steps.continued_executions().len()
    }
}
