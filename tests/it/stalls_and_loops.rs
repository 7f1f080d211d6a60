//! Nothing outside stalls the daemon, loops it or outlives it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

#[test]
fn a_full_stderr_pipe_stops_no_hook_and_no_signal_and_the_loss_is_counted() {
    let world = World::new();
    world.config("[[hook]]\non = 'turn_end'\nshell = 'yes | head -c 60000; echo >> ~/ran'");
    let mut daemon = world
        .command(&["run"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(daemon.stderr.take().unwrap());
    log.read_line(&mut String::new()).unwrap();
    let (mut agy, mut c) = (world.agy(), Script::new("c"));
    agy.does([c.open().to_vec(), c.prompt()].concat());
    world.outcomes("turn_start");
    agy.does(
        [
            c.end(Ending::Reply),
            Vec::from_iter((1..20).flat_map(|_| c.turn(Ending::Reply))),
        ]
        .concat(),
    );
    world.await_lines("ran", 20);
    assert_has(
        &world.run(&["doctor"]).out,
        &["lines of its log, as nothing read"],
    );
    signal(daemon.id(), Signal::SIGTERM);
    assert!(
        until("its end", || daemon
            .try_wait()
            .unwrap()
            .ok_or_else(String::new))
        .success()
    );
}

#[test]
fn a_hook_that_calls_test_does_not_loop() {
    let stage = Stage::daemon(
        "[[hook]]\nname = 'loop'\non = 'turn_end'\nshell = 'echo >> ~/ran; agy-hookd test turn_end'",
    );
    assert_has(
        &stage.world.outcomes("turn_end:completed")[0],
        &["loop failed", "cannot be called from a hook"],
    );
    assert_eq!(lines(stage.world.path("ran")).len(), 1);
}

#[test]
fn a_low_descriptor_limit_is_named_whatever_it_first_breaks() {
    let world = World::new();
    world.agy().does(Script::new("c").turn(Ending::Reply));
    let mut refusals = 0;
    for limit in 5..32 {
        let mut daemon = world.spawn(
            world
                .program("sh")
                .args(["-c", &format!("ulimit -n {limit}; exec agy-hookd run")]),
        );
        until_true("its start or its end", || {
            daemon.log().contains("watching") || daemon.child.try_wait().unwrap().is_some()
        });
        if !daemon.log().contains("watching") {
            refusals += 1;
            assert_has(&daemon.log(), &["ulimit -n"]);
            assert!(
                !daemon.log().contains("max_user_instances"),
                "{}",
                daemon.log()
            );
        }
    }
    assert!(refusals > 0);
}

#[test]
fn the_service_waits_for_a_bad_config_to_be_mended_where_plain_run_exits() {
    let world = World::new();
    world.config("[[hook]]\non = 'turn_ned'");
    assert_eq!(world.run(&["run"]).code, 78);
    let daemon = world.spawn(&mut world.command(&["run", "--service"]));
    daemon.await_log("config.toml:2");
    world.config(RECORDER);
    daemon.await_log("watching");
    Stage::with(daemon, world);
}

#[test]
#[ignore = "needs user namespaces and FUSE"]
fn a_dead_mount_holds_up_only_the_runs_that_need_it() {
    let world = World::new();
    std::fs::create_dir(world.path("dead")).unwrap();
    world.config(format!("[[hook]]\nname = 'far'\non = 'turn_end'\nworkspace = '~/dead/project'\nrun = 'true'{RECORDER}"));
    // Nothing ever answers on this descriptor, so every access to the mount hangs.
    let mount = "exec 9<>/dev/fuse && mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 none dead && exec agy-hookd run";
    let mut stage = Stage::with(
        world.start(world.program("unshare").args(["-Urm", "sh", "-c", mount])),
        world,
    );
    stage.act(|c| c.turn(Ending::Esc), "turn_start turn_end:interrupted");
    assert_has(
        &stage.world.outcomes("turn_end:interrupted")[0],
        &["far dropped", "dead mount"],
    );
    stage.watch.stop();
}
