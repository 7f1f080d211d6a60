//! What is news and what is not: copied steps, restored files, and steps of the clock.

use std::fs;

use jiff::{SignedDuration, Timestamp};

use crate::support::clock::{false_clock, set_clock};
use crate::support::*;

/// A stage whose conversation has just had a denied turn, and a copy of it that is yet to be written.
fn with_a_copy() -> (Stage, Script, Write) {
    let world = World::new();
    let (mut watch, mut agy, mut c) = (world.watch(), world.agy(), Script::new("c"));
    agy.does(c.open());
    watch.expect("conversation_open");
    let turn = c.turn(DENY);
    agy.does(turn.clone());
    watch.expect("turn_start waiting:permission answered:denied turn_end:denied");
    let mut copy = c.clone();
    copy.id = "copy".into();
    let steps = copy.in_one_commit(turn);
    (
        Stage {
            watch,
            agy,
            c,
            world,
        },
        copy,
        steps,
    )
}

#[test]
fn a_fork_switches_conversations_and_tells_none_of_its_parents_steps() {
    for is_first_idle in [true, false] {
        let (mut stage, fork, steps) = with_a_copy();
        stage.watch.frozen(|| {
            stage
                .agy
                .does([stage.c.close(), fork.open(), [steps]].concat())
        });
        let mut switch = [name(&stage.watch.next()), name(&stage.watch.next())];
        switch.sort();
        assert_eq!(switch, ["conversation_close:switched", "conversation_open"]);
        stage.c = fork;
        stage.quietly(|c| is_first_idle.then(|| c.idle()));
        await_next_tick();
        assert_eq!(stage.start()["step_count"], 3);
        stage.end(Ending::Esc, "turn_end:interrupted");
        // After `/new` the next lock is taken only at the next prompt.
        stage.act(|c| c.close(), "conversation_close:switched");
    }
}

#[test]
fn a_subagent_that_starts_from_a_copy_tells_only_its_own_steps() {
    let (mut stage, mut subagent, steps) = with_a_copy();
    subagent.parent = "c".into();
    let start = [vec![steps], subagent.prompt()].concat();
    stage.watch.frozen(|| stage.agy.does(start));
    stage.watch.expect("turn_start");
    await_next_tick();
    let end = stage.act(
        |_| [subagent.edit("/w/app/own"), subagent.end(Ending::Reply)].concat(),
        "turn_end:completed",
    );
    assert_fields(&end, json!({ "parent_id": "c", "files": ["/w/app/own"] }));
    stage.quietly(|_| []);
}

#[test]
fn restoring_a_backup_with_the_same_content_fires_nothing() {
    let mut stage = Stage::daemon("");
    stage.act(
        |c| c.turn(DENY),
        "turn_start waiting:permission answered:denied turn_end:denied",
    );
    // A kill leaves the logs, and without those the files show an earlier state.
    stage.kill("conversation_close:exited");
    let (data, backup) = (stage.world.data.clone(), stage.world.path("backup"));
    let copy = |stage: &Stage, from: &std::path::Path, to: &std::path::Path| {
        let mut cp = stage.world.program("cp");
        assert!(
            cp.arg("-a")
                .arg(from.join("."))
                .arg(to)
                .status()
                .unwrap()
                .success()
        );
    };
    copy(&stage, &data, &backup);
    for _ in 0..5 {
        copy(&stage, &backup, &data);
    }
    // The same, slowly enough that each state in between is read.
    let mut marker = stage.world.agy();
    for name in ["conversations/c.db-wal", "conversations/c.db"] {
        fs::write(data.join(name), "").unwrap();
        stage.watch.expect_nothing(&mut marker);
    }
    for name in ["conversations/c.db", "conversations/c.db-wal"] {
        fs::copy(backup.join(name), data.join(name)).unwrap();
        stage.watch.expect_nothing(&mut marker);
    }
    stage.act(|c| c.open(), "conversation_open");
    stage.act(|c| c.turn(Ending::Reply), "turn_start turn_end:completed");
}

#[test]
fn a_late_event_has_agys_own_time_in_its_field_and_in_the_history() {
    let mut stage = Stage::daemon("");
    let then = Timestamp::from_second(Timestamp::now().as_second() - 7200).unwrap();
    stage.restart(|stage| {
        stage.c.clock = Some(then);
        stage.agy.does(stage.c.turn(DENY));
    });
    stage.world.outcomes("turn_end:denied");
    let end = stage
        .world
        .json(&["history", "--json"])
        .into_iter()
        .find(|it| name(it) == "turn_end:denied")
        .unwrap();
    let time: Timestamp = end["time"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        (time.as_second(), &end["late"]),
        (then.as_second(), &json!(true))
    );
}

