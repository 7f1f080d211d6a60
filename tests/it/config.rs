//! The config as people save it, mistype it and change it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const EXAMPLE: &str = include_str!("../../config.example.toml");

#[test]
fn the_example_means_the_same_however_it_is_saved() {
    let world = World::new();
    let uncommented = EXAMPLE.lines().map(|line| {
        line.strip_prefix("# ")
            .filter(|rest| rest.contains(" = ") || rest.starts_with('['))
            .unwrap_or(line)
    });
    let text = uncommented.collect::<Vec<_>>().join("\n") + "\n";
    world.config(&text);
    let expected = world.output(&["check"]);
    assert_has(
        &expected,
        &["3 hooks", "log-denies: on turn_end:denied", "remote box"],
    );
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(unit)
            .collect()
    };
    let forms = [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.trim_end().to_owned(),
        text.replace('\n', " \t\n\t"),
    ];
    for form in forms
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
    {
        world.config(form);
        assert_eq!(world.output(&["check"]), expected);
    }
}

#[test]
fn a_script_saved_with_crlf_has_no_carriage_returns() {
    let world = World::new();
    world.config("[[hook]]\r\non = 'turn_end'\r\nshell = '''\r\necho one > ~/file\r\necho two >> ~/file\r\n'''\r\n");
    world.output(&["test", "turn_end"]);
    assert_eq!(read(world.path("file")), "one\ntwo\n");
}

