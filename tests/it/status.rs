//! The live `status`, and `jump`'s choice.

use crate::world::*;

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
