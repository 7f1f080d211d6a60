//! The subcommands that people run by hand.

use std::fs;
use std::io::Write as _;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use crate::support::*;

#[test]
fn usage_and_version() {
    let world = World::new();
    assert_eq!(
        world.output(&["--version"]),
        format!("agy-hookd {}\n", env!("CARGO_PKG_VERSION"))
    );
    for wrong in [
        &["frobnicate"][..],
        &["test", "turn_ends"],
        &["test", "waiting", "--reason", "error"],
        &["run", "--events", "file"],
        &["status", "--format", "{x}"],
    ] {
        assert_eq!(world.run(wrong).code, 2, "{wrong:?}");
    }
}

#[test]
fn the_demo_shows_every_ending_and_leaves_nothing_behind() {
    let world = World::new();
    let shown = world.output(&["demo"]);
    assert_has(
        &shown,
        &[
            "turn_end completed",
            "waiting permission",
            "turn_end denied",
            "this hook ran",
            "waiting question",
            "turn_end interrupted",
            "turn_end exited",
            "conversation_close",
        ],
    );
    assert!(!shown.contains('\x1b'));
    assert!(!shown.contains(" 0ms"), "{shown}");
    assert_eq!(fs::read_dir(&world.home).unwrap().count(), 1);

    world.write(
        "mine.toml",
        "[[hook]]\non = 'turn_end'\nshell = 'echo $AGY_REASON >> ~/reasons'",
    );
    world.output(&["demo", "--config", "mine.toml"]);
    assert_eq!(
        lines(world.path("reasons")),
        ["completed", "completed", "denied", "interrupted", "exited"]
    );
}

