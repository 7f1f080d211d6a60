//! Lives too rare for the default number of cases. In each the reader returns at an awkward moment.

use agy_hookd::agy::codes::step_type;
use agy_hookd::agy::fake::Ending;
use agy_hookd::model::Reason::{self, *};

use super::checks::{Story, check_pairs, ends};
use super::daemon::Cause::{self, *};
use super::daemon::{Absence, run};
use super::life::{Clock, Happening, Life, TrueTurn};
use super::plan::{After, Finish, Middle, Opening, Past, Plan, Setting, TurnPlan};

/// How many things a look asks the machine before it opens a store, and until it has read one.
const BEFORE_STORE: usize = 3;
const AFTER_STORE: usize = 6;
const DENY: Finish = Finish::Agy(Ending::Deny { run: None });
const REPLY: Finish = Finish::Agy(Ending::Reply);
const CRASH: Finish = Finish::Crash {
    loses_writes: false,
};

fn turn(finish: Finish, lag_ms: i64, after: After) -> TurnPlan {
    TurnPlan {
        opening: Opening::Prompt,
        middle: Vec::new(),
        finish,
        ends_at_dialog: true,
        interjection: None,
        lag_ms,
        gap_ms: 150,
        after,
    }
}

fn life(turns: &[TurnPlan]) -> Life {
    life_in(Setting::Plain, true, turns)
}

fn life_in(setting: Setting, lists_statuses: bool, turns: &[TurnPlan]) -> Life {
    let plan = Plan {
        setting,
        past: Past::Nothing,
        lists_statuses,
        records_responses: false,
        is_full_size: false,
        turns: turns.to_vec(),
    };
    Life::of(&plan, 1, Clock::default())
}

fn reported(lives: &[Life], absences: &[Absence]) -> Vec<Reason> {
    let report = &run(lives, absences, Clock::default())[&lives[0].id];
    check_pairs(&Story(&lives[0], report, absences)).unwrap();
    ends(report).into_iter().map(|(_, reason)| reason).collect()
}

/// The reasons that are reported if the reader is away between the two times that `away` picks.
fn reasons(
    turns: &[TurnPlan],
    cause: Cause,
    away: impl Fn(&[TrueTurn]) -> (i64, i64),
) -> Vec<Reason> {
    let lives = [life(turns)];
    let (from, until) = away(&lives[0].truth);
    let absences = [Absence {
        from,
        length: until - from,
        cause,
    }];
    reported(&lives, &absences)
}

#[test]
fn a_turn_first_seen_at_its_very_end_takes_no_reason_from_what_follows() {
    let away = |truth: &[TrueTurn]| (100, truth[0].end - 1);
    let turns = [DENY, REPLY].map(|ending| turn(ending, 0, After::Nothing));
    assert_eq!(reasons(&turns, Stall, away), [Denied, Completed]);
    let with_execution = turn(
        Finish::Agy(Ending::Deny { run: Some(2) }),
        0,
        After::Nothing,
    );
    let before_execution = |truth: &[TrueTurn]| (100, truth[0].end - 2);
    assert_eq!(
        reasons(&[with_execution], Stall, before_execution),
        [Denied]
    );
    for after in [After::Rewind, After::ForeignIdle] {
        assert_eq!(reasons(&[turn(DENY, 0, after)], Restart, away), [Denied]);
    }
}

#[test]
fn a_turn_that_wakes_a_stale_row_keeps_the_steps_that_the_row_had_counted() {
    let turns = [
        turn(CRASH, 0, After::Nothing),
        turn(DENY, 300, After::Nothing),
    ];
    let away = |truth: &[TrueTurn]| (truth[0].end + 100, truth[1].start + 100);
    assert_eq!(reasons(&turns, Restart, away), [Exited, Denied]);
}

#[test]
fn a_crashed_turn_behind_a_finished_one_is_not_the_next_holders() {
    let turns = [REPLY, REPLY, CRASH, DENY].map(|ending| turn(ending, 0, After::Nothing));
    let away = |truth: &[TrueTurn]| (truth[0].end + 100, truth[3].start - 100);
    assert_eq!(
        reasons(&turns, Stall, away),
        [Completed, Completed, Exited, Denied]
    );
}

