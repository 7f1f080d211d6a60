//! The tracker's rules, one small case each. `tests/it/simulation` mixes them at random.

use jiff::Timestamp;

use super::Tracker;
use super::steps::{Border, Cut};
use crate::model::Reason;
use crate::model::moment::{Moment, ReadTime, Steady};
use crate::observation::*;

fn time(ms: i64) -> Timestamp {
    Timestamp::from_microsecond(1_800_000_000_000_001 + ms * 1000).unwrap()
}

fn moment(ms: i64) -> Moment {
    Moment {
        wall: time(ms),
        steady: Steady(ms * 1000),
    }
}

/// Each word is a step, 10 ms after the last. A tool is told by its state, and each `?` after it is
/// a dialog. A reason is a run that ends on the step before it, and `...` is a pause of 5 s.
fn store(words: &str) -> StoreView {
    let (mut view, mut now) = (StoreView::default(), 0);
    for word in words.split_whitespace() {
        now += 10;
        let (kind, state) = match word.trim_end_matches('?') {
            "prompt" => (StepKind::Prompt, StepState::Done),
            "message" => (StepKind::Message, StepState::Done),
            "reply" => (StepKind::Reply, StepState::Done),
            "aside" => (StepKind::Aside, StepState::Done),
            "Active" => (StepKind::Tool, StepState::Active),
            "Waiting" => (StepKind::Tool, StepState::Waiting),
            "Done" => (StepKind::Tool, StepState::Done),
            "Denied" => (StepKind::Tool, StepState::Denied),
            "Failed" => (StepKind::Tool, StepState::Failed),
            "Canceled" => (StepKind::Tool, StepState::Canceled),
            "..." => {
                now += 5000;
                continue;
            }
            reason => {
                let (number, reason) =
                    (view.executions.len() as i64, Reason::parse(reason).unwrap());
                view.executions.push(Execution {
                    number,
                    code: 0,
                    reason,
                    last_step: view.end - 1,
                    error: None,
                });
                view.last_execution = Some(number);
                continue;
            }
        };
        let at = Some(time(now));
        let asks = vec![
            Ask {
                opened: at,
                closed: at,
                answer: None
            };
            word.matches('?').count()
        ];
        view.steps.push(Step {
            at: view.end,
            kind,
            state,
            created: at,
            changed: at,
            asks,
            ..Step::default()
        });
        view.end += 1;
    }
    view
}

#[test]
fn where_the_first_turn_ends() {
    const END: Option<Border> = Some(Border::End);
    for (words, end, border) in [
        ("prompt reply completed prompt", 2, END),
        ("prompt reply completed aside prompt", 3, END),
        ("prompt reply Denied? prompt", 3, END),
        ("prompt reply Denied? message", 3, END),
        ("prompt reply Failed? prompt", 3, END),
        ("prompt reply completed ... message reply", 2, END),
        // A Stop hook continues the turn.
        ("prompt reply completed message reply", 4, None),
        ("prompt reply Waiting? prompt", 4, None),
        ("prompt reply Done prompt reply", 5, None),
        ("prompt reply Failed prompt", 4, None),
    ] {
        let view = store(words);
        let turn = Cut::default().turn(&view.steps, &view.executions, 0..view.end);
        assert_eq!((turn.end, turn.border), (end, border), "{words}");
    }
}

/// The time in ms, the lock and the row (`free`, `running` or `idle`, and a count), the store, and
/// the events that this read must give.
type Read = (i64, &'static str, &'static str, &'static str);

/// Plays reads of a conversation that is open and empty. Returns the last one's whys.
#[track_caller]
fn play(reads: &[Read]) -> Vec<&'static str> {
    let mut tracker = Tracker::new(Some(time(0)));
    play_on(&mut tracker, &[(0, "idle 0", "", "conversation_open")]);
    play_on(&mut tracker, reads)
}

