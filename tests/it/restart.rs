//! A restart: what happened meanwhile fires once, and what was owed still runs.

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

#[test]
fn pairs_that_closed_meanwhile_get_their_true_reasons_once() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.ask();
    let pid = stage.agy.pid();
    stage.restart(|stage| {
        stage
            .agy
            .does([stage.c.end(DENY), stage.c.turn(Ending::Reply)].concat());
        stage.crash();
    });
    for expected in [
        "answered:denied",
        "turn_end:denied",
        "turn_start",
        "turn_end:completed",
        "conversation_close:exited",
    ] {
        let event = stage.watch.expect(expected);
        assert_fields(
            &event,
            json!({ "late": true, "pid": pid, "project": "app" }),
        );
        assert_eq!(event["duration_ms"].is_u64(), expected != "turn_start");
    }
    stage.restart(|_| {});
    stage.quietly(|_| []);
}

#[test]
fn pairs_that_are_still_open_go_on_after_a_stop_or_a_kill() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.ask();
    stage.watch.stop();
    stage.watch = stage.world.daemon(RECORDER);
    stage.quietly(|_| []);
    stage.restart(|_| {});
    stage.quietly(|_| []);
    assert_eq!(
        stage.end(Ending::Esc, "answered:dismissed turn_end:interrupted")["late"],
        false
    );
}

#[test]
fn a_turn_and_a_dialog_that_began_meanwhile_are_announced() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.restart(|stage| {
        stage.agy.does(
            [
                stage.c.end(Ending::Error),
                stage.c.prompt(),
                stage.c.ask_permission("ls"),
            ]
            .concat(),
        )
    });
    assert_eq!(
        stage
            .watch
            .expect("turn_end:error turn_start waiting:permission")["late"],
        true
    );
    stage.quietly(|_| []);
    assert_eq!(
        stage.end(Ending::Reply, "answered:approved turn_end:completed")["late"],
        false
    );
}

#[test]
fn another_agys_idle_while_we_were_away_ends_nothing() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.restart(|stage| {
        stage.agy.does(
            stage
                .c
                .run_command("make")
                .into_iter()
                .chain([stage.c.idle()]),
        )
    });
    stage.watch.expect_nothing_for_a_while(&mut stage.agy);
    stage.end(Ending::Reply, "turn_end:completed");
}

#[test]
fn a_crash_meanwhile_is_an_exit_whatever_the_next_agy_has_done_since() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.restart(|stage| {
        stage.crash();
        stage
            .agy
            .does([stage.c.open().to_vec(), stage.c.turn(Ending::Reply)].concat());
    });
    stage.watch.expect(
        "turn_end:exited conversation_close:exited conversation_open turn_start turn_end:completed",
    );
    stage.quietly(|_| []);
    assert_eq!(stage.start()["pid"], stage.agy.pid());
}

#[test]
fn a_hook_that_kills_the_daemon_does_not_run_again() {
    let mut stage = Stage::daemon(
        "[[hook]]\nname = 'killer'\non = 'turn_end:interrupted'\nshell = 'until [ -e ~/go ] || ! [ -e ~ ]; do sleep 0.01; done; kill -9 $PPID; echo ran >> ~/ran'",
    );
    stage.start();
    stage.end(Ending::Esc, "turn_end:interrupted");
    stage.world.write("go", "");
    stage.world.await_lines("ran", 1);
    stage.restart(|_| {});
    stage.quietly(|_| []);
    assert_has(
        &stage.world.outcomes("turn_end:interrupted")[0],
        &["killer dropped"],
    );
    assert_eq!(lines(stage.world.path("ran")), ["ran"]);
}

