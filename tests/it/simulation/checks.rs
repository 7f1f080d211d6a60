//! What must hold of the events that a life has given.

use std::fmt;

use agy_hookd::model::{Kind, Reason};
use proptest::prelude::*;

use super::life::{Life, TrueTurn};
use super::plan::Setting;
use super::reader::{Absence, Report, run};

pub fn ends(report: &Report) -> impl Iterator<Item = (i64, Reason)> {
    report
        .events
        .iter()
        .filter(|(_, event)| event.kind == Kind::TurnEnd)
        .map(|(at, event)| (*at, event.reason.unwrap()))
}

pub fn answers(report: &Report) -> Vec<(String, Reason)> {
    let answered = report
        .events
        .iter()
        .filter(|(_, event)| event.kind == Kind::Answered);
    answered
        .map(|(_, event)| {
            (
                event.detail.clone().unwrap_or_default(),
                event.reason.unwrap(),
            )
        })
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
            if let Some(view) = seen.store.view() {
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
pub fn check_pairs(report: &Report, story: &Story) -> Result<(), TestCaseError> {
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

/// A turn that no absence comes near ends in time, with its true reason.
pub fn check_clear_turns(
    life: &Life,
    report: &Report,
    absences: &[Absence],
    story: &Story,
) -> Result<(), TestCaseError> {
    let is_clear = |turn: &&TrueTurn| {
        absences
            .iter()
            .all(|absence| absence.until() + 1500 < turn.start || turn.end + 2000 < absence.from)
    };
    // With no lock, an old row hides a turn until the row runs again. If no step comes of that, it is
    // taken for the hidden turn's running: `docs/agy.md` lists this among the limits.
    let follows_hidden_turn = |turn: &TrueTurn| {
        let last = life.truth.iter().rfind(|last| last.start < turn.start);
        let last_start = last.map_or(turn.start, |last| last.start);
        let hides_it = |absence: &Absence| {
            (last_start..turn.start).contains(&absence.until()) && absence.hides_an_erasure(life)
        };
        life.setting == Setting::Lockless && absences.iter().any(hides_it)
    };
    for turn in life.truth.iter().filter(is_clear) {
        if !turn.has_steps && follows_hidden_turn(turn) {
            continue;
        }
        prop_assert!(
            ends(report).any(|(at, reason)| reason == turn.reason
                && (turn.start..=turn.end + 2000).contains(&at)),
            "{turn:?} in {story}"
        );
    }
    Ok(())
}

pub fn check_despite(lives: &[Life], absences: &[Absence]) -> Result<(), TestCaseError> {
    for (life, report) in lives.iter().zip(run(lives, absences, i64::MAX)) {
        let story = Story(life, &report, absences);
        check_pairs(&report, &story)?;
        // Each answer and each end is that of a later true one than the one before.
        let mut truth = life.answers.iter();
        for (line, reason) in answers(&report) {
            prop_assert!(
                truth.any(|(asked, answer)| *asked == line
                    && [*answer, Reason::Unknown].contains(&reason)),
                "{line} {reason} in {story}"
            );
        }
        let mut truth = life.truth.iter();
        for (at, reason) in ends(&report) {
            prop_assert!(
                truth
                    .any(|turn| turn.end <= at + 5
                        && [turn.reason, Reason::Unknown].contains(&reason)),
                "{reason} at {at} in {story}"
            );
        }
        check_clear_turns(life, &report, absences, &story)?;
    }
    Ok(())
}
