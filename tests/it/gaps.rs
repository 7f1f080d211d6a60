//! What happened while nobody was watching.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agy_hookd::agy::codes::step_type;
use agy_hookd::agy::{Layout, Reader, ThisMachine};
use agy_hookd::model::PrivateFields;
use jiff::{SignedDuration, Timestamp};

use crate::support::*;

/// It writes the name of each event, however old, to the file `all`.
const LOG_OF_ALL: &str = r#"
[[hook]]
name = "all"
on = ["turn_start", "waiting", "answered", "turn_end"]
late = true
shell = 'echo $AGY_EVENT:$AGY_REASON >> ~/all'
"#;

/// A daemon that has run once, and is stopped.
fn world_in_a_gap() -> World {
    let world = World::new();
    world.agy().does([Script::new("old").idle()]);
    world.daemon("").stop();
    world
}

fn history(world: &World) -> Vec<Value> {
    world.json(&["history", "--json", "-n", "100000"])
}

/// The history once it has this many turns' ends.
#[track_caller]
fn ends_in_history(world: &World, count: usize) -> Vec<Value> {
    within(120, "the ends", || {
        let mut ends = history(world);
        ends.retain(|event| event["event"] == "turn_end");
        if ends.len() < count {
            return Err(format!("{} ends", ends.len()));
        }
        Ok(ends)
    })
}

/// The same writes, with all those to the store in one commit, and only the last to the row.
fn at_once(c: &Script, writes: Vec<Write>) -> Vec<Write> {
    let (rows, steps) = row_and_store(writes);
    vec![c.in_one_commit(steps), rows.last().unwrap().clone()]
}

/// Conversations that have each had one turn just now, and whose agy has left.
fn finished_conversations(world: &World, count: usize) {
    let mut agy = world.agy();
    let mut c = Script::new("gap-0");
    agy.does(c.open());
    agy.does([c.store("DELETE FROM steps".into())]);
    agy.does(c.turn(Ending::Reply));
    let mut rows = String::from("BEGIN;");
    for nth in 1..count {
        c.id = format!("gap-{nth}");
        if let Write::Summaries(statement) = c.idle() {
            rows += &format!("{statement};");
        }
    }
    agy.does([Write::Summaries(rows + "COMMIT")]);
    agy.exit().unwrap();
    let store = |nth| world.data.join(format!("conversations/gap-{nth}.db"));
    for nth in 1..count {
        // A copy would be younger than its steps, as a fork is.
        fs::hard_link(store(0), store(nth)).unwrap();
        fs::write(world.data.join(format!("presence/gap-{nth}.lock")), "").unwrap();
    }
}

#[test]
fn old_events_run_only_the_hooks_that_ask_for_them() {
    let mut stage = Stage::daemon(LOG_OF_ALL);
    stage.world.await_lines("all", 2);
    until_true("the runs' ends", || {
        let outcomes = stage.world.outcomes("turn_end:completed");
        outcomes.iter().all(|outcome| outcome.ends_with("ok"))
    });
    stage.restart(|stage| {
        for (hours, ending) in [(9, DENY), (8, Ending::Error)] {
            stage.c.clock = Some(Timestamp::now() - SignedDuration::from_hours(hours));
            stage.agy.does(stage.c.turn(ending));
        }
    });
    assert_eq!(
        stage.world.await_lines("all", 8)[2..],
        [
            "turn_start:",
            "waiting:permission",
            "answered:denied",
            "turn_end:denied",
            "turn_start:",
            "turn_end:error"
        ]
    );
    for end in ["turn_end:denied", "turn_end:error"] {
        assert_eq!(
            BTreeSet::from_iter(stage.world.outcomes(end)),
            BTreeSet::from(["all ok", "recorder skipped late"].map(String::from))
        );
    }
}

#[test]
fn a_conversation_that_opened_and_closed_in_the_gap_has_its_events_once() {
    for is_killed in [false, true] {
        let world = world_in_a_gap();
        let mut agy = world.agy();
        let mut c = Script::new("c");
        agy.does(c.open());
        agy.does([c.store("DELETE FROM steps".into())]);
        agy.does(c.turn(DENY));
        agy.does(c.prompt());
        if !is_killed {
            agy.does(c.end(Ending::Reply));
        }
        drop(agy);

        let mut daemon = world.daemon(RECORDER);
        daemon.expect("turn_start waiting:permission answered:denied turn_end:denied turn_start");
        let end = daemon.expect(if is_killed {
            "turn_end:exited"
        } else {
            "turn_end:completed"
        });
        assert_fields(&end, json!({ "late": true, "project": "app" }));
        let mut agy = world.agy();
        daemon.expect_nothing(&mut agy);
        daemon.stop();
        world.daemon(RECORDER).expect_nothing(&mut agy);
    }
}

#[test]
fn a_prompt_that_was_killed_in_the_gap_fires_although_its_row_has_an_old_time() {
    let world = World::new();
    let mut c = Script::new("c");
    c.clock = Some("2025-01-01T00:00:00Z".parse().unwrap());
    world
        .agy()
        .does([c.open().to_vec(), c.turn(Ending::Reply)].concat());
    world.daemon("").stop();
    c.clock = None;
    world.agy().does([c.open().to_vec(), c.prompt()].concat());
    world.daemon(RECORDER).expect("turn_start turn_end:exited");
}

