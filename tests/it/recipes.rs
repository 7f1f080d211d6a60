//! Every example in `README.md` and `docs/recipes.md`, run as it is printed there.
//!
//! Programs that would reach outside the test, such as `cargo`, `ssh` and `docker`, are mocks.

use std::io::{Read, Write as _};
use std::net::TcpListener;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};

use crate::support::desktop::Desktop;
use crate::support::tmux::Tmux;
use crate::support::*;

const README: &str = include_str!("../../README.md");
const RECIPES: &str = include_str!("../../docs/recipes.md");

/// Each heading of a page, with the blocks of code under it.
fn sections(page: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
    page.split("\n## ").map(|section| {
        let heading = section.lines().next().unwrap().trim_start_matches("# ");
        let fenced = section.split("```").skip(1).step_by(2);
        let blocks = fenced.map(|block| block.split_once('\n').unwrap().1);
        (heading, blocks.collect())
    })
}

/// All the blocks under a heading, so that one more in the page fails its test.
#[track_caller]
fn blocks<const N: usize>(page: &'static str, heading: &str) -> [&'static str; N] {
    let (_, blocks) = sections(page).find(|(name, _)| *name == heading).unwrap();
    blocks.try_into().expect("a test takes every block")
}

#[test]
fn every_example_has_a_test() {
    let tests = include_str!("recipes.rs");
    for (name, page) in [("README", README), ("RECIPES", RECIPES)] {
        for (heading, blocks) in sections(page) {
            let call = format!("blocks({name}, {heading:?})");
            assert!(
                blocks.is_empty() || tests.contains(&call),
                "add a test to this file that calls {call}"
            );
        }
    }
}

/// A program that appends its arguments to a file of its name.
fn mock(world: &World, name: &str) {
    world.executable(
        &format!("bin/{name}"),
        &format!("#!/bin/sh\nprintf '%s\\n' \"$@\" >> ~/{name}"),
    );
}

/// An `ssh` and an `scp` for which `box` is the other world's home.
fn mock_ssh(laptop: &World, remote: &World) {
    let home = remote.home.display();
    laptop.executable(
        "bin/ssh",
        &format!(
            "#!/bin/sh\nuntil [ $1 = box ]; do shift; done; shift\ncd {home} && HOME={home} exec sh -c \"$*\""
        ),
    );
    laptop.executable(
        "bin/scp",
        &format!("#!/bin/sh\ncp -P \"$1\" \"{home}/${{2#box:}}\""),
    );
}

/// A `cargo` whose builds give the binary under test.
fn mock_cargo(world: &World) {
    world.executable(
        "bin/cargo",
        &format!(
            r#"#!/bin/sh
case $1 in
run) shift 3; exec {BINARY} "$@" ;;
rustc) mkdir -p target/release && ln -s {BINARY} target/release/agy-hookd ;;
esac"#
        ),
    );
}

fn shell(world: &World, script: &str) -> Command {
    let mut command = world.program("sh");
    command.args(["-ec", script]);
    command
}

/// The output of a script that must succeed.
#[track_caller]
fn output(world: &World, script: &str) -> String {
    let mut running = world.spawn(&mut shell(world, script));
    let status = running.wait();
    let said = read(&running.out);
    assert!(status.success(), "{script}\n{said}{}", running.log());
    said
}

/// A config must also be free of warnings.
#[track_caller]
fn relay(world: &World, config: &str) -> Running {
    let daemon = world.relay(config);
    let check = world.run(&["check"]);
    let said = check.out + &check.err;
    assert!(check.code == 0 && !said.contains("warning"), "{said}");
    daemon
}

fn workspace_uris(folder: &std::path::Path) -> String {
    json!([format!("file://{}", folder.display())]).to_string()
}

mod readme {
    use super::*;

