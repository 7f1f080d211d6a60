//! What happens while the watcher is stopped, as by a suspend, or where it cannot see a lock.

use agy_hookd::agy::codes::run_code;

use crate::world::*;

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
    let cancel = |c: &mut Script| [c.run(run_code::USER_CANCELED, c.steps - 1, ""), c.idle()];
    stage.act(|c| [c.running()], "turn_start");
    stage.act(cancel, "turn_end:interrupted");
    stage.watch.frozen(|| {
        stage
            .agy
            .does([stage.c.running()].into_iter().chain(cancel(&mut stage.c)))
    });
    stage.watch.expect("turn_start turn_end:interrupted");
    for (ending, reason) in [
        (Ending::Reply, "completed"),
        (Ending::Error, "error"),
        (Ending::Esc, "interrupted"),
    ] {
        stage.start();
        stage.watch.frozen(|| {
            stage.agy.does(stage.c.end(ending));
            stage
                .agy
                .does([stage.c.running()].into_iter().chain(cancel(&mut stage.c)));
        });
        stage.watch.expect(&format!(
            "turn_end:{reason} turn_start turn_end:interrupted"
        ));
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
