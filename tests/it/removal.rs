//! A data directory or a remote that leaves the config leaves nothing open behind.

use crate::support::*;

const NAG: &str =
    "[[hook]]\nname = 'nag'\non = 'waiting'\nrepeat = '100ms'\nshell = 'echo >> ~/nagged'
[[hook]]\nname = 'later'\non = ['waiting', 'turn_end']\nafter = '1h'\nrun = 'true'\n";

/// `with` and `without` are the top of the config. `laptop` runs the daemon, and `agys` has agy.
fn remove(laptop: &World, agys: &World, with: &str, without: &str, is_stopped: bool) {
    let mut daemon = laptop.daemon(&format!("{with}\n{NAG}{RECORDER}"));
    if with.contains("remote") {
        daemon.await_log("is up");
    }
    let (mut agy, mut c) = (agys.agy(), Script::new("c"));
    agy.does(c.open());
    daemon.expect("conversation_open");
    agy.does([c.prompt(), c.ask_permission("ls")].concat());
    let waiting = daemon.expect("turn_start waiting:permission");
    laptop.await_lines("nagged", 2);

    if is_stopped {
        daemon.stop();
        daemon = laptop.daemon(&format!("{without}\n{NAG}{RECORDER}"));
    } else {
        laptop.config(format!("{without}\n{NAG}{RECORDER}"));
    }
    let end = daemon.expect("answered:unknown turn_end:unknown");
    daemon.expect("conversation_close:unknown");
    assert_eq!(laptop.outcomes_of(&waiting)[0], "later skipped after");
    assert_eq!(laptop.outcomes_of(&end)[0], "later skipped after");
    assert_eq!(laptop.notification_of(&end).unwrap(), "skipped passed");
    assert_eq!(laptop.output(&["status", "--json"]), "[]\n");
    daemon.stop();
    assert!(
        !daemon.log().contains("for the next start"),
        "{}",
        daemon.log()
    );
}

#[test]
fn removing_a_data_directory_closes_its_pairs_and_ends_its_delayed_runs() {
    for is_stopped in [false, true] {
        let world = World::new();
        remove(&world, &world, "", "data_dir = '~/other'", is_stopped);
    }
}

#[test]
fn removing_a_remote_does_too() {
    for is_stopped in [false, true] {
        let (laptop, remote) = (World::new(), World::new());
        let with = format!(
            "[[remote]]\nname = 'box'\nrun = 'env HOME={} agy-hookd'",
            remote.home.display()
        );
        remove(&laptop, &remote, &with, "", is_stopped);
    }
}