#[test]
fn a_first_start_fires_nothing_and_a_later_one_tells_of_what_opened_meanwhile() {
    let world = World::new();
    let mut agy = world.agy();
    let [mut old, mut new] = ["old", "new"].map(Script::new);
    agy.does([old.open().to_vec(), old.turn(DENY)].concat());
    let mut daemon = world.daemon(RECORDER);
    daemon.expect_nothing(&mut agy);
    daemon.stop();

    agy.does([new.open().to_vec(), new.turn(DENY)].concat());
    let mut daemon = world.daemon(RECORDER);
    let end = daemon
        .expect("conversation_open turn_start waiting:permission answered:denied turn_end:denied");
    assert_fields(
        &end,
        json!({ "conversation_id": "new", "late": true, "detail": "rm -rf build" }),
    );
    daemon.expect_nothing(&mut agy);
}

#[test]
#[ignore = "needs libfaketime"]
fn after_a_long_absence_a_plain_hook_gets_the_last_ten_minutes_and_what_is_open_by_agys_times() {
    let mut stage = Stage::daemon("");
    let mut other = Script::new("d");
    stage.act(|_| other.open(), "conversation_open");
    stage.watch.stop();
    let start = Timestamp::now();
    let mut at = |seconds: i64, writes: fn(&mut Script) -> Vec<Write>| {
        stage.c.clock = Some(start + SignedDuration::from_secs(seconds));
        stage.agy.does(writes(&mut stage.c));
    };
    at(60, |c| c.turn(DENY));
    at(3300, Script::prompt);
    at(3342, |c| c.end(Ending::Reply));
    other.clock = Some(start + SignedDuration::from_secs(60));
    stage
        .agy
        .does([other.prompt(), other.ask_permission("ls")].concat());

    let mut later = stage.world.program("faketime");
    later
        .args(["-m", "-f", "+1h", BINARY, "run"])
        .env("DONT_FAKE_MONOTONIC", "1");
    let mut daemon = stage.world.start(&mut later);
    let mut events = Vec::from_iter((0..4).map(|_| daemon.next()));
    events.sort_by_key(|event| event["conversation_id"].to_string());
    assert_eq!(
        Vec::from_iter(events.iter().map(name)),
        [
            "turn_start",
            "turn_end:completed",
            "turn_start",
            "waiting:permission"
        ]
    );
    assert_eq!(events[1]["duration_ms"], 42_000);
    signal(stage.world.daemon_pid(), Signal::SIGTERM);
    daemon.wait();
}

const NAG: &str = "[[hook]]\nname = 'nag'\non = 'waiting'\nafter = '2s'\nshell = 'echo $AGY_DURATION_MS >> ~/nagged'";

#[test]
fn a_delayed_run_survives_a_stop_and_a_kill_and_knows_how_long_it_has_waited() {
    let mut stage = Stage::daemon(NAG);
    stage.start();
    stage.ask();
    stage.watch.stop();
    stage.watch = stage.world.start(&mut stage.world.command(&["run"]));
    stage.restart(|_| {});
    assert_eq!(stage.world.outcomes("waiting:permission")[0], "nag ok");
    stage.restart(|_| {});
    stage.quietly(|_| []);
    let [waited] = &lines(stage.world.path("nagged"))[..] else {
        panic!("it ran twice")
    };
    assert!(waited.parse::<u32>().unwrap() >= 2000, "{waited}");
}

#[test]
fn a_delayed_run_is_dropped_by_an_event_that_came_while_we_were_away() {
    let mut stage = Stage::daemon(&NAG.replace("2s", "1h"));
    stage.start();
    stage.ask();
    stage.restart(|stage| stage.agy.does(stage.c.end(DENY)));
    assert_eq!(
        stage.world.outcomes("waiting:permission")[0],
        "nag skipped after"
    );
}

#[test]
fn a_hook_that_is_removed_from_the_config_runs_no_more() {
    for restarts in [false, true] {
        let mut stage = Stage::daemon(&NAG.replace("2s", "1h"));
        stage.start();
        stage.ask();
        match restarts {
            true => stage.restart(|stage| drop(stage.world.config(RECORDER))),
            false => drop(stage.world.config(RECORDER)),
        }
        assert_has(
            &stage.world.outcomes("waiting:permission")[0],
            &["nag dropped", "removed from the config"],
        );
    }
}

