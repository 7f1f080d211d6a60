//! The fields of `turn_start` and `turn_end`.

use super::context::Context;
use super::observation::{Call, Execution, Progress, StepKind};
use super::outbox::Outbox;
use super::steps::TurnSteps;
use super::turn::{Stop, Turn};
use super::window::Window;
use crate::model::moment::Moment;
use crate::model::{Kind, Reason};

/// A turn that was under way at our first start has none.
pub fn announce_start(turn: &Turn, steps: &TurnSteps, context: &Context, outbox: &mut Outbox) {
    let is_news = steps.first().is_some_and(|it| !context.is_told(it.at));
    if context.is_first_start() && !is_news {
        return;
    }
    let began = turn.since.unwrap_or_else(|| context.date(None));
    let event = outbox.push(Kind::TurnStart, None, began);
    event.step_count = turn.steps_at_start;
    event.began = turn.since.map(|since| since.wall);
}

/// `window` has what is known of the steps before `steps`. Returns when the turn ended.
pub fn announce_end(
    turn: &Turn,
    (window, steps): (Option<&Window>, &TurnSteps),
    reason: Reason,
    context: &Context,
    outbox: &mut Outbox,
) -> Moment {
    let has_background_work = own_stop(turn, steps).is_some_and(|stop| stop.has_background_work);
    let execution = steps.final_execution().or(steps.early_esc());
    let execution = execution.filter(|execution| execution.reason == reason);
    let call = subject(steps, reason, execution);
    let ended = ended_at(turn, steps, reason, context);

    let event = outbox.push(Kind::TurnEnd, Some(reason), ended);
    event.step_count = progress_at_end(turn, steps).steps;
    event.duration = turn.since.map(|since| ended.steady.since(since.steady));
    event.background = Some(has_background_work && reason != Reason::Exited);
    event.needs_review = Some(false);
    event.tool = call.tool;
    event.detail = call.detail;
    event.record.code = execution.map(|execution| execution.code);
    event.record.steps = steps.first().map_or(steps.end(), |first| first.at)..steps.end();
    if let Some(window) = window.filter(|_| steps.is_read()) {
        event.record.continuations = window.continuations(steps);
        let totals = window.totals(steps);
        totals.fill_in(event);
        if reason == Reason::Completed {
            totals.fill_in_review(event);
        }
    }
    ended
}

/// By agy's time for the last step, if that step came to its end with the turn. Never after we saw
/// the row stop, so that a wait for the store does not count.
fn ended_at(turn: &Turn, steps: &TurnSteps, reason: Reason, context: &Context) -> Moment {
    let stop = own_stop(turn, steps).filter(|_| turn.has_surely_stopped(steps));
    let row_time = stop.and_then(|stop| stop.progress.modified);
    let ended = match steps.last() {
        _ if reason == Reason::Exited => context.date_after(steps.time()),
        Some(last) if last.kind == StepKind::Reply => context.date(last.time()),
        Some(last) if last.kind == StepKind::Tool && last.changed.is_some() => {
            context.date(last.changed)
        }
        Some(last) if !context.is_told(last.at) => context.date(row_time.or(last.time())),
        _ => context.date_after(row_time.or(steps.time())),
    };
    let stopped = stop.map(|stop| stop.at);
    stopped
        .filter(|at| at.steady < ended.steady)
        .unwrap_or(ended)
}

/// Where a turn has left the row, or would have if we had seen it end.
pub fn progress_at_end(turn: &Turn, steps: &TurnSteps) -> Progress {
    let highest = turn.highest;
    match own_stop(turn, steps) {
        Some(stop) => highest.highest(stop.progress),
        None if steps.is_followed() && highest.steps.is_some() => Progress {
            steps: Some(steps.end()),
            ..highest
        },
        None => highest,
    }
}

/// The row's stop, unless the store shows that it is a later turn's.
fn own_stop(turn: &Turn, steps: &TurnSteps) -> Option<Stop> {
    let is_own = |stop: &Stop| !steps.is_followed() || stop.progress.steps == Some(steps.end());
    turn.stop().filter(is_own)
}

/// The `tool` and `detail` of an end.
fn subject(steps: &TurnSteps, reason: Reason, execution: Option<&Execution>) -> Call {
    match reason {
        Reason::Denied => {
            let logged = steps.logged_deny().map(|deny| &deny.call);
            steps.denied().or(logged).cloned().unwrap_or_default()
        }
        Reason::Unknown => {
            let call = steps.self_cancelled().map(|step| &step.call);
            call.cloned().unwrap_or_default()
        }
        Reason::Error => Call {
            tool: None,
            detail: execution.and_then(|execution| execution.error.clone()),
        },
        _ => Call::default(),
    }
}