    #[test]
    fn install_it_or_try_it() {
        let [install, trial] = blocks(README, "agy-hookd");
        let world = World::new();
        mock_cargo(&world);
        world.executable(
            "bin/systemctl",
            "#!/bin/sh\n[ $2 != is-active ] || echo active",
        );
        assert_has(&output(&world, install), &["enabled and running"]);

        let [demo, run, tests] = Vec::from_iter(trial.lines())[..] else {
            panic!("three commands")
        };
        assert_has(&output(&world, demo), &["turn_end denied"]);
        world
            .start(&mut shell(&world, &format!("exec {run}")))
            .stop();
        assert_eq!(tests, "cargo test", "which is what runs this");
    }

    #[test]
    #[ignore = "needs dunst, Xvfb and D-Bus"]
    fn a_first_notification() {
        let [trial] = blocks(README, "Notifications");
        let mut world = World::new();
        let desktop = Desktop::start(&mut world);
        let _daemon = world.start(&mut world.command(&["run"]));
        output(&world, trial);
        desktop.await_only("done in");
    }

    #[test]
    fn a_script_after_a_deny() {
        let [hook, trial] = blocks(README, "A script after a deny");
        let world = World::new();
        world.output(&["init"]);
        let written = read(world.path(".config/agy-hookd/config.toml"));
        let mut stage = Stage::with(world.daemon(&format!("{written}{hook}{RECORDER}")), world);
        stage.start();
        stage.ask();
        stage.end(DENY, "answered:denied turn_end:denied");
        assert_eq!(stage.world.await_lines("denied.log", 1), ["c rm -rf build"]);
        output(&stage.world, trial);
        assert!(lines(stage.world.path("denied.log"))[1].ends_with(" echo sample"));
    }

    #[test]
    fn the_table_of_events_has_every_reason() {
        for kind in agy_hookd::model::Kind::ALL {
            let start = format!("| `{kind}` |");
            let row = README.lines().find(|row| row.starts_with(&start)).unwrap();
            for reason in kind.reasons() {
                assert_has(row, &[&format!("`{reason}`")]);
            }
        }
    }

    #[test]
    fn format_the_files_that_agy_changed_then_test() {
        let [hooks, trial] = blocks(README, "Format the files that agy changed, then test");
        let mut stage = Stage::daemon(hooks);
        mock(&stage.world, "ruff");
        stage
            .world
            .executable("bin/make", "#!/bin/sh\ncp ~/ruff ~/before-the-tests");
        let files = ["a b.py", "notes.md", "lib/c.py"]
            .map(|file| stage.world.write(&format!("code/api/{file}"), ""));
        let files = files.each_ref().map(|file| file.to_str().unwrap());
        stage.c.workspace_uris = workspace_uris(&stage.world.path("code/api"));
        stage.start();
        for file in files {
            stage.agy.does(stage.c.edit(file));
        }
        stage.end(Ending::Reply, "turn_end:completed");
        assert_eq!(
            stage.world.await_lines("before-the-tests", 5),
            ["format", "--force-exclude", "--", files[0], files[2]]
        );
        let command = format!(
            "--force-exclude -- {}",
            stage.world.path("code/api/app.py").display()
        );
        assert_has(
            &output(&stage.world, &format!("cd code/api; {trial}")),
            &[&command, "make test"],
        );
    }

    #[test]
    fn agy_on_another_machine() {
        let [copy, config] = blocks(README, "agy on another machine");
        let (laptop, remote) = (World::new(), World::new());
        mock_cargo(&laptop);
        mock_ssh(&laptop, &remote);
        output(&laptop, copy);
        let daemon = laptop.daemon(&format!("{config}{RECORDER}"));
        daemon.await_log("the link to box is up");
        let mut stage = Stage::with(daemon, remote);
        stage.start();
        assert_fields(
            &stage.ask(),
            json!({ "host": "box", "detail": "rm -rf build", "data_dir": format!("box:{}", stage.world.data.display()) }),
        );
    }

    /// Each prints its help only if its words are ones that it takes.
    #[test]
    fn the_commands_in_the_text_exist() {
        let world = World::new();
        for page in [README, RECIPES] {
            let prose = String::from_iter(page.split("```").step_by(2));
            let quoted = prose.split('`').skip(1).step_by(2);
            for command in quoted.filter(|text| text.starts_with("agy-hookd ")) {
                let command = command.replace("EVENT", "turn_end");
                assert_has(&output(&world, &format!("{command} --help")), &["Usage:"]);
            }
        }
    }
}

