//! What must hold of the events that a life has given.

use std::fmt;

use agy_hookd::model::{Kind, Reason};
use proptest::prelude::*;

use super::daemon::{Absence, Report};
use super::life::{Clock, Happening, Life, TrueTurn};
use super::plan::{Finish, Opening, Setting};

pub fn ends(report: &Report) -> Vec<(i64, Reason)> {
    let ends = report
        .events
        .iter()
        .filter(|(_, it)| it.kind == Kind::TurnEnd);
    ends.map(|(at, event)| (*at, event.reason.unwrap()))
        .collect()
}

fn answers(report: &Report) -> Vec<(String, Reason)> {
    let answered = report
        .events
        .iter()
        .filter(|(_, it)| it.kind == Kind::Answered);
    answered
        .map(|(_, it)| (it.detail.clone().unwrap_or_default(), it.reason.unwrap()))
        .collect()
}

/// All that a failure needs to be understood. It is formatted only then.
pub struct Story<'a>(pub &'a Life, pub &'a Report, pub &'a [Absence]);

impl fmt::Display for Story<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self(life, report, absences) = self;
        writeln!(out, "\n{:?}\n{absences:?}", life.truth)?;
        for (at, seen, whys) in &report.reads {
            let row = seen.row.found().map(|row| (row.status, row.progress.steps));
            write!(
                out,
                "{at} {:?} {row:?}",
                seen.lock.holder().map(|holder| holder.pid)
            )?;
            write!(out, " {:?}", seen.mode)?;
            if let Some(view) = seen.store.view() {
                write!(out, " news from {}", view.news)?;
                for step in &view.steps {
                    write!(out, " {}:{:?}:{:?}", step.at, step.kind, step.state)?;
                }
                for run in &view.executions {
                    write!(out, " {} at {}", run.reason, run.last_step)?;
                }
            }
            writeln!(out, " {whys:?}")?;
        }
        for (at, event) in &report.events {
            write!(out, "{at} {}, ", event.name())?;
        }
        Ok(())
    }
}

/// Pairs balance and nest, over restarts too.
pub fn check_pairs(story: &Story) -> Result<(), TestCaseError> {
    let Story(_, report, _) = story;
    let mut open = Vec::new();
    for (_, event) in &report.events {
        let depth = event.kind.depth();
        if event.kind.closes() {
            prop_assert!(open.pop() == Some(depth), "{} in {story}", event.kind);
        } else {
            prop_assert!(open.last() < Some(&depth), "{} in {story}", event.kind);
            open.push(depth);
        }
    }
    prop_assert!(open.is_empty(), "{story}");
    Ok(())
}

/// Each turn and each dialog is told once, with its true reason.
pub fn check_all_is_told(story: &Story) -> Result<(), TestCaseError> {
    check_all_is_told_but(story, |_| false)
}

/// The same, but a turn that is `excused` may be missing or `unknown`, and so may its dialogs.
pub fn check_all_is_told_but(
    story: &Story,
    excused: impl Fn(usize) -> bool,
) -> Result<(), TestCaseError> {
    let Story(life, report, _) = story;
    check_pairs(story)?;
    let truth = Vec::from_iter(
        (0..)
            .zip(&life.truth)
            .map(|(nth, turn)| (turn, excused(nth))),
    );
    let is_end_of = |(at, reason): &(i64, Reason), turn: &&TrueTurn, is_excused| {
        turn.end <= at + 5 && (*reason == turn.reason || (is_excused && *reason == Reason::Unknown))
    };
    prop_assert!(
        aligns(&ends(report), &truth, &is_end_of),
        "the ends in {story}"
    );
    if life.plan.setting == Setting::NoStore {
        return Ok(());
    }
    let truth = Vec::from_iter(life.answers.iter().map(|it| (it, excused(it.2))));
    let is_answer =
        |(line, reason): &(String, Reason), it: &&(String, Reason, usize), is_excused| {
            *line == it.0 && (*reason == it.1 || (is_excused && *reason == Reason::Unknown))
        };
    prop_assert!(
        aligns(&answers(report), &truth, &is_answer),
        "{:?} in {story}",
        life.answers
    );
    Ok(())
}

/// Whether each that is told fits a true one, in order, and only excused ones are left out.
fn aligns<A, B>(told: &[A], truth: &[(B, bool)], fits: &impl Fn(&A, &B, bool) -> bool) -> bool {
    let Some(((first, is_excused), later)) = truth.split_first() else {
        return told.is_empty();
    };
    let fits_first = told.first().is_some_and(|it| fits(it, first, *is_excused));
    (fits_first && aligns(&told[1..], later, fits)) || (*is_excused && aligns(told, later, fits))
}

fn is_near(absences: &[Absence], turn: &TrueTurn) -> bool {
    let is_clear = |it: &Absence| it.until() + 1500 < turn.start || turn.end + 2000 < it.from;
    !absences.iter().all(is_clear)
}

/// Whether a turn is one of those that `docs/agy.md` says an absence can lose.
pub fn can_be_lost(life: &Life, absences: &[Absence], nth: usize) -> bool {
    let (plan, turn, next) = (
        &life.plan,
        &life.plan.turns[nth],
        life.plan.turns.get(nth + 1),
    );
    let is_woken_at_once = next.is_some_and(|it| it.opening == Opening::Wake) && turn.gap_ms < 1000;
    let is_lone_message =
        turn.opening == Opening::Wake && matches!(turn.finish, Finish::Crash { .. });
    let has_no_trace = is_lone_message
        || plan.setting == Setting::NoStore
        || turn.finish == Finish::EscBeforePrompt;
    (has_no_trace || is_woken_at_once || !plan.lists_statuses)
        && is_near(absences, &life.truth[nth])
}

/// Whether the clock is stepped while the daemon is away from a conversation that has just been
/// opened. `docs/agy.md` lists that among the limits: its times then no longer fit those of its
/// store's file and of its process.
pub fn hides_a_step_of_the_clock(life: &Life, absences: &[Absence], clock: Clock) -> bool {
    let is_away = |time| {
        absences
            .iter()
            .any(|it| (it.from - 20..=it.until() + 20).contains(&time))
    };
    life.timeline.iter().any(|(at, happening)| {
        let is_unread = |time: i64| time < at + 1000 || is_away(time);
        matches!(happening, Happening::Arrives { .. })
            && (at - 1000..clock.step_at).all(is_unread)
            && *at - 1000 <= clock.step_at
    })
}

/// A turn that no absence comes near ends in time, with its true reason. Returns how many there are.
pub fn check_clear_turns(story: &Story) -> Result<usize, TestCaseError> {
    let Story(life, report, absences) = story;
    let clear = Vec::from_iter(life.truth.iter().filter(|turn| !is_near(absences, turn)));
    for turn in &clear {
        let is_its_end = |&(at, reason): &(i64, Reason)| {
            reason == turn.reason && (turn.start..=turn.end + 2000).contains(&at)
        };
        prop_assert!(ends(report).iter().any(is_its_end), "{turn:?} in {story}");
    }
    Ok(clear.len())
}

/// No dialog is told twice, and none of another conversation's.
pub fn check_no_dialog_is_made_up(story: &Story) -> Result<(), TestCaseError> {
    let Story(life, report, _) = story;
    let mut truth = life.answers.iter();
    // One whose step was rewound during a restart no longer has its command.
    for (line, _) in answers(report).into_iter().filter(|it| !it.0.is_empty()) {
        prop_assert!(truth.any(|it| it.0 == line), "{line} in {story}");
    }
    Ok(())
}
