//! The fields of `turn_start` and `turn_end`.

use std::time::Duration;

use jiff::Timestamp;

use super::context::Context;
use super::outbox::Outbox;
use super::steps::{Boundary, TurnSteps};
use super::turn::{Phase, RowStop, Turn};
use crate::model::moment::between;
use crate::model::{Kind, Reason};
use crate::observation::{Call, Execution, Progress, Step, StepKind};

pub fn announce_start(turn: &Turn, steps: &TurnSteps, outbox: &mut Outbox) {
    let event = outbox.push(Kind::TurnStart, None);
    event.step_count = turn.steps_at_start();
    event.began = turn.since().map(|since| since.wall);
    let first_step = steps.first().and_then(|at| steps.step(at));
    event.catch_up.happened = first_step.and_then(|step| step.created);
}

pub fn announce_end(
    turn: &Turn,
    steps: &TurnSteps,
    reason: Reason,
    context: &Context,
    outbox: &mut Outbox,
) {
    let has_background_work = own_stop(turn, steps).is_some_and(|stop| stop.has_background_work());
    let execution = steps.final_execution().or(steps.early_esc());
    let execution = execution.filter(|execution| execution.reason == reason);
    let plan = plan_for_review(steps).filter(|_| reason == Reason::Completed);
    let call = subject(steps, reason, execution, plan);
    let opener = turn.seen().opener().map(|opener| opener.step);
    let first_step = opener.or(steps.first()).unwrap_or(steps.end());
    let final_executions = usize::from(steps.final_execution().is_some());

    let event = outbox.push(Kind::TurnEnd, Some(reason));
    event.step_count = progress_at_end(turn, steps).steps;
    event.duration = duration(turn, steps, reason, context);
    event.background = Some(has_background_work && reason != Reason::Exited);
    event.needs_review = Some(plan.is_some());
    event.tool = call.tool;
    event.detail = call.detail;
    event.catch_up.happened = ended_at(turn, steps);
    event.record.code = execution.map(|execution| execution.code);
    event.record.steps = first_step..steps.end();
    event.record.continuations = steps.executions().len() - final_executions;
}

/// By agy's own times.
pub fn ended_at(turn: &Turn, steps: &TurnSteps) -> Option<Timestamp> {
    let row_time = own_stop(turn, steps).and_then(|stop| stop.progress().modified);
    steps.time().or(row_time)
}

/// Where a turn has left the row, or would have if we had seen it end.
pub fn progress_at_end(turn: &Turn, steps: &TurnSteps) -> Progress {
    let highest = turn.highest();
    match own_stop(turn, steps) {
        Some(stop) => highest.highest(stop.progress()),
        None if steps.is_followed() && highest.steps.is_some() => Progress {
            steps: Some(steps.end()),
            ..highest
        },
        None => highest,
    }
}

/// The row's stop, unless the store shows that it is a later turn's.
fn own_stop(turn: &Turn, steps: &TurnSteps) -> Option<RowStop> {
    let stop = turn.stop()?;
    match steps.boundary() {
        None | Some(Boundary::Row) => Some(stop),
        Some(_) if stop.progress().steps == Some(steps.end()) => Some(stop),
        Some(_) => None,
    }
}

fn plan_for_review<'a>(steps: &TurnSteps<'a>) -> Option<&'a Step> {
    let last_call = steps.all().iter().rfind(|step| step.call.tool.is_some())?;
    last_call.needs_review.then_some(last_call)
}

/// The `tool` and `detail` of an end.
fn subject(
    steps: &TurnSteps,
    reason: Reason,
    execution: Option<&Execution>,
    plan: Option<&Step>,
) -> Call {
    let detail_only = |detail| Call { tool: None, detail };
    match reason {
        Reason::Denied => {
            let logged = steps.logged_deny().map(|deny| &deny.call);
            steps.denied().or(logged).cloned().unwrap_or_default()
        }
        Reason::Unknown => {
            let call = steps.self_cancelled().map(|step| &step.call);
            call.cloned().unwrap_or_default()
        }
        Reason::Error => detail_only(execution.and_then(|execution| execution.error.clone())),
        _ => detail_only(plan.and_then(|plan| plan.call.detail.clone())),
    }
}

/// By our own clock if we saw both ends of the turn, and otherwise by agy's times.
fn duration(turn: &Turn, steps: &TurnSteps, reason: Reason, context: &Context) -> Option<Duration> {
    let sure_stop = own_stop(turn, steps).filter(|_| matches!(turn.phase(), Phase::Stopped(_)));
    let was_watching = context.is_live() && !context.is_late(steps.time());
    let saw_end = was_watching && (sure_stop.is_some() || !steps.is_followed());
    let noticed_end = match sure_stop {
        Some(stop) if saw_end => stop.at(),
        _ => context.last_alive(steps.time()),
    };
    let by_our_clock = turn
        .since()
        .map(|since| noticed_end.steady.since(since.steady));
    if saw_end && by_our_clock.is_some() {
        return by_our_clock;
    }

    let opened = turn.seen().opener().and_then(|opener| opener.created);
    let start = opened.or(turn.since().map(|since| since.wall));
    let row_time = sure_stop.and_then(|stop| stop.progress().modified);
    let end = match steps.last() {
        _ if reason == Reason::Exited => Some(noticed_end.wall),
        Some(last) if last.kind == StepKind::Reply => last.time(),
        Some(last) if last.kind == StepKind::Tool && last.changed.is_some() => last.changed,
        _ => row_time.or(steps.time()),
    };
    between(start, end).or(by_our_clock)
}