#[test]
fn a_script_after_some_denies() {
    let [hook] = blocks(RECIPES, "A script after some denies");
    let mut stage = Stage::daemon(hook);
    mock(&stage.world, "after-deny");
    for command in ["ls", "git add -A && git push --force"] {
        stage.start();
        stage.act(|c| c.ask_permission(command), "waiting:permission");
        stage.end(DENY, "answered:denied turn_end:denied");
    }
    assert_eq!(
        stage.world.await_lines("after-deny", 2),
        ["c", "git add -A && git push --force"]
    );
}

#[test]
fn a_log_of_every_deny() {
    let [hook] = blocks(RECIPES, "A log of every deny");
    let mut stage = Stage::daemon(hook);
    stage.world.output(&["pause"]);
    stage.restart(|stage| {
        for (hours, ending) in [(9, DENY), (8, Ending::Reply)] {
            stage.c.clock = Some(Timestamp::now() - SignedDuration::from_hours(hours));
            stage.agy.does(stage.c.turn(ending));
        }
    });
    let line = stage.world.await_lines("denies.jsonl", 1).remove(0);
    assert_fields(
        &serde_json::from_str(&line).unwrap(),
        json!({ "reason": "denied", "late": true }),
    );
}

#[test]
fn format_the_changed_files() {
    let [hook] = blocks(RECIPES, "Format the changed files");
    let world = World::new();
    world.write("code/web/package.json", "{}");
    world.executable(
        "bin/npx",
        "#!/bin/sh\necho \"$PWD: $*\" | sed \"s|$HOME/||g\" >> ~/npx",
    );
    let mut daemon = relay(&world, hook);
    for project in ["code/web", "code/api"] {
        let workspace = world.path(project);
        let files = ["a/b.css", "a/b.min.css", "src/c.ts", "test/d.ts"]
            .map(|file| world.write(&format!("{project}/{file}"), ""));
        daemon.send(&event(
            "turn_end:completed",
            json!({ "workspace": workspace, "files": files }),
        ));
    }
    daemon.stop();
    assert_eq!(
        lines(world.path("npx")),
        ["code/web: prettier --write -- code/web/a/b.css code/web/src/c.ts"]
    );
}

#[test]
fn fix_then_format() {
    let [hooks] = blocks(RECIPES, "Fix, then format");
    let world = World::new();
    world.executable(
        "bin/ruff",
        "#!/bin/sh\necho $1 >> ~/ruff; sleep 0.1; echo over >> ~/ruff",
    );
    let mut daemon = relay(&world, hooks);
    let fields = json!({ "workspace": world.path("api"), "files": [world.write("api/a.py", "")] });
    daemon.send(&event("turn_end:completed", fields));
    daemon.stop();
    assert_eq!(
        lines(world.path("ruff")),
        ["check", "over", "format", "over"]
    );
}

#[test]
fn tests_after_each_turn_run_one_at_a_time_and_are_not_held_up_by_a_server() {
    let [hook] = blocks(RECIPES, "Tests after each turn");
    let world = World::new();
    world.write("code/api/Makefile", "");
    world.executable(
        "bin/make",
        r#"#!/bin/sh
echo "$1 in ${PWD#$HOME/}" >> ~/made
sleep 60 >/dev/null 2>&1 & echo $! >> ~/servers
sleep 0.1; echo over >> ~/made"#,
    );
    let mut daemon = relay(&world, hook);
    for (id, folder) in [("a", "code/api"), ("b", "code/api"), ("c", "code")] {
        daemon.send(&event(
            "turn_end:completed",
            json!({ "conversation_id": id, "workspace": world.path(folder) }),
        ));
    }
    daemon.stop();
    for server in lines(world.path("servers")) {
        signal(server.parse().unwrap(), Signal::SIGKILL);
    }
    assert_eq!(
        lines(world.path("made")),
        ["test in code/api", "over"].repeat(2)
    );
}

