//! The runner: order, limits, failures, and text that stays text.

use std::os::unix::net::UnixDatagram;

use crate::support::*;

/// A script that waits until the test makes this file, or has failed and removed its home.
fn gate(name: &str) -> String {
    format!("until [ -e ~/{name} ] || [ ! -d ~ ]; do sleep 0.05; done")
}

fn end(id: &str) -> Value {
    event("turn_end:completed", json!({ "conversation_id": id }))
}

#[test]
fn a_title_or_a_path_never_becomes_code_or_a_second_argument() {
    let world = World::new();
    let mut daemon = world.relay(
        r#"[[hook]]
        on = "turn_end"
        run = """sh -c 'printf "%s\\n" "$@" > ~/arguments' - {title} in:{workspace} {{title}} ${title} '{"a": 1}' ~/x"""
        [[hook]]
        on = "turn_end"
        shell = 'printf "%s\n" "$AGY_TITLE" {title} > ~/shell'"#,
    );
    let title = r#"a b'; touch pwned; '$(touch pwned) `touch pwned` "{workspace}" * ~"#;
    daemon.send(&event(
        "turn_end:completed",
        json!({ "title": title, "workspace": "/w/a b;c" }),
    ));
    daemon.stop();
    assert_eq!(
        lines(world.path("arguments")),
        [
            title,
            "in:/w/a b;c",
            "{title}",
            "${title}",
            r#"{"a": 1}"#,
            world.path("x").to_str().unwrap()
        ]
    );
    assert_eq!(lines(world.path("shell")), [title, "{title}"]);
    assert!(!world.path(".config/agy-hookd/pwned").exists());
}

#[test]
fn a_hook_runs_in_order_for_each_conversation_and_conversations_run_side_by_side() {
    let world = World::new();
    let script = format!(
        "[ $AGY_CONVERSATION_ID$AGY_STEP_COUNT = a0 ] && {}; echo $AGY_CONVERSATION_ID$AGY_STEP_COUNT >> ~/order",
        gate("go")
    );
    let mut daemon = world.relay(&format!("[[hook]]\non = 'turn_end'\nshell = '{script}'"));
    for (id, step) in (0..20).map(|step| ("a", step)).chain([("b", 0)]) {
        daemon.send(&event(
            "turn_end",
            json!({ "conversation_id": id, "step_count": step }),
        ));
    }
    assert_eq!(world.await_lines("order", 1), ["b0"]);
    world.write("go", "");
    daemon.stop();
    assert_eq!(
        lines(world.path("order"))[1..],
        (0..20).map(|step| format!("a{step}")).collect::<Vec<_>>()
    );
}

#[test]
fn a_hook_that_hangs_leaves_slots_for_the_others_and_the_limit_holds() {
    let world = World::new();
    let hangs = format!("echo >> ~/hung; {}", gate("go"));
    let mut daemon = world.relay(&format!("max_parallel = 3\n[[hook]]\non = 'turn_end'\nshell = '{hangs}'\n[[hook]]\non = 'turn_end'\nshell = 'echo >> ~/quick'"));
    (0..10).for_each(|id| daemon.send(&end(&id.to_string())));
    world.await_lines("quick", 10);
    assert_eq!(world.await_lines("hung", 2).len(), 2);
    world.write("go", "");
    daemon.stop();
    assert_eq!(lines(world.path("hung")).len(), 10);
}

#[test]
fn a_timeout_kills_the_whole_group_and_reaps_it() {
    let world = World::new();
    let mut daemon = world.relay(
        r#"[[hook]]
        name = "stubborn"
        on = "turn_end"
        timeout = "1s"
        shell = '(trap "" TERM; exec sleep 600) & echo $! >> ~/pids; echo $$ >> ~/pids; kill -STOP $$'"#,
    );
    daemon.send(&end("c"));
    let pids = world.await_lines("pids", 2);
    assert_has(
        &world.outcomes("turn_end:completed")[0],
        &["stubborn timed_out", "`timeout`"],
    );
    until_true("the grandchild's end", || !is_alive(&pids[0]));
    assert!(!std::path::Path::new(&format!("/proc/{}", pids[1])).exists());
}

