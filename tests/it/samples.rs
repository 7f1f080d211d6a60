//! `test`, on a config whose hooks must not run by surprise.

use crate::support::*;

fn with_two_hooks() -> World {
    let world = World::new();
    world.config(
        "[[hook]]\nname = 'commit'\non = 'turn_end'\ncwd = '{workspace}'\nrun = ['touch', 'a {reason} turn']
         [[hook]]\nname = 'format'\non = 'turn_end'\nfiles = '*.py'\ncwd = '~'\nrun = 'touch -- formatted {files}'",
    );
    world
}

#[test]
fn a_dry_run_shows_the_arguments_and_the_folder_and_runs_nothing() {
    let world = with_two_hooks();
    let shown = world.output(&[
        "test",
        "turn_end",
        "--dry-run",
        "--file",
        "a b.py",
        "--file",
        "c.rs",
    ]);
    let file = format!("-- formatted '{}'\n", world.path("a b.py").display());
    assert_has(
        &shown,
        &[
            "notifications: would show",
            "commit: would run in ~",
            "touch 'a completed turn'",
            &file,
        ],
    );
    assert!(!world.path("a completed turn").exists() && !world.path("formatted").exists());
}

#[test]
fn one_hook_can_be_named_with_a_daemon_or_without() {
    for has_daemon in [false, true] {
        let world = with_two_hooks();
        let _daemon = has_daemon.then(|| world.start(&mut world.command(&["run"])));
        world.output(&["test", "turn_end", "--hook", "format", "--file", "a.py"]);
        assert!(world.path("formatted").exists() && !world.path("a completed turn").exists());
        let ran = world.run(&["test", "turn_end", "--hook", "comit"]);
        assert_eq!(ran.code, 1);
        assert_has(&ran.err, &["did you mean `commit`"]);
    }
}

#[test]
fn with_no_event_no_hook_runs_and_no_desktop_is_a_failure() {
    let world = with_two_hooks();
    let ran = world.run(&["test"]);
    assert_eq!(ran.code, 1);
    assert_has(
        &ran.out,
        &["no desktop and no terminal", "agy-hookd doctor"],
    );
    assert!(!world.path("a completed turn").exists());
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn with_no_event_it_shows_a_notification() {
    let mut world = with_two_hooks();
    let desktop = crate::support::desktop::Desktop::start(&mut world);
    let _daemon = world.start(&mut world.command(&["run"]));
    assert_has(&world.output(&["test"]), &["notifications: ok"]);
    desktop.await_only("done in 1m 12s");
    assert!(!world.path("a completed turn").exists());
}
