//! Hooks that pick their events, and the history that says what they did.

use std::os::unix::fs::symlink;

use crate::support::*;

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
    let shown = world.output(&["test", "turn_end:denied"]);
    assert_has(&shown, &["skipped by `detail`"]);
    assert!(!shown.contains("notifications: skipped"), "{shown}");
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

/// A config with one hook for each set of keys. Each writes its number where [`takers`] reads it.
fn numbered_hooks(world: &World, keys: &[&str]) {
    let hook = |(number, keys)| {
        format!(
            "[[hook]]\nname = '{number}'\non = 'turn_end'\nshell = 'echo {number} >> ~/ran'\n{keys}\n"
        )
    };
    world.config(String::from_iter(keys.iter().enumerate().map(hook)));
}

fn relay_one(world: &World, event: &Value) {
    let ran = world.feed(&["run", "--events", "-"], format!("{event}\n"));
    assert_eq!(ran.code, 0, "{}", ran.err);
}

/// The numbers of the hooks that run for an event.
fn takers(world: &World, name: &str, fields: Value) -> String {
    world.write("ran", "");
    relay_one(world, &event(name, fields));
    let mut numbers = lines(world.path("ran"));
    numbers.sort();
    numbers.join(" ")
}

#[test]
fn a_filter_sees_the_whole_of_a_command_and_each_of_its_lines() {
    let hooks = r#"[[hook]]
        on = "waiting"
        detail = "*rm -rf*"
        shell = 'echo "$AGY_DETAIL" >> ~/anywhere'
        [[hook]]
        on = "waiting"
        detail = "rm *"
        shell = 'echo "$AGY_DETAIL" >> ~/at-a-start'
        "#;
    let mut stage = Stage::daemon(hooks);
    let long = format!("echo {}; rm -rf x", "a".repeat(5000));
    for command in ["# tidy\n  rm -rf x", &long, "echo harmless\nls"] {
        stage.start();
        stage.act(|c| c.ask_permission(command), "waiting:permission");
        stage.end(DENY, "answered:denied turn_end:denied");
    }
    stage.watch.stop();
    let cut = format!("echo {}…", "a".repeat(994));
    assert_eq!(
        lines(stage.world.path("anywhere")),
        ["# tidy↵  rm -rf x", &cut]
    );
    assert_eq!(lines(stage.world.path("at-a-start")), ["# tidy↵  rm -rf x"]);
}

#[test]
fn quota_headless_and_late_pick_events_and_no_value_means_false() {
    let world = World::new();
    let keys = [
        "quota = true",
        "quota = false",
        "headless = true",
        "headless = false",
        "late = true",
        "late = false",
        "",
    ];
    numbered_hooks(&world, &keys);
    assert_eq!(takers(&world, "turn_end:completed", json!({})), "1 3 4 5 6");
    let all = json!({ "quota": true, "headless": true, "late": true });
    assert_eq!(takers(&world, "turn_end:error", all), "0 2 4 6");
    let none = json!({ "quota": false, "headless": false, "late": false });
    assert_eq!(takers(&world, "turn_end:error", none), "1 3 4 5 6");
}

#[test]
fn after_reset_skips_an_error_that_names_no_time() {
    let world = World::new();
    numbered_hooks(&world, &["after = 'reset'"]);
    assert_eq!(
        takers(&world, "turn_end:error", json!({ "quota": true })),
        ""
    );
    assert_has(&world.output(&["history"]), &["0: skipped by `after`"]);
    assert_has(
        &world.output(&["history", "--json"]),
        &["when the quota comes back"],
    );
}

/// A hook that writes its arguments to a file of its name, each ended by a NUL.
fn file_lister(name: &str, keys: &str) -> String {
    format!(
        r#"[[hook]]
        name = "{name}"
        on = "turn_end"
        run = ["sh", "-c", 'printf "%s\0" "$@" > ~/{name}', "-", "{{files}}"]
        {keys}
        "#
    )
}

fn listed(world: &World, name: &str) -> Vec<String> {
    read(world.path(name))
        .split_terminator('\0')
        .map(str::to_owned)
        .collect()
}

/// Returns the outcomes, one to a line.
fn end_with_files(world: &World, files: &[String]) -> String {
    let fields = json!({ "workspace": world.path("app"), "files": files });
    relay_one(world, &event("turn_end:completed", fields));
    world.outcomes("turn_end:completed").join("\n")
}