#[test]
fn a_wrong_config_gets_its_file_its_line_a_remedy_and_exit_78() {
    let world = World::new();
    let third = |line: &str| {
        format!(
            "[[hook]]\non = 'turn_end'\n{line}\n{}",
            if line.starts_with("run") {
                ""
            } else {
                "run = 'true'"
            }
        )
    };
    let second = |line: &str| format!("[[hook]]\n{line}\nrun = 'true'");
    for (text, line, remedy) in [
        (third("timout = 5"), 3, "did you mean `timeout`"),
        (third("command = 'x'"), 3, "did you mean `run`"),
        (third("zzz = 1"), 3, "Use one of: run, shell,"),
        (third("max_parallel = 2"), 3, "Move it above"),
        (third("reason = 'denyed'"), 3, "did you mean `denied`"),
        (
            third("reason = [\n'error',\n'question']"),
            5,
            "never has the reason `question`",
        ),
        (third("run = 'echo {titel}'"), 3, "did you mean `title`"),
        (third("run = 'a | b'"), 3, "Use `shell"),
        (third("run = 'a && b'"), 3, "Use `shell"),
        (third("run = ['a', '>', 'b']"), 3, "Use `shell"),
        (third("run = '{tool} x'"), 3, "program's name"),
        (
            third("run = ['sh', '-c', 'echo {title}']"),
            3,
            "\"$AGY_TITLE\"",
        ),
        (
            third("run = \"env A=1 /bin/bash -o pipefail -lc -- 'echo {detail}'\""),
            3,
            "\"$AGY_DETAIL\"",
        ),
        (third("run = \"echo 'open\""), 3, "Close it"),
        (
            third("run = \"bash -oc pipefail 'echo {title}'\""),
            3,
            "-c script",
        ),
        (
            third("run = \"fish -c true -C 'echo {title}'\""),
            3,
            "-c script",
        ),
        (
            third("run = \"flock file -c 'echo {title}'\""),
            3,
            "-c script",
        ),
        (third("run = ''"), 3, "Give it a value"),
        (third("shell = 'x'"), 3, "Keep one"),
        (third("timeout = 30s"), 3, "in quotes"),
        (third("timeout = 'soon'"), 3, "such as \"90s\""),
        (third("timeout = 0"), 3, "at least"),
        (third("after = 1e30"), 3, "up to a year"),
        (third("after = '-5m'"), 3, "up to a year"),
        (third("nested = 'yes'"), 3, "true or false"),
        (third("name = “done”"), 3, "curly quotes"),
        (third("name\u{a0}= 'x'"), 3, "no-break"),
        (third("name = \"a\\u0000\""), 3, "NUL"),
        (third("on = 'waiting'"), 3, "each key once"),
        (third("workspace = 'app'"), 3, "**/app"),
        (third("payload = 'agi'"), 3, "did you mean `agy`"),
        (third("after = 'rest'"), 3, "or else \"reset\""),
        (third("unless_seen = true"), 3, "Add `after` or `repeat`"),
        (third("run = 'fmt --in={files}'"), 3, "a word of its own"),
        (third("cwd = '{files}'"), 3, "{files} is a list"),
        (third("files = '[a'"), 3, "not a glob"),
        (
            "[notifications]\nenable = false".into(),
            2,
            "did you mean `enabled`",
        ),
        ("[notification]".into(), 1, "did you mean `notifications`"),
        ("[[notifications]]".into(), 1, "in single brackets"),
        ("notifications = false".into(), 1, "[notifications]"),
        ("sound = true".into(), 1, "Put a [notifications] line above"),
        (second("on = 'turn_ended'"), 2, "did you mean `turn_end`"),
        (second("on = 'denied'"), 2, "did you mean `turn_end:denied`"),
        (second("on = 'waiting, turn_end'"), 2, "as a list"),
        (second("on = 'turn_start:denied'"), 2, "never has a reason"),
        (second("on = []"), 2, "empty"),
        (second("name = 'x'"), 1, "no `on`"),
        (
            third("name = 'x'") + "\n" + &third("name = 'x'"),
            5,
            "Rename",
        ),
        (
            "\n[[hook]]\non = 'waiting'".into(),
            2,
            "Add `run` or `shell`",
        ),
        ("[hook]\non = 'waiting'".into(), 1, "[[hook]]"),
        ("[[hooks]]\non = 'waiting'".into(), 1, "did you mean `hook`"),
        ("on = 'waiting'".into(), 1, "Put a [[hook]] line above"),
        ("```toml\n[[hook]]".into(), 1, "Markdown fence"),
        ("max_parallel = 0".into(), 1, "from 1 to 256"),
        ("data_dir = '$HOME/agy'".into(), 1, "Write ~"),
    ] {
        let file = world.config(&text);
        for command in ["check", "run"] {
            let ran = world.run(&[command]);
            assert_eq!(
                (ran.code, ran.err.lines().count()),
                (78, 1),
                "{text}\n{}",
                ran.err
            );
            assert_has(&ran.err, &[&format!("{}:{line}: ", file.display()), remedy]);
        }
    }
}

#[test]
fn a_file_that_is_unsafe_too_large_or_absent_is_refused() {
    let world = World::new();
    fs::set_permissions(
        world.write("open.toml", ""),
        fs::Permissions::from_mode(0o666),
    )
    .unwrap();
    world.write("large.toml", "#".repeat((1 << 20) + 1));
    world.write("latin1.toml", b"\n# caf\xe9\n");
    for (file, remedy) in [
        ("open.toml", "chmod o-w"),
        ("large.toml", "1 MiB"),
        ("/dev/zero", "1 MiB"),
        ("latin1.toml", ":2: this line is not UTF-8"),
        ("absent", "agy-hookd init"),
        ("bin", "must be a file"),
    ] {
        let ran = world.run(&["--config", file, "check"]);
        assert_eq!(ran.code, 78);
        assert_has(&ran.err, &[file, remedy]);
    }
}

