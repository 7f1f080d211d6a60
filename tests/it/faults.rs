//! Files and kernels that misbehave.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::time::{Duration, SystemTime};

use crate::support::*;

fn replace_with_garbage(path: &std::path::Path) {
    fs::write(path.with_extension("new"), [0x5a; 8192]).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

const OLD_ROWS: &str = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900)
    INSERT INTO conversation_summaries (conversation_id, step_count, last_modified_time, status)
    SELECT 'old' || i, 9, '2025-01-01 00:00:00+00:00', 'CASCADE_RUN_STATUS_' || iif(i % 100, 'IDLE', 'RUNNING') FROM n";

#[test]
fn a_damaged_database_is_logged_once_fires_nothing_and_is_recovered_from() {
    let mut stage = Stage::new();
    stage.start();
    let summaries = stage.world.data.join("conversation_summaries.db");
    stage.agy.does([Write::CloseDatabases]);
    let good = fs::read(&summaries).unwrap();
    replace_with_garbage(&summaries);
    stage.watch.await_log("cannot read");
    replace_with_garbage(&summaries);
    stage.act(
        |_| Script::new("locks-still-count").open(),
        "conversation_open",
    );
    fs::write(&summaries, good).unwrap();
    stage.act(|_| Script::new("locks-still-count").prompt(), "turn_start");
    stage.end(Ending::Reply, "turn_end:completed");
    assert_eq!(stage.watch.log().matches("cannot read").count(), 1);
}

#[test]
fn an_unknown_schema_is_logged_once_and_is_recovered_from() {
    let mut stage = Stage::new();
    stage.agy.does(sql(
        "ALTER TABLE conversation_summaries RENAME status TO state",
    ));
    stage.watch.await_log("unknown schema");
    stage.agy.does(sql("UPDATE conversation_summaries SET title = 'x'; ALTER TABLE conversation_summaries RENAME state TO status"));
    stage.watch.await_log("can be read again");
    // That line comes in the middle of a first look, which takes a turn as already open.
    stage.watch.expect_nothing(&mut stage.agy);
    stage.start();
    assert_eq!(stage.watch.log().matches("unknown schema").count(), 1);
}

#[test]
fn a_replaced_database_fires_nothing_and_an_open_turn_still_ends() {
    let mut stage = Stage::new();
    let before = stage.c.idle();
    stage.start();
    let mut builder = stage.world.agy_in("elsewhere");
    let mut crashed = Script::new("crashed");
    crashed.steps = 3;
    builder.does([before, crashed.running()].into_iter().chain(sql(OLD_ROWS)));
    builder.exit().unwrap();
    stage.agy.does([Write::CloseDatabases]);
    fs::rename(
        stage.world.path("elsewhere/conversation_summaries.db"),
        stage.world.data.join("conversation_summaries.db"),
    )
    .unwrap();
    stage.act(
        |_| Script::new("proof-of-a-read").open(),
        "conversation_open",
    );
    stage.act(|_| Script::new("proof-of-a-read").prompt(), "turn_start");
    stage.end(Ending::Reply, "turn_end:completed");
}

#[test]
fn a_refill_fires_nothing_whether_in_one_commit_or_row_by_row() {
    let one_by_one = |i| {
        format!(
            "INSERT INTO conversation_summaries (conversation_id, step_count, last_modified_time, status) VALUES ('old{i}', 9, '2025-01-01 00:00:00+00:00', 'CASCADE_RUN_STATUS_RUNNING')"
        )
    };
    for refill in [vec![OLD_ROWS.to_owned()], (0..5).map(one_by_one).collect()] {
        let mut stage = Stage::new();
        stage.agy.does([Write::CloseDatabases]);
        fs::remove_file(stage.world.data.join("conversation_summaries.db")).unwrap();
        stage.act(
            |_| Script::new("proof-of-a-read").open(),
            "conversation_open",
        );
        stage.agy.does(
            refill
                .into_iter()
                .map(Write::Summaries)
                .chain([stage.c.idle()]),
        );
        stage.act(|_| Script::new("proof-of-a-read").prompt(), "turn_start");
        stage.start();
        stage.end(Ending::Esc, "turn_end:interrupted");
    }
}

#[test]
fn blobs_that_cannot_be_read_make_the_reason_unknown_and_the_next_turn_is_right() {
    let mut stage = Stage::new();
    for blob in [
        "x'ffffffffffffffffffffffff'",
        "x'0804620a41'",
        "zeroblob(3000000)",
        "NULL",
        "12",
    ] {
        stage.start();
        stage.act(
            |c| {
                [
                    c.reply(),
                    c.store(format!(
                        "INSERT INTO executor_metadata VALUES ({}, {blob})",
                        c.executions
                    )),
                    c.idle(),
                ]
            },
            "turn_end:unknown",
        );
        stage.c.executions += 1;

        stage.start();
        let waiting = stage.act(
            |c| {
                [c.store(format!(
                    "INSERT INTO steps VALUES ({}, 132, 9, {blob}, NULL, NULL)",
                    c.steps
                ))]
            },
            "waiting:permission",
        );
        assert_eq!(waiting["tool"], Value::Null);
        stage.c.steps += 1;
        let fails = format!("UPDATE steps SET status = 7, error_details = {blob} WHERE status = 9");
        stage.act(
            |c| [c.store(fails), c.execution(2, c.steps - 1, ""), c.idle()],
            "answered:unknown turn_end:unknown",
        );

        stage.start();
        stage.end(Ending::Esc, "turn_end:interrupted");
    }
}

