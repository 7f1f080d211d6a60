//! The config as people save it, mistype it and change it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::world::*;

const EXAMPLE: &str = include_str!("../../config.example.toml");

#[test]
fn the_example_means_the_same_however_it_is_saved() {
    let world = World::new();
    let uncommented = EXAMPLE.lines().map(|line| {
        line.strip_prefix("# ")
            .filter(|rest| rest.contains(" = ") || rest.starts_with("[["))
            .unwrap_or(line)
    });
    let text = uncommented.collect::<Vec<_>>().join("\n") + "\n";
    world.config(&text);
    let expected = world.output(&["check"]);
    assert_has(
        &expected,
        &["4 hooks", "log-denies: on turn_end:denied", "remote box"],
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
        (third("zzz = 1"), 3, "Use one of: name, on,"),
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
        &["2 hooks from the built-in config"],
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
    assert_has(&world.run(&["check"]).err, &["nothing will run"]);
}

#[test]
fn the_built_in_config_notifies_except_after_the_users_own_deny_or_esc() {
    let world = World::new();
    let mut daemon = world.relay_as_configured();
    for name in ["turn_end:denied", "turn_end:interrupted"] {
        daemon.send(&event(name, json!({})));
        assert_eq!(
            world.outcomes(name),
            ["notify skipped on", "notify-waiting skipped on"]
        );
    }
    for name in [
        "waiting:permission",
        "waiting:question",
        "turn_end:completed",
        "turn_end:error",
        "turn_end:limit",
        "turn_end:exited",
        "turn_end:unknown",
    ] {
        daemon.send(&event(name, json!({})));
        assert_has(
            &world.outcomes(name)[usize::from(name.starts_with("waiting"))],
            &[" failed exit code 1", "no desktop"],
        );
        assert_has(&daemon.log(), &[&name.replace(':', " ")]);
    }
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
fn check_says_where_each_hook_runs_and_warns_of_traps_without_refusing() {
    let world = World::new();
    world.write("code/api/file", "");
    for (keys, said) in [
        (
            "workspace = '~/code/api'",
            "runs in ~/.config/agy-hookd, not in its workspace",
        ),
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
        (
            "[[hook]]\non = 'turn_start'\ntool = 'x'\nrun = 'true'",
            "never lets an event through",
        ),
        ("", "no hook shows a notification"),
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
