//! We never disturb agy, and cost nothing at rest.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use crate::support::*;

fn listing(folder: &Path) -> BTreeMap<PathBuf, (i64, i64, Vec<u8>)> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let metadata = path.metadata().unwrap();
        if path.is_dir() {
            files.extend(listing(&path));
        }
        files.insert(
            path.clone(),
            (
                metadata.ctime(),
                metadata.ctime_nsec(),
                if metadata.len() > 0 {
                    fs::read(path).unwrap_or_default()
                } else {
                    Vec::new()
                },
            ),
        );
    }
    files
}

#[test]
fn a_writer_with_no_busy_timeout_is_never_refused() {
    let mut stage = Stage::daemon("");
    for round in 0..60 {
        // The fake agy fails on SQLITE_BUSY, and leaving WAL mode needs the file all to itself.
        let alone = [
            "PRAGMA wal_checkpoint(TRUNCATE)",
            "PRAGMA journal_mode = DELETE; PRAGMA journal_mode = WAL",
            "BEGIN EXCLUSIVE; COMMIT",
        ][round % 3];
        stage.act(
            |c| {
                c.prompt()
                    .into_iter()
                    .chain(sql(alone))
                    .chain([c.store(alone.into())])
            },
            "turn_start",
        );
        stage.act(
            |c| {
                c.end(Ending::Reply)
                    .into_iter()
                    .chain((round % 5 == 0).then_some(Write::CloseDatabases))
            },
            "turn_end:completed",
        );
    }
    // So does taking a lock that anyone else has. A look in /proc can delay a close, but no unlock.
    for _ in 0..5000 {
        let lock = fs::File::create(stage.world.data.join("presence/other.lock")).unwrap();
        lock.try_lock().unwrap();
        lock.unlock().unwrap();
    }
}

#[test]
fn no_file_is_changed_and_only_the_databases_are_opened() {
    for closed in [false, true] {
        let world = World::new();
        let (mut agy, mut c) = (world.agy(), Script::new("c"));
        agy.does(
            [
                c.open().to_vec(),
                c.turn(DENY),
                c.prompt(),
                c.ask_permission("ls"),
            ]
            .concat(),
        );
        agy.does(closed.then_some(Write::CloseDatabases));
        let token = world.write(".gemini/antigravity-cli/oauth-token", "secret");
        let before = listing(&world.data);

        let (sender, opens) = mpsc::channel();
        let mut watcher = RecommendedWatcher::new(
            sender,
            Config::default().with_event_kinds(EventKindMask::ACCESS_OPEN),
        )
        .unwrap();
        watcher
            .watch(&world.data, RecursiveMode::Recursive)
            .unwrap();
        let mut daemon = world.daemon(RECORDER);
        assert_eq!(world.json(&["status", "--json"])[0]["state"], "waiting");
        world.output(&["doctor"]);
        let held = read("/proc/locks")
            .lines()
            .filter(|line| line.contains(&format!(" {} ", daemon.child.id())))
            .map(str::to_owned)
            .collect::<String>();
        assert!(
            before
                .keys()
                .all(|path| !held.contains(&format!(":{} ", path.metadata().unwrap().ino())))
        );
        daemon.stop();

        // Our own open of this file marks the end of the daemon's.
        fs::read(world.write(".gemini/antigravity-cli/end", "")).unwrap();
        let opened: Vec<PathBuf> = opens
            .iter()
            .flat_map(|event| event.unwrap().paths)
            .take_while(|path| !path.ends_with("end"))
            .filter(|path| !path.is_dir())
            .collect();
        assert!(opened.iter().any(|path| path.ends_with("c.db")));
        assert!(
            opened.iter().all(|path| *path != token
                && [".db", ".db-wal"]
                    .iter()
                    .any(|end| path.to_str().unwrap().ends_with(end))),
            "{opened:?}"
        );
        fs::remove_file(world.data.join("end")).unwrap();
        assert!(listing(&world.data) == before);
    }
}

#[test]
fn it_sleeps_for_good_while_agy_writes_nothing_but_its_log() {
    let mut stage = Stage::daemon("");
    fs::create_dir(stage.world.data.join("log")).unwrap();
    stage.start();
    stage.ask();
    // With no deadline left, every thread blocks in a call that has no timeout.
    let switches = |watch: &Running| {
        watch
            .tasks()
            .iter()
            .map(|task| {
                read(task.join("status"))
                    .split("voluntary_ctxt_switches")
                    .skip(1)
                    .collect::<String>()
            })
            .collect::<Vec<_>>()
    };
    let mut clock = Stage::new();
    until_true("a whole second with no wake-up", || {
        let before = switches(&stage.watch);
        fs::write(stage.world.data.join("log/cli-1.log"), "noise").unwrap();
        clock.watch.expect_nothing_for_a_while(&mut clock.agy);
        before == switches(&stage.watch)
    });
}
