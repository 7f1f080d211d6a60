//! The main job: each edge, with its reason and its fields.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::support::*;

#[test]
fn four_turns_and_an_exit() {
    let world = World::new();
    let (mut daemon, mut agy, mut c) = (world.daemon(RECORDER), world.agy(), Script::new("c"));
    agy.does(c.open());
    daemon.expect("conversation_open");
    for (ending, asks, events) in [
        (DENY, true, "answered:denied turn_end:denied"),
        (Ending::Reply, false, "turn_end:completed"),
        (Ending::Reply, false, "turn_end:completed"),
        (Ending::Esc, true, "answered:dismissed turn_end:interrupted"),
    ] {
        agy.does(c.prompt());
        daemon.expect("turn_start");
        if asks {
            agy.does(c.ask_permission("make clean"));
            daemon.expect("waiting:permission");
        }
        agy.does(c.end(ending));
        daemon.expect(events);
    }
    agy.exit().unwrap();
    daemon.expect("conversation_close:exited");
    daemon.stop();
    assert_eq!(lines(&daemon.out).len(), 14);
}

#[test]
fn a_kill_in_mid_turn_ends_the_turn_and_then_the_conversation() {
    let mut stage = Stage::new();
    stage.start();
    let pid = stage.agy.pid();
    stage.crash();
    assert_fields(
        &stage.watch.expect("turn_end:exited"),
        json!({ "pid": pid, "background": false }),
    );
    assert_eq!(stage.watch.expect("conversation_close:exited")["pid"], pid);
}

#[test]
fn a_turn_that_ended_just_before_the_exit_keeps_its_reason() {
    let mut stage = Stage::new();
    stage.start();
    let Stage {
        mut watch,
        mut agy,
        mut c,
        world: _world,
    } = stage;
    watch.frozen(|| {
        agy.does(c.end(Ending::Reply));
        agy.exit().unwrap();
    });
    watch.expect("turn_end:completed conversation_close:exited");
}

#[test]
fn errors_and_limits_have_their_reasons_and_a_strange_code_is_unknown() {
    let mut stage = Stage::new();
    stage.start();
    assert_eq!(
        stage.end(Ending::Error, "turn_end:error")["detail"],
        "The model is overloaded"
    );
    for (code, reason) in [
        (3, "limit"),
        (6, "limit"),
        (11, "limit"),
        (8, "completed"),
        (9, "completed"),
        (10, "completed"),
        (12, "completed"),
        (2, "interrupted"),
        (77, "unknown"),
    ] {
        stage.start();
        stage.act(
            |c| [c.reply(), c.execution(code, c.steps - 1, ""), c.idle()],
            &format!("turn_end:{reason}"),
        );
    }
}

#[test]
fn a_deny_outranks_whatever_execution_agy_writes() {
    let mut stage = Stage::new();
    for run in [None, Some(2), Some(4), Some(1), Some(99)] {
        stage.start();
        stage.ask();
        let end = stage.end(Ending::Deny { run }, "answered:denied turn_end:denied");
        assert_fields(
            &end,
            json!({ "tool": "run_command", "detail": "rm -rf build" }),
        );
    }
}

#[test]
fn what_only_looks_like_a_deny_is_not_one() {
    let mut stage = Stage::new();
    for error in [
        "grep says: User denied permission",
        "denied by pre-tool hook: no",
        "Permission denied for x. Matches deny rule",
    ] {
        stage.start();
        stage.quietly(|c| [c.run_command("grep"), c.fail_tool(error)].concat());
        stage.end(Ending::Esc, "turn_end:interrupted");
    }
    // A deny from another device lets the turn go on.
    stage.start();
    stage.ask();
    stage.act(
        |c| c.fail_tool("User denied permission to run command:\nrm"),
        "answered:denied",
    );
    stage.end(Ending::Reply, "turn_end:completed");
}

#[test]
fn a_lagging_store_is_waited_for_and_an_earlier_reason_is_never_reused() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    stage.end(DENY, "answered:denied turn_end:denied");

    let (start, prompt) = row_and_store(stage.c.prompt());
    stage.act(|_| start, "turn_start");
    let (end, steps) = row_and_store(stage.c.end(Ending::Esc));
    stage.quietly(|_| end);
    stage.act(|_| [prompt, steps].concat(), "turn_end:interrupted");

    // This turn's steps come only after we have given up on them.
    let (start, prompt) = row_and_store(stage.c.prompt());
    stage.act(|_| start, "turn_start");
    let (end, steps) = row_and_store(stage.c.end(Ending::Error));
    stage.act(|_| end, "turn_end:unknown");
    stage.start();
    stage.quietly(|_| [prompt, steps].concat());
    stage.end(Ending::Reply, "turn_end:completed");
}

#[test]
fn the_row_alone_is_enough() {
    for suffix in ["", "WITHOUT ROWID"] {
        let world = World::new();
        let (mut watch, mut agy) = (world.watch(), world.agy());
        let mut write = |sql: String| agy.does([Write::BareSummaries(sql)]);
        write(format!(
            "CREATE TABLE conversation_summaries (conversation_id text PRIMARY KEY, status text) {suffix}"
        ));
        for status in ["RUNNING", "BUSY", "CANCELING"] {
            write(format!(
                "REPLACE INTO conversation_summaries VALUES ('bare', 'CASCADE_RUN_STATUS_{status}')"
            ));
            watch.expect("turn_start");
            write("UPDATE conversation_summaries SET status = 'CASCADE_RUN_STATUS_IDLE'".into());
            assert_fields(
                &watch.expect("turn_end:unknown"),
                json!({ "conversation_id": "bare", "step_count": null, "pid": null }),
            );
        }
        assert_eq!(watch.log().matches("has no column").count(), 1);
        assert_eq!(watch.log().matches("does not show why").count(), 1);
    }
}

