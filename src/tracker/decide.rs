//! Whether a turn has begun, and whether it is over. Nothing here changes anything.

use super::steps::{Border, TurnSteps};
use super::timer::{Timer, Wait};
use super::turn::{Phase, RowStop, Turn};
use crate::event::{End, Reason};
use crate::moment::ReadTime;
use crate::observation::{Call, LoggedDeny, Run, Status, StepState, Store};

/// All that bears on a turn's end besides the turn itself.
pub struct Evidence<'a> {
    pub store: &'a Store,
    pub steps: TurnSteps<'a>,
    /// The cancelled run of a turn that has no step.
    pub early_esc: Option<&'a Run>,
    pub logged_deny: Option<&'a LoggedDeny>,
    pub held: bool,
    pub released: bool,
    /// The row has shown a later turn.
    pub has_successor: bool,
    pub read: ReadTime,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Continue,
    Wait(Wait),
    End(Verdict),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub reason: Reason,
    pub call: Call,
    /// agy's code for the run that gave the reason.
    pub code: Option<i32>,
}

pub type Why = &'static str;

pub fn decide(turn: &Turn, evidence: &Evidence) -> (Decision, Why) {
    let Evidence {
        steps,
        released,
        read,
        ..
    } = *evidence;
    let is_over = released || steps.is_followed() || evidence.has_successor;
    let now = read.ended.steady;
    let halted = turn.halt.map_or(now, |(_, since)| since);
    let stopped = turn.stop().map_or(now, |stop| stop.at.steady);
    // A row stops right after a deny. After a tool that merely failed, agy goes on.
    let is_sudden = halted.since(stopped).max(stopped.since(halted)) <= Timer::Lag.length();
    let end_after = |wait: Wait, verdict: Verdict, waits: Why, ends: Why| {
        if read.covers(wait.until) {
            (Decision::End(verdict), ends)
        } else {
            (Decision::Wait(wait), waits)
        }
    };
    let end = |reason, why| (Decision::End(Verdict::bare(reason)), why);

    if let Some(verdict) = Verdict::of_steps(&steps, is_sudden) {
        const SHOWN: Why = "the store shows the end";
        if turn.phase == Phase::Running && !is_over {
            return (
                Decision::Continue,
                "the row still runs, so a Stop hook may continue the turn",
            );
        }
        let count = turn.stop_count();
        let store_is_behind = count > Some(steps.end) && !steps.is_followed();
        let row_is_behind = matches!(turn.phase, Phase::StopDoubted(_))
            && verdict.reason == Reason::Completed
            && count.is_some_and(|count| steps.last.is_some_and(|last| count <= last.at));
        if !released && (store_is_behind || (row_is_behind && !is_over)) {
            let waits = "the row and the store disagree on the last step";
            return end_after(
                Timer::Settling.from(halted.max(stopped)),
                verdict,
                waits,
                SHOWN,
            );
        }
        return (Decision::End(verdict), SHOWN);
    }
    match steps.border {
        Some(Border::End | Border::Row) => {
            return end(
                Reason::Unknown,
                "the next turn has begun, and the store shows no end of this one",
            );
        }
        Some(Border::Crash) if !evidence.has_successor => {
            return end(Reason::Exited, "another process has the conversation now");
        }
        _ => {}
    }

    let logged = evidence.logged_deny.filter(|deny| is_own(deny, turn));
    // A step that the row counts and the store lacks may yet come, with a run of its own.
    let is_all = |stop: &RowStop| {
        stop.row.status == Status::Idle && stop.row.progress.steps <= Some(steps.end)
    };
    let fallback = match (logged, evidence.early_esc) {
        (Some(deny), _) => Some(Verdict::denied(&deny.call)),
        (None, Some(run)) if turn.stop().is_some_and(is_all) => Some(Verdict::of_run(run)),
        (None, _) => None,
    };
    if let Some(verdict) = fallback.filter(|_| released || turn.stop().is_some()) {
        return (
            Decision::End(verdict),
            "the row has stopped, and the transcript or a cancelled run says why",
        );
    }
    let unknown = Verdict::bare(Reason::Unknown);
    let has_owner = evidence.held || released;
    if evidence.has_successor || !turn.outlives_stop(&steps, has_owner) {
        if matches!(evidence.store, Store::Missing(_)) {
            return end(
                Reason::Unknown,
                "the row has stopped, and there is no store",
            );
        }
        let waits = "the row has stopped, and the store may be lagging";
        return end_after(
            Timer::Lag.from(stopped),
            evidence.early_esc.map_or(unknown, Verdict::of_run),
            waits,
            "the store never showed the end",
        );
    }

    let is_idle = turn
        .stop()
        .is_some_and(|stop| stop.row.status == Status::Idle);
    let is_refused = steps.refused.is_some() && (is_sudden || !released);
    if is_idle && (is_refused || (is_sudden && steps.has_just_failed())) {
        let timer = match (is_sudden, released) {
            (true, true) => {
                return end(Reason::Unknown, "a tool came to nothing, and agy has left");
            }
            (true, false) => Timer::Lag,
            (false, _) => Timer::Silence,
        };
        let waits = "a tool came to nothing and the row has stopped, but a reply may yet come";
        return end_after(
            timer.from(halted.max(stopped)),
            unknown,
            waits,
            "no reply followed a tool that came to nothing",
        );
    }
    match turn.phase {
        _ if released => end(Reason::Exited, "the lock was released in mid-turn"),
        Phase::RowGone(since) if !evidence.held => end_after(
            Timer::Refill.from(since),
            unknown,
            "the row is gone, and may come back",
            "the row is gone for good",
        ),
        Phase::StopDoubted(_) => (
            Decision::Continue,
            "the row's stop is another agy's: the turn is unfinished",
        ),
        _ => (Decision::Continue, "the turn runs"),
    }
}