#[test]
fn a_fork_in_the_gap_fires_only_its_own_turns() {
    let world = world_in_a_gap();
    let mut agy = world.agy();
    let mut fork = Script::new("fork");
    let copied = fork.turn(DENY);
    let copied_at = Instant::now();
    until_true("the time that a user takes to fork", || {
        copied_at.elapsed() > Duration::from_millis(1100)
    });
    agy.does(fork.open());
    agy.does(at_once(&fork, copied));
    await_next_tick();
    agy.does(fork.turn(Ending::Reply));
    drop(agy);
    let mut daemon = world.daemon(RECORDER);
    daemon.expect("turn_start turn_end:completed");
    daemon.expect_nothing(&mut world.agy());
}

#[test]
fn the_first_start_ever_fires_nothing_for_closed_conversations() {
    let world = World::new();
    finished_conversations(&world, 20);
    world.daemon(RECORDER).expect_nothing(&mut world.agy());
}

#[test]
fn a_gap_of_more_steps_than_one_read_takes_loses_no_turn() {
    let world = world_in_a_gap();
    let mut agy = world.agy();
    let mut c = Script::new("c");
    agy.does(c.open());
    agy.does([c.store("DELETE FROM steps".into())]);
    let turns = (0..1100).flat_map(|_| c.turn(Ending::Reply)).collect();
    agy.does(at_once(&c, turns));
    // One turn that is longer than a page, and still waits.
    let mut long = c.prompt();
    long.extend((0..700).map(|_| c.step(step_type::TOOL, 3, None)));
    long.extend(c.ask_permission("ls"));
    agy.does(at_once(&c, long));
    assert_eq!(world.json(&["status", "--json"])[0]["state"], "waiting");

    let _daemon = world.daemon("");
    let ends = ends_in_history(&world, 1100);
    assert!(ends.iter().all(|end| end["reason"] == "completed"));
    let counts = ends.iter().map(|end| end["step_count"].as_i64().unwrap());
    assert!(counts.eq((1..=1100).map(|nth| 2 * nth)));
}

#[test]
fn a_store_that_cannot_be_read_after_a_gap_is_noted_in_the_history() {
    let mut stage = Stage::daemon("");
    stage.restart(|stage| {
        stage
            .agy
            .does([stage.c.turn(DENY), stage.c.turn(Ending::Reply)].concat());
        stage.agy.does([Write::CloseDatabases]);
        fs::write(stage.world.data.join("conversations/c.db"), [0x5a; 8192]).unwrap();
    });
    stage.watch.expect("turn_start turn_end:unknown");
    until("the note", || {
        let history = stage.world.output(&["history"]);
        if history.contains("turns of it are missing") {
            Ok(())
        } else {
            Err(history)
        }
    });
}

#[test]
fn a_kill_in_the_middle_of_catching_up_loses_and_doubles_no_conversation() {
    let world = world_in_a_gap();
    finished_conversations(&world, 200);
    let killer = "[[hook]]\non = 'turn_end'\nshell = 'mkdir ~/once && kill -9 $PPID'";
    world.config(killer);
    world.spawn(&mut world.command(&["run"])).wait();
    let _daemon = world.daemon("");
    let ends = ends_in_history(&world, 200);
    let ids = BTreeSet::from_iter(ends.iter().map(|end| end["conversation_id"].to_string()));
    assert_eq!((ends.len(), ids.len()), (200, 200));
}

#[test]
fn conversations_that_came_and_went_in_a_stall_are_no_refill() {
    let world = World::new();
    let mut agy = world.agy();
    let mut watch = world.watch();
    watch.expect_nothing(&mut agy);
    let mut all = Vec::from_iter((0..30).map(|nth| Script::new(&format!("c{nth}"))));
    watch.frozen(|| {
        for c in &all {
            agy.does(c.open());
            agy.does([c.store("DELETE FROM steps".into())]);
        }
        let made = Instant::now();
        until_true("a time when no fork is still copying", || {
            made.elapsed() > Duration::from_millis(600)
        });
        for c in &mut all {
            agy.does(c.turn(Ending::Reply));
            agy.does(c.close());
        }
    });
    let mut ended = BTreeSet::new();
    while ended.len() < all.len() {
        let event = watch.next();
        if event["event"] == "turn_end" {
            assert_eq!(event["reason"], "completed");
            assert!(ended.insert(event["conversation_id"].to_string()));
        }
    }
    watch.expect_nothing(&mut agy);
}

/// The reader is driven by hand, so that the live turn comes at a known point of the catching up.
#[test]
fn a_live_turn_does_not_wait_for_the_conversations_of_a_gap() {
    let world = World::new();
    let read_until = Timestamp::now().to_string();
    finished_conversations(&world, 1000);
    let (wakeup, _woken) = crossbeam_channel::bounded(1);
    let machine = Arc::new(ThisMachine { wakeup });
    let mut reader = Reader::new(Layout(world.data.clone()), machine, Some(&read_until));
    let look = |reader: &mut Reader| {
        let reports = reader.look(PrivateFields::default()).reports;
        let events = reports.into_iter().flat_map(|it| it.conclusions.events);
        Vec::from_iter(events.map(|event| event.conversation.id))
    };
    let mut ids = Vec::new();
    until_true("the first events", || {
        ids.extend(look(&mut reader));
        ids.len() > 100
    });
    world.agy().does(Script::new("live").prompt());
    reader.hint_summaries();
    let before = ids.len();
    within(120, "the rest", || {
        ids.extend(look(&mut reader));
        if reader.is_starting() || ids.len() < 2001 {
            Err(ids.len().to_string())
        } else {
            Ok(())
        }
    });
    let waited_for = ids.iter().position(|id| id == "live").unwrap() - before;
    assert!(waited_for < 200, "it came after {waited_for} more events");
    assert_eq!(ids.len(), 2001);
}
