//! Each recipe of `docs/recipes.md`, as it is printed there.

use std::io::{Read, Write as _};
use std::net::TcpListener;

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
            && request.ends_with("agy is waiting in shop")
            && !request.contains("private"),
        "{request}"
    );
}

#[test]
fn a_status_bar() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    let [tmux, waybar] = recipe("A status bar")[..] else {
        panic!("two blocks")
    };
    let waybar: Value = serde_json::from_str(waybar).unwrap();
    let print =
        |line| String::from_utf8(shell(&stage.world, line).output().unwrap().stdout).unwrap();
    assert_eq!(
        print(
            tmux.split_once("#(")
                .unwrap()
                .1
                .trim_end()
                .strip_suffix(")'")
                .unwrap()
        ),
        "1 waiting, 0 running\n"
    );
    assert_eq!(
        print(waybar["custom/agy"]["exec"].as_str().unwrap()),
        "app:waiting\n"
    );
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
            .start(shell(&stage.world, recipe("Tests when")[0]).env("RUST_LOG", "info"));
        stage.end(ending, event);
        line.wait();
        assert_eq!(read(stage.world.path("make")), made);
    }
}

#[test]
fn agy_on_a_remote_box() {
    let (laptop, remote) = (World::new(), World::new());
    laptop.config(RECORDER);
    laptop.executable(
        "bin/ssh",
        &format!(
            "#!/bin/sh\nshift; echo $$ > ~/ssh; HOME={} exec \"$@\"",
            remote.home.display()
        ),
    );
    let line = laptop.spawn(&mut shell(&laptop, recipe("agy on a remote box")[0]));
    line.await_log_count("watching", 2);
    let mut stage = Stage::with(line, remote);
    stage.start();
    assert_fields(
        &stage.ask(),
        json!({ "detail": "rm -rf build", "data_dir": stage.world.data, "pid": null }),
    );
    signal(
        read(laptop.path("ssh")).trim().parse().unwrap(),
        Signal::SIGTERM,
    );
    assert!(stage.watch.wait().success());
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
        &world.output(&["test", "turn_end", "--reason", "denied"]),
        &["3 hooks", "\"terminationReason\":\"USER_CANCELED\""],
    );
}