#[test]
fn a_run_ends_at_its_exit_and_its_background_child_outlives_us_even_if_it_prints() {
    let world = World::new();
    let mut daemon = world.relay(&format!(
        "[[hook]]\nname = 'h'\non = 'turn_end'\nshell = '({}; echo late && echo >> ~/lived) &'",
        gate("go")
    ));
    daemon.send(&end("c"));
    assert_eq!(world.outcomes("turn_end:completed"), ["h ok"]);
    let descriptors = |daemon: &Running| {
        std::fs::read_dir(format!("/proc/{}/fd", daemon.child.id()))
            .unwrap()
            .count()
    };
    let held = (daemon.tasks().len(), descriptors(&daemon));
    for id in 0..20 {
        daemon.send(&end(&id.to_string()));
    }
    until_true("its threads and descriptors to be as before", || {
        let ended = world.output(&["history"]).matches("h: ok").count();
        // Up to 8 threads are kept for the next jobs.
        ended == 21 && daemon.tasks().len() <= held.0 + 8 && descriptors(&daemon) <= held.1
    });
    daemon.stop();
    world.write("go", "");
    world.await_lines("lived", 21);
}

#[test]
fn a_hook_that_cannot_start_or_fails_names_the_cause_and_harms_no_other() {
    let world = World::new();
    world.executable("bin/no-shebang", "echo hello");
    world.executable("bin/crlf", "#!/bin/sh\r\necho hello\r\n");
    world.write("bin/no-x", "#!/bin/sh");
    let cases = [
        (
            "run = 'absent-program'",
            "absent-program is not found on the daemon's PATH",
        ),
        ("run = './test.sh'", "add cwd = \"{workspace}\""),
        ("run = 'no-shebang'", "has no #! line"),
        ("run = 'crlf'", "CRLF"),
        ("run = '~/bin/no-x'", "chmod +x"),
        (
            "run = 'true'\ncwd = 'gone'",
            "working directory ~/.config/agy-hookd/gone",
        ),
        (
            "run = 'true'\ncwd = '{workspace}'",
            "`cwd` needs {workspace}",
        ),
        (
            "shell = 'seq 100000; echo oh no >&2; exit 3'",
            "exit code 3 (99999 | 100000 | oh no)",
        ),
        ("shell = 'kill -9 $$'", "killed by signal 9"),
        ("run = 'true'", "ok"),
    ];
    let mut daemon = world.relay(
        &cases
            .iter()
            .zip('a'..)
            .map(|((keys, _), name)| {
                format!("[[hook]]\nname = '{name}'\non = 'turn_end'\n{keys}\n")
            })
            .collect::<String>(),
    );
    daemon.send(&end("c"));
    let outcomes = world.outcomes("turn_end:completed");
    assert_eq!(outcomes.len(), cases.len());
    for (outcome, (_, cause)) in outcomes.iter().zip(cases) {
        assert_has(outcome, &[cause]);
        assert_has(&daemon.log(), &[cause]);
    }
}

#[test]
fn output_is_labelled_made_safe_and_capped() {
    let world = World::new();
    let mut daemon = world.relay(
        r#"[[hook]]
        name = "talker"
        on = "turn_start"
        shell = 'printf "out\033[2J\n"; printf err >&2'
        [[hook]]
        name = "flood"
        on = "turn_end"
        shell = 'if [ $AGY_CONVERSATION_ID = lines ]; then yes; else cat /dev/zero | tr "\0" x; fi | head -c 5000000'"#,
    );
    daemon.send(&event("turn_start", json!({})));
    daemon.await_log("[talker c] err\n");
    assert_has(&daemon.log(), &["[talker c] out [2J\n"]);
    daemon.send(&end("lines"));
    daemon.send(&end("one-line"));
    daemon.stop();
    assert_eq!(daemon.log().matches("truncated at 64 KiB").count(), 2);
    assert!(daemon.log().len() < 2 * 66 * 1024);
    assert_eq!(world.outcomes("turn_end:completed")[0], "flood ok");
}

