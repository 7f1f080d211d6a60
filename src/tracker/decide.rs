//! Whether a turn has begun, and whether it is over, each with its why. Nothing here changes anything.

use super::look::{Look, Mode};
use super::owner::{Hold, Owner};
use super::steps::{Border, TurnSteps};
use super::timer::{LAG, REFILL, SETTLING, SILENCE, wait};
use super::turn::{Activity, Phase, Turn};
use super::verdict::Decision::{self, Doubt, End, Runs, Wait};
use super::verdict::Verdict::{self, Denied, Exited, Run, Unknown};
use crate::event::Reason;
use crate::observation::{LoggedDeny, Status, Store};

type Why = &'static str;
type Ruling<'a> = (Decision<'a>, Why);

/// Why a turn has begun, if one has.
pub fn begin(
    activity: &Activity,
    last_end: Option<crate::event::End>,
    steps: &TurnSteps,
    owner: &Owner,
    look: &Look,
) -> Option<Why> {
    let (status, progress) = look.row.map(|row| (row.status, row.progress))?;
    // The run of a deny may come after its end, and is no turn.
    let is_owed = last_end.is_some_and(|it| matches!(it.reason, Reason::Denied | Reason::Unknown));
    let is_counted = progress.steps > steps.steps.first().map(|first| first.at);
    let is_ahead = look.mode != Mode::Live && steps.is_ahead_of(progress.steps);
    Some(match *activity {
        Activity::Unseen | Activity::Busy(_) => return None,
        Activity::Idle(_) if status == Status::Running => "the row has begun to run",
        _ if steps.early_esc.is_some() && !is_owed => "a run was cancelled before its prompt",
        _ if steps.waits => "a dialog waits, and the row does not show it",
        Activity::Stale(_) if steps.opener.is_some() => "a stale row has a new prompt",
        Activity::Stale(rest) => progress
            .passes(rest)
            .then_some("a stale row has advanced")?,
        Activity::Idle(rest) if look.seen.store.view().is_none() => {
            let has_grown = status == Status::Idle && progress.steps > rest.steps;
            (has_grown && owner.session.is_some()).then_some("the row's count has risen")?
        }
        // The rest are turns that the row does not show (rule 9).
        _ if steps.run.is_some() && is_counted => "the store has a new run",
        _ if steps.has_begun && (steps.is_halted() || steps.is_followed()) => {
            "a turn has ended unseen"
        }
        _ if steps.has_work() && owner.is_released() => "the last agy left a turn unfinished",
        _ if steps.has_work() && is_ahead => "a turn runs, under another agy's IDLE",
        _ => return None,
    })
}

pub fn end<'a>(turn: &Turn, steps: &TurnSteps<'a>, owner: &Owner, look: &Look) -> Ruling<'a> {
    let (stop, released, now) = (turn.stop(), owner.is_released(), look.now.steady);
    let (count, stopped) = stop.map_or((None, now), |it| (it.progress.steps, it.at.steady));
    let is_idle = stop.is_some_and(|stop| stop.status == Status::Idle);
    let halted = turn.halt.map_or(now, |(_, since)| since);
    // A row stops right after a deny. After a tool that merely failed, agy goes on.
    let is_sudden = halted.max(stopped).since(halted.min(stopped)) <= LAG;
    let end_after = |timer, since, verdict| match wait(timer, since) {
        wait if look.read.covers(wait.until) => End(verdict),
        wait => Wait(wait),
    };

    if let Some(verdict) = Verdict::of(steps, is_sudden) {
        let may_go_on = !released && !steps.is_followed();
        let is_doubted = matches!(turn.phase, Phase::StopDoubted(_)) && turn.next.is_none();
        let row_is_behind = verdict.reason() == Reason::Completed && steps.is_ahead_of(count);
        if may_go_on && matches!(turn.phase, Phase::Running) {
            return (Runs, "the row still runs, so a Stop hook may go on");
        } else if may_go_on && ((is_doubted && row_is_behind) || count > Some(steps.end)) {
            let decision = end_after(SETTLING, halted.max(stopped), verdict);
            return (decision, "the row and the store disagree on the last step");
        }
        return (End(verdict), "the store shows the end");
    }
    let logged = steps.logged_deny.filter(|deny| is_own(deny, turn));
    let (is_over, has_failed) = (
        turn.next.is_some() || !turn.outlives_stop(steps, owner),
        is_idle && is_sudden && turn.halt.is_some(),
    );
    if steps.border == Some(Border::Crash) && turn.next.is_none() {
        (End(Exited), "another process has the conversation now")
    } else if matches!(steps.border, Some(Border::End | Border::Row)) {
        (End(Unknown), "the store shows the next turn, and no end")
    } else if let Some(deny) = logged.filter(|_| released || stop.is_some()) {
        (End(Denied(&deny.call)), "the transcript has a deny")
    } else if let (Some(run), true) = (steps.early_esc, is_idle && count <= Some(steps.end)) {
        // Otherwise a step that the row counts may yet come, with a run of its own.
        (End(Run(run)), "a run was cancelled before its prompt")
    } else if is_over && matches!(look.seen.store, Store::Missing(_)) {
        (End(Unknown), "the row has stopped, and there is no store")
    } else if is_over {
        let decision = end_after(LAG, stopped, steps.early_esc.map_or(Unknown, Run));
        (decision, "the row has stopped, and the store shows no end")
    } else if released && has_failed {
        (End(Unknown), "a tool came to nothing, and agy has left")
    } else if released {
        (End(Exited), "the lock was released in mid-turn")
    } else if has_failed || (is_idle && steps.refused.is_some()) {
        let timer = if is_sudden { LAG } else { SILENCE };
        let decision = end_after(timer, halted.max(stopped), Unknown);
        (decision, "a tool came to nothing, and no reply follows")
    } else if let (Phase::RowGone(since), Hold::None) = (turn.phase, owner.hold) {
        (end_after(REFILL, since, Unknown), "the row is gone")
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
