//! `watch --json | run --events -`.

use crate::support::*;

#[test]
fn bad_lines_are_logged_and_skipped_and_another_hosts_terminal_is_never_used() {
    let world = World::new();
    world.config(RECORDER);
    let hostile = json!({
        "title": "a\u{1b}]0;x\u{7}", "workspace": "/w\u{0}", "host": hostname(), "from_the_future": [1],
        "pid": 1, "tty": "/dev/pts/0", "tmux_pane": "%1", "tmux_socket": "/s",
    });
    let lines: [Vec<u8>; 9] = [
        b"Welcome to the box!".into(),
        b"\xff\xfe".into(),
        event("turn_end", json!({ "title": "x".repeat(9_000_000) }))
            .to_string()
            .into(),
        event("no_such_event", json!({})).to_string().into(),
        event("turn_end", json!({ "v": 2 })).to_string().into(),
        event("turn_end", json!({ "duration_ms": -1 }))
            .to_string()
            .into(),
        b"".into(),
        format!("{}\r", event("turn_end:denied", hostile)).into(),
        event(
            "turn_end:newly_invented",
            json!({ "duration_ms": u64::MAX, "host": hostname() }),
        )
        .to_string()
        .into(),
    ];
    let ran = world.feed(&["run", "--events", "-"], lines.join(&b'\n'));
    assert_eq!(
        (ran.code, ran.err.matches("skipped line").count()),
        (0, 6),
        "{}",
        ran.err
    );
    assert_has(&ran.err, &["line 3 of the events: it is too long"]);
    let events: Vec<Value> = ran
        .out
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        events.iter().map(name).collect::<Vec<_>>(),
        ["turn_end:denied", "turn_end:unknown"]
    );
    assert_fields(
        &events[0],
        json!({ "title": "a ]0;x ", "workspace": null, "pid": null, "tty": null, "tmux_pane": null, "tmux_socket": null }),
    );
}

#[test]
fn it_runs_beside_the_daemon_and_shares_its_history() {
    let mut stage = Stage::daemon("");
    stage.world.outcomes("turn_end:completed");
    stage.world.write("forgetful.toml", "history_days = 0");
    stage
        .world
        .output(&["run", "--events", "-", "--config", "forgetful.toml"]);
    assert_eq!(stage.world.outcomes("turn_end:completed"), ["recorder ok"]);
    let ran = stage.world.feed(
        &["run", "--events", "-"],
        event("waiting:question", json!({ "host": "box" })).to_string(),
    );
    assert_eq!(ran.code, 0, "{}", ran.err);
    assert_eq!(stage.world.outcomes("waiting:question"), ["recorder ok"]);
    stage.start();
    stage.end(Ending::Esc, "turn_end:interrupted");
    assert_eq!(
        stage.world.outcomes("turn_end:interrupted"),
        ["recorder ok"]
    );
}

#[test]
fn a_burst_is_read_no_faster_than_its_hooks_run() {
    let world = World::new();
    world.config("[[hook]]\non = 'turn_end'\nshell = 'echo $AGY_STEP_COUNT >> ~/ran'");
    let steps = Vec::from_iter((0..1500).map(|step| step.to_string()));
    let line = |step: &String| {
        format!(
            "{}\n",
            event(
                "turn_end",
                json!({ "step_count": step.parse::<u32>().unwrap() })
            )
        )
    };
    assert_eq!(
        world
            .feed(
                &["run", "--events", "-"],
                String::from_iter(steps.iter().map(line))
            )
            .code,
        0
    );
    assert_eq!(lines(world.path("ran")), steps);
}

#[test]
fn watchs_output_is_its_input() {
    let (laptop, remote) = (World::new(), World::new());
    laptop.config(RECORDER);
    let line = format!(
        "sh -c 'echo $$ > ~/far; HOME={} exec agy-hookd watch --json' | agy-hookd run --events -",
        remote.home.display()
    );
    let line = laptop.spawn(laptop.program("sh").args(["-c", &line]));
    line.await_log_count("watching", 2);
    let mut stage = Stage::with(line, remote);
    signal(
        read(laptop.path("far")).trim().parse().unwrap(),
        Signal::SIGTERM,
    );
    assert!(stage.watch.wait().success());
}
