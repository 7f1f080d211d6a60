//! Lives too rare for the default number of cases. In each the reader returns at an awkward moment.

use agy_hookd::agy::codes::step_type;
use agy_hookd::fake_agy::Ending;
use agy_hookd::model::Reason::{self, *};

use super::checks::{check_despite, ends};
use super::life::{Happening, Life, TrueTurn};
use super::plan::{After, Finish, Middle, Opening, Plan, Setting, TurnPlan};
use super::reader::Cause::{self, *};
use super::reader::{Absence, run};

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
        lists_statuses,
        turns: turns.to_vec(),
    };
    Life::of(&plan, 100)
}

fn reported(lives: &[Life], absences: &[Absence], clock_jump_at: i64) -> Vec<Reason> {
    ends(&run(lives, absences, clock_jump_at)[0])
        .map(|(_, reason)| reason)
        .collect()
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
    check_despite(&lives, &absences).unwrap_or_else(|story| panic!("{story}"));
    reported(&lives, &absences, i64::MAX)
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
                (StallBeforeFiles, (files_read - 300, files_read)),
                (StallAfterFiles, (files_read, files_read + 2000)),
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
    assert_eq!(reported(&lives, &absences, i64::MAX), [Unknown, Completed]);
}

#[test]
fn an_execution_from_before_a_rewind_is_dropped_behind_an_esc_too() {
    let turns = [
        TurnPlan {
            middle: vec![Middle::Command, Middle::StopHookContinues, Middle::Command],
            ..turn(REPLY, 0, After::Rewind)
        },
        TurnPlan {
            middle: vec![Middle::Command],
            ..turn(Finish::Agy(Ending::Esc), 0, After::ForeignIdle)
        },
        TurnPlan {
            opening: Opening::PromptBeforeRow,
            ..turn(DENY, 0, After::Nothing)
        },
    ];
    let lives = [life_in(Setting::Lockless, false, &turns)];
    let reasons = reported(&lives, &[], lives[0].truth[2].start + 2);
    assert_eq!(reasons, [Completed, Interrupted, Denied]);
}

#[test]
fn a_dialog_is_told_once_if_its_step_proves_to_be_the_next_turns() {
    let woken = TurnPlan {
        opening: Opening::Wake,
        middle: vec![Middle::ApprovedDialog { runs_ms: 600 }, Middle::Refill],
        ..turn(REPLY, 0, After::Nothing)
    };
    let turns = [turn(REPLY, 0, After::Nothing), woken];
    let away = |truth: &[TrueTurn]| (truth[0].end - 30, truth[1].start + 1);
    assert_eq!(reasons(&turns, Restart, away), [Completed, Completed]);

    // The same with a second restart, just after the refill has shown where the first turn ended.
    let lives = [life(&turns)];
    let is_refill = |(_, it): &&(i64, Happening)| matches!(it, Happening::Refill(_));
    let (refill, _) = lives[0].timeline.iter().find(is_refill).unwrap();
    let absences = [away(&lives[0].truth), (refill + 1, refill + 2)].map(|(from, until)| Absence {
        from,
        length: until - from,
        cause: Restart,
    });
    check_despite(&lives, &absences).unwrap_or_else(|story| panic!("{story}"));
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
fn an_early_esc_is_no_exit_if_the_next_holder_has_set_the_row_running_again() {
    let turns = [
        turn(REPLY, 0, After::Nothing),
        turn(Finish::EscBeforePrompt, 0, After::Exit),
        turn(REPLY, 0, After::Nothing),
    ];
    // The reader is back before the next prompt is stored, or after it.
    for back in [1, 2] {
        let away = |truth: &[TrueTurn]| (truth[1].start + 2, truth[2].start + back);
        assert_eq!(
            reasons(&turns, Restart, away),
            [Completed, Interrupted, Completed]
        );
    }
}

#[test]
fn a_subagents_later_turn_is_found_when_the_store_lags_and_our_clock_is_a_day_behind() {
    let turns = [
        TurnPlan {
            middle: vec![Middle::ApprovedDialog { runs_ms: 5 }],
            ..turn(Finish::Agy(Ending::Limit), 300, After::Nothing)
        },
        turn(REPLY, 300, After::Nothing),
    ];
    let lives = [life_in(Setting::Subagent, false, &turns)];
    assert_eq!(reported(&lives, &[], 0), [Limit, Completed]);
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
fn the_late_execution_of_a_turn_that_was_taken_for_a_forks_copy_is_no_early_esc() {
    let deny = Finish::Agy(Ending::Deny { run: Some(2) });
    let away = |truth: &[TrueTurn]| (400, truth[0].end);
    assert_eq!(reasons(&[turn(deny, 40, After::Nothing)], Stall, away), []);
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
        cause: StallBetweenFiles,
    }];
    assert_eq!(
        reported(&lives, &absences, i64::MAX),
        [Completed, Completed]
    );
}

#[test]
fn an_early_esc_as_the_first_turn_leaves_the_next_prompt_to_the_next_turn() {
    let turns = [
        turn(Finish::EscBeforePrompt, 300, After::Nothing),
        TurnPlan {
            middle: vec![Middle::ForeignIdle { old: true }],
            ..turn(REPLY, 0, After::Nothing)
        },
    ];
    let away = |truth: &[TrueTurn]| (truth[1].start + 80, truth[0].end + 300);
    assert_eq!(reasons(&turns, Stall, away), [Interrupted, Completed]);
}