#[track_caller]
fn play_on(tracker: &mut Tracker, reads: &[Read]) -> Vec<&'static str> {
    let mut whys = Vec::new();
    for &(ms, row, words, expected) in reads {
        let (count, is_free) = (
            row.rsplit(' ').next().unwrap().parse().ok(),
            row.contains("free"),
        );
        let mut view = store(words);
        let anchor = tracker
            .next_read("c")
            .and_then(|wanted| wanted.steps.anchor);
        view.anchor = view
            .steps
            .iter()
            .find(|step| Some(step.at) == anchor)
            .and_then(Step::opener);
        let seen = Observation {
            lock: if is_free {
                Lock::Free
            } else {
                Lock::Held(Process::default())
            },
            row: RowRead::Found(Row {
                status: if row.contains("running") {
                    Status::Running
                } else {
                    Status::Idle
                },
                progress: Progress {
                    steps: count,
                    modified: count.map(|count| time(count * 10)),
                },
                ..Row::default()
            }),
            store: Store::Read(view),
            former_holder: is_free.then_some(FormerHolder::Gone),
            row_origin: RowOrigin::Live,
        };
        let ended = moment(ms);
        let outcome = tracker.observe(
            "c",
            &seen,
            ReadTime {
                began: ended.steady,
                ended,
            },
        );
        let names = Vec::from_iter(outcome.events.iter().map(|event| event.name()));
        assert_eq!(names.join(" "), expected, "at {ms}: {:?}", outcome.whys);
        whys = outcome.whys;
    }
    whys
}

const ASKS: Read = (
    100,
    "running 3",
    "prompt reply Waiting?",
    "turn_start waiting:permission",
);

#[test]
fn a_deny_ends_the_turn_once_the_row_has_stopped() {
    let whys = play(&[
        ASKS,
        (200, "running 3", "prompt reply Denied?", "answered:denied"),
        (201, "idle 3", "prompt reply Denied?", "turn_end:denied"),
    ]);
    assert_eq!(whys, ["the store shows the end"]);
}

#[test]
fn a_deny_outranks_the_run() {
    play(&[
        ASKS,
        (
            200,
            "idle 3",
            "prompt reply Denied? interrupted",
            "answered:denied turn_end:denied",
        ),
    ]);
}

#[test]
fn a_second_ask_approves_the_first() {
    play(&[
        ASKS,
        (
            200,
            "running 3",
            "prompt reply Waiting??",
            "answered:approved waiting:permission",
        ),
    ]);
}

#[test]
fn a_step_must_run_on_for_a_while_to_count_as_approved() {
    let runs: Read = (200, "running 3", "prompt reply Active?", "");
    play(&[ASKS, runs, (450, runs.1, runs.2, "answered:approved")]);
    play(&[
        ASKS,
        runs,
        (
            205,
            "idle 3",
            "prompt reply Canceled? interrupted",
            "answered:dismissed turn_end:interrupted",
        ),
    ]);
}

#[test]
fn a_failure_at_once_is_told_by_what_follows() {
    let fails: Read = (200, "idle 3", "prompt reply Failed?", "");
    play(&[
        ASKS,
        fails,
        (1200, fails.1, fails.2, "answered:unknown turn_end:unknown"),
    ]);
    play(&[
        ASKS,
        fails,
        (
            900,
            "idle 3",
            "prompt reply Failed? reply",
            "answered:approved",
        ),
    ]);
}

#[test]
fn a_row_that_stops_as_a_tool_fails_ends_the_turn_even_if_no_dialog_shows() {
    let runs: Read = (100, "running 3", "prompt reply Active", "turn_start");
    let fails: Read = (600, "idle 3", "prompt reply Failed", "");
    play(&[runs, fails, (1600, fails.1, fails.2, "turn_end:unknown")]);
    // Long after another agy's IDLE, a failure is only a failure.
    let (copy, late): (Read, _) = ((200, "idle 3", runs.2, ""), "prompt reply ... Failed");
    play(&[
        runs,
        copy,
        (5030, "idle 3", late, ""),
        (60_000, "idle 3", late, ""),
    ]);
    // But not if it is only we who are late.
    let ends: Read = (6030, fails.1, fails.2, "turn_end:unknown");
    play(&[runs, copy, (5030, fails.1, fails.2, ""), ends]);
}

#[test]
fn a_second_run_on_one_step_is_a_turn_of_its_own() {
    let events = "turn_end:completed turn_start turn_end:interrupted";
    play(&[
        (50, "running 0", "prompt", "turn_start"),
        (100, "idle 2", "prompt reply completed interrupted", events),
    ]);
}