#[test]
fn a_damaged_store_costs_the_reason_and_not_the_edge() {
    let mut stage = Stage::new();
    stage.start();
    stage.agy.does([Write::CloseDatabases]);
    replace_with_garbage(&stage.world.data.join("conversations/c.db"));
    stage.act(
        |c| row_and_store(c.end(Ending::Reply)).0,
        "turn_end:unknown",
    );
    stage.act(|c| [c.running()], "turn_start");
    assert_eq!(
        stage.watch.log().matches("cannot read the store").count(),
        1
    );
}

#[test]
fn memory_is_bounded_whatever_a_header_claims() {
    let mut stage = Stage::new();
    stage.agy.does([Write::CloseDatabases]);
    for name in ["conversation_summaries.db", "conversations/c.db"] {
        let file = File::options()
            .write(true)
            .open(stage.world.data.join(name))
            .unwrap();
        file.write_all_at(&[0x7f, 0xff, 0xff, 0xff], 28).unwrap();
        file.write_all_at(&[0xff; 400], 100).unwrap();
        // A new schema cookie, or SQLite may go on with the schema that it has cached.
        file.write_all_at(&[0x7f; 4], 40).unwrap();
        file.set_len(1 << 36).unwrap();
        let wal = File::create(stage.world.data.join(format!("{name}-wal"))).unwrap();
        wal.write_all_at(b"\x37\x7f\x06\x82\x00\x2d\xe2\x18\x40\x00\x00\x00", 0)
            .unwrap();
        wal.set_len(1 << 36).unwrap();
    }
    stage.watch.await_log_count("cannot read", 2);
    let peak_kb = stage.watch.memory_kb("VmHWM");
    assert!(peak_kb < 64 * 1024, "{peak_kb} kB");
}

#[test]
fn a_fifo_in_place_of_a_database_blocks_nothing() {
    let mut stage = Stage::new();
    nix::unistd::mkfifo(
        &stage.world.data.join("conversations/pipe.db"),
        nix::sys::stat::Mode::S_IRWXU,
    )
    .unwrap();
    stage.act(|_| [Script::new("pipe").running()], "turn_start");
    stage.watch.await_log("not a regular file");
}

#[test]
fn the_data_directory_can_be_removed_or_moved_and_made_again() {
    for how in ["removed", "moved", "its parent moved"] {
        let mut stage = Stage::new();
        stage.start();
        match how {
            "removed" => fs::remove_dir_all(&stage.world.data),
            "moved" => fs::rename(&stage.world.data, stage.world.path("aside")),
            _ => fs::rename(stage.world.path(".gemini"), stage.world.path("aside")),
        }
        .unwrap();
        let (mut agy, mut next) = (stage.world.agy(), Script::new("next"));
        agy.does(next.open());
        stage.watch.expect("conversation_open");
        agy.does(next.prompt());
        stage.watch.expect("turn_start");
        agy.does(next.end(Ending::Esc));
        stage.watch.expect("turn_end:interrupted");
        // The first agy still holds a lock that no path leads to.
        stage.crash();
        assert_eq!(
            stage
                .watch
                .expect("turn_end:exited conversation_close:exited")["conversation_id"],
            "c",
            "{how}"
        );
    }
}

#[test]
fn a_turn_with_no_lock_ends_when_its_row_is_gone_for_good() {
    let mut stage = Stage::new();
    stage.act(|_| Script::new("deleted").prompt(), "turn_start");
    stage.act(
        |_| sql("DELETE FROM conversation_summaries WHERE conversation_id = 'deleted'"),
        "turn_end:unknown",
    );
}

#[test]
fn symlinks_are_followed_while_they_dangle_and_after_they_change() {
    let world = World::new();
    fs::create_dir_all(world.path("first")).unwrap();
    fs::create_dir_all(world.path(".gemini")).unwrap();
    symlink("../first", &world.data).unwrap();
    for (name, target) in [
        ("conversation_summaries.db", "../disk/real.sqlite"),
        ("conversations", "../disk/stores"),
        ("presence", "../disk/locks"),
    ] {
        symlink(target, world.data.join(name)).unwrap();
    }
    let watch = world.watch();
    fs::create_dir_all(world.path("disk/stores")).unwrap();
    fs::create_dir_all(world.path("disk/locks")).unwrap();
    let mut stage = Stage::with(watch, world);
    assert!(stage.world.path("disk/real.sqlite-wal").exists());
    stage.kill("conversation_close:exited");

    fs::create_dir(stage.world.path("second")).unwrap();
    symlink("../second", stage.world.path(".gemini/new")).unwrap();
    fs::rename(stage.world.path(".gemini/new"), &stage.world.data).unwrap();
    stage.c = Script::new("another");
    stage.act(|c| c.open(), "conversation_open");
    stage.start();
    stage.end(Ending::Reply, "turn_end:completed");
}

