//! An agy is nested only if a run of a hook really started it.

use super::*;

#[test]
fn a_nested_agy_runs_no_hooks_and_is_still_notified() {
    let world = World::new();
    let mut daemon = world.relay("[[hook]]\nname = 'plain'\non = 'waiting'\nrun = 'true'");
    daemon.send(&event("waiting:permission", json!({ "nested": true })));
    assert_eq!(
        world.outcomes("waiting:permission"),
        ["plain skipped nested"]
    );
    let dialog = &world.json(&["history", "--json"])[0];
    assert_eq!(world.notification_of(dialog).unwrap(), "skipped no_desktop");
}

#[test]
#[ignore = "needs tmux"]
fn the_users_agy_in_a_tmux_server_that_a_hook_started_is_not_nested() {
    let mut world = World::new();
    let mut watch = world.watch();
    let tmux = format!("tmux -f /dev/null -S {}", world.path("socket").display());

    world.env.push(("AGY_EVENT".into(), "turn_end".into()));
    let mut hooks = world.agy_inside(&format!("{tmux} new-session -d"));
    hooks.does(Script::new("hooks").open());
    assert_eq!(watch.expect("conversation_open")["nested"], true);

    let started = Instant::now();
    until_true("the time that a user takes", || {
        started.elapsed() > Duration::from_millis(1100)
    });
    world.env.clear();
    let mut users = world.agy_inside(&format!("{tmux} new-window"));
    users.does(Script::new("users").open());
    let open = watch.expect("conversation_open");
    assert_has(
        &read(format!("/proc/{}/environ", open["pid"])),
        &["AGY_EVENT="],
    );
    assert_eq!(open["nested"], false);

    // A later run of the hook must not start a loop.
    let mut later = world.program("sh");
    let agy = "exec agy-hookd fake-agy -p again </proc/$$/fd/0 >/proc/$$/fd/1";
    later.args([
        "-c",
        &format!("{tmux} new-window sh -c \"{agy}\" >/dev/null & exec sleep 3600"),
    ]);
    let mut later = Agy::start(later, &world.data).unwrap();
    later.does(Script::new("later").open());
    assert_fields(
        &watch.expect("conversation_open"),
        json!({ "headless": true, "nested": true }),
    );
}
