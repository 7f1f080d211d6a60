//! `after`, `pause` and `resume`.

use crate::world::*;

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
