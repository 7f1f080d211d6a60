//! What we saw of a turn while it went on, and the store does not record.

use std::ops::RangeInclusive;

use crate::observation::{Execution, Opener, higher};

#[derive(Clone, Copy, Default)]
pub struct SeenSoFar {
    opener: Option<Opener>,
    end: i64,
    waited_until: i64,
    rested_at: Option<i64>,
    continued_execution: Option<i64>,
}

impl SeenSoFar {
    /// The first opener is the turn's own.
    pub fn note_opener(&mut self, opener: Option<Opener>) {
        self.opener = self.opener.or(opener);
    }

    pub fn note_steps_until(&mut self, end: i64) {
        self.end = self.end.max(end);
    }

    /// A dialog waits, and the store has the steps below `end`.
    pub fn note_dialog_waiting(&mut self, end: i64) {
        self.waited_until = end;
    }

    /// The row is IDLE at this count, whether or not we believe it.
    pub fn note_row_idle(&mut self, count: Option<i64>) {
        self.rested_at = higher(self.rested_at, count);
    }

    /// The row still runs, although the store has the execution with this number.
    pub fn note_running_after(&mut self, execution: Option<i64>) {
        self.continued_execution = execution;
    }

    pub fn opener(&self) -> Option<Opener> {
        self.opener
    }

    /// One past the last step that we have seen in the turn.
    pub fn end(&self) -> i64 {
        self.end
    }

    /// The steps below this were stored by the time that a dialog last waited.
    pub fn waited_until(&self) -> i64 {
        self.waited_until
    }

    /// The highest count at which the row was IDLE.
    pub fn rested_at(&self) -> Option<i64> {
        self.rested_at
    }

    pub fn has_rested_within(&self, counts: RangeInclusive<i64>) -> bool {
        self.rested_at.is_some_and(|count| counts.contains(&count))
    }

    /// The last execution that the row went on running after.
    pub fn continued_execution(&self) -> Option<i64> {
        self.continued_execution
    }

    pub fn has_run_on_after(&self, execution: &Execution) -> bool {
        self.continued_execution
            .is_some_and(|number| execution.number <= number)
    }
}
