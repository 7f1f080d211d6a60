//! `[[remote]]`. The box is a second HOME, reached by a plain command or through a real sshd.

mod far_end;
mod large;
mod ssh;

use std::fs;

use crate::support::*;

const NAG: &str = "[[hook]]\nname = 'nag'\non = 'waiting'\nafter = '1h'\nrun = 'true'\n";

/// The laptop's daemon is the stage's watcher, and the stage's world is the box.
struct Pair {
    stage: Stage,
    laptop: World,
}

/// A command that refuses while the file `down` exists, and leaves its pid in `link`.
fn tunnel(laptop: &World, command: &str) -> String {
    laptop.executable("bin/tunnel", &format!("#!/bin/sh\n[ -e ~/down ] && echo 'no route to box' >&2 && exit 255\necho $$ > ~/link\nexec {command} \"$@\""));
    format!("[[remote]]\nname = 'box'\nrun = 'tunnel'\n{NAG}{RECORDER}")
}

fn directly(remote: &World) -> String {
    format!("env HOME={} agy-hookd", remote.home.display())
}

impl Pair {
    fn new() -> Self {
        let (laptop, remote) = (World::new(), World::new());
        Self::over(&directly(&remote), laptop, remote)
    }

    fn over(command: &str, laptop: World, remote: World) -> Self {
        let daemon = laptop.daemon(&tunnel(&laptop, command));
        daemon.await_log("the link to box is up");
        Self {
            stage: Stage::with(daemon, remote),
            laptop,
        }
    }

    fn link(&self) -> u32 {
        read(self.laptop.path("link")).trim().parse().unwrap()
    }

    fn outage(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        self.laptop.write("down", "");
        let before = self.stage.watch.log().matches("no route to box").count();
        signal(self.link(), Signal::SIGKILL);
        self.stage
            .watch
            .await_log_count("no route to box", before + 1);
        meanwhile(self);
        fs::remove_file(self.laptop.path("down")).unwrap();
    }

    fn answer_and_ask_again(&mut self) {
        let Stage { agy, c, .. } = &mut self.stage;
        agy.does([c.end(DENY), c.prompt(), c.ask_permission("second")].concat());
    }

    #[track_caller]
    fn expect_the_difference(&mut self) {
        for expected in [
            "answered:denied",
            "turn_end:denied",
            "turn_start",
            "waiting:permission",
        ] {
            assert_fields(
                &self.stage.watch.expect(expected),
                json!({ "late": true, "host": "box" }),
            );
        }
        assert_eq!(
            self.stage
                .end(Ending::Esc, "answered:dismissed turn_end:interrupted")["late"],
            false
        );
        assert!(!self.laptop.output(&["history"]).contains("nag: pending"));
    }
}

#[test]
fn a_boxs_events_run_our_hooks_and_show_under_its_name() {
    let Pair { mut stage, laptop } = Pair::new();
    stage.start();
    assert_fields(
        &stage.ask(),
        json!({ "host": "box", "detail": "rm -rf build", "pid": null, "late": false }),
    );
    assert_fields(
        &laptop.json(&["status", "--json"])[0],
        json!({ "host": "box", "state": "waiting" }),
    );
    for command in ["status", "history", "doctor"] {
        assert_has(&laptop.run(&[command]).out, &["the link to box is up"]);
    }
    assert_has(&laptop.run(&["wait", "c"]).err, &["another machine"]);
    assert_has(
        &laptop.run(&["jump"]).err,
        &["app on box", "another machine"],
    );
}

#[test]
fn after_an_outage_the_difference_is_made_up_and_meanwhile_the_error_shows() {
    let mut pair = Pair::new();
    pair.stage.start();
    pair.stage.ask();
    pair.outage(|pair| {
        for command in ["status", "history", "doctor"] {
            assert_has(
                &pair.laptop.run(&[command]).out,
                &["the link to box is down", "no route to box"],
            );
        }
        pair.answer_and_ask_again();
    });
    pair.expect_the_difference();
}

#[test]
fn an_outage_doubles_nothing_that_stays_open_and_an_exit_in_one_closes_all() {
    let mut pair = Pair::new();
    pair.stage.start();
    pair.stage.ask();
    pair.outage(|_| {});
    pair.stage.watch.await_log_count("the link to box is up", 2);
    pair.stage.quietly(|_| []);
    pair.outage(|pair| pair.stage.crash());
    pair.stage
        .watch
        .expect("answered:dismissed turn_end:exited conversation_close:exited");
}

#[test]
fn a_restart_of_ours_is_an_outage_too() {
    let mut pair = Pair::new();
    pair.stage.start();
    pair.stage.ask();
    let far_end = pair.link().to_string();
    pair.stage.watch.signal(Signal::SIGKILL);
    pair.stage.watch.wait();
    until_true("the far end to leave", || !is_alive(&far_end));
    pair.answer_and_ask_again();
    pair.stage.watch = pair.laptop.start(&mut pair.laptop.command(&["run"]));
    pair.expect_the_difference();
}

