//! What happens while the watcher is stopped, as by a suspend, or where it cannot see a lock.

use agy_hookd::agy::codes::execution_code;

use crate::support::*;

/// Makes a conversation's store, as agy does before it dates the first step.
fn make_store(agy: &mut Agy, c: &Script) {
    agy.does([c.store("DELETE FROM steps".into())]);
}

/// A conversation with one turn, whose agy has left.
fn closed() -> Stage {
    let mut stage = Stage::new();
    stage.kill("conversation_close:exited");
    stage.quietly(|_| []);
    stage
}

#[test]
fn a_conversation_is_resumed_and_has_whole_turns_each_with_its_own_count() {
    let mut stage = closed();
    stage.watch.frozen(|| {
        stage.agy.does(
            [
                stage.c.open().to_vec(),
                stage.c.turn(Ending::Reply),
                stage.c.turn(Ending::Esc),
            ]
            .concat(),
        )
    });
    assert_eq!(stage.watch.expect("conversation_open")["host"], hostname());
    for (name, count) in [
        ("turn_start", 2),
        ("turn_end:completed", 4),
        ("turn_start", 4),
        ("turn_end:interrupted", 5),
    ] {
        assert_eq!(stage.watch.expect(name)["step_count"], count, "{name}");
    }
}

#[test]
fn a_turn_crashes_before_we_read_it() {
    let mut stage = closed();
    stage.watch.frozen(|| {
        stage
            .world
            .agy()
            .does([stage.c.open().to_vec(), stage.c.prompt()].concat())
    });
    stage.watch.expect("turn_start turn_end:exited");
    stage.quietly(|_| []);

    stage.act(|c| c.open(), "conversation_open");
    stage.act(|c| c.turn(Ending::Reply), "turn_start turn_end:completed");
    stage.watch.frozen(|| {
        stage.agy.does(stage.c.prompt());
        stage.agy = stage.world.agy();
    });
    stage
        .watch
        .expect("turn_start turn_end:exited conversation_close:exited");
}

#[test]
fn an_esc_before_the_prompt_is_stored_is_an_interruption() {
    let mut stage = Stage::new();
    let cancel = |c: &mut Script| {
        [
            c.execution(execution_code::USER_CANCELED, c.steps - 1, ""),
            c.idle(),
        ]
    };
    stage.act(|c| [c.running()], "turn_start");
    stage.act(cancel, "turn_end:interrupted");
    // One that we do not see run is not told, and takes nothing from the turn before it.
    for (ending, reason) in [(Ending::Reply, "completed"), (Ending::Error, "error")] {
        stage.start();
        stage.watch.frozen(|| {
            stage.agy.does(stage.c.end(ending));
            stage
                .agy
                .does([stage.c.running()].into_iter().chain(cancel(&mut stage.c)));
        });
        stage.watch.expect(&format!("turn_end:{reason}"));
    }
    stage.act(|c| c.turn(Ending::Reply), "turn_start turn_end:completed");
}

#[test]
fn a_second_agys_dialogs_fire_after_the_locks_holder_has_quit() {
    let mut stage = Stage::new();
    let mut second = stage.world.agy();
    second.does(stage.c.prompt());
    stage.watch.expect("turn_start");
    stage.kill("turn_end:exited conversation_close:exited");
    second.does(stage.c.ask_permission("ls"));
    stage.watch.expect("turn_start waiting:permission");
    second.does(stage.c.end(DENY));
    stage.watch.expect("answered:denied turn_end:denied");
}

#[test]
fn a_renamed_ancestor_of_the_data_directory_leaves_us_listening() {
    let world = World::new();
    let watch = world.start(&mut world.command(&["watch", "--json", "--data-dir", "a/b/c/data"]));
    let mut stage = Stage {
        watch,
        agy: world.agy_in("a/b/c/data"),
        c: Script::new("c"),
        world,
    };
    stage.start();
    stage.end(Ending::Reply, "turn_end:completed");
    std::fs::rename(stage.world.path("a"), stage.world.path("old")).unwrap();
    (stage.agy, stage.c) = (stage.world.agy_in("a/b/c/data"), Script::new("d"));
    stage.act(|c| c.open(), "conversation_open");
    stage.start();
    stage.ask();
}

#[test]
fn a_first_turn_between_two_reads_fires_where_there_is_no_lock_of_its_own() {
    let mut stage = Stage::new();
    for (id, parent) in [("subagent", "c"), ("lockless", "")] {
        let mut new = Script::new(id);
        new.parent = parent.into();
        stage.watch.frozen(|| {
            make_store(&mut stage.agy, &new);
            stage.agy.does(new.turn(DENY));
        });
        let end = stage
            .watch
            .expect("turn_start waiting:permission answered:denied turn_end:denied");
        assert_fields(&end, json!({ "conversation_id": id, "late": false }));
        stage.quietly(|_| []);
        stage.act(|_| new.turn(Ending::Reply), "turn_start turn_end:completed");
    }
}