#[test]
fn init_writes_the_built_in_config_and_never_over_one() {
    let mut world = World::new();
    world.write("config.toml", "in the working directory, and never read");
    assert_has(
        &world.output(&["check"]),
        &["from the default config", "notifications: built in"],
    );
    world.env.push((
        "XDG_CONFIG_HOME".into(),
        world.path("xdg").to_str().unwrap().into(),
    ));
    world.output(&["init"]);
    assert_eq!(read(world.path("xdg/agy-hookd/config.toml")), EXAMPLE);
    world.write("xdg/agy-hookd/config.toml", "# mine");
    assert_eq!(world.run(&["init"]).code, 1);
    assert_has(
        &world.output(&["check"]),
        &["0 hooks from ~/xdg/agy-hookd/config.toml"],
    );
    assert_eq!(world.run(&["check"]).err, "");
}

#[test]
fn the_config_reloads_however_it_is_saved_and_a_bad_one_keeps_the_old_hooks() {
    let world = World::new();
    let mut daemon = world.relay_as_configured();
    let file = world.path(".config/agy-hookd/config.toml");
    let named = |name: &str| {
        format!("[[hook]]\nname = '{name}'\non = 'turn_start'\nshell = 'echo {name} >> ~/ran'")
    };
    type Save<'a> = &'a dyn Fn(&str);
    let saves: [(&str, Save); 6] = [
        ("created", &|text| drop(world.config(text))),
        ("in-place", &|text| drop(world.config(text))),
        ("renamed", &|text| {
            fs::rename(world.write("new", text), &file).unwrap()
        }),
        ("linked", &|text| {
            symlink(world.write("dotfiles/a.toml", text), world.path("link"))
                .and_then(|()| fs::rename(world.path("link"), &file))
                .unwrap()
        }),
        ("behind-the-link", &|text| {
            drop(world.write("dotfiles/a.toml", text))
        }),
        ("renamed-behind-it", &|text| {
            fs::rename(world.write("new", text), world.path("dotfiles/a.toml")).unwrap()
        }),
    ];
    let mut runs = 0;
    let mut in_force = |daemon: &mut Running| {
        daemon.send(&event("turn_start", json!({})));
        runs += 1;
        world.await_lines("ran", runs).pop().unwrap()
    };
    for (at, (name, save)) in saves.into_iter().enumerate() {
        save(&named(name));
        daemon.await_log_count("reloaded: 1 hook", at + 1);
        assert_eq!(in_force(&mut daemon), name);
    }
    daemon.signal(Signal::SIGHUP);
    daemon.await_log_count("reloaded: 1 hook", 7);

    world.config("[[hook]]\non = 'nonsense'");
    daemon.await_log("config.toml:2: unknown event");
    fs::remove_file(&file).unwrap();
    daemon.await_log("no such file");
    assert_eq!(in_force(&mut daemon), "renamed-behind-it");
}

#[test]
fn a_reload_can_add_a_data_directory_without_disturbing_an_open_turn() {
    let mut stage = Stage::daemon("");
    stage.start();
    stage.world.config(format!(
        "data_dir = ['~/.gemini/antigravity-cli', '~/second']\n{RECORDER}"
    ));
    stage.watch.await_log("~/second (not there yet)");
    fs::remove_file(stage.world.path(".config/agy-hookd/config.toml")).unwrap();
    stage.watch.await_log("no such file");
    assert_has(
        &stage.world.run(&["doctor"]).out,
        &["still has its old hooks"],
    );
    stage.end(Ending::Esc, "turn_end:interrupted");
    let mut second = stage.world.agy_in("second");
    second.does(Script::new("d").prompt());
    stage.watch.expect("turn_start");
}

#[test]
fn a_placeholder_that_another_program_may_run_draws_a_warning_as_does_shell_syntax() {
    let world = World::new();
    for program in ["ssh", "tmux", "python3", "bash"] {
        world.executable(&format!("bin/{program}"), "#!/bin/sh");
    }
    for (run, warns) in [
        ("ssh box echo {title}", true),
        ("tmux display-message {detail}", true),
        ("python3 -c print({title})", true),
        ("tmux select-pane -t {tmux_pane}", false),
        ("python3 x.py {title}", false),
        ("bash x.sh -c {title}", false),
        ("echo $AGY_TITLE", true),
        ("echo x >>log", true),
        ("echo one; echo two", true),
        ("echo $HOME/x", true),
    ] {
        world.config(format!("{EXAMPLE}[[hook]]\non = 'turn_end'\nrun = '{run}'"));
        let ran = world.run(&["check"]);
        assert_eq!((ran.code, ran.err.contains("warning")), (0, warns), "{run}");
    }
}

