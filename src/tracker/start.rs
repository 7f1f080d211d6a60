//! Decides whether a turn has begun. Nothing here changes anything.

use super::activity::Activity;
use super::context::Context;
use super::owner::Owner;
use super::steps::TurnSteps;
use crate::observation::{Progress, Row, Status, exceeds};

/// Why a turn has begun, if one has. `steps` are the first that no earlier turn has used.
pub fn decide(
    activity: &Activity,
    steps: &TurnSteps,
    owner: &Owner,
    context: &Context,
) -> Option<&'static str> {
    let row = context.row()?;
    let rest = activity.rest()?;
    // The next holder's turn waits until the last holder has gone.
    if owner.is_leaving() || (owner.is_released() && is_holders(steps, context)) {
        return None;
    }
    if row.status == Status::Running && !activity.is_stale() {
        Some("the row has begun to run")
    } else if steps.early_esc().is_some() {
        Some("an execution was cancelled before its prompt")
    } else if steps.waits() {
        Some("a dialog waits, and the row does not show it")
    } else if activity.is_stale() {
        under_stale_row(row, rest, steps)
    } else if context.store().view().is_none() {
        without_store(row, rest, owner)
    } else {
        in_store_alone(row, steps, owner, context)
    }
}

/// Whether the steps may be those of the process that has the lock now.
fn is_holders(steps: &TurnSteps, context: &Context) -> bool {
    context.holder().is_some() && !steps.predates(context.holder())
}

fn under_stale_row(row: &Row, rest: Progress, steps: &TurnSteps) -> Option<&'static str> {
    if steps.opener().is_some() {
        Some("a stale row has a new prompt")
    } else if row.progress.passes(rest) {
        Some("a stale row has advanced")
    } else {
        None
    }
}

fn without_store(row: &Row, rest: Progress, owner: &Owner) -> Option<&'static str> {
    let has_grown = row.status == Status::Idle && exceeds(row.progress.steps, rest.steps);
    (has_grown && owner.has_open_pair()).then_some("the row's count has risen")
}

/// The turns that the row does not show (rule 9).
fn in_store_alone(
    row: &Row,
    steps: &TurnSteps,
    owner: &Owner,
    context: &Context,
) -> Option<&'static str> {
    let count = row.progress.steps;
    let is_counted = exceeds(count, steps.all().first().map(|first| first.at));
    let ran_ahead_in_gap = !context.is_live() && steps.is_ahead_of(count);
    if steps.final_execution().is_some() && is_counted {
        Some("the store has a new execution")
    } else if steps.has_begun() && (steps.is_halted() || steps.is_followed()) {
        Some("a turn has ended unseen")
    } else if steps.has_work() && owner.is_released() {
        Some("the last agy left a turn unfinished")
    } else if steps.has_work() && ran_ahead_in_gap && is_holders(steps, context) {
        Some("a turn runs, under another agy's IDLE")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use crate::tracker::test_reads::play;

    #[test]
    fn turns_between_two_reads_are_told_in_order() {
        let events = "turn_start waiting:permission answered:denied turn_end:denied turn_start turn_end:limit";
        play(&[(
            100,
            "idle 5",
            "prompt reply Denied? prompt reply limit",
            events,
        )]);
    }

    #[test]
    fn a_whole_turn_between_the_read_of_the_row_and_that_of_the_store_is_told_once() {
        let words = "prompt reply Denied?";
        let events = "turn_start waiting:permission answered:denied";
        play(&[
            (100, "idle 0", words, events),
            (101, "running 3", words, ""),
            (102, "idle 3", words, "turn_end:denied"),
            (5000, "idle 3", words, ""),
        ]);
    }
}
