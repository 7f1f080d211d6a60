//! The daemon's own notifications: when they apply, and what `[notifications]` changes.

use std::process::Stdio;

use super::{in_a_turn, notify};
use crate::support::desktop::Desktop;
use crate::support::*;

/// Returns the summaries of all that the desktop was sent before now.
fn summaries_so_far(world: &World, desktop: &Desktop) -> Vec<String> {
    notify(
        world,
        "turn_start",
        json!({ "conversation_id": "marker", "workspace": "/marker" }),
    );
    let summaries = || desktop.sent().into_iter().map(|banner| banner.summary);
    until_true("the marker", || {
        summaries().any(|it| it.starts_with("marker"))
    });
    summaries()
        .take_while(|it| !it.starts_with("marker"))
        .collect()
}

fn reply(stage: &mut Stage, text: &str) -> Value {
    let writes = |c: &mut Script| [vec![c.say(text)], c.end(Ending::Reply)].concat();
    stage.act(writes, "turn_end:completed")
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn they_stay_on_with_a_config_of_only_a_remote_or_a_deny_hook() {
    for config in [
        "[[remote]]\nname = 'box'\nrun = 'false'",
        "[[hook]]\non = 'turn_end:denied'\nrun = 'true'",
    ] {
        let mut world = World::new();
        let desktop = Desktop::start(&mut world);
        let _daemon = world.daemon(config);
        let mut agy = world.agy();
        let mut c = Script::new("c");
        agy.does([c.open().to_vec(), c.prompt(), c.ask_permission("ls")].concat());
        desktop.await_only("app: agy needs permission");
        agy.does(c.end(DENY));
        desktop.await_up(&[]);
        assert_has(&world.run(&["doctor"]).out, &["notifications: built in"]);
    }
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_conversation_has_one_which_a_close_leaves_and_the_next_turn_takes_down() {
    let (mut stage, desktop) = in_a_turn("");
    stage.ask();
    let dialog = desktop.await_only("needs permission");
    assert_has(&dialog.body, &["rm -rf build"]);
    assert_eq!(dialog.sound, None);
    stage.act(Script::approve, "answered:approved");
    desktop.await_up(&[]);
    reply(&mut stage, "## Summary\nAll **green**.");
    assert_has(
        &desktop.await_only("done in").body,
        &["Summary: All green."],
    );
    let close = stage.act(|c| c.close(), "conversation_close:switched");
    stage.world.outcomes_of(&close);
    summaries_so_far(&stage.world, &desktop);
    desktop.await_up(&["done in", "marker"]);
    stage.act(|c| c.open(), "conversation_open");
    stage.start();
    desktop.await_only("marker");
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn the_helper_is_ready_during_a_turn_and_gone_when_nothing_runs_or_is_up() {
    let (mut stage, desktop) = in_a_turn("");
    stage.end(Ending::Esc, "turn_end:interrupted");
    until_true("the helper's exit", || desktop.helper().is_none());
    stage.start();
    until_true("the helper", || desktop.helper().is_some());
    stage.end(Ending::Esc, "turn_end:interrupted");
    until_true("the helper's exit", || desktop.helper().is_none());
}

#[test]
fn with_no_desktop_and_no_terminal_they_start_no_process_and_log_nothing() {
    let world = World::new();
    let mut daemon = world.relay("");
    daemon.send(&event("turn_start", json!({})));
    daemon.send(&event("waiting:permission", json!({})));
    world.outcomes("waiting:permission");
    let waiting = world.json(&["history", "--json"]).pop().unwrap();
    assert_eq!(
        world.notification_of(&waiting).unwrap(),
        "skipped no_desktop"
    );
    // This counts the page faults of the children that have ended, and the files list the others.
    let stat = read(format!("/proc/{}/stat", daemon.child.id()));
    let after_name = stat.rsplit_once(") ").unwrap().1;
    assert_eq!(after_name.split(' ').nth(8), Some("0"));
    for task in daemon.tasks() {
        assert_eq!(read(task.join("children")), "");
    }
    daemon.stop();
    assert!(!daemon.log().contains("notif"), "{}", daemon.log());
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn enabled_false_turns_them_off() {
    let (mut stage, desktop) = in_a_turn("[notifications]\nenabled = false");
    let waiting = stage.ask();
    stage.world.outcomes_of(&waiting);
    assert_eq!(summaries_so_far(&stage.world, &desktop), [""; 0]);
    assert_has(&stage.world.run(&["doctor"]).out, &["notifications: off"]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn message_false_keeps_replies_and_commands_off_the_screen() {
    let (mut stage, desktop) = in_a_turn("[notifications]\nmessage = false");
    stage.act(|c| c.ask_permission("echo secret"), "waiting:permission");
    assert_has(
        &desktop.await_only("needs permission").body,
        &["run_command"],
    );
    stage.act(Script::approve, "answered:approved");
    reply(&mut stage, "The secret is 7.");
    desktop.await_only("done in");
    let all = format!("{:?}", desktop.sent());
    assert!(!all.contains("secret"), "{all}");
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn min_duration_holds_back_only_short_completed_turns() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let mut daemon = world.relay("[notifications]\nmin_duration = '1m'");
    for (name, id, seconds) in [
        ("turn_end:completed", "short", 59),
        ("turn_end:completed", "long", 61),
        ("turn_end:error", "failed", 1),
    ] {
        let fields = json!({ "conversation_id": id, "duration_ms": seconds * 1000 });
        daemon.send(&event(name, fields));
    }
    desktop.await_up(&["done in 1m 1s", "error after 1s"]);
    assert_eq!(desktop.sent().len(), 2);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn sound_true_asks_for_the_desktops_sound_once_for_each() {
    let (mut stage, mut desktop) = in_a_turn("[notifications]\nsound = true");
    stage.ask();
    let sound = desktop.await_only("needs permission").sound;
    assert_eq!(sound.as_deref(), Some("message-new-instant"));
    // The helper has had dunst's reply once the marker is through.
    summaries_so_far(&stage.world, &desktop);
    desktop.restart_dunst(&stage.world, || {});
    assert_eq!(desktop.await_only("needs permission").sound, None);
    stage.act(Script::approve, "answered:approved");
    reply(&mut stage, "Done.");
    assert_eq!(
        desktop.await_only("done in").sound.as_deref(),
        Some("complete")
    );
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn the_configs_that_init_once_wrote_give_the_same_notifications_as_the_built_in_ones_and_no_second()
{
    for (config, which, has_reply) in [
        ("", "built in", true),
        (
            include_str!("../../fixtures/0.1/init.toml"),
            "from your hook notify,",
            false,
        ),
        (
            include_str!("../../fixtures/0.2/init.toml"),
            "from your hooks notify, notify-waiting",
            true,
        ),
    ] {
        let (mut stage, desktop) = in_a_turn(config);
        stage.ask();
        desktop.await_only("needs permission");
        stage.end(DENY, "answered:denied turn_end:denied");
        desktop.await_up(&[]);
        stage.start();
        stage.end(Ending::Esc, "turn_end:interrupted");
        stage.start();
        stage.end(Ending::Error, "turn_end:error");
        desktop.await_only("error");
        stage.start();
        let end = reply(&mut stage, "## Summary\nAll green.");
        let body = desktop.await_only("done in").body;
        assert_eq!(body.contains("All green."), has_reply, "{body}");

        stage.world.outcomes_of(&end);
        let summaries = summaries_so_far(&stage.world, &desktop);
        let words = summaries.iter().map(|it| it.split(' ').nth(1).unwrap());
        assert_eq!(
            Vec::from_iter(words),
            ["done", "agy", "error", "done"],
            "{which}"
        );
        assert_has(&stage.world.run(&["doctor"]).out, &[which]);
    }
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_pause_of_notifications_silences_them_and_no_hook() {
    let (mut stage, desktop) = in_a_turn("");
    let before = desktop.sent().len();
    stage.world.output(&["pause", "--notifications"]);
    let end = stage.end(Ending::Error, "turn_end:error");
    assert_eq!(stage.world.notification_of(&end).unwrap(), "skipped pause");
    assert_eq!(stage.world.outcomes_of(&end), ["recorder ok"]);
    stage.start();
    stage.world.output(&["resume"]);
    stage.ask();
    desktop.await_only("needs permission");
    assert_eq!(desktop.sent().len(), before + 1);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_hook_that_fails_in_many_conversations_has_one_notification() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let mut daemon = world
        .relay("[[hook]]\nname = 'log'\non = 'turn_end:denied'\nshell = 'echo no room; exit 1'");
    for number in 0..5 {
        daemon.send(&event(
            "turn_end:denied",
            json!({ "conversation_id": format!("c{number}") }),
        ));
    }
    daemon.stop();
    assert_eq!(world.json(&["history", "--failed", "--json"]).len(), 5);
    assert_has(
        &desktop.await_only("the hook log failed").body,
        &["no room"],
    );
    assert_eq!(summaries_so_far(&world, &desktop).len(), 1);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_removed_data_dir_takes_its_alert_down_also_while_the_daemon_is_stopped() {
    for is_stopped in [false, true] {
        let (mut stage, desktop) = in_a_turn("");
        let waiting = stage.ask();
        stage.world.outcomes_of(&waiting);
        desktop.await_only("needs permission");
        if is_stopped {
            stage.watch.stop();
        }
        stage.world.config("data_dir = '~/other'");
        if is_stopped {
            stage.watch = stage
                .world
                .start(stage.world.command(&["run"]).stdin(Stdio::null()));
        }
        stage.world.outcomes("conversation_close:unknown");
        summaries_so_far(&stage.world, &desktop);
        desktop.await_only("marker");
    }
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn they_have_our_icon_from_service_install_until_uninstall() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    world.executable("bin/systemctl", "#!/bin/sh\necho active");
    let entry = world.path(".local/share/applications/agy-hookd.desktop");
    world.output(&["service", "install"]);
    assert_has(&read(&entry), &[&format!("Exec=\"{BINARY}\" jump")]);
    notify(&world, "waiting:permission", json!({}));
    let icon = desktop.await_only("needs permission").icon;
    assert!(icon.starts_with(world.home.to_str().unwrap()), "{icon}");
    assert_has(&read(&icon), &["<svg"]);

    world.output(&["service", "uninstall"]);
    desktop.await_up(&[]);
    assert!(!entry.exists());
    assert_eq!(read(&icon), "");
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn dialogs_errors_and_faults_stay_up_and_pass_do_not_disturb_only_with_urgent_true() {
    const FAILING: &str = "[[hook]]\nname = 'tests'\non = 'turn_end:error'\nrun = 'false'\n";
    for (table, is_urgent) in [("", false), ("[notifications]\nurgent = true\n", true)] {
        let (mut stage, desktop) = in_a_turn(&format!("{table}{FAILING}"));
        stage.ask();
        let mut lasting = desktop.await_up(&["needs permission"]);
        stage.act(Script::approve, "answered:approved");
        stage.end(Ending::Error, "turn_end:error");
        notify(
            &stage.world,
            "waiting:question",
            json!({ "conversation_id": "script" }),
        );
        lasting.extend(desktop.await_up(&["error", "tests failed", "a question"]));
        for banner in lasting {
            assert_eq!(
                (banner.is_urgent, banner.timeout),
                (is_urgent, 0),
                "{banner:?}"
            );
        }
        let end = &desktop.sent()[0];
        assert_eq!((end.is_urgent, end.timeout), (false, -1), "{end:?}");
    }
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn doctor_says_that_a_desktop_without_sound_plays_none() {
    let mut world = World::new();
    let _desktop = Desktop::start(&mut world);
    assert!(!world.run(&["doctor"]).out.contains("plays no sounds"));
    world.config("[notifications]\nsound = true");
    assert_has(&world.run(&["doctor"]).out, &["this dunst plays no sounds"]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_hook_that_is_exactly_notify_is_shown_by_the_daemon_with_its_own_filters() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    // As a command, this program could not start.
    let hook = "[[hook]]\non = 'turn_end:denied'\nrun = '/none/agy-hookd notify'";
    let mut daemon = world.relay(&format!("[notifications]\nsound = true\n{hook}"));
    let about = |id| json!({ "conversation_id": id, "message": "secret" });
    daemon.send(&event("turn_end:completed", about("first")));
    daemon.send(&event("turn_end:denied", about("second")));
    let shown = desktop.await_only("denied");
    assert_eq!((&*shown.body, shown.sound.is_some()), ("", true));
    assert_eq!(summaries_so_far(&world, &desktop), ["agy: denied"]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_script_that_calls_notify_leaves_them_on_and_doubles_none() {
    let script = "[[hook]]\nname = 'mine'\non = 'waiting'\nshell = 'true && agy-hookd notify'";
    let (mut stage, desktop) = in_a_turn(script);
    let waiting = stage.ask();
    assert_eq!(stage.world.outcomes_of(&waiting)[0], "mine ok");
    assert_eq!(stage.world.notification_of(&waiting).unwrap(), "ok");
    desktop.await_only("needs permission");
    stage.end(DENY, "answered:denied turn_end:denied");
    desktop.await_up(&[]);
}