#[test]
fn watch_prints_one_plain_line_an_event_and_ends_with_its_reader() {
    let world = World::new();
    let watch = world.start(&mut world.command(&["watch"]));
    let (mut agy, mut c) = (world.agy(), Script::new("0123456789"));
    c.title = "Two\nlines\x1b[0m".into();
    agy.does(c.prompt());
    let line = until("the line", || {
        lines(&watch.out).pop().ok_or_else(String::new)
    });
    assert_eq!(
        line[8..].split_whitespace().collect::<Vec<_>>(),
        ["turn_start", "01234567", "app", "\"Two", "lines", "[0m\""]
    );

    let mut piped = world
        .command(&["watch"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(piped.stdout.take());
    // No event is needed for it to notice.
    let exit = until("its end", || {
        piped.try_wait().unwrap().ok_or_else(String::new)
    });
    assert!(exit.success());
}

#[test]
fn status_lists_those_that_wait_first_with_or_without_a_daemon() {
    let world = World::new();
    assert_eq!(world.output(&["status", "--json"]), "[]\n");
    let (mut agy, [mut idle, mut running, mut waiting, mut gone]) = (
        world.agy(),
        ["a-idle", "b-runs", "c-waits", "d-gone"].map(Script::new),
    );
    waiting.title = "#(touch x) #[blink]".into();
    agy.does(
        [
            idle.open(),
            running.open(),
            waiting.open(),
            gone.open(),
            gone.close(),
        ]
        .concat(),
    );
    agy.does(
        [
            idle.turn(DENY),
            running.prompt(),
            waiting.prompt(),
            waiting.ask_permission("ls"),
            gone.prompt(),
        ]
        .concat(),
    );
    // Another agy's start must not hide who is blocked.
    agy.does([waiting.idle()]);

    for with_daemon in [false, true] {
        let _daemon = with_daemon.then(|| world.daemon(""));
        let listed = world.json(&["status", "--json"]);
        assert_eq!(
            listed
                .iter()
                .map(|open| open["state"].as_str().unwrap())
                .collect::<Vec<_>>(),
            ["waiting", "running", "idle"]
        );
        assert_fields(
            &listed[0],
            json!({ "conversation_id": "c-waits", "reason": "permission", "detail": "ls", "pid": agy.pid() }),
        );
        assert_has(
            world.output(&["status"]).lines().next().unwrap(),
            &["waiting  c-waits", "app", "run_command: ls"],
        );
        assert_eq!(
            world.output(&["status", "--format", "{waiting}/{running}/{idle}/{open}"]),
            "1/1/1/3\n"
        );
        assert_eq!(
            world.output(&["status", "--format", "{state}:{title}"]),
            "waiting:# (touch x) # [blink] running: idle:\n"
        );
    }
}

#[test]
fn test_runs_the_matching_hooks_in_the_daemons_environment() {
    let world = World::new();
    world.config(
        "[[hook]]\nname = 'where'\non = 'turn_end'\nafter = '1h'\nmin_duration = '1h'\nshell = 'echo in ${PLACE:-the client}: $AGY_REASON'
         [[hook]]\nname = 'bad'\non = 'turn_end:error'\nrun = 'false'",
    );
    world.output(&["pause"]);
    assert_has(
        &world.output(&["test", "turn-end"]),
        &[
            "where: ok",
            "in the client: completed",
            "bad: skipped by `on`",
        ],
    );
    let _daemon = world.start(world.command(&["run"]).env("PLACE", "the daemon"));
    let ran = world.run(&["test", "turn_end", "--reason", "error"]);
    assert_eq!(ran.code, 1);
    assert_has(
        &ran.out,
        &["in the daemon: error", "bad: failed: exit code 1"],
    );
    assert_has(&world.output(&["test", "waiting"]), &["no hook matches"]);
    assert!(world.json(&["history", "--json"]).is_empty());

    world.write(
        "other.toml",
        "[[hook]]\non = 'waiting'\nshell = 'echo other ${PLACE:-here}'",
    );
    assert_has(
        &world.output(&["test", "waiting", "--config", "other.toml"]),
        &["other here"],
    );
}

#[test]
fn the_control_socket_is_private_and_a_silent_or_garbled_client_stalls_nothing() {
    let mut stage = Stage::daemon("");
    let socket = stage.world.state("control.sock");
    assert_eq!(
        fs::metadata(&socket).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let mut clients: Vec<_> = (0..50)
        .map(|_| UnixStream::connect(&socket).unwrap())
        .collect();
    for (client, garbage) in clients.iter_mut().rev().zip([
        b"\xff\n".to_vec(),
        b"{\"test\":".to_vec(),
        vec![b'['; 100_000],
    ]) {
        // The daemon may hang up first.
        let _ = client.write_all(&garbage);
    }
    stage.start();
    assert_has(&stage.world.output(&["doctor"]), &["running, with pid"]);
}

#[test]
fn the_control_socket_works_in_a_folder_with_a_long_path() {
    let mut world = World::new();
    world.env.push((
        "XDG_STATE_HOME".into(),
        world.path(&"long".repeat(40)).to_str().unwrap().into(),
    ));
    let _daemon = world.daemon("");
    assert_has(&world.output(&["test", "waiting"]), &["in the daemon"]);
}

#[test]
fn history_tells_what_each_hook_did() {
    let stage = Stage::daemon(
        "[[hook]]\nname = 'slow-only'\non = 'turn_end'\nmin_duration = '1h'\nrun = 'true'",
    );
    stage.world.outcomes("turn_end:completed");
    let shown = stage.world.output(&["history", "-n", "1"]);
    assert_eq!(shown.lines().count(), 4);
    assert_has(
        &shown,
        &[
            "turn_end completed",
            "recorder: ok in",
            "notifications: skipped, as there is no desktop and no terminal",
            "slow-only: skipped by `min_duration`",
        ],
    );
}

#[test]
fn doctor_finds_what_is_broken_and_shows_nothing_private() {
    let mut stage =
        Stage::daemon("[[hook]]\non = 'waiting'\nshell = 'echo $AGY_TITLE $AGY_DETAIL; false'");
    stage.c.title = "a private title".into();
    stage.start();
    stage.ask();
    stage.world.outcomes("waiting:permission");
    stage.watch.expect_nothing(&mut stage.agy);
    stage.world.outcomes("turn_end:unknown");
    let healthy = stage.world.output(&["doctor"]);
    assert_has(
        &healthy,
        &[
            "2 conversations, in a known schema",
            "newest 1 can be read",
            "1 of the last 2 turns",
            "1 conversation open",
            "max_user_watches",
            "D-Bus",
            "1 hook run failed",
            "service",
        ],
    );
    for private in [
        "private title",
        "secret prompt",
        "rm -rf",
        stage.world.home.to_str().unwrap(),
    ] {
        assert!(!healthy.contains(private), "{healthy}");
    }

    // This program is on the PATH of `doctor`, and not on the daemon's.
    fs::create_dir(stage.world.path("later")).unwrap();
    stage.world.executable("later/tool", "#!/bin/sh");
    stage.world.config("[[hook]]\non = 'waiting'\nrun = 'tool'");
    stage.world.env.push((
        "PATH".into(),
        stage.world.path("later").to_str().unwrap().into(),
    ));
    stage.agy.does(
        [stage.c.store("DROP TABLE steps".into())]
            .into_iter()
            .chain(sql("ALTER TABLE conversation_summaries DROP status")),
    );
    let broken = stage.world.run(&["doctor"]);
    assert_eq!(
        (broken.code, broken.out.matches("FAIL").count()),
        (1, 3),
        "{}",
        broken.out
    );
    assert_has(
        &broken.out,
        &[
            "tool is not found on the daemon's PATH",
            "unknown schema",
            "no such table: steps",
        ],
    );

    let empty = World::new();
    empty.config("nonsense = 1");
    let ran = empty.run(&["doctor"]);
    assert_eq!(ran.code, 1);
    assert_has(
        &ran.out,
        &["config.toml:1: unknown key", "Run agy once", "not running"],
    );
}

#[test]
fn status_goes_on_with_the_daemon_while_the_config_is_wrong() {
    let mut stage = Stage::daemon("");
    stage.world.config("half an edit");
    assert_eq!(stage.world.output(&["status", "--format", "{open}"]), "1\n");
    stage.watch.stop();
    assert_eq!(stage.world.run(&["status"]).code, 78);
}
