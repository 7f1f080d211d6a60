//! Each recipe of `docs/recipes.md`, as it is printed there.

use std::io::{Read, Write as _};
use std::net::TcpListener;

use crate::tmux::Tmux;
use crate::world::*;

/// The blocks of code under a heading.
fn recipe(heading: &str) -> Vec<&'static str> {
    let section = include_str!("../../docs/recipes.md")
        .split("\n## ")
        .find(|section| section.starts_with(heading))
        .unwrap();
    section
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap().1)
        .collect()
}

/// A program that appends its arguments to a file of its name.
fn mock(world: &World, name: &str) {
    world.executable(
        &format!("bin/{name}"),
        &format!("#!/bin/sh\nprintf '%s\\n' \"$@\" >> ~/{name}"),
    );
}

fn shell(world: &World, line: &str) -> std::process::Command {
    let mut command = world.program("sh");
    command.args(["-c", line]);
    command
}

#[test]
fn a_script_after_a_deny() {
    let mut stage = Stage::daemon(recipe("A script")[0]);
    mock(&stage.world, "after-deny");
    stage.start();
    stage.ask();
    stage.end(DENY, "answered:denied turn_end:denied");
    assert_eq!(
        stage.world.await_lines("after-deny", 2),
        ["c", "rm -rf build"]
    );
}

#[test]
fn a_sound() {
    let world = World::new();
    mock(&world, "paplay");
    let mut daemon = world.relay(recipe("A sound")[0]);
    for (name, ms) in [
        ("turn_end:completed", json!(5000)),
        ("turn_end:completed", json!(25_000)),
        ("waiting:question", Value::Null),
    ] {
        daemon.send(&event(name, json!({ "duration_ms": ms })));
    }
    daemon.stop();
    assert_eq!(lines(world.path("paplay")).len(), 2);
}

#[test]
#[ignore = "needs curl"]
fn a_phone_push() {
    let (world, server) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let config = recipe("A phone push")[0].replace(
        "https://ntfy.sh",
        &format!("http://{}", server.local_addr().unwrap()),
    );
    assert!(!config.contains("https") && config.contains("\"5m\""));
    let mut daemon = world.relay(&config.replace("5m", "100ms"));
    daemon.send(&event(
        "waiting:permission",
        json!({ "workspace": "/w/shop", "title": "private", "detail": "private" }),
    ));
    server.set_nonblocking(true).unwrap();
    let (mut client, _) = until("the push", || server.accept().map_err(|_| daemon.log()));
    client
        .write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
        .unwrap();
    let mut request = String::new();
    client.read_to_string(&mut request).unwrap();
    assert!(
        request.starts_with("POST /YOUR-TOPIC")
            && request.contains("agy has waited ")
            && request.ends_with(" in shop")
            && !request.contains("private"),
        "{request}"
    );
}

#[test]
fn tests_after_each_turn_run_in_the_workspace_one_at_a_time() {
    let world = World::new();
    world.write("code/api/Makefile", "");
    world.executable(
        "bin/make",
        "#!/bin/sh\necho \"$1 in ${PWD#$HOME/}\" >> ~/made; sleep 0.1; echo over >> ~/made",
    );
    let mut daemon = world.relay(recipe("Tests after each")[0]);
    for (id, folder) in [("a", "code/api"), ("b", "code/api"), ("c", "code")] {
        daemon.send(&event(
            "turn_end:completed",
            json!({ "conversation_id": id, "workspace": world.path(folder) }),
        ));
    }
    daemon.stop();
    assert_eq!(
        lines(world.path("made")),
        ["test in code/api", "over"].repeat(2)
    );
}

#[test]
fn waybar() {
    let mut stage = Stage::new();
    let config: Value = serde_json::from_str(recipe("waybar")[0]).unwrap();
    let line = format!("exec {}", config["custom/agy"]["exec"].as_str().unwrap());
    let bar = stage.world.spawn(&mut shell(&stage.world, &line));
    stage.start();
    stage.ask();
    bar.await_last_line(|line| serde_json::from_str::<Value>(line).unwrap()["class"] == "waiting");
}