#[test]
fn a_reload_adds_a_box_whose_open_dialog_is_announced_once_and_removes_it_again() {
    let (laptop, remote) = (World::new(), World::new());
    let (mut agy, mut c) = (remote.agy(), Script::new("c"));
    agy.does(
        [
            c.open().to_vec(),
            c.turn(Ending::Reply),
            c.prompt(),
            c.ask_permission("ls"),
        ]
        .concat(),
    );
    let mut daemon = laptop.daemon(RECORDER);
    laptop.config(tunnel(&laptop, &directly(&remote)));
    assert_fields(
        &daemon.expect("conversation_open turn_start waiting:permission"),
        json!({ "late": true, "detail": "ls" }),
    );
    daemon.expect_nothing(&mut agy);

    laptop.config(RECORDER);
    until_true("the link's end", || {
        !is_alive(read(laptop.path("link")).trim())
    });
    assert_eq!(laptop.output(&["status", "--json"]), "[]\n");
}

#[test]
fn events_that_sat_in_the_pipe_are_late() {
    let Pair { mut stage, laptop } = Pair::new();
    stage.start();
    let mut witness = stage.world.watch();
    stage.watch.frozen(|| {
        stage.agy.does(stage.c.end(Ending::Esc));
        witness.expect("turn_end:interrupted");
        let sent = std::time::Instant::now();
        until_true("a delay that counts", || sent.elapsed().as_secs() >= 3);
    });
    assert_eq!(
        stage.watch.expect("turn_end:interrupted")["late"],
        true,
        "{}",
        laptop.output(&["history"])
    );
}

#[test]
fn a_box_that_cannot_be_reached_shows_as_unreachable_and_not_as_running() {
    let mut pair = Pair::new();
    pair.stage.start();
    let counts = ["status", "--format", "{running} {unreachable}"];
    assert_eq!(pair.laptop.output(&counts), "1 0\n");
    pair.outage(|pair| {
        assert_eq!(pair.laptop.output(&counts), "0 1\n");
        assert_eq!(
            pair.laptop.json(&["status", "--json"])[0]["state"],
            "unreachable"
        );
        assert_has(
            &pair.laptop.output(&["status"]),
            &["unreachable", "(was running)"],
        );
        assert_has(
            &pair.laptop.output(&["status", "--waybar"]),
            &[r#""class":"unreachable""#],
        );
    });
    pair.stage.watch.await_log_count("the link to box is up", 2);
    assert_eq!(pair.laptop.output(&counts), "1 0\n");
}

#[test]
fn follow_does_not_vouch_for_a_box_while_the_daemon_is_frozen() {
    let mut pair = Pair::new();
    pair.stage.start();
    let bar = pair.laptop.spawn(
        &mut pair
            .laptop
            .command(&["status", "--follow", "--format", "{state}"]),
    );
    bar.await_last_line(|line| line == "running");
    pair.stage
        .watch
        .frozen(|| drop(bar.await_last_line(|line| line == "unreachable")));
    bar.await_last_line(|line| line == "running");
}

#[test]
fn filters_and_fields_see_as_much_of_a_boxs_event_as_of_our_own() {
    let (laptop, remote) = (World::new(), World::new());
    let hooks = "[[hook]]\non = 'waiting'\ndetail = 'rm -rf *'\nworkspace = '/w/api'\nhost = 'box'\ncwd = '~'\ntool_input = true\nshell = 'cat >> ~/asked'\n";
    let daemon = laptop.daemon(&format!("{hooks}{}", tunnel(&laptop, &directly(&remote))));
    daemon.await_log("the link to box is up");
    let mut stage = Stage::with(daemon, remote);
    stage.c.workspace_uris = r#"["file:///w/web", "file:///w/api"]"#.into();
    stage.start();
    let command = format!("# {}\nrm -rf build", "x".repeat(2000));
    stage.act(|c| c.ask_permission(&command), "waiting:permission");
    let asked: Value = serde_json::from_str(&laptop.await_lines("asked", 1)[0]).unwrap();
    assert_eq!(asked["workspace"], "/w/api");
    assert_eq!(asked["tool_input"]["CommandLine"], command);
    let end = stage.act(
        |c| [c.approve(), c.edit("/w/api/a.rs"), c.end(Ending::Reply)].concat(),
        "answered:approved turn_end:completed",
    );
    assert_fields(
        &end,
        json!({ "files": ["box:/w/api/a.rs"], "tool_input": null }),
    );
}

#[test]
fn a_run_at_a_quotas_reset_waits_to_hear_from_the_box() {
    let (laptop, remote) = (World::new(), World::new());
    let hooks =
        "[[hook]]\nname = 'a-retry'\non = 'turn_end:error'\nafter = 'reset'\nrun = 'true'\n";
    let daemon = laptop.daemon(&format!("{hooks}{}", tunnel(&laptop, &directly(&remote))));
    daemon.await_log("the link to box is up");
    let mut pair = Pair {
        stage: Stage::with(daemon, remote),
        laptop,
    };
    pair.stage.start();
    let end = pair
        .stage
        .act(|c| c.end_with_quota(Some("3s")), "turn_end:error");
    let reset: jiff::Timestamp = end["resets_at"].as_str().unwrap().parse().unwrap();
    pair.outage(|pair| {
        pair.stage.agy.does(pair.stage.c.prompt());
        until_true("the reset", || {
            jiff::Timestamp::now() > reset + jiff::SignedDuration::from_secs(1)
        });
    });
    pair.stage.watch.expect("turn_start");
    assert_eq!(pair.laptop.outcomes_of(&end)[0], "a-retry skipped after");
}
