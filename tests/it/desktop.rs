//! `notify`, against a real dunst on a private bus and display.

use std::process::Stdio;

use crate::tmux::Tmux;
use crate::world::*;

struct Desktop {
    /// Dunst, the bus and the display, in the order in which they must end.
    servers: Vec<Running>,
}

impl Desktop {
    fn start(world: &mut World) -> Self {
        let first_line = |server: &Running| {
            until("its address", || {
                lines(&server.out).pop().ok_or_else(|| server.log())
            })
        };
        let display = world.spawn(world.program("Xvfb").args([
            "-displayfd",
            "1",
            "-nolisten",
            "tcp",
            "-noreset",
        ]));
        // This bus starts no service on demand.
        let policy = "<policy context='default'><allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/></policy>";
        let config = world.write(
            "bus.conf",
            format!(
                "<busconfig><listen>unix:path={}</listen>{policy}</busconfig>",
                world.path("bus").display()
            ),
        );
        let bus = world.spawn(
            world
                .program("dbus-daemon")
                .args(["--nofork", "--print-address", "--config-file"])
                .arg(config),
        );
        world.env.extend([
            ("DISPLAY".into(), format!(":{}", first_line(&display))),
            ("DBUS_SESSION_BUS_ADDRESS".into(), first_line(&bus)),
        ]);
        Self {
            servers: vec![Self::dunst(world), bus, display],
        }
    }

    fn dunst(world: &World) -> Running {
        let config = world.write(
            "dunstrc",
            "[global]\nmarkup = full\nstack_duplicates = false\n[urgency_normal]\ntimeout = 0\n",
        );
        let dunst = world.spawn(world.program("dunst").arg("-conf").arg(config));
        until_true("dunst", || {
            world
                .program("dunstctl")
                .arg("count")
                .output()
                .unwrap()
                .status
                .success()
        });
        dunst
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        for server in &mut self.servers {
            server.signal(Signal::SIGTERM);
            let _ = server.child.wait();
        }
    }
}

fn dunstctl(world: &World, words: &str) -> String {
    String::from_utf8(
        world
            .program("dunstctl")
            .args(words.split(' '))
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap()
}

#[track_caller]
fn await_displayed(world: &World, count: usize) {
    until("the notifications", || {
        Some(dunstctl(world, "count displayed"))
            .filter(|shown| shown.trim() == count.to_string())
            .ok_or_else(|| dunstctl(world, "count"))
    });
}

/// Closes the notification on screen, which is how dunst comes to tell of it.
fn take(world: &World) -> Value {
    await_displayed(world, 1);
    dunstctl(world, "close");
    await_displayed(world, 0);
    let history: Value = serde_json::from_str(&dunstctl(world, "history")).unwrap();
    history["data"][0][0]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, typed)| (name.clone(), typed["data"].clone()))
        .collect()
}

fn notify(world: &World, name: &str, fields: Value) {
    let ran = world.feed(&["notify"], event(name, fields).to_string());
    assert_eq!(ran.code, 0, "{}", ran.err);
}

