//! Random lives of several agy, against the tracker and the real reader of stores.
//!
//! A life is planned as timed writes together with the truth. The reader is at times stalled, so
//! that reads merge, and at times restarted from what it saved. All is in virtual time, except in
//! `played`, which takes the same lives through the real binary.

mod checks;
mod database;
mod life;
mod plan;
mod played;
mod rare;
mod reader;

use agy_hookd::model::{Kind, Reason};
use proptest::prelude::*;

use crate::snapshots::seeded;
use checks::{Story, answers, check_despite, check_pairs, ends};
use life::Life;
use plan::{Plan, Setting, any_plan, plan_for_absences, recorded_plan};
use reader::{Absence, Cause, run};

fn lives(plans: &[Plan]) -> Vec<Life> {
    (1..)
        .zip(plans)
        .map(|(nth, plan)| Life::of(plan, nth * 100))
        .collect()
}

fn absences() -> impl Strategy<Value = Vec<Absence>> {
    use Cause::*;
    let cause = prop::sample::select(vec![
        Restart,
        Restart,
        Stall,
        StallBeforeFiles,
        StallBetweenFiles,
        StallAfterFiles,
    ]);
    prop::collection::vec(
        (
            1..2500_i64,
            prop_oneof![1..100_i64, 1..400_i64, 1..4000_i64],
            cause,
        ),
        1..8,
    )
    .prop_map(|spans| {
        let mut until = 0;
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

proptest! {
    #![proptest_config(seeded(300))]

    /// So whatever the texts say, no turn stays open for over 2 s once its agy is at rest.
    #[test]
    fn a_reader_that_keeps_up_reports_exactly_the_truth(plans in prop::collection::vec(any_plan(), 1..3), clock_jump_at in 0..60_000_i64) {
        let lives = lives(&plans);
        for (life, report) in lives.iter().zip(run(&lives, &[], clock_jump_at)) {
            let story = Story(life, &report, &[]);
            check_pairs(&report, &story)?;
            prop_assert!(ends(&report).map(|(_, reason)| reason).eq(life.truth.iter().map(|turn| turn.reason)), "{story}");
            prop_assert!(ends(&report).zip(&life.truth).all(|((at, _), turn)| at > turn.start && at <= turn.end + 2000), "{story}");
            if life.setting != Setting::NoStore {
                prop_assert_eq!(&answers(&report), &life.answers, "{}", story);
            }
            if matches!(life.setting, Setting::Plain | Setting::NoStore) {
                let closes: Vec<Reason> = report.events.iter().filter(|(_, event)| event.kind == Kind::ConversationClose).filter_map(|(_, event)| event.reason).collect();
                prop_assert_eq!(&closes, &life.closes, "{}", story);
            }
        }
    }

    #[test]
    fn where_the_files_keep_the_truth_no_stall_or_restart_loses_any_of_it(plan in recorded_plan(), mut absences in absences(), has_small_pages: bool) {
        let mut lives = lives(&[plan]);
        lives[0].has_small_pages = has_small_pages;
        // A new row that is first seen at rest is like a fork's.
        absences.retain(|absence| absence.from > lives[0].truth[0].start + 2);
        let (life, report) = (&lives[0], &run(&lives, &absences, i64::MAX)[0]);
        let story = Story(life, report, &absences);
        check_pairs(report, &story)?;
        prop_assert!(ends(report).map(|(_, reason)| reason).eq(life.truth.iter().map(|turn| turn.reason)), "{story}");
        prop_assert_eq!(&answers(report), &life.answers, "{}", story);
    }

    #[test]
    fn elsewhere_an_absence_may_lose_a_turn_and_never_misnames_or_doubles_one(plans in prop::collection::vec(plan_for_absences(), 1..3), mut absences in absences()) {
        let lives = lives(&plans);
        absences.retain(|absence| !lives.iter().any(|life| absence.hides_an_erasure(life)));
        check_despite(&lives, &absences)?;
    }

    #[test]
    fn an_absence_that_hides_a_rewind_or_a_foreign_write_leaves_pairs_whole_and_later_turns_right(plan in plan_for_absences(), absences in absences()) {
        let lives = lives(&[plan]);
        let (life, report) = (&lives[0], &run(&lives, &absences, i64::MAX)[0]);
        let story = Story(life, report, &absences);
        check_pairs(report, &story)?;
        checks::check_clear_turns(life, report, &absences, &story)?;
    }
}