/// Why a turn has begun that the row does not show, if the store's next steps are one (rule 9).
/// `count` is that of a row at rest, and `was_away` says that we are not watching it live.
pub fn unseen_turn(
    steps: &TurnSteps,
    count: Option<i64>,
    released: bool,
    was_away: bool,
) -> Option<Why> {
    let is_counted = count > steps.steps.first().map(|first| first.at);
    if steps.waits() {
        Some("a dialog waits, under another agy's IDLE")
    } else if !steps.has_begun() {
        (steps.run().is_some() && is_counted).then_some("the store has a new run with no prompt")
    } else if steps.is_halted() || steps.is_followed() {
        Some("the store has a whole turn that we did not see")
    } else if released && !steps.is_lone_message() {
        Some("the last process left a turn unfinished")
    } else {
        let is_ahead = steps
            .last
            .is_some_and(|last| count.is_some_and(|count| count <= last.at));
        (was_away && is_ahead && !steps.is_lone_message())
            .then_some("a turn runs, under another agy's IDLE")
    }
}

/// Whether a deny in the transcript is no older than this turn. Its time is in whole seconds.
fn is_own(deny: &LoggedDeny, turn: &Turn) -> bool {
    let by_step = deny
        .step
        .zip(turn.steps_at_start)
        .map(|(step, start)| step >= start);
    let start = turn.since.map(|since| since.wall).or(turn.high.modified);
    let by_time = start.map(|start| deny.created.as_second() >= start.as_second());
    (by_step.is_some() || by_time.is_some()) && by_step != Some(false) && by_time != Some(false)
}

impl Verdict {
    pub fn bare(reason: Reason) -> Self {
        Self {
            reason,
            call: Call::default(),
            code: None,
        }
    }

    fn denied(call: &Call) -> Self {
        Self {
            call: call.clone(),
            ..Self::bare(Reason::Denied)
        }
    }

    fn of_run(run: &Run) -> Self {
        let detail = run.error.clone().filter(|_| run.reason == Reason::Error);
        Self {
            reason: run.reason,
            call: Call { tool: None, detail },
            code: Some(run.code),
        }
    }

    /// How a turn of the past ended, if the store shows it.
    pub fn end_of(steps: &TurnSteps) -> Option<End> {
        Self::of_steps(steps, true).map(|verdict| End {
            reason: verdict.reason,
            time: steps.time(),
        })
    }

    /// A deny outranks the run's reason, so a failure that may be a deny makes that unknown.
    fn of_steps(steps: &TurnSteps, is_sudden: bool) -> Option<Self> {
        if let Some(denied) = steps.in_tail(StepState::Denied) {
            return Some(Self::denied(&denied.call));
        }
        let run = steps.run()?;
        let is_reworded = is_sudden
            && steps
                .refused
                .is_some_and(|step| step.state == StepState::Failed)
            && matches!(run.reason, Reason::Completed | Reason::Interrupted);
        if is_reworded || steps.in_tail(StepState::Unreadable).is_some() {
            return Some(Self::bare(Reason::Unknown));
        }
        Some(Self::of_run(run))
    }
}
