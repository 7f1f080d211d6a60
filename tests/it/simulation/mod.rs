//! Random lives of several agy, in virtual time, against the tracker and the real reader of stores.
//!
//! A life is planned as timed writes together with the truth. The reader is at times stalled, so
//! that reads merge, and at times restarted from what it saved.

mod life;
mod rare;
mod reader;

use agy_hookd::event::{Event, Kind, Reason};
use proptest::prelude::*;

use crate::snapshots::seeded;
use life::{Life, TrueTurn, TurnPlan, turn_plan};
use reader::{Absence, Cause, run};

fn ends(report: &[(i64, Event)]) -> impl Iterator<Item = (i64, Reason)> {
    report
        .iter()
        .filter(|(_, event)| event.kind == Kind::TurnEnd)
        .map(|(at, event)| (*at, event.reason.unwrap()))
}

/// Pairs balance and nest. After a restart, a pair that opened meanwhile has only its closing event.
fn check_pairs(report: &[(i64, Event)], restarted: bool) -> Result<(), TestCaseError> {
    let mut open = Vec::new();
    for (_, event) in report {
        let (depth, opens) = match event.kind {
            Kind::ConversationOpen | Kind::ConversationClose => {
                (0, event.kind == Kind::ConversationOpen)
            }
            Kind::TurnStart | Kind::TurnEnd => (1, event.kind == Kind::TurnStart),
            Kind::Waiting | Kind::Answered => (2, event.kind == Kind::Waiting),
        };
        if opens {
            prop_assert!(open.last() < Some(&depth), "{} inside {open:?}", event.kind);
            open.push(depth);
        } else if open.pop_if(|last| *last == depth).is_none() {
            prop_assert!(
                restarted && open.last() < Some(&depth),
                "{} inside {open:?}",
                event.kind
            );
        }
    }
    prop_assert!(open.is_empty());
    Ok(())
}

fn check_answers(life: &Life, report: &[(i64, Event)]) -> Result<(), TestCaseError> {
    let mut asked = Vec::new();
    for (_, event) in report {
        let line = event.detail.clone().unwrap_or_default();
        if event.kind == Kind::Waiting {
            prop_assert!(!asked.contains(&line), "{line} fired twice");
            asked.push(line);
        } else if event.kind == Kind::Answered {
            prop_assert_eq!(event.reason.as_ref(), life.answers.get(&line), "{}", line);
        }
    }
    Ok(())
}

fn story(life: &Life, report: &[(i64, Event)]) -> String {
    let events: Vec<_> = report
        .iter()
        .map(|(at, event)| {
            format!(
                "{at} {} {}",
                event.kind,
                event.reason.map_or("", Reason::name)
            )
        })
        .collect();
    format!("{:?}\n{events:?}", life.truth)
}

fn lives() -> impl Strategy<Value = Vec<Vec<TurnPlan>>> {
    prop::collection::vec(prop::collection::vec(turn_plan(), 1..7), 1..4)
}

fn cause() -> impl Strategy<Value = Cause> {
    use Cause::*;
    let stall = prop::sample::select(vec![
        Stall,
        StallBeforeFiles,
        StallBetweenFiles,
        StallAfterFiles,
    ]);
    prop_oneof![1 => Just(Restart), 2 => stall]
}

fn plan(plans: &[Vec<TurnPlan>]) -> Vec<Life> {
    (1..)
        .zip(plans)
        .map(|(nth, turns)| Life::plan(turns, nth * 100))
        .collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_reader_that_keeps_up_reports_exactly_the_truth(plans in lives(), clock_jump_at in 0..20_000_i64) {
        let lives = plan(&plans);
        for (life, report) in lives.iter().zip(run(&lives, &[], clock_jump_at)) {
            check_pairs(&report, false)?;
            check_answers(life, &report)?;
            prop_assert!(ends(&report).map(|(_, reason)| reason).eq(life.truth.iter().map(|turn| turn.reason)), "{}", story(life, &report));
            prop_assert!(ends(&report).zip(&life.truth).all(|((at, _), turn)| at > turn.start && at <= turn.end + 1000), "{}", story(life, &report));
            prop_assert_eq!(report.iter().filter(|(_, event)| event.kind == Kind::Waiting).count(), life.answers.len());
        }
    }

    #[test]
    fn a_reader_that_stalls_and_restarts_may_miss_a_turn_and_never_misnames_or_doubles_one(
        plans in lives(),
        absences in prop::collection::vec((1..2500_i64, prop_oneof![1..100_i64, 1..400_i64, 1..4000_i64], cause()), 1..8),
    ) {
        let lives = plan(&plans);
        let mut from = 0;
        let mut absences: Vec<_> = absences.into_iter().map(|(pause, length, cause)| {
            from += pause + length;
            Absence { from: from - length, length, cause }
        }).collect();
        absences.retain(|absence| lives.iter().all(|life| absence.hides_nothing_delicate(life)));
        check_despite(&lives, &absences)?;
    }
}

fn check_despite(lives: &[Life], absences: &[Absence]) -> Result<(), TestCaseError> {
    for (life, report) in lives.iter().zip(run(lives, absences, i64::MAX)) {
        let story = format!("{}\n{absences:?}", story(life, &report));
        check_pairs(
            &report,
            absences
                .iter()
                .any(|absence| absence.cause == Cause::Restart),
        )
        .map_err(|error| TestCaseError::fail(format!("{error}: {story}")))?;
        check_answers(life, &report)
            .map_err(|error| TestCaseError::fail(format!("{error}: {story}")))?;
        // Each end is that of a later true turn than the one before, and comes after it.
        let mut truth = life.truth.iter();
        for (at, reason) in ends(&report) {
            let fits = |turn: &TrueTurn| {
                turn.end <= at + 5 && (reason == turn.reason || reason == Reason::Unknown)
            };
            prop_assert!(truth.any(fits), "{reason} at {at} in {story}");
        }
        let is_clear = |turn: &&TrueTurn| {
            absences.iter().all(|absence| {
                absence.until() + 1000 < turn.start || turn.end + 1000 < absence.from
            })
        };
        for turn in life.truth.iter().filter(is_clear) {
            prop_assert!(
                ends(&report).any(|(at, reason)| reason == turn.reason
                    && (turn.start..=turn.end + 1000).contains(&at)),
                "{turn:?} in {story}"
            );
        }
    }
    Ok(())
}
