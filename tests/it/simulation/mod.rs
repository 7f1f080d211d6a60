//! Random lives of several agy, written to real files and read by the daemon's own reader.
//!
//! A life is planned as timed writes together with the truth. The reader is at times stalled, so
//! that reads merge, and at times restarted from what it saved. Only the clock and the locks are
//! false. `played` takes the same lives through the real binary.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` vary it. `FULL_SIZE=1` makes every case, not one in
//! eight, write as much as the engine.

mod checks;
mod daemon;
mod life;
mod machine;
mod plan;
mod played;
mod rare;

use std::cell::Cell;

use agy_hookd::model::Kind;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use crate::snapshots::seeded;
use checks::*;
use daemon::{Absence, Cause, run};
use life::{Clock, Life};
use plan::{Plan, Setting, any_plan, plan_for_absences, recorded_plan};

const CASES: u32 = 60;

fn lives(plans: &[Plan], clock: Clock) -> Vec<Life> {
    let life = |(nth, plan)| Life::of(plan, nth, clock);
    (1..).zip(plans).map(life).collect()
}

/// Plays the lives, and checks what was made of each.
fn check(
    lives: &[Life],
    absences: &[Absence],
    clock: Clock,
    check: impl Fn(&Story) -> Result<(), TestCaseError>,
) -> Result<(), TestCaseError> {
    let mut reports = run(lives, absences, clock);
    for life in lives {
        let report = reports.remove(&life.id).unwrap_or_default();
        check(&Story(life, &report, absences))?;
    }
    Ok(())
}

fn clock() -> impl Strategy<Value = Clock> {
    const HOUR: i64 = 3_600_000;
    let steps = select(vec![0, 0, -30_000, -2 * HOUR, 6000, 2 * HOUR]);
    (1..20_000_i64, steps).prop_map(|(step_at, step_ms)| Clock { step_at, step_ms })
}

/// They begin once the daemon has had its first look.
fn absences() -> impl Strategy<Value = Vec<Absence>> {
    let cause = prop_oneof![
        Just(Cause::Restart),
        Just(Cause::Stall),
        (0..12_usize).prop_map(Cause::StallInLook)
    ];
    let length = prop_oneof![1..100_i64, 1..400_i64, 1..4000_i64];
    vec(
        (
            prop_oneof![3 => 1..2500_i64, 1 => 2500..9000_i64],
            length,
            cause,
        ),
        1..8,
    )
    .prop_map(|spans| {
        let mut until = 5;
        let next = |(pause, length, cause)| {
            until += pause + length;
            Absence {
                from: until - length,
                length,
                cause,
            }
        };
        spans.into_iter().map(next).collect()
    })
}

/// For a property that checks only some turns, and returns how many. It fails if those are too few.
fn check_enough<S: Strategy>(
    strategy: S,
    one_in: usize,
    property: impl Fn(S::Value, &dyn Fn(&Life, usize)) -> Result<(), TestCaseError>,
) {
    let (all, checked) = (Cell::new(0), Cell::new(0));
    let count = |life: &Life, turns| {
        all.set(all.get() + life.truth.len());
        checked.set(checked.get() + turns);
    };
    let result = TestRunner::new(seeded(CASES)).run(&strategy, |case| property(case, &count));
    result.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(
        checked.get() * one_in > all.get(),
        "only {checked:?} of {all:?} turns were checked"
    );
}

proptest! {
    #![proptest_config(seeded(CASES))]

    /// So whatever the texts say, no turn stays open for over 2 s once its agy is at rest.
    #[test]
    fn a_reader_that_keeps_up_reports_exactly_the_truth(plans in vec(any_plan(), 1..3), clock in clock()) {
        check(&lives(&plans, clock), &[], clock, |story| {
            let Story(life, report, _) = story;
            check_all_is_told(story)?;
            check_clear_turns(story)?;
            if matches!(life.plan.setting, Setting::Plain | Setting::NoStore) {
                let closes = report.events.iter().filter(|(_, it)| it.kind == Kind::ConversationClose);
                prop_assert_eq!(&Vec::from_iter(closes.filter_map(|(_, it)| it.reason)), &life.closes, "{}", story);
            }
            Ok(())
        })?;
    }

    #[test]
    fn where_the_files_keep_the_truth_no_stall_or_restart_loses_any_of_it(plan in recorded_plan(), absences in absences(), mut clock in clock()) {
        let plans = [plan];
        if hides_a_step_of_the_clock(&lives(&plans, clock)[0], &absences, clock) {
            clock = Clock::default();
        }
        check(&lives(&plans, clock), &absences, clock, check_all_is_told)?;
    }
}

#[test]
fn elsewhere_an_absence_loses_only_the_turns_that_the_limits_name() {
    check_enough(
        (vec(plan_for_absences(), 1..3), absences()),
        2,
        |(plans, mut absences), count| {
            let lives = lives(&plans, Clock::default());
            absences.retain(|absence| !lives.iter().any(|life| absence.hides_an_erasure(life)));
            check(&lives, &absences, Clock::default(), |story| {
                let Story(life, ..) = story;
                let is_excused = |nth| can_be_lost(life, &absences, nth);
                count(
                    life,
                    (0..life.truth.len())
                        .filter(|&nth| !is_excused(nth))
                        .count(),
                );
                check_all_is_told_but(story, is_excused)?;
                check_clear_turns(story).map(drop)
            })
        },
    );
}

#[test]
fn an_absence_that_hides_a_rewind_or_a_foreign_write_leaves_pairs_whole_and_later_turns_right() {
    check_enough(
        (plan_for_absences(), absences()),
        5,
        |(plan, absences), count| {
            check(
                &lives(&[plan], Clock::default()),
                &absences,
                Clock::default(),
                |story| {
                    check_pairs(story)?;
                    check_no_dialog_is_made_up(story)?;
                    count(story.0, check_clear_turns(story)?);
                    Ok(())
                },
            )
        },
    );
}
