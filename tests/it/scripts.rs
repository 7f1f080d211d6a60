//! What scripts rely on: the exit codes of `wait`, and agy's own Stop hooks after `import`.

use std::fs;
use std::path::Path;

use crate::support::*;

/// Returns once it is watching.
fn wait_in(world: &World, folder: &Path, arguments: &[&str]) -> Running {
    let mut command = world.command(&["wait"]);
    world.start(
        command
            .args(arguments)
            .current_dir(folder)
            .env("RUST_LOG", "info"),
    )
}

fn wait(world: &World, arguments: &[&str]) -> Running {
    wait_in(world, &world.home, arguments)
}

/// Opens a conversation in these folders of the home, and starts its first turn.
fn start_in(stage: &mut Stage, id: &str, folders: &[&str]) -> Script {
    let mut uris = Vec::new();
    for folder in folders {
        fs::create_dir_all(stage.world.path(folder)).unwrap();
        uris.push(format!("file://{}", stage.world.path(folder).display()));
    }
    let mut script = Script::new(id);
    script.workspace_uris = json!(uris).to_string();
    stage.agy.does(script.open());
    stage.watch.expect("conversation_open");
    stage.agy.does(script.prompt());
    stage.watch.expect("turn_start");
    script
}

#[test]
fn wait_exits_0_only_for_a_completed_turn() {
    let mut stage = Stage::new();
    for (ending, reason, code) in [
        (Ending::Reply, "completed", 0),
        (DENY, "denied", 3),
        (Ending::Esc, "interrupted", 4),
        (Ending::Error, "error", 5),
    ] {
        stage.start();
        let waiters = [wait(&stage.world, &[]), wait(&stage.world, &["c"])];
        stage.act(
            |c| [c.run_command("ls"), c.end(ending)].concat(),
            &format!("turn_end:{reason}"),
        );
        for mut waiter in waiters {
            assert_eq!(waiter.wait().code(), Some(code), "{reason}");
        }
    }

    stage.start();
    let mut waiter = wait(&stage.world, &[]);
    stage.act(|c| [c.idle()], "turn_end:unknown");
    assert_eq!(waiter.wait().code(), Some(5));
    assert_has(&read(&waiter.out), &["unknown"]);
    assert_eq!(
        stage.world.run(&["wait", "c", "--timeout", "50ms"]).code,
        124
    );
}

#[test]
fn wait_never_hangs_on_a_conversation_or_a_folder_that_cannot_answer() {
    let mut stage = Stage::new();
    let unknown = stage.world.run(&["wait", "nobody"]);
    assert_eq!(unknown.code, 1);
    assert_has(&unknown.err, &["no conversation has the id nobody"]);
    let missing = stage.world.run(&["wait", "--workspace", "typo"]);
    assert_eq!(missing.code, 1);
    assert_has(&missing.err, &["~/typo is not a folder"]);

    let mut other = start_in(&mut stage, "0123456789", &["api"]);
    stage.agy.does(other.end(Ending::Reply));
    stage.watch.expect("turn_end:completed");
    let mut waiter = wait(&stage.world, &["01234567"]);
    // Another conversation's end is not its own.
    stage.act(|c| c.turn(Ending::Reply), "turn_start turn_end:completed");
    stage.crash();
    assert_eq!(waiter.wait().code(), Some(5));
    assert_has(&read(&waiter.out), &["conversation_close"]);

    for id in ["01234567", "0123456789"] {
        let closed = stage.world.run(&["wait", id]);
        assert_eq!(closed.code, 5);
        assert_has(&closed.err, &["is not open"]);
    }
}

#[test]
#[ignore = "needs faketime"]
fn wait_takes_an_end_that_came_while_it_was_suspended() {
    let mut stage = Stage::new();
    stage.start();
    let clock = stage.world.write("clock", "+0");
    let mut command = stage.world.program("faketime");
    let script = "unset FAKETIME; echo $$ > ~/pid; exec agy-hookd wait";
    command.args(["-m", "-f", "+0", "sh", "-c", script]);
    command
        .env("FAKETIME_TIMESTAMP_FILE", &clock)
        .env("RUST_LOG", "info");
    // In a suspend, the time since the boot goes on too.
    command.envs([
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "0"),
        ("NO_FAKE_STAT", "1"),
    ]);
    let mut waiter = stage.world.start(&mut command);
    let pid: u32 = read(stage.world.path("pid")).trim().parse().unwrap();

    signal(pid, Signal::SIGSTOP);
    until_true("the stop", || {
        read(format!("/proc/{pid}/stat")).contains(") T ")
    });
    stage.agy.does(stage.c.run_command("make"));
    stage.end(Ending::Esc, "turn_end:interrupted");
    fs::rename(stage.world.write("later", "+20m"), &clock).unwrap();
    signal(pid, Signal::SIGCONT);
    assert_eq!(waiter.wait().code(), Some(4));
    assert_has(&read(&waiter.out), &["late"]);
}