#[test]
fn a_full_queue_drops_its_oldest_run_and_says_so() {
    let mut stage = Stage::daemon(&format!(
        "history_days = 0\n[[hook]]\non = 'turn_end:interrupted'\ntimeout = '10m'\nshell = 'echo $AGY_STEP_COUNT >> ~/ran; {}'",
        gate("go")
    ));
    for _ in 0..4 {
        stage
            .agy
            .does((0..257).flat_map(|_| stage.c.turn(Ending::Esc)));
        stage
            .watch
            .expect(&["turn_start turn_end:interrupted"; 257].join(" "));
    }
    stage.watch.await_log_count("dropped: its queue is full", 3);
    stage.world.write("go", "");
    assert_eq!(stage.world.await_lines("ran", 2)[..2], ["3", "7"]);
    assert!(stage.world.json(&["history", "--json"]).is_empty());
}

#[test]
fn a_signal_lets_queued_hooks_finish_and_then_stops_those_that_hang() {
    for which in [Signal::SIGTERM, Signal::SIGINT] {
        let world = World::new();
        let mut daemon = world.relay(&format!(
            "[[hook]]\non = 'turn_end'\nshell = '{}; echo >> ~/done'\n[[hook]]\non = 'turn_end'\nshell = 'echo $$ > ~/pid; exec sleep 600'",
            gate("go")
        ));
        (0..3).for_each(|_| daemon.send(&end("c")));
        daemon.await_log_count("turn_end completed", 3);
        daemon.signal(which);
        daemon.await_log("stopping");
        world.write("go", "");
        world.await_lines("done", 3);
        if which == Signal::SIGINT {
            // A second one cuts the 5 seconds short.
            daemon.signal(which);
        }
        assert!(daemon.wait().success());
        assert!(!is_alive(read(world.path("pid")).trim()));
        assert_has(&daemon.log(), &["keeping 2 runs for the next start"]);
    }
}

#[test]
fn a_hook_has_its_folder_its_variables_and_nothing_of_the_daemons_own() {
    let world = World::new();
    let systemd = UnixDatagram::bind(world.path("notify")).unwrap();
    world.config(
        r#"[[hook]]
        on = "conversation_open"
        cwd = "{workspace}"
        env = { GREETING = "hi", COUNT = 3 }
        shell = 'echo "$(pwd) $GREETING $COUNT $INHERITED [$NOTIFY_SOCKET$JOURNAL_STREAM]" $(grep SigBlk /proc/self/status) $(ls /proc/self/fd) > ~/one'
        [[hook]]
        on = "conversation_open"
        shell = 'pwd > ~/two'"#,
    );
    let _daemon = world.start(
        world
            .command(&["run"])
            .env("NOTIFY_SOCKET", world.path("notify"))
            .envs([("INHERITED", "yes"), ("JOURNAL_STREAM", "1:2")]),
    );
    let mut message = [0; 64];
    let length = systemd.recv(&mut message).unwrap();
    assert_eq!(message[..length].trim_ascii(), b"READY=1");
    let inherited = world
        .program("sh")
        .args(["-c", "echo $(ls /proc/self/fd)"])
        .output()
        .unwrap()
        .stdout;
    let mut agy = world.agy();
    agy.does(Script::new("c").open());
    assert_eq!(
        world.await_lines("one", 1),
        [format!(
            "{} hi 3 yes [] SigBlk: 0000000000000000 {}",
            world.home.display(),
            String::from_utf8_lossy(&inherited).trim()
        )]
    );
    assert_eq!(
        world.await_lines("two", 1),
        [world.path(".config/agy-hookd").to_str().unwrap()]
    );
}

