//! Stores of the size that Google's engine writes, and stores that are slow or cannot be read.

use std::fs;

use crate::support::*;

/// The engine's log levels off at this size.
const FULL_LOG: u64 = 31 << 20;

/// Commits that change no step, until the log is as long as it gets.
fn fill_log(world: &World, agy: &mut Agy, c: &Script) {
    let log = world.data.join(format!("conversations/{}.db-wal", c.id));
    let table = "PRAGMA wal_autocheckpoint = 0; CREATE TABLE IF NOT EXISTS filler (data)";
    agy.does([c.store(table.into())]);
    while fs::metadata(&log).unwrap().len() < FULL_LOG {
        agy.does([c.store("INSERT INTO filler VALUES (zeroblob(500000))".into())]);
    }
}

#[test]
fn a_conversation_with_a_full_log_is_heard_when_it_is_resumed() {
    let mut stage = Stage::daemon("");
    fill_log(&stage.world, &mut stage.agy, &stage.c);
    stage.kill("conversation_close:exited");
    stage.quietly(|_| []);

    stage.act(|c| c.open(), "conversation_open");
    stage.start();
    stage.ask();
    assert_eq!(
        stage.world.json(&["status", "--json"])[0]["state"],
        "waiting"
    );
    stage.kill("answered:dismissed turn_end:exited conversation_close:exited");

    stage.restart(|stage| stage.agy.does(stage.c.open()));
    stage.watch.expect("conversation_open");
    stage.start();
    stage.end(Ending::Reply, "turn_end:completed");
}

#[test]
fn a_subagent_with_a_full_log_is_heard_in_its_second_turn() {
    let mut stage = Stage::new();
    let mut subagent = Script::new("sub");
    subagent.parent = "c".into();
    stage.act(|_| subagent.prompt(), "turn_start");
    fill_log(&stage.world, &mut stage.agy, &subagent);
    stage.act(|_| subagent.end(Ending::Reply), "turn_end:completed");
    stage.quietly(|_| []);

    stage.act(|_| subagent.wake(), "turn_start");
    stage.act(|_| subagent.ask_permission("ls"), "waiting:permission");
}

#[test]
fn a_store_that_never_holds_still_delays_nothing_else_and_its_row_gives_its_turns() {
    let world = World::new();
    let (mut agy, mut stuck) = (world.agy(), Script::new("stuck"));
    agy.does([stuck.open().to_vec(), stuck.turn(Ending::Reply)].concat());
    agy.does([Write::CloseDatabases]);
    // A rollback journal says that a writer is in the middle of a transaction.
    fs::write(world.data.join("conversations/stuck.db-journal"), [1; 512]).unwrap();

    let mut stage = Stage::with(world.daemon(RECORDER), world);
    stage.watch.await_log("cannot read the store");
    agy.does([stuck.running()]);
    stage.watch.expect("turn_start");
    stage.start();
    stage.ask();
    assert_eq!(stage.world.json(&["status", "--json"]).len(), 2);
    stuck.steps += 2;
    agy.does([stuck.idle()]);
    stage.watch.expect("turn_end:unknown");
}

#[test]
fn a_long_store_that_appears_while_its_row_is_gone_does_not_keep_the_turn_from_ending() {
    let mut stage = Stage::new();
    let mut late = Script::new("late");
    stage.act(
        |_| [late.open().to_vec(), vec![late.running()]].concat(),
        "conversation_open turn_start",
    );
    stage.quietly(|_| sql("DELETE FROM conversation_summaries WHERE conversation_id = 'late'"));
    let steps = (0..600).map(|_| late.reply()).collect();
    stage.quietly(|_| [late.in_one_commit(steps)]);
    stage.act(
        |_| late.close(),
        "turn_end:exited conversation_close:switched",
    );
}

#[test]
fn a_store_that_is_read_while_agy_makes_its_tables_is_not_logged_as_unreadable() {
    let mut stage = Stage::new();
    let store = rusqlite::Connection::open(stage.world.data.join("conversations/new.db")).unwrap();
    store
        .execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE trajectory_meta (id)")
        .unwrap();
    stage.act(|_| Script::new("new").open(), "conversation_open");
    assert!(
        !stage.watch.log().contains("cannot read"),
        "{}",
        stage.watch.log()
    );
}