#[test]
fn a_config_from_a_pipe_is_not_reloaded() {
    let world = World::new();
    let mut daemon = world.spawn(
        world
            .command(&["run", "--config", "/dev/stdin"])
            .stdin(std::process::Stdio::piped()),
    );
    std::io::Write::write_all(&mut daemon.child.stdin.take().unwrap(), RECORDER.as_bytes())
        .unwrap();
    daemon.await_log("watching");
    daemon.signal(Signal::SIGHUP);
    let mut stage = Stage::with(daemon, world);
    stage.watch.expect_nothing_for_a_while(&mut stage.agy);
}

#[test]
fn check_says_where_each_hook_runs_and_warns_of_mistakes_without_refusing() {
    let world = World::new();
    world.write("code/api/file", "");
    for (keys, said) in [
        ("workspace = '~/code/api'", "runs in the workspace\n"),
        (
            "workspace = '~/code/api'\ncwd = '{workspace}'",
            "runs in {workspace}\n",
        ),
        ("workspace = '~/code/apu'", "code/apu does not exist"),
        ("reason = 'denied'", "never"),
        (
            "[[remote]]\nname = 'box'\nrun = 'ssh box'",
            "does not name agy-hookd",
        ),
        ("", "runs in ~/.config/agy-hookd\n"),
    ] {
        world.config(format!(
            "[[hook]]\non = ['turn_end', 'waiting']\nrun = 'true'\n{keys}"
        ));
        let ran = world.run(&["check"]);
        assert_eq!(ran.code, 0, "{}", ran.err);
        assert_has(&(ran.out + &ran.err), &[said]);
    }
}

#[test]
fn another_tools_name_for_an_event_is_answered_with_ours() {
    let world = World::new();
    for (theirs, ours) in [
        ("deny", "turn_end:denied"),
        ("Notification", "waiting"),
        ("PermissionRequest", "waiting:permission"),
        ("SessionEnd", "conversation_close"),
    ] {
        world.config(format!("[[hook]]\non = '{theirs}'\nrun = 'true'"));
        let ran = world.run(&["check"]);
        assert_eq!(ran.code, 78);
        assert_has(&ran.err, &["config.toml:2", &format!("`{ours}`")]);
    }
}

#[test]
fn notifications_are_on_with_any_config_unless_it_turns_them_off_or_shows_its_own() {
    const BUILT_IN: &str = "notifications: built in";
    const OWN: &str = "notifications: from your hook mine, in place of";
    let world = World::new();
    let hook = |command: &str| format!("[[hook]]\nname = 'mine'\non = 'turn_end'\n{command}");
    for (config, said) in [
        (
            "[[remote]]\nname = 'box'\nrun = 'ssh box agy-hookd'".to_owned(),
            BUILT_IN,
        ),
        (hook("run = 'notify-send done'"), BUILT_IN),
        (hook("run = 'agy-hookd pause notify'"), BUILT_IN),
        (
            hook("shell = '''\n# agy-hookd notify\ntrue # agy-hookd notify'''"),
            BUILT_IN,
        ),
        (hook("run = 'agy-hookd notify'"), OWN),
        (hook("run = ['~/.cargo/bin/agy-hookd', 'notify']"), OWN),
        (hook("shell = 'agy-hookd notify'"), OWN),
        (hook("shell = 'echo \"try agy-hookd notify\"'"), BUILT_IN),
        (hook("run = 'timeout 5 agy-hookd notify'"), BUILT_IN),
        (
            hook("run = 'agy-hookd notify'\nenv = { A = 'b' }"),
            BUILT_IN,
        ),
        (
            "[notifications]\nenabled = false".to_owned(),
            "notifications: off",
        ),
        (
            "[notifications]\nmessage = false\nmin_duration = 30\nsound = true".to_owned(),
            "in under 30s; without replies and commands; with sound",
        ),
    ] {
        world.config(&config);
        let shown = world.output(&["check"]);
        assert!(shown.contains(said), "{config}\n{shown}");
    }

    world.config("[notifications]\nenabled = false");
    assert_has(&world.run(&["check"]).err, &["nothing will run"]);
    world.config(format!(
        "[notifications]\nmin_duration = 30\n{}",
        hook("run = 'agy-hookd notify'")
    ));
    assert_has(
        &world.run(&["check"]).err,
        &["config.toml:1: `min_duration` under [notifications] has no effect"],
    );
}