#[test]
fn an_owed_run_follows_an_edit_of_its_hook() {
    let (nag, unnamed) = (
        NAG.replace("2s", "1h"),
        "[[hook]]\non = 'waiting'\nafter = '1h'\nrun = 'true'\n",
    );
    for restarts in [false, true] {
        let mut stage = Stage::daemon(&format!("{nag}\n{unnamed}"));
        stage.start();
        stage.ask();
        // The unnamed hook moves to the first place, which changes the name that it is given.
        let edited = format!("{unnamed}{nag}\ntool = 'another'\n{RECORDER}");
        match restarts {
            true => stage.restart(|stage| drop(stage.world.config(edited))),
            false => drop(stage.world.config(edited)),
        }
        until_true("the drop", || {
            stage
                .world
                .output(&["history"])
                .contains("no longer wants this event")
        });
        stage.end(DENY, "answered:denied turn_end:denied");
        let outcomes = stage.world.outcomes("waiting:permission");
        assert_eq!(outcomes.len(), 3, "{outcomes:?}");
        assert_has(&outcomes.join(","), &["nag dropped", "skipped after"]);
    }
}

#[test]
fn a_delayed_run_that_falls_due_in_a_stall_is_dropped_by_an_answer_in_that_stall() {
    let mut stage = Stage::daemon(NAG);
    stage.start();
    stage.ask();
    let due = std::time::Instant::now() + std::time::Duration::from_secs(2);
    // The tool still runs, so the answer is certain only a moment after we have woken.
    stage.watch.frozen(|| {
        stage.agy.does(stage.c.resume());
        until_true("the due time", || std::time::Instant::now() > due);
    });
    stage.watch.expect("answered:approved");
    assert_eq!(
        stage.world.outcomes("waiting:permission")[0],
        "nag skipped after"
    );
}

/// The first run waits for the file `go`, and two are queued behind it.
fn with_a_queue() -> Stage {
    let mut stage = Stage::daemon(
        "[[hook]]\nname = 'slow'\non = 'turn_end:interrupted'\nshell = 'echo $AGY_STEP_COUNT >> ~/ran; until [ -e ~/go ] || ! [ -e ~ ]; do sleep 0.01; done'",
    );
    for _ in 0..3 {
        stage.act(|c| c.turn(Ending::Esc), "turn_start turn_end:interrupted");
    }
    stage.world.await_lines("ran", 1);
    stage
}

#[test]
fn queued_runs_survive_a_kill_and_the_one_that_was_running_does_not_start_again() {
    let mut stage = with_a_queue();
    stage.restart(|stage| drop(stage.world.write("go", "")));
    assert_eq!(stage.world.outcomes("turn_end:interrupted")[1], "slow ok");
    assert_eq!(lines(stage.world.path("ran")), ["3", "4", "5"]);
    assert_has(
        &stage.world.output(&["history", "--failed"]),
        &["slow: dropped", "the daemon was killed"],
    );
}

#[test]
#[ignore = "needs libfaketime"]
fn a_queued_run_that_is_over_ten_minutes_overdue_is_dropped() {
    let mut stage = with_a_queue();
    stage.watch.signal(Signal::SIGKILL);
    stage.watch.wait();
    let mut later = stage.world.program("faketime");
    let mut daemon = stage.world.start(
        later
            .args(["-m", "-f", "+11m", BINARY, "run"])
            .env("DONT_FAKE_MONOTONIC", "1"),
    );
    assert_has(
        &stage.world.outcomes("turn_end:interrupted")[1],
        &["slow dropped", "over 10m overdue"],
    );
    assert_eq!(lines(stage.world.path("ran")), ["3"]);
    signal(stage.world.daemon_pid(), Signal::SIGTERM);
    daemon.wait();
}
