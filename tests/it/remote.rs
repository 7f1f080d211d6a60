//! `[[remote]]`. The box is a second HOME, reached by a plain command or through a real sshd.

use std::fs;
use std::net::TcpListener;

use crate::world::*;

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

/// An sshd on loopback, for this user alone. Returns the command that reaches `remote` through it.
fn sshd(laptop: &World, remote: &World) -> (Running, String) {
    for key in ["host-key", "key"] {
        assert!(
            laptop
                .program("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f", key])
                .status()
                .unwrap()
                .success()
        );
    }
    let (home, port) = (
        laptop.home.display(),
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port(),
    );
    let config = laptop.write("sshd_config", format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {home}/host-key\nAuthorizedKeysFile {home}/key.pub\nPidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n"
    ));
    let server = laptop.spawn(
        laptop
            .program("/usr/sbin/sshd")
            .args(["-D", "-e", "-f"])
            .arg(config),
    );
    server.await_log("listening");
    laptop.write(
        "known",
        format!("[127.0.0.1]:{port} {}", read(laptop.path("host-key.pub"))),
    );
    let ssh = format!(
        "ssh -F none -i ~/key -o BatchMode=yes -o UserKnownHostsFile=~/known -p {port} 127.0.0.1"
    )
    .replace('~', &home.to_string());
    (
        server,
        format!("{ssh} env -i HOME={} {BINARY}", remote.home.display()),
    )
}

#[test]
#[ignore = "needs OpenSSH"]
fn over_a_real_sshd_a_cut_link_and_a_frozen_one_both_heal() {
    let (laptop, remote) = (World::new(), World::new());
    let (_server, command) = sshd(&laptop, &remote);
    let mut pair = Pair::over(&command, laptop, remote);
    pair.stage.start();
    pair.stage.ask();
    pair.outage(Pair::answer_and_ask_again);
    pair.expect_the_difference();

    pair.stage.start();
    pair.stage.ask();
    signal(pair.link(), Signal::SIGSTOP);
    pair.answer_and_ask_again();
    within(60, "the silence to be noticed", || {
        pair.stage
            .watch
            .log()
            .contains("no word from it")
            .then_some(())
            .ok_or_else(|| pair.stage.watch.log())
    });
    pair.expect_the_difference();
}

#[test]
#[ignore = "needs OpenSSH"]
fn sshs_own_error_is_shown() {
    let (laptop, remote) = (World::new(), World::new());
    let (_server, command) = sshd(&laptop, &remote);
    laptop.write("key.pub", "");
    let daemon = laptop.daemon(&tunnel(&laptop, &command));
    daemon.await_log("Permission denied");
    assert_has(
        &laptop.run(&["doctor"]).out,
        &["FAIL  remote", "Permission denied"],
    );
}