#[test]
fn a_repeat_that_nothing_would_stop_is_refused() {
    let world = World::new();
    for (keys, last) in [
        ("on = 'conversation_close'", Some("conversation_close")),
        (
            "on = ['waiting', 'conversation_close:exited']",
            Some("conversation_close"),
        ),
        ("on = 'turn_end:exited'", Some("turn_end:exited")),
        (
            "on = 'turn_end'\nreason = 'exited'",
            Some("turn_end:exited"),
        ),
        (
            "on = 'turn_end'\nsubagents = true",
            Some("a subagent's turn_end"),
        ),
        ("on = 'turn_end'", None),
        ("on = ['waiting', 'turn_end:exited']", None),
        ("on = 'waiting'\nsubagents = true", None),
        ("on = 'turn_end:exited'\nunless_seen = true", None),
    ] {
        world.config(format!("[[hook]]\nrepeat = '1m'\nrun = 'true'\n{keys}"));
        let ran = world.run(&["check"]);
        assert_eq!(ran.code, if last.is_some() { 78 } else { 0 }, "{keys}");
        if let Some(last) = last {
            assert_has(
                &ran.err,
                &["config.toml:2: this `repeat` would never stop", last],
            );
        }
    }
}

#[test]
fn check_warns_of_a_filter_that_can_never_match() {
    let world = World::new();
    let here = format!("on = 'turn_end'\nhost = ['b*', '{}']", hostname());
    for (keys, warning) in [
        (
            "on = 'turn_end'\nhost = ['box', 'bxo']",
            "`host` names bxo, which is neither",
        ),
        (
            "on = 'turn_start'\ntool = 'run_command'",
            "`tool` never lets an event through",
        ),
        (
            "on = 'turn_end:completed'\ntool = 'run_command'",
            "`tool` never lets",
        ),
        (
            "on = 'conversation_open'\ndetail = 'x'",
            "`detail` never lets",
        ),
        ("on = 'waiting'\nfiles = '*.rs'", "only turn_end has files"),
        ("on = 'turn_end:limit'\nquota = true", "only turn_end:error"),
        (
            "on = 'turn_end:completed'\nafter = 'reset'",
            "this hook never runs",
        ),
        (
            "on = 'waiting'\ntool = 'Bash'",
            "Write tool = \"run_command\"",
        ),
        (
            "on = 'waiting'\ntool = 'Bash(git *)'",
            "another agent's name",
        ),
        (
            "on = 'waiting'\ntool = 'run_command|view_file'",
            "as a list",
        ),
        (
            "on = 'waiting'\ntool = ['run_command', 'write*', 'replace*']",
            "",
        ),
        (
            "on = 'turn_end'\ntool = 'run_command'\nquota = false\nfiles = '*'",
            "",
        ),
        (&here, ""),
    ] {
        world.config(format!(
            "[[remote]]\nname = 'box'\nrun = 'true'\n[[hook]]\nrun = 'true'\n{keys}"
        ));
        let ran = world.run(&["check"]);
        assert_eq!(ran.code, 0, "{}", ran.err);
        assert_eq!(
            ran.err.lines().count(),
            usize::from(!warning.is_empty()),
            "{keys}\n{}",
            ran.err
        );
        assert_has(&ran.err, &[warning]);
    }
    world.config("[[hook]]\non = 'waiting'\ntool = 'Bash'\nrun = 'true'");
    assert_has(&world.run(&["doctor"]).out, &["agy has no tool Bash"]);
}