#[test]
fn every_field_reaches_the_hook_in_all_three_forms() {
    let mut world = World::new();
    let daemon = world.daemon(
        r#"[[hook]]
        on = "turn_end"
        run = ["sh", "-c", 'cat > ~/json; env > ~/env; printf "%s\n" "$@" > ~/args', "-", "{title}", "{project}: {duration_ms}", "{parent_id}"]"#,
    );
    world.env = vec![
        ("TMUX".into(), "/run/t,mux/default,77,0".into()),
        ("TMUX_PANE".into(), "%4".into()),
    ];
    let (mut agy, mut c) = (world.agy(), Script::new("c"));
    c.title = format!("a\x1b[31m\nb{}", "é".repeat(2000));
    agy.does(c.open().into_iter().chain(c.prompt()));
    daemon.await_log("turn_start");
    agy.does([c.ask_permission("ls\t-l"), c.end(DENY)].concat());

    let arguments = world.await_lines("args", 3);
    let event: Value = serde_json::from_str(&read(world.path("json"))).unwrap();
    let title = format!("a [31m b{}…", "é".repeat(991));
    assert_fields(
        &event,
        json!({
            "v": 1, "event": "turn_end", "reason": "denied", "conversation_id": "c", "parent_id": null, "title": title,
            "step_count": 3, "workspace": "/w/app", "project": "app", "background": false, "tool": "run_command",
            "detail": "ls -l", "pid": agy.pid(), "tty": null, "tmux_pane": "%4", "tmux_socket": "/run/t,mux/default",
            "nested": false, "host": hostname(), "data_dir": world.data, "late": false,
            "transcript": world.data.join("brain/c/.system_generated/logs/transcript_full.jsonl"),
        }),
    );
    event["time"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap();
    assert_eq!(
        arguments,
        [
            title,
            format!("app: {}", event["duration_ms"].as_u64().unwrap()),
            String::new()
        ]
    );
    let environment = lines(world.path("env"));
    for (name, value) in event
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| *name != "v")
    {
        let text = match value {
            Value::Null => String::new(),
            Value::Array(list) if list.is_empty() => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        assert!(
            environment.contains(&format!("AGY_{}={text}", name.to_uppercase())),
            "{name}"
        );
    }
    assert!(environment.contains(&"ANTIGRAVITY_CONVERSATION_ID=c".to_owned()));
    assert!(!(read(world.path("env")) + &daemon.log()).contains("secret prompt"));
}

#[test]
fn workspaces_become_paths_byte_for_byte() {
    let world = World::new();
    let daemon = world.daemon("[[hook]]\non = 'turn_start'\nshell = 'printf \"%s\\n\" \"$AGY_WORKSPACE\" > ~/$AGY_CONVERSATION_ID'");
    let (mut agy, home) = (world.agy(), world.home.as_os_str().as_bytes());
    let cases: [(&[u8], &[u8]); 10] = [
        (
            br#"["file:///w/two%20words", "file:///other"]"#,
            b"/w/two words",
        ),
        (br#"["file:///w/50%"]"#, b"/w/50%"),
        (br#"["file:///w/raw space#1?"]"#, b"/w/raw space#1?"),
        (
            r#"["file:///w/%D0%B4%D0%BE%D0%BC/家\u0026"]"#.as_bytes(),
            "/w/дом/家&".as_bytes(),
        ),
        (br#"["file:///w/%FF%FE"]"#, b"/w/\xff\xfe"),
        (b"[\"file:///w/raw\xe9\"]", b"/w/raw\xe9"),
        (b"[]", home),
        (b"", home),
        (b"not json", home),
        (br#"["file:///w/%00"]"#, home),
    ];
    for (at, (uris, path)) in cases.into_iter().enumerate() {
        let (c, hex) = (
            Script::new(&format!("w{at}")),
            uris.iter()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>(),
        );
        agy.does(c.open());
        daemon.await_log_count("conversation_open", at + 1);
        agy.does(sql(&format!(
            "INSERT INTO conversation_summaries (conversation_id, status, workspace_uris) VALUES ('w{at}', 'CASCADE_RUN_STATUS_RUNNING', CAST(x'{hex}' AS text))"
        )));
        world.await_lines(&c.id, 1);
        assert_eq!(
            fs::read(world.path(&c.id)).unwrap(),
            [path, b"\n"].concat(),
            "case {at}"
        );
    }
}

#[test]
fn several_data_directories_are_watched_and_one_named_twice_counts_once() {
    let world = World::new();
    std::os::unix::fs::symlink("one", world.path("alias")).unwrap();
    let mut watch = world.start(&mut world.command(&[
        "watch",
        "--json",
        "--data-dir",
        "one",
        "--data-dir",
        "alias",
        "--data-dir",
        "~/two",
    ]));
    for dir in ["one", "two"] {
        let (mut agy, mut c) = (world.agy_in(dir), Script::new("same-id"));
        agy.does(c.prompt());
        assert_eq!(
            watch.expect("turn_start")["data_dir"],
            json!(world.path(dir))
        );
        agy.does(c.end(Ending::Reply));
        watch.expect("turn_end:completed");
        watch.expect_nothing(&mut agy);
    }
}
