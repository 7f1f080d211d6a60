//! `after`, `repeat`, `pause` and `resume`.

use crate::support::*;

#[test]
fn after_runs_only_if_the_conversation_has_had_no_newer_event() {
    let world = World::new();
    let mut daemon = world.relay("[[hook]]\nname = 'nag'\non = 'waiting'\nafter = '1s'\nshell = 'echo $AGY_CONVERSATION_ID >> ~/nagged'");
    for (name, id) in [
        ("waiting:question", "answered"),
        ("waiting:permission", "ignored"),
        ("answered:approved", "answered"),
    ] {
        daemon.send(&event(name, json!({ "conversation_id": id })));
    }
    // The end of the input is no newer event.
    daemon.stop();
    assert_eq!(world.outcomes("waiting:question"), ["nag skipped after"]);
    assert_eq!(world.outcomes("waiting:permission"), ["nag ok"]);
    assert_eq!(lines(world.path("nagged")), ["ignored"]);
}

#[test]
fn a_pause_is_in_force_at_once_outlasts_a_restart_and_spares_ignore_pause() {
    let mut stage = Stage::daemon("[[hook]]\nname = 'loud'\non = 'turn_end'\nrun = 'true'");
    stage.world.config(format!(
        "[[hook]]\nname = 'loud'\non = 'turn_end'\nrun = 'true'{RECORDER}ignore_pause = true"
    ));
    assert_has(
        &stage.world.output(&["pause"]),
        &["until `agy-hookd resume`"],
    );
    stage.restart(|_| {});
    assert_has(&stage.watch.log(), &["paused"]);
    stage.start();
    stage.end(Ending::Esc, "turn_end:interrupted");
    assert_eq!(
        stage.world.outcomes("turn_end:interrupted"),
        ["loud skipped pause", "recorder ok"]
    );
    assert_eq!(
        stage.world.output(&["status", "--format", "{paused}"]),
        "paused\n"
    );

    stage.world.output(&["resume"]);
    stage.start();
    stage.end(Ending::Error, "turn_end:error");
    assert_eq!(
        stage.world.outcomes("turn_end:error"),
        ["loud ok", "recorder ok"]
    );
}

#[test]
fn a_timed_pause_ends_by_itself() {
    let world = World::new();
    let is_paused = || world.output(&["status"]).contains("paused until");
    world.output(&["pause", "2h"]);
    assert!(is_paused());
    world.output(&["pause", "50ms"]);
    until_true("the pause's end", || !is_paused());
    assert_eq!(world.run(&["pause", "soon"]).code, 2);
}

#[test]
fn when_a_pause_ends_a_dialog_that_still_waits_gets_its_hooks() {
    let mut stage = Stage::daemon("");
    let loud =
        "[[hook]]\non = ['waiting', 'turn_end']\nshell = 'echo $AGY_EVENT $AGY_DETAIL >> ~/loud'";
    stage.restart(|stage| {
        drop(
            stage
                .world
                .config(format!("{loud}{RECORDER}ignore_pause = true")),
        )
    });
    stage.world.output(&["pause"]);
    stage.start();
    stage.ask();
    stage.end(DENY, "answered:denied turn_end:denied");
    stage.start();
    stage.act(|c| c.ask_permission("first"), "waiting:permission");
    stage.world.output(&["resume"]);
    stage.world.await_lines("loud", 1);

    stage.world.output(&["pause"]);
    stage.act(
        |c| [c.approve(), c.ask_permission("second")].concat(),
        "answered:approved waiting:permission",
    );
    stage.restart(|_| {});
    stage.world.output(&["pause", "100ms"]);
    assert_eq!(
        stage.world.await_lines("loud", 2),
        ["waiting first", "waiting second"]
    );
}

#[test]
fn repeat_runs_a_hook_again_until_the_conversation_has_a_newer_event() {
    let mut stage = Stage::daemon(
        "[[hook]]\non = 'waiting'\nrepeat = '1s'\nshell = 'echo ${AGY_DURATION_MS:-0} >> ~/nagged'",
    );
    stage.start();
    stage.ask();
    let waited = stage.world.await_lines("nagged", 3);
    assert!(waited[2].parse::<u32>().unwrap() >= 2000, "{waited:?}");
    stage.end(DENY, "answered:denied turn_end:denied");
    stage.watch.expect_nothing_for_a_while(&mut stage.agy);
    let count = lines(stage.world.path("nagged")).len();
    stage.watch.expect_nothing_for_a_while(&mut stage.agy);
    assert_eq!(lines(stage.world.path("nagged")).len(), count);
}

#[test]
fn a_pause_of_the_notifications_lets_hooks_run_and_ends_no_other_pause() {
    let mut stage = Stage::daemon("");
    assert_has(
        &stage.world.output(&["pause", "--notifications", "9h"]),
        &["notifications are paused until"],
    );
    stage.start();
    let end = stage.end(Ending::Error, "turn_end:error");
    assert_eq!(stage.world.outcomes_of(&end), ["recorder ok"]);
    assert_eq!(stage.world.notification_of(&end).unwrap(), "skipped pause");

    stage.world.output(&["pause"]);
    stage.world.output(&["pause", "--notifications", "1ms"]);
    assert_has(
        &stage.world.output(&["status"]),
        &["hooks and notifications are paused until `agy-hookd resume`"],
    );
}

#[test]
fn pause_names_the_hooks_that_it_will_skip_and_resume_counts_their_runs() {
    let world = World::new();
    let config = format!(
        "history_days = 0\n[[hook]]\nname = 'backup'\non = 'turn_end'\nrun = 'true'{RECORDER}ignore_pause = true"
    );
    let mut stage = Stage::with(world.daemon(&config), world);
    assert_has(
        &stage.world.output(&["pause"]),
        &["will be skipped: backup\n", "--notifications"],
    );
    stage.act(|c| c.turn(Ending::Reply), "turn_start turn_end:completed");
    stage.restart(|_| {});
    stage.world.output(&["pause", "1h"]);
    stage.act(|c| c.turn(Ending::Esc), "turn_start turn_end:interrupted");
    assert_has(&stage.world.output(&["resume"]), &["skipped 2 runs"]);
    stage.world.output(&["pause"]);
    assert_has(&stage.world.output(&["resume"]), &["skipped 0 runs"]);
}

#[test]
fn an_emptied_or_garbled_pause_file_is_no_pause() {
    let mut stage = Stage::daemon("");
    for content in [
        &b""[..],
        b"\n",
        b"soon",
        b"\xff\0",
        b"{}",
        br#"{"all":{"since":"2026-01-01T00:00:00Z"}}"#,
    ] {
        stage.world.output(&["pause", "1h"]);
        std::fs::write(stage.world.state("paused"), content).unwrap();
        stage.act(|c| c.turn(Ending::Esc), "turn_start turn_end:interrupted");
    }
}

#[test]
fn the_close_that_follows_an_exit_does_not_cancel_its_after_hook() {
    let mut stage = Stage::daemon(
        "[[hook]]\nname = 'crashed'\non = 'turn_end:exited'\nafter = '300ms'\nrun = 'true'",
    );
    stage.start();
    stage.kill("turn_end:exited conversation_close:exited");
    assert_eq!(stage.world.outcomes("turn_end:exited")[0], "crashed ok");
}