#[test]
fn the_next_holders_running_row_is_no_turn_of_the_last() {
    let turns = [turn(REPLY, 0, After::Exit), turn(DENY, 300, After::Nothing)];
    let away = |truth: &[TrueTurn]| (100, truth[1].start + 1);
    assert_eq!(reasons(&turns, Stall, away), [Completed, Denied]);
}

#[test]
fn the_execution_of_a_missed_turn_that_is_rewound_is_not_the_next_turns() {
    let turns = [
        turn(CRASH, 0, After::Nothing),
        TurnPlan {
            middle: vec![Middle::Command],
            ..turn(Finish::Agy(Ending::Error), 300, After::Rewind)
        },
        turn(Finish::Agy(Ending::Esc), 40, After::Nothing),
    ];
    let away = |truth: &[TrueTurn]| (truth[1].start - 100, truth[1].end);
    assert_eq!(reasons(&turns, Restart, away), [Exited, Error, Interrupted]);
}

#[test]
fn a_stall_inside_a_read_cuts_no_wait_short() {
    for (ending, reason) in [(REPLY, Completed), (Finish::Agy(Ending::Esc), Interrupted)] {
        let turns = [TurnPlan {
            middle: vec![Middle::ApprovedDialog { runs_ms: 600 }],
            ..turn(ending, 300, After::Nothing)
        }];
        let end = life(&turns).truth[0].end;
        // The row is IDLE at `end`. Just before the store catches up, a dismissed step is running.
        for files_read in (end..end + 3).chain(end + 290..end + 300) {
            for (cause, span) in [
                (StallInLook(1), (files_read - 300, files_read)),
                (StallInLook(AFTER_STORE), (files_read, files_read + 2000)),
            ] {
                assert_eq!(reasons(&turns, cause, |_| span), [reason], "{span:?}");
            }
        }
    }
}

#[test]
fn a_stall_between_the_rows_idle_and_the_failed_step_leaves_no_turn_open() {
    for words in ["The user said no", ""] {
        let turns = [turn(Finish::Reworded(words), 300, After::Nothing)];
        let end = life(&turns).truth[0].end;
        for from in (end..end + 300).step_by(50) {
            assert_eq!(reasons(&turns, Stall, |_| (from, from + 2000)), [Unknown]);
        }
    }
}

#[test]
fn with_no_lock_a_prompt_before_its_row_is_one_turn_after_a_restart() {
    let turns = [
        turn(Finish::Reworded("The user said no"), 0, After::Nothing),
        TurnPlan {
            opening: Opening::PromptBeforeRow,
            ..turn(REPLY, 0, After::Nothing)
        },
    ];
    let lives = [life_in(Setting::Lockless, true, &turns)];
    let absences = [Absence {
        from: lives[0].truth[0].end - 50,
        length: 60,
        cause: Restart,
    }];
    assert_eq!(reported(&lives, &absences), [Unknown, Completed]);
}

#[test]
fn an_idle_count_from_before_a_rewind_does_not_split_a_continued_turn() {
    let turns = [
        turn(DENY, 0, After::Nothing),
        turn(Finish::Agy(Ending::Error), 300, After::Rewind),
        TurnPlan {
            middle: vec![Middle::StopHookContinues],
            ..turn(CRASH, 0, After::Nothing)
        },
    ];
    let away = |truth: &[TrueTurn]| (truth[0].end + 20, truth[1].end);
    assert_eq!(reasons(&turns, Restart, away), [Denied, Error, Exited]);
}

#[test]
fn an_execution_from_before_a_rewind_does_not_complete_a_crashed_turn() {
    let turns = [
        TurnPlan {
            middle: vec![Middle::Command],
            ..turn(REPLY, 0, After::Rewind)
        },
        turn(CRASH, 0, After::Nothing),
        TurnPlan {
            ends_at_dialog: false,
            ..turn(CRASH, 0, After::Nothing)
        },
        turn(DENY, 0, After::Nothing),
    ];
    let away = |truth: &[TrueTurn]| (truth[2].end + 10, truth[3].start - 100);
    assert_eq!(
        reasons(&turns, Restart, away),
        [Completed, Exited, Exited, Denied]
    );
}

