//! The state folder: nothing is lost or doubled over a restart, and no fault in it stops a hook.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rusqlite::Connection;

use crate::world::*;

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
        "conversation_close:exited",
    ] {
        let event = stage.watch.expect(expected);
        assert_fields(
            &event,
            json!({ "late": true, "pid": pid, "project": "app" }),
        );
        assert!(event["duration_ms"].is_u64());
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
fn a_turn_that_began_meanwhile_gets_only_its_end() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.restart(|stage| {
        stage
            .agy
            .does([stage.c.end(Ending::Error), stage.c.prompt()].concat())
    });
    assert_eq!(stage.watch.expect("turn_end:error")["late"], true);
    stage.quietly(|_| []);
    assert_eq!(
        stage.end(Ending::Reply, "turn_end:completed")["late"],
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
    stage
        .watch
        .expect("turn_end:exited conversation_close:exited");
    stage.quietly(|_| []);
    assert_eq!(stage.start()["pid"], stage.agy.pid());
}

#[test]
fn a_hook_that_kills_the_daemon_does_not_run_again() {
    let mut stage = Stage::daemon(
        "[[hook]]\nname = 'killer'\non = 'turn_end:interrupted'\nshell = 'kill -9 $PPID; echo ran >> ~/ran'",
    );
    stage.start();
    stage.agy.does(stage.c.end(Ending::Esc));
    stage.world.await_lines("ran", 1);
    stage.watch.wait();
    stage.watch = stage.world.daemon(RECORDER);
    stage.quietly(|_| []);
}

#[test]
fn a_run_that_a_kill_cut_off_is_not_left_pending() {
    let mut stage =
        Stage::daemon("[[hook]]\nname = 'later'\non = 'turn_end'\nafter = '1h'\nrun = 'true'");
    until_true("the record", || {
        stage.world.output(&["history"]).contains("later: pending")
    });
    stage.restart(|_| {});
    assert_has(
        &stage.world.outcomes("turn_end:completed")[0],
        &["later dropped the daemon was killed"],
    );
}

#[test]
fn a_history_in_format_1_opens_whole() {
    let world = World::new();
    fs::create_dir_all(world.state("")).unwrap();
    let history = Connection::open(world.state("history.db")).unwrap();
    history
        .execute_batch(include_str!("history-format-1.sql"))
        .unwrap();
    history
        .execute(
            "UPDATE pairs SET data_dir = CAST(?1 AS BLOB)",
            [world.data.to_str()],
        )
        .unwrap();
    drop(history);
    let mut daemon = world.daemon(&format!("history_days = 36500\n{RECORDER}"));
    assert_fields(
        &daemon.expect("answered:dismissed"),
        json!({ "tool": "run_command", "detail": "ls", "late": true }),
    );
    assert_fields(
        &daemon.expect("turn_end:exited"),
        json!({ "title": "Old", "workspace": "/w", "tty": "/t", "tmux_pane": "%1" }),
    );
    assert!(daemon.expect("conversation_close:exited")["duration_ms"].is_u64());
    assert_eq!(world.outcomes("turn_start"), ["notify failed exit code 3"]);
}

#[test]
fn the_state_is_private_numbered_and_pruned() {
    let mut stage = Stage::daemon("history_days = 2");
    stage.watch.stop();
    let mode = |name| {
        fs::metadata(stage.world.state(name))
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    assert_eq!((mode(""), mode("history.db")), (0o700, 0o600));
    let history = Connection::open(stage.world.state("history.db")).unwrap();
    assert_eq!(
        history.query_row("PRAGMA user_version", [], |row| row.get(0)),
        Ok(1)
    );
    history
        .execute_batch(
            "UPDATE events SET id = id - 86400000000 * iif(event LIKE '%turn_end%', 1, 3)",
        )
        .unwrap();
    stage.watch = stage.world.start(&mut stage.world.command(&["run"]));
    until_true("the pruning", || {
        stage
            .world
            .json(&["history", "--json"])
            .iter()
            .map(name)
            .eq(["turn_end:completed"])
    });
}

#[test]
fn a_damaged_history_is_set_aside_and_hooks_go_on() {
    let world = World::new();
    world.write(".local/state/agy-hookd/history.db", [0x5a; 5000]);
    assert_eq!(world.run(&["history"]).code, 1);
    let stage = Stage::with(world.daemon(RECORDER), world);
    assert_has(&stage.watch.log(), &["damaged", "set aside"]);
    let aside = fs::read_dir(stage.world.state(""))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.to_str().unwrap().contains(".damaged-"));
    assert_eq!(fs::read(aside.unwrap()).unwrap(), [0x5a; 5000]);
    assert_eq!(stage.world.outcomes("turn_end:completed"), ["recorder ok"]);
}

#[test]
fn a_newer_history_is_left_untouched() {
    let world = World::new();
    fs::create_dir_all(world.state("")).unwrap();
    Connection::open(world.state("history.db"))
        .unwrap()
        .execute_batch("PRAGMA user_version = 99; CREATE TABLE future (x)")
        .unwrap();
    let before = fs::read(world.state("history.db")).unwrap();
    let mut stage = Stage::with(world.daemon(RECORDER), world);
    stage.watch.stop();
    assert_eq!(
        stage.watch.log().matches("from a newer agy-hookd").count(),
        1
    );
    let ran = stage.world.run(&["history"]);
    assert_eq!(ran.code, 1);
    assert_has(&ran.err, &["format 99", "Upgrade"]);
    assert_eq!(fs::read(stage.world.state("history.db")).unwrap(), before);
}

#[test]
fn a_history_that_cannot_grow_stops_no_hook_and_doubles_no_event() {
    let world = World::new();
    world.config(RECORDER);
    // To a writer, a limit on the size of files is a full disk.
    let mut stage = Stage::with(
        world.start(
            world
                .program("sh")
                .args(["-c", "ulimit -f 160; exec agy-hookd run"]),
        ),
        world,
    );
    while !stage.watch.log().contains("cannot write the history") {
        stage.start();
        stage.end(Ending::Reply, "turn_end:completed");
    }
    stage.start();
    stage.kill("turn_end:exited conversation_close:exited");
    stage.restart(|_| {});
    stage.quietly(|_| []);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_disk_that_is_full_from_the_start_stops_no_hook() {
    let world = World::new();
    world.config(RECORDER);
    fs::create_dir_all(world.path(".local")).unwrap();
    let fill = "mount -t tmpfs -o size=16k none .local && { cat /dev/zero > .local/filler; exec agy-hookd run; }";
    let stage = Stage::with(
        world.start(world.program("unshare").args(["-Urm", "sh", "-c", fill])),
        world,
    );
    assert_eq!(
        stage
            .watch
            .log()
            .matches("cannot write the history")
            .count(),
        1
    );
}

#[test]
fn a_second_daemon_exits_1_and_names_the_first() {
    let mut stage = Stage::daemon("");
    let second = stage.world.run(&["run"]);
    assert_eq!(second.code, 1);
    assert_has(&second.err, &[&format!("pid {}", stage.watch.child.id())]);
    stage.start();
    assert_has(
        &stage.world.output(&["test", "turn_start"]),
        &["in the daemon"],
    );
}
