//! The journal outlasts a failed read and a power cut, is never overwritten unread, and shrinks again.

use std::fs;
use std::path::PathBuf;

use rusqlite::Connection;

use crate::support::*;

/// A stopped daemon that owes a run for an open dialog.
fn owing_a_run() -> Stage {
    let mut stage =
        Stage::daemon("[[hook]]\nname = 'nag'\non = 'waiting'\nafter = '1h'\nrun = 'true'");
    stage.start();
    stage.ask();
    stage.watch.stop();
    stage
}

fn set_aside(world: &World) -> Vec<PathBuf> {
    let files = fs::read_dir(world.state("")).unwrap();
    let paths = files.map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.to_str().unwrap().contains("journal.db.damaged-"))
        .collect()
}

#[test]
fn a_read_error_that_passes_loses_nothing() {
    let mut stage = owing_a_run();
    stage.agy.does(stage.c.end(DENY));
    let obstacle = stage.world.state("journal.db-wal");
    fs::create_dir(&obstacle).unwrap();
    stage.watch = stage.world.spawn(&mut stage.world.command(&["run"]));
    stage.watch.await_log("cannot read");
    fs::remove_dir(&obstacle).unwrap();
    stage.watch.expect("answered:denied turn_end:denied");
    assert_eq!(
        stage.world.outcomes("waiting:permission")[0],
        "nag skipped after"
    );
    assert!(set_aside(&stage.world).is_empty());
}

#[test]
fn one_that_is_damaged_or_newer_is_set_aside_whole_and_its_runs_do_not_stay_pending() {
    for (is_newer, said) in [(false, "not a database"), (true, "format 99")] {
        let mut stage = owing_a_run();
        let journal = stage.world.state("journal.db");
        if is_newer {
            let sql = Connection::open(&journal).unwrap();
            sql.pragma_update(None, "user_version", 99).unwrap();
        } else {
            fs::write(&journal, [0x5a; 5000]).unwrap();
        }
        let before = fs::read(&journal).unwrap();
        stage.world.output(&["status"]);
        assert!(fs::read(&journal).unwrap() == before);

        stage.watch = stage.world.start(&mut stage.world.command(&["run"]));
        assert_has(&stage.watch.log(), &[said, "set aside"]);
        assert!(fs::read(&set_aside(&stage.world)[0]).unwrap() == before);
        assert_eq!(
            stage.world.outcomes("waiting:permission")[0],
            "nag dropped the journal that owed it was lost"
        );
        stage.end(DENY, "answered:denied turn_end:denied");

        // It may hold titles and commands.
        stage.restart(|stage| drop(stage.world.config("history_days = 0")));
        until_true("the pruning", || set_aside(&stage.world).is_empty());
    }
}

fn size(world: &World) -> u64 {
    let size = |name| fs::metadata(world.state(name)).map_or(0, |file| file.len());
    size("journal.db") + size("journal.db-wal")
}

#[test]
fn it_shrinks_again_after_a_gap_with_no_further_event() {
    let mut stage = Stage::daemon("");
    stage.watch.stop();
    stage.world.config("[notifications]\nenabled = false");
    stage.c.title = "t".repeat(900);
    for _ in 0..500 {
        stage.agy.does(stage.c.turn(Ending::Reply));
    }
    stage.agy.does(stage.c.turn(Ending::Esc));
    // While the history takes nothing, the journal holds it all.
    let history = Connection::open(stage.world.state("history.db")).unwrap();
    history.execute_batch("BEGIN IMMEDIATE").unwrap();
    stage.watch = stage.world.start(&mut stage.world.command(&["run"]));
    stage.watch.await_log("turn_end interrupted");
    until_true("the growth", || size(&stage.world) > 1 << 20);
    drop(history);
    until("the shrinking", || match size(&stage.world) {
        ..100_000 => Ok(()),
        size => Err(format!("{size} bytes")),
    });
    assert_eq!(
        stage
            .world
            .json(&["history", "--json"])
            .pop()
            .map(|it| name(&it))
            .unwrap(),
        "turn_end:interrupted"
    );
}

/// The state of the two files, by the system calls so far.
#[derive(Default)]
struct Disk {
    has_log: bool,
    has_synced_log: bool,
    is_main_unsynced: bool,
    checkpoints: usize,
}

impl Disk {
    /// Fails at a call after which a power cut could leave a mix of old and new pages.
    fn follow(&mut self, call: &str) {
        let is_sync = call.contains("sync(");
        if call.contains("journal.db>") {
            assert!(self.has_synced_log, "the log is not on the disk: {call}");
            self.is_main_unsynced = !is_sync;
        } else if !call.contains("journal.db-wal>") {
            // Another file.
        } else if is_sync {
            self.has_synced_log = true;
        } else if call.contains("ftruncate(") {
            assert!(
                !self.is_main_unsynced,
                "its pages are not on the disk: {call}"
            );
            self.checkpoints += usize::from(self.has_log);
            (self.has_log, self.has_synced_log) = (false, false);
        } else if call.contains(", 32, 0") {
            // The log's header.
            assert!(!self.has_log, "the log is overwritten in place: {call}");
            self.has_log = true;
        }
    }
}

#[test]
#[ignore = "needs strace"]
fn it_reaches_the_disk_soon_in_a_safe_order_and_the_loop_never_waits_for_that() {
    let mut stage = owing_a_run();
    let trace = stage.world.path("trace");
    let mut traced = stage.world.program("strace");
    traced.args(["-D", "-f", "-y", "-s0", "-o"]).arg(&trace);
    traced.args(["-e", "trace=pwrite64,ftruncate,fsync,fdatasync"]);
    stage.watch = stage.world.start(traced.args([BINARY, "run"]));
    let the_loop = format!("{} ", stage.watch.child.id());
    let follow = || {
        let mut disk = Disk::default();
        for call in lines(&trace) {
            let waits = call.starts_with(&the_loop) && call.contains("sync(");
            assert!(!waits, "the loop waits for the disk: {call}");
            disk.follow(&call);
        }
        disk
    };
    stage.end(DENY, "answered:denied turn_end:denied");
    // Commits go on while the log is copied.
    until_true("some checkpoints", || {
        stage.act(|c| c.turn(Ending::Reply), "turn_start turn_end:completed");
        follow().checkpoints >= 3
    });
    until_true("all to be on the disk", || !follow().has_log);
}