#[test]
#[ignore = "needs tmux"]
fn a_bar_a_red_window_and_a_key_in_tmux() {
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    world.write(
        "tmux.conf",
        format!(
            "set -g status-interval 0\n{}{}",
            recipe("A tmux bar")[0],
            recipe("A key")[0]
        ),
    );
    let mut stage = Stage::with(
        world.daemon(&format!("{}{RECORDER}", recipe("A red tmux")[0])),
        world,
    );
    tmux.ask("source-file tmux.conf ; select-window -t %1");
    tmux.attach("work");
    let await_screen = |is_right: &dyn Fn(&str) -> bool| {
        until("the screen", || {
            let screen = tmux.of_terminals("capture-pane -pe -t work");
            is_right(&screen).then_some(()).ok_or(screen)
        })
    };
    const RED: &str = "\x1b[41m";
    stage.start();
    stage.ask();
    await_screen(&|screen| screen.contains("1 waiting, 0 done") && screen.contains(RED));
    stage.end(Ending::Reply, "answered:approved turn_end:completed");
    await_screen(&|screen| screen.contains("0 waiting, 1 done") && !screen.contains(RED));
    tmux.of_terminals("send-keys -t work C-b g");
    await_screen(&|screen| screen.contains("0 waiting, 0 done"));
    until_true("the jump", || {
        tmux.ask("list-clients -F #{pane_id}") == "%0\n"
    });
}

#[test]
fn quiet_hours() {
    let world = World::new();
    let [crontab, hook] = recipe("Quiet hours")[..] else {
        panic!("two blocks")
    };
    mock(&world, "paplay");
    for (hour, plays) in [("23", 0), ("06", 0), ("07", 1)] {
        world.executable("bin/date", &format!("#!/bin/sh\necho {hour}"));
        let mut daemon = world.relay(hook);
        daemon.send(&event("waiting:question", json!({})));
        daemon.stop();
        assert_eq!(lines(world.path("paplay")).len(), plays);
    }
    assert!(
        shell(&world, crontab.split_once("bin/").unwrap().1)
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_has(&world.output(&["status"]), &["paused until"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn agy_in_a_container_and_the_other_way_round() {
    let world = World::new();
    let contained = || {
        let mut unshare = world.program("unshare");
        unshare.args(["-Urpf", "--kill-child", "--mount-proc", BINARY]);
        unshare
    };
    let mut daemon = world.daemon(&format!("{}{RECORDER}", recipe("agy in a container")[0]));
    let (mut agy, mut c) = (
        Agy::start(contained(), &world.path("dev-gemini/antigravity-cli")).unwrap(),
        Script::new("c"),
    );
    agy.does(c.open());
    daemon.expect("conversation_open");
    agy.does([c.prompt(), c.ask_permission("ls")].concat());
    daemon.expect("turn_start waiting:permission");
    let inside = String::from_utf8(contained().arg("doctor").output().unwrap().stdout).unwrap();
    assert_has(&inside, &["1 running with no lock in sight"]);
    drop(agy);
    daemon.expect("answered:dismissed turn_end:exited conversation_close:exited");
}

#[test]
fn tests_when_the_turn_is_done() {
    let mut stage = Stage::new();
    mock(&stage.world, "make");
    stage.c.workspace_uris = json!([format!("file://{}", stage.world.home.display())]).to_string();
    for (ending, event, made) in [
        (Ending::Esc, "turn_end:interrupted", ""),
        (Ending::Reply, "turn_end:completed", "test\n"),
    ] {
        stage.start();
        let mut line = stage
            .world
            .start(shell(&stage.world, recipe("Tests once")[0]).env("RUST_LOG", "info"));
        stage.end(ending, event);
        line.wait();
        assert_eq!(read(stage.world.path("make")), made);
    }
}

#[test]
fn agy_on_a_remote_box() {
    let (laptop, remote) = (World::new(), World::new());
    laptop.executable(
        "bin/ssh",
        &format!(
            "#!/bin/sh\nuntil [ $1 = box ]; do shift; done; shift; HOME={} exec \"$@\"",
            remote.home.display()
        ),
    );
    let daemon = laptop.daemon(&format!("{}{RECORDER}", recipe("agy on a remote box")[0]));
    daemon.await_log("the link to box is up");
    let mut stage = Stage::with(daemon, remote);
    stage.start();
    assert_fields(
        &stage.ask(),
        json!({ "detail": "rm -rf build", "data_dir": stage.world.data, "pid": null }),
    );
}

#[test]
fn agys_own_stop_hooks() {
    let world = World::new();
    world.write(
        ".gemini/config/hooks.json",
        r#"{"notify": {"Stop": [{"type": "command", "command": "cat"}]}}"#,
    );
    assert!(
        shell(&world, recipe("agy's own Stop hooks")[0])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_has(
        &world.output(&["test", "turn_end:denied"]),
        &["3 hooks", "\"terminationReason\":\"USER_CANCELED\""],
    );
}