#[test]
fn wait_finds_the_workspace_from_above_it_and_from_inside_it() {
    let mut stage = Stage::new();
    let mut outer = start_in(&mut stage, "outer", &["code"]);
    let mut api = start_in(&mut stage, "api", &["web", "code/team/api"]);
    let inside = stage.world.path("code/team/api/src/deep");
    fs::create_dir_all(&inside).unwrap();
    std::os::unix::fs::symlink(&inside, stage.world.path("shortcut")).unwrap();
    let waiters = [
        wait_in(&stage.world, &inside, &["--workspace", "."]),
        wait(&stage.world, &["--workspace", "shortcut"]),
        wait(&stage.world, &["--workspace", "code/team"]),
    ];

    stage.act(|c| c.turn(Ending::Reply), "turn_start turn_end:completed");
    stage.agy.does(outer.end(Ending::Reply));
    stage.watch.expect("turn_end:completed");
    stage.agy.does(api.end(Ending::Esc));
    for mut waiter in waiters {
        assert_eq!(waiter.wait().code(), Some(4), "{}", read(&waiter.out));
    }
}

#[test]
fn imported_stop_hooks_run_unchanged_on_the_ends_where_agy_runs_none() {
    let world = World::new();
    let hooks = json!({
        "mine": {
            "Stop": [
                { "type": "command", "command": "{ cat; echo \"$(pwd) {event} $ANTIGRAVITY_CONVERSATION_ID\"; } >> ~/stops", "timeout": 7 },
                { "type": "prompt", "prompt": "x" },
                { "command": "true" },
            ],
            "PreToolUse": [{ "command": "x" }],
        },
        "off": { "enabled": false, "Stop": [{ "type": "command", "command": "touch ~/disabled" }] },
    });
    let file = world.write("a {title} 'dir'/hooks.json", hooks.to_string());
    let ran = world.run(&["import", file.to_str().unwrap()]);
    assert_has(
        &ran.err,
        &[
            "off: disabled",
            "mine: PreToolUse",
            "of type prompt",
            "imported 2",
        ],
    );
    assert_has(&ran.out, &["timeout = 7\n", "timeout = 30\n"]);
    assert!(!ran.out.contains("notify"), "{}", ran.out);
    assert_eq!(read(&file), hooks.to_string());

    let mut stage = Stage::with(world.daemon(&(ran.out + RECORDER)), world);
    for (ending, reason) in [
        (Ending::Error, "error"),
        (Ending::Limit, "limit"),
        (DENY, "denied"),
        (Ending::Esc, "interrupted"),
    ] {
        stage.start();
        stage.act(
            |c| [c.run_command("ls"), c.end(ending)].concat(),
            &format!("turn_end:{reason}"),
        );
    }
    stage.start();
    stage.kill("turn_end:exited");
    stage.watch.stop();
    let stops = lines(stage.world.path("stops"));
    assert_eq!(stops.len(), 6);
    let brain = stage.world.data.join("brain/c");
    for stop in stops.chunks(2) {
        let payload = json!({
            "conversationId": "c", "workspacePaths": ["/w/app"], "artifactDirectoryPath": brain, "terminationReason": "USER_CANCELED",
            "transcriptPath": brain.join(".system_generated/logs/transcript_full.jsonl"), "error": "", "fullyIdle": true, "hookEventName": "Stop",
        });
        assert_fields(&serde_json::from_str(&stop[0]).unwrap(), payload);
        assert_eq!(
            stop[1],
            format!("{} {{event}} c", file.parent().unwrap().display())
        );
    }
    assert!(!stage.world.path("disabled").exists());
    assert_has(
        &stage.world.run(&["import"]).err,
        &["~/.gemini/config/hooks.json"],
    );
}

#[test]
fn agys_payload_has_the_runs_own_reason_and_counts_runs_within_the_turn() {
    let mut stage =
        Stage::daemon("[[hook]]\non = 'turn_end'\npayload = 'agy'\nshell = 'cat >> ~/payloads'");
    stage.act(|c| c.turn(Ending::Error), "turn_start turn_end:error");
    stage.act(
        |c| {
            [c.prompt(), c.stop_hook_continues()]
                .concat()
                .into_iter()
                .chain([c.execution(11, c.steps - 1, ""), c.idle()])
        },
        "turn_start turn_end:limit",
    );
    let payloads = stage
        .world
        .await_lines("payloads", 3)
        .into_iter()
        .map(|line| serde_json::from_str::<Value>(&line).unwrap());
    assert_eq!(
        payloads
            .map(|payload| json!([
                payload["terminationReason"],
                payload["executionNum"],
                payload["error"]
            ]))
            .collect::<Value>(),
        json!([
            ["NO_TOOL_CALL", 0, ""],
            ["ERROR", 0, "The model is overloaded"],
            ["MAX_TOKEN_BUDGET_EXCEEDED", 1, ""]
        ])
    );
}
