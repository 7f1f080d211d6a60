//! The screen comes to show what is true, whatever hangs, dies or restarts on the way.

use std::thread;
use std::time::Duration;

use super::{NOTIFY_HOOK, in_a_turn, notify};
use crate::support::desktop::Desktop;
use crate::support::*;

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn an_alert_that_a_frozen_desktop_shows_late_goes_at_the_answer() {
    let (mut stage, desktop) = in_a_turn(NOTIFY_HOOK);
    desktop.dunst.frozen(|| {
        let waiting = stage.ask();
        // The freeze outlasts our patience.
        assert_has(&stage.world.outcomes_of(&waiting)[0], &["notify failed"]);
        thread::sleep(Duration::from_secs(1));
    });
    desktop.await_only("needs permission");
    stage.end(DENY, "answered:denied turn_end:denied");
    desktop.await_up(&[]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_dialog_that_is_answered_while_the_desktop_is_frozen_leaves_no_alert() {
    let (mut stage, desktop) = in_a_turn(NOTIFY_HOOK);
    // With one up, the helper knows the desktop, and its next call is the alert itself.
    notify(
        &stage.world,
        "turn_end:limit",
        json!({ "conversation_id": "other" }),
    );
    let has_alert = || desktop.sent().iter().any(|banner| banner.timeout == 0);
    desktop.dunst.frozen(|| {
        let waiting = stage.ask();
        until_true("the call", has_alert);
        stage.world.outcomes_of(&waiting);
        stage.end(DENY, "answered:denied turn_end:denied");
    });
    notify(
        &stage.world,
        "turn_end:exited",
        json!({ "conversation_id": "marker" }),
    );
    desktop.await_up(&["limit reached", "exited"]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_dialog_that_still_waits_is_shown_again_after_the_bus_restarts() {
    let (mut stage, mut desktop) = in_a_turn(NOTIFY_HOOK);
    stage.ask();
    desktop.await_only("needs permission");
    desktop.restart_bus(&stage.world);
    desktop.await_only("needs permission");
    stage.end(DENY, "answered:denied turn_end:denied");
    desktop.await_up(&[]);
    until_true("the helper's exit", || desktop.helper().is_none());
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_failure_is_shown_although_the_helper_ends_before_it_has_read_it() {
    let failing = "[[hook]]\nname = 'tests'\non = 'turn_end:interrupted'\nnotify_failure = true\nrun = 'false'";
    let (mut stage, desktop) = in_a_turn(failing);
    notify(
        &stage.world,
        "turn_end:limit",
        json!({ "conversation_id": "other" }),
    );
    let helper = desktop.helper().unwrap();
    signal(helper, Signal::SIGSTOP);
    let end = stage.end(Ending::Esc, "turn_end:interrupted");
    stage.world.outcomes_of(&end);
    signal(helper, Signal::SIGKILL);
    desktop.await_up(&["limit reached", "tests failed"]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_new_server_is_shown_the_dialog_that_waits_and_its_ids_are_not_the_old_ones() {
    let (mut stage, mut desktop) = in_a_turn(NOTIFY_HOOK);
    stage.ask();
    desktop.await_only("needs permission");
    desktop.restart_dunst(&stage.world, || {});
    desktop.await_only("needs permission");
    for id in ["one", "two", "three"] {
        notify(
            &stage.world,
            "turn_end:completed",
            json!({ "conversation_id": id }),
        );
    }
    desktop.await_up(&["needs permission", "done", "done", "done"]);
    stage.restart(|stage| stage.agy.does(stage.c.end(DENY)));
    stage.watch.expect("answered:denied turn_end:denied");
    desktop.await_up(&["done", "done", "done"]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_helper_takes_down_what_release_0_2_has_left_up() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    notify(&world, "waiting:permission", json!({ "host": "here" }));
    let file = world.state("notifications.json");
    let saved: Value = serde_json::from_str(&read(&file)).unwrap();
    let helper = desktop.helper().unwrap();
    signal(helper, Signal::SIGKILL);
    until_true("its end", || !is_alive(&helper.to_string()));
    let (server, id) = (&saved["here c"]["server"], &saved["here c"]["id"]);
    let written = &saved["here c"]["written"];
    let old = format!(
        r#"{{"here c":{{"server":{server},"id":{id},"is_dialog":true,"event_time":"2026-01-02T03:04:05.000006Z","written":{written}}}}}"#
    );
    std::fs::write(&file, old).unwrap();

    desktop.await_only("needs permission");
    notify(&world, "answered:denied", json!({ "host": "here" }));
    desktop.await_up(&[]);
    until_true("the helper's exit", || desktop.helper().is_none());
    assert!(!file.exists());
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_slow_script_neither_hides_nor_takes_down_a_newer_notification() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let at = |second: u8| json!({ "time": format!("2026-01-02T03:04:0{second}Z") });
    notify(&world, "waiting:permission", at(3));
    notify(&world, "turn_end:completed", at(1));
    notify(&world, "answered:approved", at(2));
    notify(
        &world,
        "turn_end:limit",
        json!({ "conversation_id": "marker" }),
    );
    desktop.await_up(&["needs permission", "limit reached"]);
    assert_eq!(desktop.sent().len(), 2);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_hook_that_repeats_shows_its_dialog_anew_and_once() {
    let reminder = "[[hook]]\non = 'waiting'\nrepeat = '1s'\nrun = 'agy-hookd notify'";
    let (mut stage, desktop) = in_a_turn(reminder);
    stage.ask();
    until_true("a reminder", || desktop.sent().len() > 1);
    desktop.await_only("needs permission");
    stage.end(DENY, "answered:denied turn_end:denied");
    desktop.await_up(&[]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_helper_that_dies_is_replaced_and_the_dialog_is_up_once() {
    let (mut stage, desktop) = in_a_turn("");
    let waiting = stage.ask();
    stage.world.outcomes_of(&waiting);
    desktop.await_only("needs permission");
    let before = desktop.sent().len();
    signal(desktop.helper().unwrap(), Signal::SIGKILL);
    until_true("the new helper's call", || desktop.sent().len() > before);
    stage.end(DENY, "answered:denied turn_end:denied");
    desktop.await_up(&[]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_dialog_that_opens_while_no_server_runs_waits_for_one() {
    let (mut stage, mut desktop) = in_a_turn("");
    let Stage {
        watch,
        agy,
        c,
        world,
    } = &mut stage;
    desktop.restart_dunst(world, || {
        agy.does(c.ask_permission("ls"));
        world.outcomes_of(&watch.expect("waiting:permission"));
    });
    desktop.await_only("needs permission");
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_restart_of_the_daemon_shows_no_second_banner() {
    let (mut stage, desktop) = in_a_turn("");
    let waiting = stage.ask();
    stage.world.outcomes_of(&waiting);
    desktop.await_only("needs permission");
    let before = desktop.sent().len();
    stage.restart(|_| {});
    stage.act(Script::approve, "answered:approved");
    stage.end(Ending::Error, "turn_end:error");
    desktop.await_only("error");
    assert_eq!(desktop.sent().len(), before + 1);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_dialog_that_went_with_the_helper_while_no_daemon_ran_is_shown_again() {
    let (mut stage, desktop) = in_a_turn("[notifications]\nsound = true");
    let waiting = stage.ask();
    stage.world.outcomes_of(&waiting);
    let first = desktop.await_only("needs permission");
    stage.restart(|stage| {
        signal(desktop.helper().unwrap(), Signal::SIGKILL);
        // GNOME closes it then.
        desktop.dismiss(&stage.world);
    });
    let again = desktop.await_only("needs permission");
    assert_eq!((again.summary, again.sound), (first.summary, None));
    stage.end(DENY, "answered:denied turn_end:denied");
    desktop.await_up(&[]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_dialog_from_before_a_restart_comes_back_on_a_new_server_unless_it_was_dismissed() {
    let (mut stage, mut desktop) = in_a_turn("");
    let waiting = stage.ask();
    stage.world.outcomes_of(&waiting);
    stage.restart(|_| {});
    let helper = desktop.helper().unwrap();
    signal(helper, Signal::SIGKILL);
    until_true("its end", || !is_alive(&helper.to_string()));
    desktop.restart_dunst(&stage.world, || {});
    desktop.await_only("needs permission");

    desktop.dismiss(&stage.world);
    until_true("the helper's exit", || desktop.helper().is_none());
    let before = desktop.sent().len();
    stage.restart(|_| {});
    stage.act(Script::approve, "answered:approved");
    stage.end(Ending::Error, "turn_end:error");
    desktop.await_only("error");
    assert_eq!(desktop.sent().len(), before + 1);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn of_two_dialogs_with_the_same_words_the_first_is_still_up_when_the_second_is_answered() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let mut daemon = world.relay("");
    let about = |id| json!({ "conversation_id": id, "workspace": "/w/shop", "detail": "npm test" });
    daemon.send(&event("waiting:permission", about("first")));
    desktop.await_only("needs permission");
    daemon.send(&event("waiting:permission", about("second")));
    desktop.await_up(&["needs permission (2)", "needs permission"]);
    daemon.send(&event("answered:approved", about("second")));
    let left = desktop.await_only("needs permission");
    assert_eq!(left.summary, "shop: agy needs permission");
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_daemon_whose_file_an_upgrade_has_removed_still_notifies() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let installed = world.path("bin/agy-hookd-1");
    let copy = world.program("cp").arg(BINARY).arg(&installed).status();
    assert!(copy.unwrap().success());
    world.config(RECORDER);
    let daemon = world.start(world.program(&installed).arg("run"));
    std::fs::remove_file(installed).unwrap();
    let mut stage = Stage::with(daemon, world);
    stage.start();
    stage.ask();
    desktop.await_only("needs permission");
    let name = read(format!("/proc/{}/comm", desktop.helper().unwrap()));
    assert_eq!(name, "agy-hookd\n");
}

#[test]
#[ignore = "needs dunst, Xvfb, D-Bus and prlimit"]
fn a_helper_that_had_no_descriptor_for_a_caller_hears_it_once_it_has() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    notify(&world, "waiting:permission", json!({}));
    let helper = desktop.helper().unwrap().to_string();
    let set_limit = |files: &str| {
        let mut prlimit = world.program("prlimit");
        prlimit.args(["--pid", &helper, &format!("--nofile={files}:")]);
        assert!(prlimit.status().unwrap().success());
    };
    let end = |id| event("turn_end:limit", json!({ "conversation_id": id })).to_string();
    set_limit("3");
    // The `accept` that waits has its descriptor already, so it is the next that fails.
    assert_eq!(world.feed(&["notify"], end("unheard")).code, 1);
    set_limit("256");
    assert_eq!(world.feed(&["notify"], end("heard")).code, 0);
    assert_eq!(desktop.helper().unwrap().to_string(), helper);
}