#[test]
fn a_row_that_stops_without_advancing_is_another_agys() {
    let whys = play(&[
        ASKS,
        (200, "idle 0", ASKS.2, ""),
        (60_000, "idle 0", ASKS.2, ""),
    ]);
    assert_eq!(whys, ["the turn is unfinished, whatever the row has said"]);
}

#[test]
fn a_lagging_store_is_waited_for_and_not_for_ever() {
    let (start, stop): (Read, Read) = (
        (100, "running 0", "prompt", "turn_start"),
        (200, "idle 2", "prompt", ""),
    );
    play(&[
        start,
        stop,
        (
            900,
            "idle 2",
            "prompt reply completed",
            "turn_end:completed",
        ),
    ]);
    play(&[start, stop, (1200, "idle 2", "prompt", "turn_end:unknown")]);
}

#[test]
fn a_run_under_a_running_row_ends_nothing() {
    play(&[
        (50, "running 0", "prompt", "turn_start"),
        (100, "running 0", "prompt reply completed", ""),
        (5100, "running 0", "prompt reply completed ... message", ""),
        (
            6000,
            "idle 4",
            "prompt reply completed ... message reply error",
            "turn_end:error",
        ),
    ]);
}

#[test]
fn a_release_closes_all_pairs_from_the_inside_and_leaves_the_row_stale() {
    play(&[
        ASKS,
        (
            200,
            "free running 3",
            ASKS.2,
            "answered:dismissed turn_end:exited conversation_close:exited",
        ),
        (300, "running 3", ASKS.2, "conversation_open"),
    ]);
}

#[test]
fn turns_between_two_reads_are_told_in_order() {
    let events =
        "turn_start waiting:permission answered:denied turn_end:denied turn_start turn_end:limit";
    play(&[(
        100,
        "idle 5",
        "prompt reply Denied? prompt reply limit",
        events,
    )]);
}

#[test]
fn a_whole_turn_between_the_read_of_the_row_and_that_of_the_store_is_told_once() {
    let (words, events) = (
        "prompt reply Denied?",
        "turn_start waiting:permission answered:denied",
    );
    play(&[
        (100, "idle 0", words, events),
        (101, "running 3", words, ""),
        (102, "idle 3", words, "turn_end:denied"),
        (5000, "idle 3", words, ""),
    ]);
}

#[test]
fn a_dialog_that_came_to_nothing_is_no_exit_however_late_we_see_the_row_stop() {
    let (words, events) = (
        "prompt reply Failed?",
        "answered:unknown turn_end:unknown conversation_close:exited",
    );
    play(&[
        ASKS,
        (200, "running 3", words, ""),
        (5000, "free idle 3", words, events),
    ]);
}

#[test]
fn a_rewind_takes_a_turns_reason_with_it() {
    let whys = play(&[
        ASKS,
        (200, "idle 0", "", "answered:unknown turn_end:unknown"),
    ]);
    assert_eq!(whys, ["steps that we had seen are gone, as after a rewind"]);
}

#[test]
fn a_dialog_that_version_0_2_saved_is_answered_and_not_announced_again() {
    let saved = r#"{
        "session": {"since": null}, "held": true, "rest": null, "stale": false, "last_end": null,
        "process": {"pid": 0, "ticks": 0, "nested": false},
        "row": {"progress": {"steps": 3}, "workspaces": []},
        "cursor": {"next_step": 1, "lingering": [], "anchor_last_created": null},
        "turns": [{
            "steps_at_start": 0, "high": {"steps": 3},
            "dialog": {"step": 2, "nth": 0, "is_question": false, "call": {"tool": null}},
            "memory": {"told": {"2": 1}, "told_below": 0, "end": 3, "waited_until": 3}
        }]
    }"#;
    let mut tracker = Tracker::default();
    tracker.resume("c", saved, moment(150)).unwrap();
    let denied = "answered:denied turn_end:denied";
    play_on(
        &mut tracker,
        &[
            (150, ASKS.1, ASKS.2, ""),
            (200, "idle 3", "prompt reply Denied?", denied),
        ],
    );
}