#[test]
fn tests_once_when_this_turn_is_done() {
    let [line] = blocks(RECIPES, "Tests once, when this turn is done");
    let mut stage = Stage::new();
    mock(&stage.world, "make");
    stage.c.workspace_uris = workspace_uris(&stage.world.home);
    for (ending, event, made) in [
        (Ending::Esc, "turn_end:interrupted", ""),
        (Ending::Reply, "turn_end:completed", "test\n"),
    ] {
        stage.start();
        let mut script = stage
            .world
            .start(shell(&stage.world, line).env("RUST_LOG", "info"));
        stage.end(ending, event);
        script.wait();
        assert_eq!(read(stage.world.path("make")), made);
    }
}

#[test]
fn retry_when_the_quota_is_back() {
    let [hook] = blocks(RECIPES, "Retry when the quota is back");
    let world = World::new();
    world.write("shop/README", "");
    world.executable(
        "bin/agy",
        "#!/bin/sh\nprintf '%s\\n' \"$* in ${PWD#$HOME/}\" $(date +%s) >> ~/agy",
    );
    let mut daemon = world.daemon(&format!("{hook}{RECORDER}"));
    let mut agy = Agy::start_with(world.program(BINARY), &world.data, &["-p", "x"]).unwrap();
    let mut c = Script::new("c");
    c.workspace_uris = workspace_uris(&world.path("shop"));
    agy.does(c.open());
    daemon.expect("conversation_open");
    agy.does(c.prompt());
    daemon.expect("turn_start");
    agy.does(c.end_with_quota(Some("2s")));
    let end = daemon.expect("turn_end:error");
    drop(agy);

    let retry = world.await_lines("agy", 2);
    assert_eq!(retry[0], "--conversation c -p continue in shop");
    let reset: Timestamp = end["resets_at"].as_str().unwrap().parse().unwrap();
    assert!(retry[1].parse::<i64>().unwrap() >= reset.as_second());
}

#[test]
fn a_sound() {
    let [table, hook] = blocks(RECIPES, "A sound");
    let world = World::new();
    mock(&world, "paplay");
    let mut daemon = relay(&world, &format!("{table}{hook}"));
    assert_has(&world.output(&["check"]), &["with sound"]);
    let end = "turn_end:completed";
    for (name, fields) in [
        (end, json!({ "duration_ms": 5000 })),
        (end, json!({ "duration_ms": 25_000, "headless": true })),
        (end, json!({ "duration_ms": 25_000 })),
        ("waiting:question", json!({})),
    ] {
        daemon.send(&event(name, fields));
    }
    daemon.stop();
    assert_eq!(lines(world.path("paplay")).len(), 2);
}

#[test]
#[ignore = "needs curl"]
fn a_phone_push() {
    let [hooks] = blocks(RECIPES, "A phone push after five minutes");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let here = format!("http://{}", server.local_addr().unwrap());
    let hooks = hooks.replace("https://ntfy.sh", &here);
    assert!(!hooks.contains("https") && hooks.contains("\"5m\""));
    let next_push = || {
        let (mut client, _) = until("a push", || server.accept().map_err(|_| String::new()));
        client
            .write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
            .unwrap();
        let mut request = String::new();
        client.read_to_string(&mut request).unwrap();
        assert!(request.starts_with("POST /YOUR-TOPIC"), "{request}");
        request.split_once("\r\n\r\n").unwrap().1.to_owned()
    };

    let world = World::new();
    let mut daemon = relay(&world, &hooks.replace("\"5m\"", "\"100ms\""));
    let fields = json!({ "workspace": "/w/shop", "title": "private", "detail": "private" });
    daemon.send(&event("waiting:permission", fields.clone()));
    let push = next_push();
    assert!(push.starts_with("agy has waited ") && push.ends_with(" in shop"));
    // The user's own deny counts as seen.
    daemon.send(&event("turn_end:denied", fields));
    daemon.send(&event(
        "turn_end:completed",
        json!({ "conversation_id": "d", "workspace": "/w/api" }),
    ));
    assert_eq!(next_push(), "agy has stopped in api: completed");
    assert_has(
        &world.outcomes("turn_end:denied").join("\n"),
        &["skipped unless_seen"],
    );
}

