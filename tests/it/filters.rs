//! Hooks that pick their events, and the history that says what they did.

use std::os::unix::fs::symlink;

use crate::world::*;

#[test]
fn tool_detail_and_host_are_globs_whose_star_crosses_slashes() {
    let world = World::new();
    world.config(
        "[[hook]]\non = 'waiting'\ntool = 'run_*'\ndetail = ['rm *', 'git push*']\nhost = 'box?'\nshell = 'echo \"$AGY_DETAIL\" >> ~/ran'",
    );
    let cases = [
        ("run_command", "rm -rf /a/b", "box1"),
        ("run_command", "git push", "box2"),
        ("run_command", "echo rm x", "box1"),
        ("view_file", "rm one", "box1"),
        ("run_command", "rm two", "laptop"),
    ];
    let line = |(tool, detail, host)| {
        format!(
            "{}\n",
            event(
                "waiting:permission",
                json!({ "tool": tool, "detail": detail, "host": host })
            )
        )
    };
    world.feed(&["run", "--events", "-"], cases.map(line).concat());
    let mut ran = lines(world.path("ran"));
    ran.sort();
    assert_eq!(ran, ["git push", "rm -rf /a/b"]);

    let history = world.json(&["history", "--json"]);
    for (event, (key, wanted, found)) in history[2..].iter().zip([
        ("detail", "git push*", "echo rm x"),
        ("tool", "run_*", "view_file"),
        ("host", "box?", "laptop"),
    ]) {
        let skip = &event["hooks"][0];
        assert_fields(
            skip,
            json!({ "outcome": "skipped", "why": key, "found": found }),
        );
        assert_has(skip["wanted"].as_str().unwrap(), &[wanted]);
    }
    assert_has(
        &world.output(&["history"]),
        &["skipped by `tool`: wants run_*, got view_file"],
    );
}

#[test]
fn a_workspace_matches_through_a_symlink_on_either_side() {
    for (wanted, found) in [("link", "real/sub"), ("real", "link/sub")] {
        let world = World::new();
        world.write("real/sub/file", "");
        symlink(world.path("real"), world.path("link")).unwrap();
        let mut stage = Stage::with(world.daemon(&format!("[[hook]]\nname = 'a'\non = 'turn_end'\nworkspace = '~/{wanted}'\nrun = 'true'{RECORDER}")), world);
        assert_eq!(
            stage.world.outcomes("turn_end:completed")[0],
            "a skipped workspace"
        );
        stage.c.workspace_uris =
            json!([format!("file://{}", stage.world.path(found).display())]).to_string();
        stage.act(|c| c.turn(Ending::Esc), "turn_start turn_end:interrupted");
        assert_eq!(stage.world.outcomes("turn_end:interrupted")[0], "a ok");
    }
}

#[test]
fn test_takes_a_reason_a_tool_and_a_detail() {
    let world = World::new();
    world.config("[[hook]]\nname = 'h'\non = 'turn_end:denied'\ndetail = 'git *'\nshell = 'echo $AGY_REASON $AGY_TOOL'");
    assert_has(
        &world.output(&[
            "test",
            "turn_end:denied",
            "--tool",
            "shell",
            "--detail",
            "git push",
        ]),
        &["h: ok", "denied shell"],
    );
    assert_has(
        &world.output(&["test", "turn_end:denied"]),
        &["skipped by `detail`"],
    );
    assert_eq!(world.run(&["test", "turn_end:question"]).code, 2);
}

#[test]
fn history_picks_by_age_by_event_and_by_failure() {
    let world = World::new();
    world.config("[[hook]]\non = 'turn_end:error'\nrun = 'false'");
    let all = [
        "turn_end:denied",
        "turn_end:error",
        "waiting:question",
        "turn_end:denied",
    ];
    world.feed(
        &["run", "--events", "-"],
        all.map(|name| format!("{}\n", event(name, json!({}))))
            .concat(),
    );
    let history = rusqlite::Connection::open(world.state("history.db")).unwrap();
    history
        .execute_batch(
            "UPDATE events SET id = id - 2 * 86400000000 WHERE id = (SELECT min(id) FROM events)",
        )
        .unwrap();
    for (words, expected) in [
        ("--since 1d", &all[1..]),
        ("--event turn_end:denied", &[all[0], all[3]]),
        ("--event waiting --event turn_end:error", &all[1..3]),
        ("--event turn_end -n 2", &[all[1], all[3]]),
        ("--failed", &all[1..2]),
        ("--failed --event waiting", &[]),
    ] {
        let arguments = Vec::from_iter(["history", "--json"].into_iter().chain(words.split(' ')));
        assert_eq!(
            Vec::from_iter(world.json(&arguments).iter().map(name)),
            expected,
            "{words}"
        );
    }
    assert_has(&world.run(&["history"]).err, &["no daemon is running"]);
}

#[test]
fn only_a_hook_that_asks_gets_the_last_reply_of_this_turn() {
    let mut stage = Stage::daemon(
        r#"[[hook]]
        on = "turn_end"
        message = true
        shell = 'echo "[$AGY_MESSAGE]" >> ~/by-key'
        [[hook]]
        on = "turn_end"
        run = ["sh", "-c", 'echo "[$0]" >> ~/by-placeholder', "{message}"]
        "#,
    );
    stage.start();
    stage.agy.does(
        [
            vec![stage.c.say("First")],
            stage.c.run_command("ls"),
            stage.c.approve(),
            vec![stage.c.say("All\ndone\x1b")],
        ]
        .concat(),
    );
    assert_eq!(
        stage.end(Ending::Reply, "turn_end:completed")["message"],
        Value::Null
    );
    stage.act(|c| c.turn(Ending::Esc), "turn_start turn_end:interrupted");
    for file in ["by-key", "by-placeholder"] {
        assert_eq!(
            stage.world.await_lines(file, 3),
            ["[]", "[All done ]", "[]"]
        );
    }

    let mut watchers = [&["watch", "--json"][..], &["watch", "--json", "--message"]]
        .map(|words| stage.world.start(&mut stage.world.command(words)));
    stage.agy.does(
        [
            stage.c.prompt(),
            vec![stage.c.say("Hello")],
            stage.c.end(Ending::Reply),
        ]
        .concat(),
    );
    let messages = watchers
        .each_mut()
        .map(|watch| watch.expect("turn_start turn_end:completed")["message"].clone());
    assert_eq!(messages, [Value::Null, json!("Hello")]);
}