#[test]
fn nothing_is_lost_when_the_kernels_queue_overflows() {
    let mut stage = Stage::new();
    stage.start();
    let limit: usize = read("/proc/sys/fs/inotify/max_queued_events")
        .trim()
        .parse()
        .unwrap();
    let noise = ["presence/a", "presence/b", "a", "b"].map(|name| stage.world.data.join(name));
    let mut next = Script::new("next");
    stage.watch.frozen(|| {
        for path in noise.iter().cycle().take(2 * limit.min(100_000) + 8) {
            fs::write(path, "x").unwrap();
        }
        stage.agy.does(
            [
                stage.c.end(Ending::Esc),
                stage.c.close().to_vec(),
                next.open().to_vec(),
                next.prompt(),
            ]
            .concat(),
        );
    });
    let mut events: Vec<Value> = (0..4).map(|_| stage.watch.next()).collect();
    events.sort_by_key(|event| event["conversation_id"].to_string());
    assert_eq!(
        events.iter().map(name).collect::<Vec<_>>(),
        [
            "turn_end:interrupted",
            "conversation_close:switched",
            "conversation_open",
            "turn_start"
        ]
    );
}

#[test]
#[ignore = "needs user namespaces"]
fn with_no_watches_left_it_names_the_sysctl_and_poll_interval_works() {
    for limit in ["watches", "instances"] {
        let world = World::new();
        let starved = || {
            let mut command = world.program("unshare");
            command.args([
                "-Ur",
                "sh",
                "-c",
                &format!(
                    "echo 0 > /proc/sys/user/max_inotify_{limit} && exec agy-hookd watch --json"
                ),
            ]);
            command
        };
        let mut refused = world.spawn(&mut starved());
        assert_eq!(refused.wait().code(), Some(1));
        assert_has(
            &refused.log(),
            &[&format!("fs.inotify.max_user_{limit}"), "poll_interval"],
        );

        world.config("poll_interval = '20ms'");
        let mut stage = Stage::with(world.start(&mut starved()), world);
        stage.start();
        stage.ask();
        stage.kill("answered:dismissed turn_end:exited conversation_close:exited");
    }
}

#[test]
fn times_from_a_clock_that_has_jumped_back_hold_up_nothing() {
    let mut stage = Stage::new();
    stage.start();
    stage.c.clock = Some("2001-01-01T00:00:00Z".parse().unwrap());
    stage.watch.frozen(|| {
        stage.agy.does(
            stage
                .c
                .end(Ending::Reply)
                .into_iter()
                .chain([Write::CloseDatabases]),
        );
        for name in ["conversation_summaries.db", "conversations/c.db"] {
            File::open(stage.world.data.join(name))
                .unwrap()
                .set_modified(SystemTime::now() + Duration::from_secs(86400))
                .unwrap();
        }
    });
    stage.watch.expect("turn_end:completed");
    stage.start();
    stage.ask();
    stage.end(DENY, "answered:denied turn_end:denied");
}

#[test]
#[ignore = "needs prlimit"]
fn a_lack_of_descriptors_is_no_exit_and_loses_no_start() {
    let mut stage = Stage::new();
    let pid = stage.watch.child.id().to_string();
    let limit = |world: &World, soft: &str| {
        assert!(
            world
                .program("prlimit")
                .args(["--pid", &pid, &format!("--nofile={soft}:")])
                .status()
                .unwrap()
                .success()
        )
    };
    limit(&stage.world, "3");
    assert!(stage.world.agy().play(stage.c.open()).is_err());
    stage.agy.does(stage.c.prompt());
    stage.watch.await_log("no file descriptors are left");
    limit(&stage.world, "256");
    stage.watch.expect("turn_start");
    stage.end(Ending::Esc, "turn_end:interrupted");
}

#[test]
fn a_refill_does_not_revive_a_turn_that_exited() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    stage.act(
        |c| c.close(),
        "answered:dismissed turn_end:exited conversation_close:switched",
    );
    stage.agy.does([Write::CloseDatabases]);
    fs::remove_file(stage.world.data.join("conversation_summaries.db")).unwrap();
    stage.act(
        |_| Script::new("proof-of-a-read").open(),
        "conversation_open",
    );
    stage.quietly(|c| [c.running()]);
}