#[test]
fn with_no_desktop_and_no_terminal_notify_fails_in_one_clear_line() {
    let world = World::new();
    let file = world.write("not-a-terminal", "");
    for fields in [
        json!({ "tty": file }),
        json!({ "tmux_pane": "%1", "tmux_socket": world.path("none") }),
    ] {
        let ran = world.feed(&["notify"], event("turn_end:completed", fields).to_string());
        assert_eq!((ran.code, ran.err.lines().count()), (1, 1));
        assert_has(&ran.err, &["no desktop", "Start one"]);
    }
    assert_eq!(read(file), "");
    assert_has(&world.feed(&["notify"], "").err, &["agy-hookd test"]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn it_says_the_project_what_happened_and_how_long_and_markup_stays_text() {
    let mut world = World::new();
    let _desktop = Desktop::start(&mut world);
    let mut monitor = world.spawn(
        world
            .program("dbus-monitor")
            .args(["--session", "member=Notify"]),
    );
    until_true("the monitor", || read(&monitor.out).contains("NameLost"));

    notify(
        &world,
        "turn_end:completed",
        json!({ "workspace": "/w/<i>shop", "duration_ms": 72_000, "title": "<b>Tom</b> & Jerry" }),
    );
    let shown = take(&world);
    assert_fields(
        &shown,
        json!({ "summary": "<i>shop: done in 1m 12s", "appname": "agy-hookd" }),
    );
    assert_has(
        shown["message"].as_str().unwrap(),
        &["&lt;i&gt;shop", "&lt;b&gt;Tom&lt;/b&gt; &amp; Jerry"],
    );
    notify(
        &world,
        "waiting:permission",
        json!({ "workspace": "/w/shop", "host": "box", "tool": "run_command", "detail": "rm -rf build" }),
    );
    assert_fields(
        &take(&world),
        json!({ "summary": "shop on box: agy needs permission", "body": "run_command: rm -rf build" }),
    );
    notify(&world, "turn_end:error", json!({ "detail": "overloaded" }));
    assert_fields(
        &take(&world),
        json!({ "summary": "agy: error", "body": "overloaded" }),
    );

    notify(
        &world,
        "turn_end:completed",
        json!({ "needs_review": true, "detail": "/b/plan.md", "message": "See **the** plan", "title": "Cart" }),
    );
    assert_fields(
        &take(&world),
        json!({ "summary": "agy: a plan needs your review", "body": "/b/plan.md\n— See the plan\n— Cart" }),
    );

    let urgencies = || {
        lines(&monitor.out)
            .iter()
            .filter_map(|line| Some(line.split_once(" byte ")?.1.to_owned()))
            .collect::<Vec<_>>()
    };
    until_true("four calls", || urgencies().len() == 4);
    assert_eq!(urgencies(), ["1", "2", "2", "1"]);
    monitor.child.kill().unwrap();
    assert_has(&world.run(&["doctor"]).out, &["dunst shows notifications"]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn each_conversation_has_one_notification_which_an_answer_takes_down_and_a_close_does_not() {
    let mut world = World::new();
    let _desktop = Desktop::start(&mut world);
    let daemon = world.start(world.command(&["run"]).stdin(Stdio::null()));
    let (mut agy, mut c) = (world.agy(), Script::new("c"));
    agy.does([c.open().to_vec(), c.prompt(), c.ask_permission("ls")].concat());
    await_displayed(&world, 1);
    agy.does(c.end(DENY));
    await_displayed(&world, 0);

    for (ending, name) in [
        (Ending::Error, "turn_end:error"),
        (Ending::Reply, "turn_end:completed"),
    ] {
        agy.does(c.turn(ending));
        assert_eq!(world.outcomes(name)[0], "notify ok", "{}", daemon.log());
    }
    agy.does(c.close());
    world.outcomes("conversation_close:switched");
    // An answer that comes late takes down no later news.
    notify(&world, "answered:approved", json!({ "host": hostname() }));
    assert_has(take(&world)["summary"].as_str().unwrap(), &["app: done in"]);
    ["one", "two"].into_iter().for_each(|id| {
        notify(
            &world,
            "turn_end:completed",
            json!({ "conversation_id": id }),
        )
    });
    await_displayed(&world, 2);
}

#[test]
#[ignore = "needs dunst, Xvfb, D-Bus and tmux"]
fn a_click_goes_to_agys_pane() {
    let mut world = World::new();
    let (_desktop, tmux) = (Desktop::start(&mut world), Tmux::start(&mut world));
    tmux.ask("select-window -t %1");
    tmux.attach("mail");
    notify(
        &world,
        "waiting:question",
        json!({ "tmux_pane": "%0", "tmux_socket": world.path("tmux") }),
    );
    await_displayed(&world, 1);
    dunstctl(&world, "action");
    until_true("the jump", || {
        tmux.ask("list-clients -F #{pane_id}") == "%0\n"
    });
}

/// The example config of release 0.1, with its `unless_focused`.
const RELEASED: &str = "[[hook]]\nname = 'notify'\non = ['waiting', 'answered', 'turn_end:completed']\nrun = 'agy-hookd notify'\nunless_focused = true";

#[test]
#[ignore = "needs dunst, Xvfb, D-Bus and tmux"]
fn an_alert_goes_though_the_user_is_looking_when_they_answer() {
    let mut world = World::new();
    let (_desktop, tmux) = (Desktop::start(&mut world), Tmux::start(&mut world));
    let mut stage = Stage::with(world.daemon(&format!("{RELEASED}{RECORDER}")), world);
    stage.start();
    let waiting = stage.ask();
    assert_eq!(stage.world.outcomes_of(&waiting)[0], "notify ok");
    await_displayed(&stage.world, 1);
    tmux.attach("work");
    let answered = stage.act(Script::approve, "answered:approved");
    assert_eq!(
        stage.world.outcomes_of(&answered)[0],
        "notify skipped unless_focused"
    );
    await_displayed(&stage.world, 0);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_new_server_is_shown_the_dialog_that_waits_and_its_ids_are_not_the_old_ones() {
    let mut world = World::new();
    let mut desktop = Desktop::start(&mut world);
    let mut stage = Stage::with(world.daemon(&format!("{RELEASED}{RECORDER}")), world);
    stage.start();
    let waiting = stage.ask();
    stage.world.outcomes_of(&waiting);
    desktop.servers[0].signal(Signal::SIGKILL);
    desktop.servers[0].wait();
    desktop.servers[0] = Desktop::dunst(&stage.world);
    await_displayed(&stage.world, 1);
    for id in ["one", "two", "three"] {
        notify(
            &stage.world,
            "turn_end:completed",
            json!({ "conversation_id": id }),
        );
    }
    await_displayed(&stage.world, 4);
    stage.restart(|stage| stage.agy.does(stage.c.end(DENY)));
    stage.watch.expect("answered:denied turn_end:denied");
    await_displayed(&stage.world, 3);
}

#[test]
#[ignore = "needs dunst, Xvfb, D-Bus and tmux"]
fn over_ssh_the_terminal_rings_although_there_is_a_desktop() {
    let mut world = World::new();
    let (_desktop, tmux) = (Desktop::start(&mut world), Tmux::start(&mut world));
    tmux.ask("pipe-pane -t %0 cat>~/written");
    let tty = tmux.ask("display-message -p -t %0 #{pane_tty}");
    let pane = json!({ "tty": tty.trim(), "tmux_pane": "%0", "tmux_socket": world.path("tmux") });
    for (count, variable, written) in [
        (1, "LOCAL=1", "end\r"),
        (2, "SSH_CONNECTION=x", "\x07end\r"),
    ] {
        tmux.terminal(
            &count.to_string(),
            &format!("{variable} TMUX= tmux -S ~/tmux attach -t work"),
        );
        until_true("the client", || {
            tmux.ask("list-clients").lines().count() == count
        });
        notify(&world, "waiting:permission", pane.clone());
        std::fs::write(tty.trim(), "end\n").unwrap();
        assert_eq!(world.await_lines("written", count)[count - 1], written);
    }
}

#[test]
#[ignore = "needs dunst, Xvfb, D-Bus, openbox, xterm and xdotool"]
fn jump_reaches_a_window_on_another_virtual_desktop() {
    let mut world = World::new();
    let mut desktop = Desktop::start(&mut world);
    desktop
        .servers
        .insert(0, world.spawn(&mut world.program("openbox")));
    let await_answer = |words: &str, answer: &str| {
        until(words, || {
            let output = world
                .program("xdotool")
                .args(words.split(' '))
                .output()
                .unwrap();
            (output.stdout == answer.as_bytes())
                .then_some(())
                .ok_or_else(|| format!("{output:?}"))
        })
    };
    await_answer("get_desktop", "0\n");
    let (mut agy, mut c) = (world.agy_inside("xterm -title agys -e"), Script::new("c"));
    agy.does(c.open());
    agy.does([c.prompt(), c.ask_permission("ls")].concat());
    await_answer(
        "search --name agys windowactivate getactivewindow getwindowname",
        "agys\n",
    );
    await_answer("set_desktop 1 get_desktop", "1\n");
    world.output(&["jump"]);
    await_answer("get_desktop getactivewindow getwindowname", "0\nagys\n");
}
