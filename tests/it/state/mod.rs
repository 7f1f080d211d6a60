//! The state folder: no fault in it stops or doubles a hook, and private text leaves it for good.

mod journal;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rusqlite::Connection;

use crate::support::*;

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
        Ok(2)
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

#[test]
fn a_deleted_folder_is_made_again_and_meanwhile_no_second_daemon_starts() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.world.outcomes("turn_start");
    fs::remove_dir_all(stage.world.state("")).unwrap();
    assert_eq!(stage.world.run(&["run"]).code, 1);
    stage.ask();
    assert_eq!(stage.world.outcomes("waiting:permission"), ["recorder ok"]);
    until_true("the journal", || stage.world.state("journal.db").exists());
    assert_has(
        &stage.world.output(&["test", "turn_start"]),
        &["in the daemon"],
    );
    stage.watch.expect("turn_start");
    stage.restart(|stage| stage.agy.does(stage.c.end(DENY)));
    stage.watch.expect("answered:denied turn_end:denied");
}

#[test]
#[ignore = "needs user namespaces"]
fn on_a_read_only_folder_an_end_fires_once_however_often_we_start() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.watch.stop();
    stage.agy.does(stage.c.end(Ending::Esc));
    let read_only = "mount --bind -o ro .local .local && exec agy-hookd run";
    for (start, expected) in [Some("turn_end:interrupted"), None, None]
        .into_iter()
        .enumerate()
    {
        if start == 2 {
            // As after a logout, which takes the spare folder with it.
            let runtime = stage.world.path("new-runtime");
            fs::create_dir(&runtime).unwrap();
            stage
                .world
                .env
                .push(("XDG_RUNTIME_DIR".into(), runtime.display().to_string()));
        }
        stage.watch = stage.world.start(
            stage
                .world
                .program("unshare")
                .args(["-Urm", "sh", "-c", read_only]),
        );
        expected.map(|name| stage.watch.expect(name));
        stage.quietly(|_| []);
        stage.watch.stop();
    }
    stage.watch = stage.world.daemon(RECORDER);
    stage.quietly(|_| []);
}

#[test]
fn a_stop_just_after_the_folder_is_deleted_forgets_nothing() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.ask();
    stage.world.outcomes("waiting:permission");
    fs::remove_dir_all(stage.world.state("")).unwrap();
    symlink(stage.world.path(".local/state"), stage.world.path("alias")).unwrap();
    let mut second = stage.world.command(&["run"]);
    second.env("XDG_STATE_HOME", stage.world.path("alias"));
    assert_eq!(stage.world.spawn(&mut second).wait().code(), Some(1));
    stage.watch.stop();
    stage.agy.does(stage.c.end(DENY));
    stage.watch = stage.world.daemon(RECORDER);
    stage.watch.expect("answered:denied turn_end:denied");
}

#[test]
fn another_spelling_of_the_data_directory_doubles_no_end() {
    let mut stage = Stage::daemon("");
    symlink(&stage.world.data, stage.world.path("alias")).unwrap();
    stage.start();
    stage.restart(|stage| {
        stage
            .world
            .config(format!("data_dir = '~/alias'{RECORDER}"));
        stage.agy.does(stage.c.end(Ending::Esc));
    });
    stage.watch.expect("turn_end:interrupted");
    stage.restart(|stage| drop(stage.world.config(RECORDER)));
    stage.quietly(|_| []);
}

fn with_secrets(top: &str) -> Stage {
    let mut stage = Stage::daemon(&format!(
        "{top}\n[[hook]]\non = 'waiting'\nafter = '1h'\nrun = 'true'\n[[hook]]\non = 'turn_end'\nshell = 'echo \"$AGY_MESSAGE\"'\nmessage = true"
    ));
    stage.c.title = "SECRET title".into();
    stage.start();
    stage.act(
        |c| [vec![c.say("REPLY")], c.ask_permission("curl -H SECRET")].concat(),
        "waiting:permission",
    );
    stage.end(DENY, "answered:denied turn_end:denied");
    stage.act(|c| c.turn(Ending::Error), "turn_start turn_end:error");
    stage
}

fn files_with(world: &World, text: &str) -> Vec<std::path::PathBuf> {
    let files = fs::read_dir(world.state(""))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    files.filter(|file| read(file).contains(text)).collect()
}

#[test]
fn the_log_has_no_title_command_or_error_and_the_reply_is_never_kept() {
    let mut stage = with_secrets("");
    stage.watch.stop();
    for private in ["SECRET", "overloaded", "REPLY"] {
        assert!(
            !stage.watch.log().contains(private),
            "{}",
            stage.watch.log()
        );
    }
    assert_eq!(
        files_with(&stage.world, "SECRET"),
        [stage.world.state("history.db")]
    );
    assert!(files_with(&stage.world, "REPLY").is_empty());
    assert_has(&stage.world.output(&["history"]), &["curl -H SECRET"]);
}

#[test]
fn with_no_history_no_private_text_stays_in_any_file() {
    let stage = with_secrets("history_days = 0");
    until_true("the erasure", || {
        files_with(&stage.world, "SECRET").is_empty()
    });
}