/// Each hook that has run for an event of this name.
fn runs(world: &World, name: &str) -> Vec<String> {
    let fields = json!({ "host": "box", "workspace": "/w/app" });
    world.feed(
        &["run", "--events", "-"],
        format!("{}\n", event(name, fields)),
    );
    let outcomes = world.outcomes(name);
    let ran = outcomes
        .iter()
        .filter(|outcome| !outcome.contains(" skipped ") || outcome.ends_with("no_desktop"));
    let mut names =
        Vec::from_iter(ran.map(|outcome| outcome.split(' ').next().unwrap().to_owned()));
    names.sort();
    names
}

#[test]
fn the_configs_that_earlier_releases_wrote_give_the_same_runs() {
    let first = [
        include_str!("../fixtures/0.1/init.toml"),
        include_str!("../fixtures/0.1/import.toml"),
    ];
    let second = [
        include_str!("../fixtures/0.2/init.toml"),
        include_str!("../fixtures/0.2/import.toml"),
    ];
    let events: [(&str, [&[&str]; 2]); 8] = [
        ("turn_start", [&[], &[]]),
        ("waiting:permission", [&["notify"], &["notify-waiting"]]),
        ("answered:approved", [&["notify"], &[]]),
        ("turn_end:completed", [&["notify"], &["notify"]]),
        ("turn_end:error", [&["notify"], &["notify"]]),
        ("turn_end:denied", [&["mine"], &["mine"]]),
        ("turn_end:interrupted", [&["mine"], &["mine"]]),
        (
            "turn_end:exited",
            [&["mine", "notify"], &["mine", "notify"]],
        ),
    ];
    for (release, parts) in [first, second].into_iter().enumerate() {
        let world = World::new();
        let agy_folder = world.path(".gemini/config");
        fs::create_dir_all(&agy_folder).unwrap();
        world.config(
            parts
                .concat()
                .replace("/home/user", world.home.to_str().unwrap()),
        );
        let checked = world.run(&["check"]);
        assert_has(&checked.out, &["in place of the built-in ones"]);
        assert_eq!(checked.err, "");
        for (name, expected) in &events {
            assert_eq!(runs(&world, name), expected[release], "{name}");
        }
        assert_eq!(
            lines(world.path("stops")),
            [agy_folder.to_str().unwrap(); 3]
        );
    }
}

#[test]
fn a_reload_that_falls_due_in_the_middle_of_a_save_waits_for_its_end() {
    use std::time::{Duration, Instant};

    // With this interval a reload is due all the time.
    let config = "poll_interval = '10ms'\n[[hook]]\non = 'waiting'\nrun = 'true'\n";
    until("a save with no pause in it", || {
        let world = World::new();
        let daemon = world.daemon(config);
        let (began, mut longest) = (Instant::now(), Duration::ZERO);
        let mut last = began;
        while began.elapsed() < Duration::from_millis(300) {
            world.config("# half saved");
            longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
        }
        world.config(config.replace("waiting", "turn_end"));
        longest = longest.max(last.elapsed());
        daemon.await_log("reloaded: 1 hook");
        if longest > Duration::from_millis(40) {
            return Err(format!("a pause of {longest:?}"));
        }
        assert_eq!(
            daemon.log().matches("reloaded").count(),
            1,
            "{}",
            daemon.log()
        );
        Ok(())
    });
}
