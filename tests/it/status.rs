//! The live `status`, and `jump`'s choice.

use crate::support::*;

impl Running {
    #[track_caller]
    pub fn await_last_line(&self, is_it: impl Fn(&str) -> bool) -> String {
        until("the line", || {
            lines(&self.out)
                .pop()
                .filter(|line| is_it(line))
                .ok_or_else(|| read(&self.out) + &self.log())
        })
    }
}

fn status(world: &World) -> Value {
    world.json(&["status", "--json"]).remove(0)
}

#[test]
fn an_end_is_unseen_until_the_user_prompts_or_jumps_and_that_outlasts_a_restart() {
    let mut stage = Stage::daemon("");
    stage.start();
    assert_fields(
        &status(&stage.world),
        json!({ "state": "running", "unseen": false, "last_reason": "completed" }),
    );
    let before = jiff::Timestamp::now();
    stage.end(Ending::Error, "turn_end:error");
    stage.restart(|_| {});
    let idle = status(&stage.world);
    assert_fields(
        &idle,
        json!({ "state": "idle", "unseen": true, "last_reason": "error" }),
    );
    assert!(
        idle["since"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            >= before - jiff::SignedDuration::from_secs(1)
    );
    assert_has(&stage.world.output(&["status"]), &["(error, unseen)"]);

    assert_has(&stage.world.run(&["jump"]).err, &["app (c)", "no terminal"]);
    assert_eq!(status(&stage.world)["unseen"], false);
    let ran = stage.world.run(&["jump"]);
    assert_eq!(ran.code, 1);
    assert_has(&ran.err, &["no dialog waits, and no end is unseen"]);
}

#[test]
fn jump_picks_the_longest_wait_and_then_the_oldest_unseen_end() {
    let mut stage = Stage::daemon("");
    let mut others = ["z-waits", "a-waits", "b-ended"].map(Script::new);
    for other in &mut others {
        stage.act(
            |_| [other.open().to_vec(), other.prompt()].concat(),
            "conversation_open turn_start",
        );
    }
    for other in &mut others[..2] {
        stage.act(|_| other.ask_permission("ls"), "waiting:permission");
    }
    stage.act(|_| others[2].end(Ending::Reply), "turn_end:completed");
    for other in &mut others[..2] {
        assert_has(&stage.world.run(&["jump"]).err, &[&other.id]);
        stage.act(|_| other.end(DENY), "answered:denied turn_end:denied");
    }
    for (arguments, said) in [
        (&["jump"][..], "(c)"),
        (&["jump"], "(b-ended)"),
        (&["jump", "a-waits"], "(a-waits)"),
        (
            &["jump", "x"],
            "no conversation has the id or the project x",
        ),
    ] {
        assert_has(&stage.world.run(arguments).err, &[said]);
    }
}

#[test]
fn follow_prints_each_change_with_a_daemon_or_without_and_as_one_comes_and_goes() {
    let mut stage = Stage::new();
    let world = &stage.world;
    let bar = world.spawn(&mut world.command(&["status", "--follow", "--waybar"]));
    let counts = world.spawn(&mut world.command(&[
        "status",
        "--follow",
        "--format",
        "{waiting} {running} {paused}",
    ]));
    let shows = |class: &str, line: &str| {
        counts.await_last_line(|last| last == line);
        serde_json::from_str::<Value>(
            &bar.await_last_line(|last| last.contains(&format!(r#""class":"{class}""#))),
        )
        .unwrap()
    };
    shows("idle", "0 0 ");
    bar.await_log("no daemon is running");
    stage.agy.does(stage.c.prompt());
    shows("running", "0 1 ");

    let mut daemon = world.daemon(RECORDER);
    stage.agy.does(stage.c.ask_permission("a <b> & c"));
    assert_fields(
        &shows("waiting", "1 0 "),
        json!({ "text": "1 waiting", "tooltip": "app: waiting run_command: a &lt;b&gt; &amp; c" }),
    );
    stage.agy.does(stage.c.end(Ending::Reply));
    shows("unseen", "0 0 ");
    world.output(&["pause"]);
    world.run(&["jump"]);
    shows("idle", "0 0 paused");
    world.output(&["resume"]);
    daemon.stop();
    stage.agy.does(stage.c.prompt());
    shows("running", "0 1 ");
    assert!(lines(&counts.out).windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn pressing_jump_again_goes_to_the_next_and_a_project_can_be_named() {
    let mut stage = Stage::daemon("");
    let mut others = ["api", "web"].map(Script::new);
    for other in &mut others {
        other.workspace_uris = format!(r#"["file:///w/{}-project"]"#, other.id);
        stage.act(|_| other.open(), "conversation_open");
        stage.act(
            |_| [other.prompt(), other.ask_permission("ls")].concat(),
            "turn_start waiting:permission",
        );
    }
    for id in ["(api)", "(web)", "(c)", "(api)", "(web)"] {
        assert_has(&stage.world.run(&["jump"]).err, &[id]);
    }
    assert_has(&stage.world.run(&["jump", "web-project"]).err, &["(web)"]);
}

#[test]
fn status_says_what_each_wants() {
    let mut stage = Stage::daemon("");
    let message = ["status", "--format", "{message}"];
    stage.start();
    stage.agy.does(stage.c.run_command("make test"));
    until_true("the tool", || {
        stage
            .world
            .output(&["status"])
            .contains("run_command: make test")
    });
    stage.act(
        |c| [vec![c.say("All green.")], c.end(Ending::Reply)].concat(),
        "turn_end:completed",
    );
    let replied = stage.world.output(&message);
    assert!(
        replied.len() > 1
            && !stage
                .world
                .output(&["status", "--json"])
                .contains(replied.trim()),
        "{replied}"
    );

    stage.start();
    stage.act(
        |c| c.ask_permission_because("rm x", "It is outside the workspace"),
        "waiting:permission",
    );
    assert_eq!(
        stage.world.output(&message),
        "It is outside the workspace\n"
    );
    stage.act(Script::approve, "answered:approved");
    stage.end(Ending::Error, "turn_end:error");
    stage.restart(|_| {});
    assert_has(
        &stage.world.output(&["status"]),
        &["(error, unseen) The model is overloaded"],
    );
}

#[test]
fn a_conversation_whose_agy_died_in_mid_turn_is_listed_until_it_is_seen() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.kill("turn_end:exited conversation_close:exited");
    stage.restart(|_| {});
    assert_fields(
        &status(&stage.world),
        json!({ "state": "closed", "last_reason": "exited", "unseen": true }),
    );
    assert_eq!(
        stage
            .world
            .output(&["status", "--format", "{open} {unseen}"]),
        "0 1\n"
    );
    stage.world.run(&["jump"]);
    assert_eq!(stage.world.output(&["status", "--json"]), "[]\n");
}

#[test]
fn follow_stays_right_while_the_daemon_is_frozen() {
    let mut stage = Stage::daemon("");
    let bar = stage.world.spawn(
        &mut stage
            .world
            .command(&["status", "--follow", "--format", "{state}"]),
    );
    bar.await_last_line(|line| line == "idle");
    stage.watch.frozen(|| {
        stage
            .agy
            .does([stage.c.prompt(), stage.c.ask_permission("ls")].concat());
        bar.await_last_line(|line| line == "waiting");
        assert_eq!(
            stage.world.output(&["status", "--format", "{state}"]),
            "waiting\n"
        );
    });
}

#[test]
fn every_command_takes_the_daemons_config_and_folder_unless_a_flag_names_another() {
    let world = World::new();
    world.write("mine.toml", RECORDER);
    let run = ["run", "--config", "mine.toml", "--data-dir", "elsewhere"];
    let mut daemon = world.start(&mut world.command(&run));
    let mut watch = world.watch();
    let (mut agy, mut c) = (world.agy_in("elsewhere"), Script::new("c"));
    agy.does(c.open());
    daemon.expect("conversation_open");
    watch.expect("conversation_open");
    agy.does([c.prompt(), c.ask_permission("ls")].concat());
    daemon.expect("turn_start waiting:permission");

    assert_has(&world.output(&["status", "--waybar"]), &["1 waiting"]);
    assert_eq!(world.json(&["status", "--json"])[0]["state"], "waiting");
    assert_has(&world.run(&["jump"]).err, &["cannot go to app (c)"]);
    assert_eq!(world.run(&["wait", "c", "--timeout", "10ms"]).code, 124);
    for command in ["check", "doctor", "test turn_end --dry-run"] {
        let said = world.run(&Vec::from_iter(command.split(' '))).out;
        assert_has(&said, &["mine.toml"]);
    }

    world.write("other.toml", "");
    for [flag, value] in [["--config", "other.toml"], ["--data-dir", "other"]] {
        assert_eq!(
            world.output(&["status", "--json", flag, value]).trim(),
            "[]"
        );
    }
}