#[test]
fn an_early_esc_is_no_exit_if_the_next_holders_turn_ends_on_its_prompt() {
    let esc = turn(Finish::EscBeforePrompt, 0, After::Exit);
    let error = turn(Finish::Agy(Ending::Error), 0, After::Nothing);
    let turns = [turn(REPLY, 0, After::Nothing), esc, error];
    let away = |truth: &[TrueTurn]| {
        let [.., esc, error] = truth else { panic!() };
        (esc.start + 2, error.end - 1)
    };
    assert_eq!(reasons(&turns, Restart, away)[1..], [Interrupted, Error]);
    assert_eq!(reasons(&turns[1..], Restart, away), [Interrupted, Error]);
}

#[test]
fn an_esc_on_the_first_prompt_is_that_turns_at_the_first_read_of_a_store() {
    let esc = TurnPlan {
        ends_at_dialog: false,
        ..turn(Finish::Agy(Ending::Esc), 0, After::Exit)
    };
    let turns = [esc, turn(REPLY, 0, After::Nothing)];
    let away = |truth: &[TrueTurn]| (1, truth[0].end - 1);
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
        cause: StallBetweenFiles,
    }];
    assert_eq!(
        reported(&lives, &absences, i64::MAX),
        [Completed, Denied, Denied]
    );
}

#[test]
fn with_no_lock_an_early_esc_takes_no_step_of_a_turn_that_is_first_seen_at_a_dialog() {
    let turns = [
        turn(REPLY, 0, After::Nothing),
        turn(Finish::EscBeforePrompt, 40, After::Nothing),
        turn(DENY, 300, After::Nothing),
    ];
    let lives = [life_in(Setting::Lockless, true, &turns)];
    let absences = [Absence {
        from: lives[0].truth[1].end + 1,
        length: 512,
        cause: Stall,
    }];
    assert_eq!(
        reported(&lives, &absences, i64::MAX),
        [Completed, Interrupted, Denied]
    );
}

#[test]
fn a_turn_that_has_stopped_with_no_step_takes_no_prompt_of_the_next_holder() {
    let turns = [
        turn(Finish::EscBeforePrompt, 0, After::Exit),
        turn(REPLY, 0, After::Nothing),
    ];
    let away = |truth: &[TrueTurn]| (100, truth[0].end - 1);
    assert_eq!(reasons(&turns, Restart, away), [Unknown, Completed]);
}

#[test]
fn a_rewind_of_steps_that_were_taken_for_a_forks_copies_is_noticed() {
    let copied = TurnPlan {
        middle: vec![Middle::Command],
        ..turn(REPLY, 300, After::Rewind)
    };
    let lives = [life(&[copied, turn(DENY, 0, After::Nothing)])];
    let [first, second] = &lives[0].truth[..] else {
        panic!()
    };
    let spans = [(100, first.end), (second.start - 100, second.start + 100)];
    let absences = spans.map(|(from, until)| Absence {
        from,
        length: until - from,
        cause: Restart,
    });
    assert_eq!(reported(&lives, &absences, i64::MAX), [Denied]);
}

#[test]
fn a_system_message_continues_no_turn_of_an_earlier_holder_or_before_an_early_esc() {
    let woken = TurnPlan {
        opening: Opening::Wake,
        ..turn(REPLY, 0, After::Nothing)
    };
    for after in [After::Exit, After::Nothing] {
        let turns = [
            turn(REPLY, 0, after),
            turn(Finish::EscBeforePrompt, 0, After::Nothing),
            woken.clone(),
        ];
        let away = |truth: &[TrueTurn]| (truth[0].start + 10, truth[2].start + 2);
        assert_eq!(reasons(&turns, Restart, away), [Completed, Completed]);
    }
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
    let is_rewind = |(_, it): &&(i64, Happening)| matches!(it, Happening::Erasing(_));
    let (rewind, _) = lives[0].timeline.iter().find(is_rewind).unwrap();
    let absences = [Absence {
        from: rewind + 1,
        length: 1,
        cause: Restart,
    }];
    assert_eq!(
        reported(&lives, &absences, i64::MAX),
        [Interrupted, Denied, Completed]
    );
}

#[test]
fn an_early_esc_that_is_read_under_the_last_turns_idle_is_one_turn() {
    let turns = [REPLY, Finish::EscBeforePrompt].map(|ending| turn(ending, 0, After::Nothing));
    let away = |truth: &[TrueTurn]| (truth[1].start - 10, truth[1].end - 1);
    assert_eq!(
        reasons(&turns, StallBetweenFiles, away),
        [Completed, Interrupted]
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
        assert_eq!(
            reported(&lives, &absences, i64::MAX),
            [Completed, Unknown, Denied]
        );
    }
}

#[test]
fn a_rewind_ends_a_turn_that_has_stopped_and_whose_opener_we_never_saw() {
    let woken = TurnPlan {
        opening: Opening::Wake,
        ends_at_dialog: false,
        ..turn(Finish::Agy(Ending::Esc), 40, After::Rewind)
    };
    let turns = [turn(REPLY, 0, After::Nothing), woken];
    let away = |truth: &[TrueTurn]| (truth[1].start - 10, truth[1].end);
    assert_eq!(reasons(&turns, Restart, away), [Completed, Unknown]);
}
