//! Whether a turn has begun, and whether it is over, each with its why. Nothing here changes anything.

use super::timer::{LAG, REFILL, SETTLING, SILENCE};
use super::{Activity, Border, Hold, Look, Mode, Owner, Phase, Turn, TurnSteps};
use crate::model::Reason::{self, Completed, Denied, Exited, Interrupted, Unknown};
use crate::model::moment::Steady;
use crate::observation::{LoggedDeny, Status, Store};
use Decision::{Doubt, End, Runs, Wait};

type Why = &'static str;

#[derive(Clone, Copy)]
pub enum Decision {
    Runs,
    /// The row has stopped or gone, and we do not believe it.
    Doubt,
    /// The turn is over at this time, unless the files show more by then.
    Wait(Steady),
    End(Reason),
}

/// Why a turn has begun, if one has.
pub fn begin(activity: &Activity, steps: &TurnSteps, owner: &Owner, look: &Look) -> Option<Why> {
    let (status, progress) = look.row.map(|row| (row.status, row.progress))?;
    let is_counted = progress.steps > steps.steps.first().map(|first| first.at);
    let is_ahead = look.mode != Mode::Live && steps.is_ahead_of(progress.steps);
    let has_halted = steps.has_begun && (steps.is_halted() || steps.is_followed());
    let is_holders = look.holder.is_some() && !steps.predate(look.holder);
    Some(match *activity {
        Activity::Unseen | Activity::Busy(_) => return None,
        // The next holder's turn waits until the last holder has gone.
        _ if matches!(owner.hold, Hold::Leaving(_)) => return None,
        _ if owner.is_released() && is_holders => return None,
        Activity::Idle(_) if status == Status::Running => "the row has begun to run",
        _ if steps.early_esc.is_some() => "a run was cancelled before its prompt",
        _ if steps.waits => "a dialog waits, and the row does not show it",
        Activity::Stale(_) if steps.opener.is_some() => "a stale row has a new prompt",
        Activity::Stale(rest) if progress.passes(rest) => "a stale row has advanced",
        Activity::Stale(_) => return None,
        Activity::Idle(rest) if look.seen.store.view().is_none() => {
            let has_grown = status == Status::Idle && progress.steps > rest.steps;
            (has_grown && owner.session.is_some()).then_some("the row's count has risen")?
        }
        // The rest are turns that the row does not show (rule 9).
        _ if steps.run.is_some() && is_counted => "the store has a new run",
        _ if has_halted => "a turn has ended unseen",
        _ if steps.has_work() && owner.is_released() => "the last agy left a turn unfinished",
        _ if steps.has_work() && is_ahead && is_holders => "a turn runs, under another agy's IDLE",
        _ => return None,
    })
}

pub fn end(turn: &Turn, steps: &TurnSteps, owner: &Owner, look: &Look) -> (Decision, Why) {
    let (stop, released, now) = (turn.stop(), owner.is_released(), look.now.steady);
    let (count, stopped) = stop.map_or((None, now), |it| (it.progress.steps, it.at.steady));
    let is_idle = stop.is_some_and(|stop| stop.status == Status::Idle);
    let halted = turn.halt.map_or(now, |(_, since)| since);
    let quiet = halted.max(stopped);
    // A row stops right after a deny. After a tool that merely failed, agy goes on. A stall
    // may have kept the failure from us, so agy's time for it counts too.
    let changed = steps.last.and_then(|last| last.changed);
    let recorded = changed.map_or(halted, |time| look.now.back_to(time).steady);
    let is_sudden = stopped <= halted + LAG && halted.min(recorded) <= stopped + LAG;
    let end_at = |time, reason| match time {
        time if look.read.covers(time) => End(reason),
        time => Wait(time),
    };

    if let Some(end) = steps.shown_end(is_sudden) {
        let may_go_on = !released && !steps.is_followed();
        let is_doubted = matches!(turn.phase, Phase::StopDoubted(_)) && turn.next.is_none();
        // A row that we never saw run for this turn may yet do so, and that must not start another.
        let may_run = is_doubted && (end.reason == Completed || turn.since.is_none());
        if may_go_on && matches!(turn.phase, Phase::Running) {
            return (Runs, "the row still runs, so a Stop hook may go on");
        } else if may_go_on && ((may_run && steps.is_ahead_of(count)) || count > Some(steps.end)) {
            let decision = end_at(quiet + SETTLING, end.reason);
            return (decision, "the row and the store disagree on the last step");
        }
        return (End(end.reason), "the store shows the end");
    }
    let is_over = turn.next.is_some() || !turn.outlives_stop(steps, owner);
    let has_failed = is_idle && (steps.refused.is_some() || (is_sudden && turn.halt.is_some()));
    if steps.border == Some(Border::Crash) && turn.next.is_none() {
        (End(Exited), "another process has the conversation now")
    } else if matches!(steps.border, Some(Border::End | Border::Row)) {
        (End(Unknown), "the store shows the next turn, and no end")
    } else if steps.logged_deny.is_some_and(|it| is_own(it, turn)) && (released || stop.is_some()) {
        (End(Denied), "the transcript has a deny")
    } else if steps.early_esc.is_some() && is_idle && count <= Some(steps.end) {
        // Otherwise a step that the row counts may yet come, with a run of its own.
        (End(Interrupted), "a run was cancelled before its prompt")
    } else if is_over && matches!(look.seen.store, Store::Missing(_)) {
        (End(Unknown), "the row has stopped, and there is no store")
    } else if is_over {
        let reason = steps.early_esc.map_or(Unknown, |run| run.reason);
        let decision = end_at(stopped + LAG, reason);
        (decision, "the row has stopped, and the store shows no end")
    } else if released && has_failed {
        (End(Unknown), "a tool came to nothing, and agy has left")
    } else if released {
        (End(Exited), "the lock was released in mid-turn")
    } else if has_failed {
        let decision = end_at(quiet + if is_sudden { LAG } else { SILENCE }, Unknown);
        (decision, "a tool came to nothing, and no reply follows")
    } else if let (Phase::RowGone(since), Hold::None) = (turn.phase, owner.hold) {
        (end_at(since + REFILL, Unknown), "the row is gone")
    } else if matches!(turn.phase, Phase::Running) && turn.witness.rested_at != Some(steps.end) {
        (Runs, "the turn runs")
    } else {
        (Doubt, "the turn is unfinished, whatever the row has said")
    }
}

/// Whether a deny in the transcript is no older than this turn. Its time is in whole seconds.
fn is_own(deny: &LoggedDeny, turn: &Turn) -> bool {
    let steps = deny.step.zip(turn.steps_at_start);
    let start = turn.since.map(|since| since.wall).or(turn.high.modified);
    (steps.is_some() || start.is_some())
        && steps.is_none_or(|(step, first)| step >= first)
        && start.is_none_or(|start| deny.created.as_second() >= start.as_second())
}