#[test]
fn quiet_hours() {
    let [crontab, hook] = blocks(RECIPES, "Quiet hours");
    let world = World::new();
    output(
        &world,
        &format!("mkdir -p .cargo/bin; ln -s {BINARY} .cargo/bin/agy-hookd"),
    );
    let command = crontab.strip_prefix("0 22 * * * ").unwrap();
    assert_eq!(output(&world, command), "", "cron would mail this");
    assert_has(&world.output(&["status"]), &["notifications", "until"]);

    // That pause is still in force, and lets the hook run.
    mock(&world, "paplay");
    for (hour, plays) in [("23", 0), ("06", 0), ("07", 1)] {
        world.executable("bin/date", &format!("#!/bin/sh\necho {hour}"));
        let mut daemon = relay(&world, hook);
        daemon.send(&event("waiting:question", json!({})));
        daemon.stop();
        assert_eq!(lines(world.path("paplay")).len(), plays);
    }
}

#[test]
fn waybar() {
    let [config] = blocks(RECIPES, "waybar");
    let module = &serde_json::from_str::<Value>(config).unwrap()["custom/agy"];
    assert!(module["restart-interval"].is_u64());
    let mut stage = Stage::new();
    let line = format!("exec {}", module["exec"].as_str().unwrap());
    let bar = stage.world.spawn(&mut shell(&stage.world, &line));
    stage.start();
    stage.ask();
    bar.await_last_line(|line| serde_json::from_str::<Value>(line).unwrap()["class"] == "waiting");
}