#[test]
fn a_subagents_first_turn_fires_if_its_row_comes_before_its_steps() {
    let mut stage = Stage::new();
    let mut subagent = Script::new("subagent");
    subagent.parent = "c".into();
    make_store(&mut stage.agy, &subagent);
    let (rows, steps) = row_and_store(subagent.turn(Ending::Reply));
    stage.watch.frozen(|| stage.agy.does(rows));
    stage.quietly(|_| []);
    stage.act(|_| steps, "turn_start turn_end:completed");
}

/// Conversations whose agy was killed in mid-turn long ago: each has a running row, a lock file that
/// nobody holds, and a store that ends with a prompt.
fn killed_long_ago(world: &World, count: usize) -> Vec<Script> {
    let mut first = Script::new("killed-0");
    first.clock = Some("2025-01-01T00:00:00Z".parse().unwrap());
    let mut agy = world.agy();
    agy.does(first.open());
    agy.does(first.prompt());
    first.clock = None;
    let named = |nth| {
        let mut copy = first.clone();
        copy.id = format!("killed-{nth}");
        copy
    };
    let all = Vec::from_iter((0..count).map(named));
    agy.does(all.iter().map(|c| {
        let mut at_start = Script::new(&c.id);
        at_start.title.clone_from(&c.id);
        at_start.running()
    }));
    agy.exit().unwrap();
    await_next_tick();
    let file = |folder: &str, name: String| world.data.join(folder).join(name);
    for c in &all[1..] {
        let store = file("conversations", format!("{}.db", c.id));
        std::fs::hard_link(file("conversations", "killed-0.db".into()), store).unwrap();
        std::fs::write(file("presence", format!("{}.lock", c.id)), "").unwrap();
    }
    all
}

#[test]
fn conversations_that_were_killed_in_mid_turn_are_not_read_and_take_little_memory() {
    let heap_with = |count| {
        let world = World::new();
        killed_long_ago(&world, count);
        let mut watch = world.start(&mut world.command(&["watch", "--json", "--trace", "trace"]));
        watch.expect_nothing(&mut world.agy());
        let reads = read(world.path("trace")).matches("killed-").count();
        let status = world.command(&["status"]).env("RUST_LOG", "debug").output();
        let log = String::from_utf8(status.unwrap().stderr).unwrap();
        (
            watch.memory_kb("RssAnon"),
            reads + log.matches("killed-").count(),
        )
    };
    let (small_heap, _) = heap_with(1);
    let (large_heap, reads) = heap_with(1200);
    assert!(
        large_heap < small_heap + 2000 && reads == 0,
        "{small_heap} KB became {large_heap} KB, with {reads} reads"
    );
}

#[test]
fn a_killed_conversation_fires_nothing_until_its_next_prompt() {
    let mut stage = Stage::new();
    let mut killed = Vec::from_iter((0..10).map(|nth| Script::new(&format!("killed-{nth}"))));
    for c in &mut killed {
        stage.act(|_| c.open(), "conversation_open");
        stage.act(|_| c.prompt(), "turn_start");
        stage.act(|_| c.ask_permission("ls"), "waiting:permission");
    }
    stage.crash();
    for _ in 0..3 * killed.len() + 1 {
        stage.watch.next();
    }
    stage.quietly(|_| []);
    stage.quietly(|_| sql("UPDATE conversation_summaries SET title = 'renamed'"));
    for c in &mut killed {
        stage.act(|_| c.open(), "conversation_open");
    }
    stage.quietly(|_| []);
    for c in &mut killed {
        stage.act(|_| c.turn(Ending::Reply), "turn_start turn_end:completed");
    }
}

#[test]
fn an_agy_with_no_lock_can_take_up_a_conversation_that_was_killed_before_our_start() {
    let world = World::new();
    let mut c = killed_long_ago(&world, 1).remove(0);
    let mut watch = world.watch();
    let mut agy = world.agy();
    agy.does(row_and_store(c.prompt()).1);
    watch.expect("turn_start");
    agy.does(c.end(Ending::Reply));
    watch.expect("turn_end:completed");
}

#[test]
fn a_subagent_whose_prompt_is_read_after_a_crash_still_ends_before_its_parent_closes() {
    let mut stage = Stage::new();
    let mut subagent = Script::new("sub");
    subagent.parent = "c".into();
    let (row, prompt) = row_and_store(subagent.prompt());
    stage.act(|_| row, "turn_start");
    stage.watch.frozen(|| {
        stage.agy.does(prompt);
        stage.agy = stage.world.agy();
    });
    stage
        .watch
        .expect("turn_end:exited conversation_close:exited");
}
