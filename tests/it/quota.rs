//! What follows from a used-up quota: `status`, the notification that it is back, and `after = "reset"`.

use crate::support::desktop::Desktop;
use crate::support::*;

const RETRY: &str = "[[hook]]\nname = 'retry'\non = 'turn_end:error'\nafter = 'reset'\nshell = 'date +%s >> ~/retried'";

fn use_up(stage: &mut Stage, resets_in: Option<&str>) -> Value {
    stage.start();
    stage.act(|c| c.end_with_quota(resets_in), "turn_end:error")
}

#[test]
fn a_hook_runs_at_the_reset_although_agy_has_left_and_the_daemon_was_killed() {
    let mut stage = Stage::daemon(RETRY);
    let end = use_up(&mut stage, Some("3s"));
    stage.kill("conversation_close:exited");
    stage.restart(|_| {});
    assert_eq!(stage.world.outcomes_of(&end)[1], "retry ok");
    let reset: jiff::Timestamp = end["resets_at"].as_str().unwrap().parse().unwrap();
    let [ran] = &lines(stage.world.path("retried"))[..] else {
        panic!("it ran twice")
    };
    assert!(ran.parse::<i64>().unwrap() >= reset.as_second());
}

#[test]
fn a_newer_turn_or_an_error_with_no_time_skips_it() {
    let mut stage = Stage::daemon(RETRY);
    let first = use_up(&mut stage, Some("47h5m13s"));
    for arguments in [&["status"][..], &["status", "--waybar"]] {
        assert_has(&stage.world.output(arguments), &["quota used up, back at "]);
    }
    let second = use_up(&mut stage, None);
    for end in [first, second] {
        assert_eq!(stage.world.outcomes_of(&end)[1], "retry skipped after");
    }
    assert_has(
        &stage.world.output(&["history", "-n", "1"]),
        &["when the quota comes back, got none"],
    );
}

#[test]
#[ignore = "needs libfaketime"]
fn it_runs_however_long_after_the_reset_the_daemon_comes_back() {
    let mut stage = Stage::daemon(RETRY);
    let end = use_up(&mut stage, Some("47h"));
    stage.kill("conversation_close:exited");
    stage.watch.stop();
    let mut later = stage.world.program("faketime");
    later
        .args(["-m", "-f", "+20d", BINARY, "run"])
        .env("DONT_FAKE_MONOTONIC", "1");
    let mut daemon = stage.world.start(&mut later);
    assert_eq!(stage.world.outcomes_of(&end)[1], "retry ok");
    signal(stage.world.daemon_pid(), Signal::SIGTERM);
    daemon.wait();
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn one_notification_says_that_it_is_back_however_many_conversations_hit_it() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let mut stage = Stage::with(world.daemon(RECORDER), world);
    let mut other = Script::new("d");
    stage.act(|_| other.open(), "conversation_open");
    stage.act(|_| other.prompt(), "turn_start");
    stage.start();
    stage.agy.does(
        [
            stage.c.end_with_quota(Some("5s")),
            other.end_with_quota(Some("6s")),
        ]
        .concat(),
    );
    stage.watch.expect("turn_end:error turn_end:error");
    desktop.await_up(&["quota used up", "quota used up", "quota is back"]);
    stage.start();
    desktop.await_only("quota used up");
    let sent = desktop.sent();
    assert_eq!(
        sent.iter()
            .filter(|banner| banner.summary.contains("is back"))
            .count(),
        1
    );
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn that_notification_waits_for_the_end_of_a_pause_and_outlasts_a_restart_in_it() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    world.output(&["pause", "--notifications"]);
    let mut stage = Stage::with(world.daemon(&format!("{RETRY}{RECORDER}")), world);
    use_up(&mut stage, Some("1s"));
    stage.world.await_lines("retried", 1);
    // A run that the kill cut short would be notified too.
    stage.world.outcomes("turn_end:error");
    stage.restart(|_| {});
    assert!(desktop.sent().is_empty());
    stage.world.output(&["resume"]);
    desktop.await_only("quota is back");
}