#[test]
fn each_filter_skips_and_the_history_names_its_key() {
    let world = World::new();
    let app = world.path("src/[a]pp/deep");
    std::fs::create_dir_all(&app).unwrap();
    let cases = [
        ("on = 'Turn-End:DENIED'", "ok"),
        ("on = 'turn_end:error'", "skipped on"),
        (
            "on = ['waiting', 'turn_end']\nreason = ['question', 'error']",
            "skipped reason",
        ),
        (
            "on = 'turn_end'\nworkspace = ['/elsewhere', '~/src/[a]pp/']",
            "ok",
        ),
        ("on = 'turn_end'\nworkspace = '~/s*'", "ok"),
        ("on = 'turn_end'\nworkspace = '**/deep'", "ok"),
        (
            "on = 'turn_end'\nworkspace = ['~/sr', '~/*/deep']",
            "skipped workspace",
        ),
        (
            "on = 'turn_end'\nmin_duration = 20\nbackground = true",
            "ok",
        ),
        (
            "on = 'turn_end'\nmin_duration = '20.5s'",
            "skipped min_duration",
        ),
        ("on = 'turn_end'\nbackground = false", "skipped background"),
    ];
    let config = cases
        .iter()
        .enumerate()
        .map(|(at, (keys, _))| format!("[[hook]]\nname = '{at}'\nrun = 'true'\n{keys}\n"));
    let mut daemon = world.relay(&config.collect::<String>());
    daemon.send(&event(
        "turn_end:denied",
        json!({ "workspace": app, "duration_ms": 20_000, "background": true }),
    ));
    assert_eq!(
        world.outcomes("turn_end:denied"),
        cases
            .iter()
            .enumerate()
            .map(|(at, (_, outcome))| format!("{at} {outcome}"))
            .collect::<Vec<_>>()
    );
    daemon.send(&event("turn_end:limit", json!({})));
    assert_eq!(
        world.outcomes("turn_end:limit")[7..],
        ["7 ok", "8 ok", "9 ok"]
    );
}

#[test]
fn an_agy_that_a_hook_started_does_not_fire_that_hook() {
    let mut stage = Stage::daemon(
        "[[hook]]\nname = 'loop'\non = 'turn_end:interrupted'\nshell = 'env > ~/env.new; mv ~/env.new ~/env'",
    );
    stage.start();
    stage.end(Ending::Esc, "turn_end:interrupted");
    let variables = stage.world.await_lines("env", 1);
    assert_eq!(
        stage.world.outcomes("turn_end:interrupted"),
        ["loop ok", "recorder ok"]
    );

    let mut as_the_hook_would = stage.world.program(BINARY);
    as_the_hook_would.envs(variables.iter().filter_map(|line| line.split_once('=')));
    let (mut nested, mut inner) = (
        Agy::start(as_the_hook_would, &stage.world.data).unwrap(),
        Script::new("inner"),
    );
    nested.does(inner.open().into_iter().chain(inner.prompt()));
    stage.watch.expect("conversation_open turn_start");
    nested.does(inner.end(Ending::Esc));
    let end = stage.watch.expect("turn_end:interrupted");
    assert_eq!(end["nested"], true);
    assert_eq!(
        stage.world.outcomes_of(&end),
        ["loop skipped nested", "recorder ok"]
    );
}

#[test]
fn a_timeout_is_reported_as_soon_as_the_command_has_gone() {
    let world = World::new();
    let mut daemon = world.relay(
        r#"[[hook]]
        name = "tidy"
        on = "turn_end"
        timeout = "1s"
        shell = """
            sh -c 'trap "sleep 0.1; echo > ~/tidied; exit" TERM; while :; do sleep 0.05; done' &
            exec sleep 600"""
        [[hook]]
        name = "obedient"
        on = "turn_start"
        timeout = "100ms"
        shell = "sleep 600; true"
        "#,
    );
    // The grace is 2 s. A loaded machine can slow any one run, so the quickest counts.
    until("a run that does not sit out the grace", || {
        daemon.send(&event("turn_start", json!({})));
        world.outcomes("turn_start");
        let history = world.json(&["history", "--json"]);
        let mut runs = history
            .iter()
            .flat_map(|event| event["hooks"].as_array().unwrap());
        let is_quick = |run: &Value| {
            run["outcome"] == "timed_out" && run["duration_ms"].as_u64().unwrap() < 2000
        };
        runs.any(is_quick)
            .then_some(())
            .ok_or_else(|| format!("{history:#?}"))
    });

    // A child that outlasts the command still has the grace to tidy up.
    until_true("a child that has tidied up", || {
        daemon.send(&end("c"));
        world.outcomes("turn_end:completed");
        world.path("tidied").exists()
    });
    daemon.stop();
}