#[test]
fn pruned_history_is_erased_from_the_files() {
    for days in [0, 1] {
        let mut stage = with_secrets("");
        stage.watch.stop();
        let history = Connection::open(stage.world.state("history.db")).unwrap();
        history
            .execute_batch("UPDATE events SET id = id - 2 * 86400000000")
            .unwrap();
        drop(history);
        let _daemon = stage.world.daemon(&format!("history_days = {days}"));
        until_true("the erasure", || {
            files_with(&stage.world, "SECRET").is_empty()
        });
    }
}

#[test]
fn with_no_history_a_closed_conversation_leaves_no_path() {
    let mut stage = with_secrets("history_days = 0");
    assert!(!files_with(&stage.world, "/w/app").is_empty());
    stage.kill("conversation_close:exited");
    // The tracker stores a path as a list of its bytes.
    for path in ["/w/app", "47,119,47,97,112,112"] {
        until_true("the erasure", || files_with(&stage.world, path).is_empty());
    }
}

#[test]
fn what_the_history_could_not_take_is_written_once_it_can() {
    for restarts in [false, true] {
        let world = World::new();
        fs::create_dir_all(world.state("history.db")).unwrap();
        let mut stage = Stage::with(world.daemon(RECORDER), world);
        stage.watch.await_log("cannot write the history");
        stage.start();
        let mend = |stage: &mut Stage| fs::remove_dir(stage.world.state("history.db")).unwrap();
        match restarts {
            true => stage.restart(mend),
            false => mend(&mut stage),
        }
        assert_eq!(stage.world.outcomes("turn_end:completed"), ["recorder ok"]);
    }
}

#[test]
fn the_history_has_the_last_lines_of_a_failed_run_until_it_is_pruned() {
    let mut stage = Stage::daemon(
        "[[hook]]\nname = 'bad'\non = 'turn_end'\nshell = 'seq 5000; echo CAUSE; echo gave up; exit 3'",
    );
    stage.world.outcomes("turn_end:completed");
    assert_has(
        &stage.world.output(&["history", "--failed"]),
        &["        5000\n        CAUSE\n        gave up\n"],
    );
    let failed = stage.world.json(&["history", "--failed", "--json"]);
    assert!(
        failed[0]["hooks"][0]["output"]
            .as_str()
            .unwrap()
            .ends_with("CAUSE\ngave up\n")
    );
    stage.restart(|stage| drop(stage.world.config("history_days = 0")));
    until_true("the erasure", || {
        files_with(&stage.world, "CAUSE").is_empty()
    });
}

#[test]
fn an_event_of_several_megabytes_leaves_the_history_and_the_journal_readable() {
    let world = World::new();
    let mut daemon =
        world.relay("[[hook]]\nname = 'later'\non = 'turn_end'\nafter = '1h'\nrun = 'true'");
    let files = Vec::from_iter((0..5000).map(|nth| format!("/{}/{nth}", "x".repeat(600))));
    daemon.send(&event("turn_end:completed", json!({ "files": files })));
    daemon.await_log("turn_end completed");
    daemon.signal(Signal::SIGTERM);
    daemon.wait();
    let mut daemon = world.relay_as_configured();
    daemon.send(&event("turn_start", json!({})));
    assert_eq!(
        world.outcomes("turn_end:completed"),
        ["later skipped after"]
    );
    assert_eq!(world.json(&["history", "--json"])[0]["files"], json!(files));
}

#[test]
fn turning_the_history_off_erases_the_paths_and_errors_of_closed_conversations() {
    let mut stage = with_secrets("");
    stage.kill("conversation_close:exited");
    stage.watch.stop();
    let _daemon = stage.world.daemon("history_days = 0");
    for text in ["/w/app", "overloaded"] {
        until_true("the erasure", || files_with(&stage.world, text).is_empty());
    }
}

#[test]
fn turning_the_history_off_erases_a_hooks_error_and_the_files_left_for_its_next_run() {
    let hooks = "[[hook]]\nname = 'bad'\non = 'turn_end'\nshell = 'echo fatal: CAUSE; exit 3'
        [[hook]]\nname = 'format'\non = 'turn_end'\nafter = '1h'\nrun = 'true {files}'";
    let mut stage = Stage::daemon(hooks);
    stage.start();
    let file = stage.world.write("api/a.py", "");
    stage.c.workspace_uris =
        json!([format!("file://{}", stage.world.path("api").display())]).to_string();
    stage.agy.does(stage.c.edit(file.to_str().unwrap()));
    stage.end(Ending::Reply, "turn_end:completed");
    stage.start();
    let journal_has = |world: &World, text| {
        let has = |name| {
            String::from_utf8_lossy(&fs::read(world.state(name)).unwrap_or_default()).contains(text)
        };
        has("journal.db") || has("journal.db-wal")
    };
    // A path is saved as a list of its bytes, which here are those of `a.py`.
    let texts = [
        r#""failure":"exit code 3 (fatal: CAUSE)"#,
        "97,46,112,121]}]}}",
    ];
    for text in texts {
        until_true(text, || journal_has(&stage.world, text));
    }
    stage.world.config(format!("history_days = 0\n{hooks}"));
    for text in ["CAUSE", texts[1]] {
        until_true("the erasure", || !journal_has(&stage.world, text));
    }
}