#[test]
#[ignore = "needs tmux"]
fn a_bar_a_red_window_and_a_key_in_tmux() {
    const RED: &str = "\x1b[41m";
    const USERS_BLUE: &str = "\x1b[44m";
    let [bar] = blocks(RECIPES, "A tmux bar");
    let [hook] = blocks(RECIPES, "A red tmux window while agy waits");
    let [key] = blocks(RECIPES, "A key that goes to agy");
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    let own = "set -g status-interval 0\nset -g window-status-style bg=blue";
    world.write("tmux.conf", format!("{own}\n{bar}{key}"));
    let mut stage = Stage::with(world.daemon(&format!("{hook}{RECORDER}")), world);
    tmux.ask("source-file tmux.conf ; select-window -t %1");
    tmux.attach("work");
    let await_screen = |is_right: &dyn Fn(&str) -> bool| {
        until("the screen", || {
            let screen = tmux.of_terminals("capture-pane -pe -t work");
            is_right(&screen).then_some(()).ok_or(screen)
        })
    };
    stage.start();
    stage.ask();
    await_screen(&|screen| screen.contains("1 waiting, 0 done") && screen.contains(RED));
    stage.end(Ending::Reply, "answered:approved turn_end:completed");
    await_screen(&|screen| screen.contains("0 waiting, 1 done") && screen.contains(USERS_BLUE));
    tmux.of_terminals("send-keys -t work C-b g");
    await_screen(&|screen| screen.contains("0 waiting, 0 done"));
    until_true("the jump", || {
        tmux.ask("list-clients -F #{pane_id}") == "%0\n"
    });

    let home = format!("HOME={}\0", stage.world.home.display());
    let is_follower = |pid: &String| {
        read(format!("/proc/{pid}/cmdline")).starts_with("agy-hookd\0status\0")
            && read(format!("/proc/{pid}/environ")).contains(&home)
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let mut names = entries.map(|entry| entry.file_name().into_string().unwrap());
    let follower = names.find(is_follower).unwrap();
    let server = tmux.ask("display -p #{pid}");
    tmux.ask("kill-server");
    until_true("the end of tmux", || !is_alive(server.trim()));
    stage.start();
    stage.ask();
    until_true("the end of the bar's command", || !is_alive(&follower));
}

#[test]
#[ignore = "needs tmux and fzf"]
fn pick_a_conversation_with_fzf() {
    let [line] = blocks(RECIPES, "Pick a conversation with fzf");
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    let mut stage = Stage::with(world.daemon(RECORDER), world);
    let mut other = Script::new("d");
    other.workspace_uris = workspace_uris("/w/warehouse".as_ref());
    stage.act(|_| other.open(), "conversation_open");
    stage.act(|_| other.prompt(), "turn_start");
    // Without a choice, `jump` would go to this dialog.
    stage.start();
    stage.ask();
    tmux.ask("select-window -t %1");
    tmux.attach("work");

    let typed = format!("export FZF_DEFAULT_OPTS='--exact --filter warehouse'\n{line}");
    assert_eq!(output(&stage.world, &typed), "warehouse (d)\n");
    assert_eq!(tmux.ask("list-clients -F #{pane_id}"), "%0\n");
}

#[test]
fn a_hook_for_one_remote() {
    let [hook] = blocks(RECIPES, "A hook for one remote");
    let (laptop, remote) = (World::new(), World::new());
    mock_ssh(&laptop, &remote);
    mock(&laptop, "make");
    let mut daemon = laptop.relay(hook);
    for host in ["box", "another"] {
        daemon.send(&event("turn_end:completed", json!({ "host": host })));
    }
    daemon.stop();
    assert_eq!(lines(remote.path("make")), ["-C", "code/api", "test"]);
}

#[test]
fn upgrade_a_remote() {
    let [line] = blocks(RECIPES, "Upgrade a remote");
    let (laptop, remote) = (World::new(), World::new());
    mock_ssh(&laptop, &remote);
    laptop.write("target/release/agy-hookd", "new");
    let mut in_use = std::fs::File::open(remote.write("agy-hookd", "old")).unwrap();
    output(&laptop, line);
    assert_eq!(read(remote.path("agy-hookd")), "new");
    assert_eq!(std::io::read_to_string(&mut in_use).unwrap(), "old");
}

#[test]
#[ignore = "needs user namespaces"]
fn agy_in_a_container_and_the_other_way_round() {
    let [start, data_dirs, remote] = blocks(RECIPES, "agy in a container");
    let world = World::new();
    mock(&world, "docker");
    output(&world, start);
    let user = format!("{}:{}", nix::unistd::getuid(), nix::unistd::getgid());
    let mount = format!("{}:/home/dev/.gemini", world.path("dev-gemini").display());
    let arguments = lines(world.path("docker"));
    assert!(arguments.contains(&user) && arguments.contains(&mount));

    let contained = || {
        let mut unshare = world.program("unshare");
        unshare.args(["-Urpf", "--kill-child", "--mount-proc", BINARY]);
        unshare
    };
    let mut daemon = world.daemon(&format!("{data_dirs}{RECORDER}"));
    let mut agy = Agy::start(contained(), &world.path("dev-gemini/antigravity-cli")).unwrap();
    let mut c = Script::new("c");
    agy.does(c.open());
    daemon.expect("conversation_open");
    agy.does([c.prompt(), c.ask_permission("ls")].concat());
    daemon.expect("turn_start waiting:permission");
    let inside = String::from_utf8(contained().arg("doctor").output().unwrap().stdout).unwrap();
    assert_has(&inside, &["1 running with no lock in sight"]);
    drop(agy);
    daemon.expect("answered:dismissed turn_end:exited conversation_close:exited");

    let (host, container) = (World::new(), World::new());
    let home = container.home.display();
    host.executable(
        "bin/docker",
        &format!(
            "#!/bin/sh\n[ \"$1 $2 $3\" = 'exec -i dev' ] && shift 3 && HOME={home} exec \"$@\""
        ),
    );
    let daemon = host.daemon(&format!("{remote}{RECORDER}"));
    daemon.await_log("the link to dev is up");
    assert_eq!(Stage::with(daemon, container).start()["host"], "dev");
}

#[test]
fn agys_own_stop_hooks() {
    let [line] = blocks(RECIPES, "agy's own Stop hooks, after a deny too");
    let world = World::new();
    world.write(
        ".gemini/config/hooks.json",
        r#"{"notify": {"Stop": [{"type": "command", "command": "cat"}]}}"#,
    );
    output(&world, line);
    assert_has(
        &world.output(&["test", "turn_end:denied"]),
        &["1 hook", "\"terminationReason\":\"USER_CANCELED\""],
    );
}
