//! What earlier releases stored opens whole, and a daemon of one is told apart.

mod from_0_3;

use std::fs;
use std::io::{BufRead, BufReader, Write as _};
use std::os::unix::net::UnixListener;

use jiff::{SignedDuration, Timestamp};
use rusqlite::Connection;

use crate::support::*;

/// The state as release 0.1 left it, after this statement.
fn with_format_1(statement: &str) -> World {
    let world = World::new();
    fs::create_dir_all(world.state("")).unwrap();
    let history = Connection::open(world.state("history.db")).unwrap();
    history
        .execute_batch(include_str!("../../fixtures/0.1/history.sql"))
        .unwrap();
    history
        .execute(
            "UPDATE pairs SET data_dir = CAST(?1 AS BLOB)",
            [world.data.to_str()],
        )
        .unwrap();
    history.execute_batch(statement).unwrap();
    world
}

#[test]
fn a_history_in_format_1_opens_whole() {
    let world = with_format_1("");
    let mut daemon = world.daemon(&format!("history_days = 36500\n{RECORDER}late = true"));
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
    daemon.stop();
    assert!(!has_table_of_pairs(&world));
}

fn has_table_of_pairs(world: &World) -> bool {
    let history = Connection::open(world.state("history.db")).unwrap();
    history.table_exists(None, "pairs").unwrap()
}

#[test]
fn a_new_history_has_no_table_of_format_1() {
    let mut stage = Stage::daemon("");
    stage.world.outcomes("turn_end:completed");
    stage.watch.stop();
    assert!(!has_table_of_pairs(&stage.world));
}

#[test]
fn pairs_that_cannot_be_read_are_reported() {
    let world = with_format_1("UPDATE pairs SET state = '{\"half\": '");
    let daemon = world.daemon(RECORDER);
    assert_has(&daemon.log(), &["warning", "cannot read"]);
}

/// The hooks that owe the sample's runs.
const OWING: &str = "history_days = 36500
[[hook]]\nname = 'nag'\non = 'waiting'\nafter = '1h'\nrun = 'true'
[[hook]]\nname = 'later'\non = 'turn_end:error'\nafter = '20s'\nshell = 'echo $AGY_CONVERSATION_ID $AGY_DETAIL >> ~/later'\n";

/// The state as version 0.2 left it two minutes ago: `waits` has a dialog, and `ended` an unseen error.
fn with_version_0_2() -> World {
    let world = World::new();
    fs::create_dir_all(world.state("")).unwrap();
    let minute = |from_now| {
        (Timestamp::now() + SignedDuration::from_mins(from_now))
            .strftime("%FT%H:%M")
            .to_string()
    };
    let (then, in_an_hour) = (minute(-2), minute(60));
    for (file, sample) in [
        ("journal.db", include_str!("../../fixtures/0.2/journal.sql")),
        ("history.db", include_str!("../../fixtures/0.2/history.sql")),
    ] {
        let sample = sample
            .replace("{HOME}", world.home.to_str().unwrap())
            .replace("{HOST}", &hostname())
            .replace("{THEN}", &then)
            .replace("{IN_AN_HOUR}", &in_an_hour);
        Connection::open(world.state(file))
            .unwrap()
            .execute_batch(&sample)
            .unwrap();
    }
    world
}

#[test]
fn the_state_of_version_0_2_keeps_its_pairs_its_runs_and_its_history() {
    let world = with_version_0_2();
    let mut daemon = world.daemon(&format!("{OWING}{RECORDER}"));
    assert_fields(
        &daemon.expect("answered:dismissed turn_end:exited conversation_close:exited"),
        json!({ "conversation_id": "waits", "late": true, "workspace": "/w/app" }),
    );
    assert_eq!(
        world.outcomes("turn_end:error"),
        [
            "bad failed exit code 1",
            "later ok",
            "nag skipped on",
            "recorder ok"
        ]
    );
    assert_eq!(
        lines(world.path("later")),
        ["ended The model is overloaded"]
    );
    assert_has(
        &world.outcomes("waiting:permission").join(","),
        &["nag skipped after"],
    );
    daemon.stop();
    assert!(
        !daemon.log().contains("for the next start") && !daemon.log().contains("cannot read"),
        "{}",
        daemon.log()
    );
}

#[test]
fn it_keeps_its_unseen_ends_and_its_visits() {
    for is_visited in [false, true] {
        let world = with_version_0_2();
        if is_visited {
            let visits = json!({ format!("{} ended", hostname()): Timestamp::now() });
            fs::write(world.state("visits.json"), visits.to_string()).unwrap();
        }
        let mut daemon = world.daemon(&format!("{OWING}{RECORDER}"));
        daemon.expect("answered:dismissed turn_end:exited conversation_close:exited");
        // `jump` passes over a conversation that is closed.
        let mut agy = world.agy();
        agy.does(Script::new("ended").open());
        daemon.expect("conversation_open");
        let named = [(); 2].map(|()| world.run(&["jump"]).err).concat();
        assert_eq!(named.contains("(ended)"), !is_visited, "{named}");
    }
}

#[test]
fn the_pause_of_either_release_stays_in_force() {
    let in_an_hour = format!("{}\n", Timestamp::now() + SignedDuration::from_hours(1));
    for (content, until) in [
        ("", "until `agy-hookd resume`"),
        (&in_an_hour, "paused until"),
    ] {
        for world in [with_format_1(""), with_version_0_2()] {
            fs::write(world.state("paused"), content).unwrap();
            assert_has(&world.output(&["status"]), &[until]);
            for _ in 0..2 {
                let mut daemon = world.daemon(&format!("{OWING}{RECORDER}late = true"));
                assert_has(&daemon.log(), &[until]);
                assert_has(
                    &world.outcomes("turn_end:exited").join(","),
                    &["recorder skipped pause"],
                );
                daemon.stop();
            }
        }
    }
}

#[test]
fn a_daemon_that_is_too_old_gets_one_message_with_the_upgrade_step() {
    let world = World::new();
    fs::create_dir_all(world.state("")).unwrap();
    let socket = UnixListener::bind(world.state("control.sock")).unwrap();
    // As both earlier releases do, it hangs up on a request that it does not know.
    std::thread::spawn(move || {
        for mut client in socket.incoming().flatten() {
            let request = BufReader::new(&client).lines().next();
            if request.is_some_and(|line| line.is_ok_and(|line| line == r#""about""#)) {
                let path = json!({ "Unix": [47] });
                let about = json!({ "version": "0.2.0", "config_file": path, "data_dirs": [], "path": path, "bus_address": null });
                let _ = client.write_all(about.to_string().as_bytes());
            }
        }
    });
    for command in [
        &["status"][..],
        &["test", "waiting"],
        &["jump"],
        &["doctor"],
    ] {
        let ran = world.run(command);
        let said = ran.out + &ran.err;
        assert_eq!(said.matches("is version 0.2.0").count(), 1, "{said}");
        assert_has(&said, &["agy-hookd service install"]);
    }
}