#[test]
#[ignore = "needs script, from util-linux"]
fn a_hook_has_no_terminal_even_if_the_daemon_has_one() {
    let world = World::new();
    world.config(
        "[[hook]]\non = 'turn_end'\ntimeout = '10m'\nshell = 'if (stty sane </dev/tty); then echo has; else echo none; fi >> ~/terminal'",
    );
    world.write("events", format!("{}\n", end("c")));
    let line = "stty sane </dev/tty && echo has > ~/terminal; agy-hookd run --events - < ~/events";
    let mut terminal = world.program("script");
    terminal
        .args(["-qec", line, "/dev/null"])
        .stdin(std::process::Stdio::piped());
    assert!(world.spawn(&mut terminal).wait().success());
    assert_eq!(lines(world.path("terminal")), ["has", "none"]);
}

#[test]
fn a_failed_run_keeps_its_last_lines_and_none_of_the_private_text() {
    let world = World::new();
    let mut daemon = world.relay(
        r#"[notifications]
        enabled = false
        [[hook]]
        name = "long"
        on = "waiting"
        shell = 'seq 100000; exit 1'
        [[hook]]
        name = "fine"
        on = "waiting"
        run = "echo all is well"
        [[hook]]
        name = "leaky"
        on = "waiting"
        message = true
        tool_input = true
        shell = """
            cat
            echo "said: $AGY_MESSAGE"
            printf 'input: %s\\n' "$AGY_TOOL_INPUT"
            echo '    second SECRET line'
            echo the end; exit 1"""
        "#,
    );
    let input = json!({ "CodeContent": "first SECRET line\nsecond SECRET line" });
    let fields = json!({ "message": "a \"SECRET\"\nreply", "tool_input": input });
    daemon.send(&event("waiting:permission", fields));
    daemon.stop();
    let history = world.json(&["history", "--json"]);
    let output = |name: &str| {
        let records = history[0]["hooks"].as_array().unwrap();
        let record = records
            .iter()
            .find(|record| record["hook"] == name)
            .unwrap();
        record["output"].as_str().unwrap_or_default()
    };
    let last_ten = String::from_iter((99_991..=100_000).map(|line| format!("{line}\n")));
    assert_eq!(output("long"), last_ten);
    assert_eq!(output("fine"), "");
    assert_has(
        output("leaky"),
        &["said: [message]\ninput: [tool_input]\n[tool_input]\nthe end\n"],
    );
    for text in [daemon.log(), world.output(&["history", "--json"])] {
        assert!(!text.contains("SECRET"), "{text}");
    }
}

#[test]
fn tool_input_goes_only_to_a_hook_that_asks_and_is_whole_on_stdin_at_any_size() {
    let world = World::new();
    let mut daemon = world.relay(
        r#"[[hook]]
        on = "waiting"
        tool_input = true
        shell = 'echo "${AGY_TOOL_INPUT-unset}" >> ~/variable; tee -a ~/asked'
        [[hook]]
        on = "waiting:permission"
        run = ["sh", "-c", 'echo "$0" >> ~/argument', "{tool_input}"]
        [[hook]]
        on = "waiting"
        shell = 'echo "[$AGY_TOOL_INPUT]" >> ~/plain; cat >> ~/plain'"#,
    );
    let small = json!({ "CommandLine": "ls" });
    let large = json!({ "CodeContent": "SECRET ".repeat(50_000) });
    daemon.send(&event("waiting:permission", json!({ "tool_input": small })));
    daemon.send(&event("waiting:question", json!({ "tool_input": large })));
    daemon.stop();
    assert_eq!(lines(world.path("variable")), [&small.to_string(), "unset"]);
    assert_eq!(lines(world.path("argument")), [small.to_string()]);
    let asked = lines(world.path("asked"));
    for (line, input) in [(&asked[0], small), (&asked[1], large)] {
        assert!(serde_json::from_str::<Value>(line).unwrap()["tool_input"] == input);
    }
    let plain = read(world.path("plain"));
    assert_eq!(plain.matches("[]\n").count(), 2);
    assert_eq!(plain.matches(r#""tool_input":null"#).count(), 2);
    assert!(!daemon.log().contains("SECRET"));
}