#[test]
fn files_picks_the_turns_and_the_files_that_a_hook_gets() {
    let world = World::new();
    let files = [
        "app/a b.py",
        "app/src/b.rs",
        "app/src/deep/c.rs",
        "app/x/src/d.rs",
        "other/e.py",
    ];
    let files = files.map(|file| world.write(file, "").display().to_string());
    let cases: [(&str, &[usize]); 9] = [
        ("", &[0, 1, 2, 3]),
        ("files = '*.py'", &[0]),
        ("files = '*.py'\nworkspace = '~/app'", &[0]),
        ("files = 'src/*.rs'", &[1]),
        ("files = './src/**/*.rs'", &[1, 2]),
        ("files = 'src/'", &[1, 2]),
        ("files = ['**/d.rs', '~/other/*']", &[3, 4]),
        ("files = '/**/deep/*'", &[2]),
        ("files = '*.go'", &[]),
    ];
    let mut config = "[[hook]]\non = 'turn_end'\nfiles = '*.py'\nshell = 'echo \"$AGY_FILES\" > ~/variable; cat > ~/input'\n".to_owned();
    for (number, (keys, _)) in cases.iter().enumerate() {
        config += &file_lister(&format!("case{number}"), keys);
    }
    world.config(config);
    assert_has(&end_with_files(&world, &files), &["case8 skipped files"]);
    for (number, (keys, wanted)) in cases.into_iter().enumerate() {
        let wanted = Vec::from_iter(wanted.iter().map(|&index| files[index].clone()));
        assert_eq!(listed(&world, &format!("case{number}")), wanted, "{keys}");
    }
    let python = [files[0].as_str()];
    assert_eq!(lines(world.path("variable")), python);
    let input: Value = serde_json::from_str(&read(world.path("input"))).unwrap();
    assert_eq!(input["files"], json!(python));

    assert_has(&end_with_files(&world, &[]), &["case0 skipped files"]);
}

#[test]
fn very_many_files_or_a_line_end_in_a_name_give_the_right_arguments_or_a_clear_failure() {
    let world = World::new();
    let others =
        "[[hook]]\nname = 'by-variable'\non = 'turn_end'\nshell = 'touch ~/misled; echo $AGY_FILES'
        [[hook]]\nname = 'by-input'\non = 'turn_end'\nshell = 'cat > ~/input; env > ~/environment'";
    world.config(file_lister("by-arguments", "") + others);
    let make = |name: String| {
        world
            .write(&format!("app/{name}"), "")
            .display()
            .to_string()
    };
    let many = Vec::from_iter((0..5000).map(|number| make(format!("long/way/down/{number}.py"))));
    let odd = Vec::from(["two\nlines.py", "-rf *"].map(String::from).map(make));
    for (files, obstacle) in [(many, "over 128 KiB"), (odd, "a line end in its name")] {
        assert_has(
            &end_with_files(&world, &files),
            &["by-variable failed", obstacle, "Use {files}"],
        );
        assert!(!world.path("misled").exists());
        assert!(listed(&world, "by-arguments") == files);
        let input: Value = serde_json::from_str(&read(world.path("input"))).unwrap();
        assert!(input["files"] == json!(files));
        assert!(!read(world.path("environment")).contains("AGY_FILES"));
    }

    // The arguments may take a quarter of the stack's limit.
    let folder = format!("{}/", "f".repeat(249)).repeat(14);
    let too_many = Vec::from_iter((0..160).map(|number| make(format!("{folder}{number}"))));
    let end = event(
        "turn_end:limit",
        json!({ "workspace": world.path("app"), "files": too_many }),
    );
    world.write("events", format!("{end}\n"));
    let mut relay = world.program("sh");
    relay.args([
        "-c",
        "ulimit -s 2048; exec agy-hookd run --events - < events",
    ]);
    assert!(world.spawn(&mut relay).wait().success());
    assert_has(
        &world.outcomes("turn_end:limit").join("\n"),
        &[
            "by-arguments failed",
            "more than the system allows",
            "standard input",
        ],
    );
}

#[test]
fn unless_seen_runs_only_for_an_end_that_the_user_has_not_seen() {
    let mut stage = Stage::daemon(
        "[[hook]]\nname = 'push'\non = 'turn_end'\nafter = '100ms'\nunless_seen = true\nrun = 'true'",
    );
    assert_has(
        &stage.world.outcomes("turn_end:completed").join("\n"),
        &["push ok"],
    );
    // Whoever presses Esc is there.
    stage.act(|c| c.turn(Ending::Esc), "turn_start turn_end:interrupted");
    let outcomes = stage.world.outcomes("turn_end:interrupted");
    assert_has(&outcomes.join("\n"), &["push skipped unless_seen"]);
    stage.start();
    stage.kill("turn_end:exited conversation_close:exited");
    assert_has(
        &stage.world.outcomes("turn_end:exited").join("\n"),
        &["push ok"],
    );
}