/// Only its wall clock is false.
fn daemon_with_a_false_clock(world: &World) -> Running {
    world.config(RECORDER);
    let mut daemon = world.command(&["run"]);
    daemon
        .envs(false_clock(world))
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    world.start(&mut daemon)
}

#[test]
#[ignore = "needs faketime"]
fn a_clock_that_is_set_back_makes_no_turn_fire_again() {
    // The second is more than keep a mark of their own.
    for conversations in [40, 300] {
        let world = World::new();
        set_clock(&world, "+6");
        let (mut daemon, mut agy) = (daemon_with_a_false_clock(&world), world.agy());
        for nth in 0..=conversations {
            let mut c = Script::new(&format!("c{nth}"));
            if nth < conversations {
                c.clock = Some(Timestamp::now() + SignedDuration::from_secs(6));
            } else {
                set_clock(&world, "+0");
            }
            agy.does(c.prompt());
            daemon.expect("turn_start");
            agy.does(c.end(Ending::Esc));
            daemon.expect("turn_end:interrupted");
            agy.does([Write::CloseDatabases]);
        }
        daemon.stop();
        world.daemon(RECORDER).expect_nothing(&mut agy);
    }
}

#[test]
#[ignore = "needs faketime"]
fn a_turn_in_a_gap_fires_although_the_clock_was_ahead_at_the_stop() {
    let world = World::new();
    let (mut agy, mut old) = (world.agy(), Script::new("old"));
    agy.does(old.turn(DENY));
    set_clock(&world, "+2h");
    daemon_with_a_false_clock(&world).stop();

    let mut c = Script::new("c");
    agy.does([c.open().to_vec(), c.turn(Ending::Reply), c.close().to_vec()].concat());
    let mut daemon = world.daemon(RECORDER);
    assert_eq!(
        daemon.expect("turn_start turn_end:completed")["conversation_id"],
        "c"
    );
    daemon.expect_nothing(&mut agy);
}

#[test]
#[ignore = "needs faketime"]
fn a_jump_of_our_own_clock_changes_no_duration() {
    let world = World::new();
    set_clock(&world, "+0");
    let mut stage = Stage::with(daemon_with_a_false_clock(&world), world);
    for (jump, hours) in [("+48h", 48), ("-48h", -96)] {
        let time = |event: &Value| {
            event["time"]
                .as_str()
                .unwrap()
                .parse::<jiff::Timestamp>()
                .unwrap()
        };
        let start = stage.start();
        set_clock(&stage.world, jump);
        let end = stage.end(Ending::Reply, "turn_end:completed");
        assert_eq!(
            (time(&end).duration_since(time(&start)).as_secs_f64() / 3600.0).round(),
            f64::from(hours)
        );
        assert!(end["duration_ms"].as_u64().unwrap() < 3_600_000);
    }
    // A kill would leave libfaketime's files in /dev/shm, and they fail the next owner of that pid.
    stage.watch.stop();
}

/// The daemon keeps a mark for each of 256 conversations, and one time for all the others.
#[test]
fn a_conversation_that_has_been_forgotten_tells_only_its_new_turns() {
    let mut stage = Stage::daemon("");
    stage.act(
        |c| c.turn(DENY),
        "turn_start waiting:permission answered:denied turn_end:denied",
    );
    stage.kill("conversation_close:exited");
    let newer = (0..300).map(|nth| {
        let mut other = Script::new(&format!("other{nth}"));
        other.time = Some(Timestamp::now());
        other.idle()
    });
    stage.agy.does(newer);
    stage.watch.expect_nothing_for_a_while(&mut stage.agy);
    stage.restart(|stage| {
        let journal = rusqlite::Connection::open(stage.world.state("journal.db")).unwrap();
        let count = "SELECT count(*), sum(key LIKE '% c') FROM plain WHERE key LIKE 'pairs %'";
        assert_eq!(
            journal.query_one(count, [], |row| row.try_into()),
            Ok((256, 0))
        );
        stage.agy.does(stage.c.turn(Ending::Esc));
    });
    stage.watch.expect("turn_start turn_end:interrupted");
    stage.quietly(|_| []);
}