#[test]
fn a_prompt_during_a_dialog_begins_no_turn_at_the_first_read_of_a_store() {
    let turns = [TurnPlan {
        middle: vec![Middle::ApprovedDialog { runs_ms: 5 }],
        interjection: Some(step_type::PROMPT),
        ..turn(
            Finish::Agy(Ending::Deny { run: Some(2) }),
            0,
            After::Nothing,
        )
    }];
    let away = |truth: &[TrueTurn]| (50, truth[0].end - 55);
    assert_eq!(reasons(&turns, Stall, away), [Denied]);
}

#[test]
fn with_no_lock_a_dialog_that_is_read_under_the_last_turns_idle_is_in_one_turn() {
    let asks = TurnPlan {
        middle: vec![Middle::ApprovedDialog { runs_ms: 5 }],
        ..turn(REPLY, 0, After::Nothing)
    };
    let turns = [turn(REPLY, 0, After::Nothing), asks];
    let lives = [life_in(Setting::Lockless, false, &turns)];
    let absences = [Absence {
        from: lives[0].truth[1].start - 28,
        length: 92,
        cause: StallInLook(BEFORE_STORE),
    }];
    assert_eq!(reported(&lives, &absences), [Completed, Completed]);
}

#[test]
fn an_esc_on_the_first_prompt_is_that_turns_at_the_first_read_of_a_store() {
    let esc = TurnPlan {
        ends_at_dialog: false,
        ..turn(Finish::Agy(Ending::Esc), 0, After::Exit)
    };
    let turns = [esc, turn(REPLY, 0, After::Nothing)];
    let away = |truth: &[TrueTurn]| (6, truth[0].end - 1);
    assert_eq!(reasons(&turns, Restart, away), [Interrupted, Completed]);
}

#[test]
fn with_no_lock_a_dialog_that_is_read_under_another_agys_idle_is_in_one_turn() {
    let turns = [
        turn(REPLY, 0, After::Nothing),
        turn(DENY, 0, After::ForeignIdle),
        turn(DENY, 0, After::Nothing),
    ];
    let lives = [life_in(Setting::Lockless, false, &turns)];
    let absences = [Absence {
        from: lives[0].truth[2].start - 9,
        length: 73,
        cause: StallInLook(BEFORE_STORE),
    }];
    assert_eq!(reported(&lives, &absences), [Completed, Denied, Denied]);
}

#[test]
fn a_restart_just_after_a_rewind_tells_no_earlier_turn_again() {
    let mut turns = [
        turn(Finish::Agy(Ending::Esc), 0, After::Nothing),
        turn(DENY, 0, After::Rewind),
        turn(REPLY, 0, After::Nothing),
    ];
    turns[0].interjection = Some(step_type::PROMPT);
    let lives = [life_in(Setting::Lockless, true, &turns)];
    let is_rewind = |(_, it): &&(i64, Happening)| matches!(it, Happening::Erasing(..));
    let (rewind, _) = lives[0].timeline.iter().find(is_rewind).unwrap();
    let absences = [Absence {
        from: rewind + 1,
        length: 1,
        cause: Restart,
    }];
    assert_eq!(
        reported(&lives, &absences),
        [Interrupted, Denied, Completed]
    );
}

#[test]
fn a_turn_that_is_rewound_before_we_have_seen_a_step_of_it_ends() {
    for ending in [DENY, Finish::Agy(Ending::Esc)] {
        let turns = [
            turn(REPLY, 0, After::Nothing),
            turn(ending, 300, After::Rewind),
            turn(DENY, 0, After::Nothing),
        ];
        let lives = [life(&turns)];
        let rewound = &lives[0].truth[1];
        let absences = [Absence {
            from: rewound.start + 100,
            length: rewound.end + 330 - (rewound.start + 100),
            cause: Restart,
        }];
        assert_eq!(reported(&lives, &absences), [Completed, Unknown, Denied]);
    }
}

#[test]
fn a_system_message_that_the_row_counts_before_the_store_has_it_begins_a_turn() {
    let woken = TurnPlan {
        opening: Opening::Wake,
        ends_at_dialog: false,
        ..turn(Finish::Agy(Ending::Esc), 40, After::Rewind)
    };
    let turns = [turn(REPLY, 0, After::Nothing), woken];
    let away = |truth: &[TrueTurn]| (truth[1].start - 10, truth[1].end);
    assert_eq!(reasons(&turns, Restart, away), [Completed, Interrupted]);
}
