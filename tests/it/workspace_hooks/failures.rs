//! The result of a hook is visible.

use super::*;
use crate::support::desktop::Desktop;

/// It fails in a workspace that has the file `broken`, and prints its error before its last lines.
const TESTS: &str = "[[hook]]\nname = 'tests'\non = 'turn_end'\ncwd = '{workspace}'
    shell = '[ -e broken ] || exit 0; echo AssertionError: 1 != 2 >&2; seq 20; exit 1'\n";

/// Two checkouts that are both called `api`, as git lays out a repository and a worktree of it.
fn two_checkouts(world: &World) -> [Checkout; 2] {
    world.write("one/api/.git/HEAD", "ref: refs/heads/main\n");
    world.write(
        "one/api/.git/worktrees/api/HEAD",
        "ref: refs/heads/feat/x\n",
    );
    world.write("two/api/.git", "gitdir: ../../one/api/.git/worktrees/api\n");
    ["one", "two"].map(|name| Checkout::open(world, name, &format!("{name}/api")))
}

#[test]
fn status_shows_a_failure_for_each_workspace_until_it_succeeds_there() {
    let world = World::new();
    let mut daemon = world.daemon(TESTS);
    let [mut one, mut two] = two_checkouts(&world);
    one.turn(&["broken"], Ending::Reply);
    two.turn(&["broken"], Ending::Reply);
    await_status(&world, &["--format", "{failed}"], "2");
    daemon.stop();
    let _daemon = world.daemon(TESTS);
    assert_has(
        &world.output(&["status"]),
        &[
            "tests failed in api (main)",
            "tests failed in api (feat/x)",
            "AssertionError: 1 != 2",
        ],
    );
    assert_has(
        &world.output(&["status", "--waybar"]),
        &[r#""class":"failed""#, "2 failed"],
    );

    fs::remove_file(one.path.join("broken")).unwrap();
    one.turn(&[], Ending::Reply);
    await_status(&world, &["--format", "{failed}"], "1");
    for row in world.json(&["status", "--json"]) {
        let state = &row["hooks"][0]["state"];
        assert_eq!(state == "failed", row["branch"] == "feat/x", "{row}");
    }
}

#[test]
fn status_follows_a_hook_that_is_running() {
    let world = World::new();
    let _daemon = world.daemon(&format!(
        "[[hook]]\nname = 'tests'\non = 'turn_end'\nshell = '{UNTIL_GO}; false'"
    ));
    let bar =
        world.spawn(&mut world.command(&["status", "--follow", "--format", "{failed} failed"]));
    let mut api = Checkout::open(&world, "c", "api");
    api.turn(&[], Ending::Reply);
    await_status(&world, &[], "hook tests is running in api");
    world.write("go", "");
    until_true("the bar", || read(&bar.out).ends_with("1 failed\n"));
    assert!(!world.output(&["status"]).contains("cwd"));
    assert_has(
        &world.output(&["history", "--failed"]),
        &[r#"cwd = "{workspace}""#],
    );
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_failure_is_notified_for_each_workspace_and_again_after_a_dismissal() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let _daemon = world.daemon(&format!("{QUIET}{TESTS}"));
    let [mut one, mut two] = two_checkouts(&world);
    one.turn(&["broken"], Ending::Reply);
    let banner = desktop.await_only("api (main): the hook tests failed");
    assert_has(
        &banner.body,
        &["AssertionError: 1 != 2", "agy-hookd history --failed"],
    );
    desktop.dismiss(&world);
    desktop.await_up(&[]);
    one.turn(&[], Ending::Reply);
    desktop.await_only("api (main)");
    two.turn(&["broken"], Ending::Reply);
    desktop.await_up(&["api (main)", "api (feat/x)"]);
    fs::remove_file(one.path.join("broken")).unwrap();
    one.turn(&[], Ending::Reply);
    desktop.await_only("api (feat/x)");
}

#[test]
fn the_branch_is_read_again_as_agy_works_and_one_that_hangs_holds_up_no_event() {
    let world = World::new();
    world.write(".git/HEAD", "ref: refs/heads/dotfiles\n");
    let mut daemon = world.daemon(RECORDER);
    let mut api = Checkout::open(&world, "c", "api/src");
    daemon.expect("conversation_open");
    let bar = world.spawn(&mut world.command(&["status", "--follow", "--format", "[{branch}]"]));
    let mut branch_after = |shown: &str| {
        api.prompt();
        daemon.expect("turn_start");
        await_status(&world, &["--format", "[{branch}]"], shown);
        until_true("the bar", || read(&bar.out).trim_end().ends_with(shown));
        api.end(Ending::Reply);
        daemon.expect("turn_end:completed")["branch"].clone()
    };
    assert_eq!(branch_after("[]"), Value::Null);
    world.write("api/.git/HEAD", "ref: refs/heads/main\n");
    assert_eq!(branch_after("[main]"), "main");
    let head = world.write(
        "api/.git/HEAD",
        "0123456789abcdef0123456789abcdef01234567\n",
    );
    assert_eq!(branch_after("[0123456]"), "0123456");
    assert!(
        world
            .program("mkfifo")
            .arg("pipe")
            .status()
            .unwrap()
            .success()
    );
    fs::rename(world.path("pipe"), head).unwrap();
    assert_eq!(branch_after("[0123456]"), "0123456");
    assert_has(&world.output(&["status"]), &["idle"]);
}

#[test]
fn a_short_reply_is_masked_only_where_the_output_repeats_it() {
    let world = World::new();
    let mut daemon = world.relay(
        "[[hook]]\non = 'turn_end'\nmessage = true\nshell = 'echo no file: not found; echo $AGY_MESSAGE; cat'",
    );
    daemon.send(&event("turn_end:completed", json!({ "message": "no" })));
    daemon.stop();
    assert_has(
        &daemon.log(),
        &[
            "] no file: not found\n",
            "] [message]\n",
            r#""message":"[message]""#,
        ],
    );
}

#[test]
fn check_warns_of_a_private_variable_and_of_a_duration_that_never_comes() {
    let world = World::new();
    for (keys, warning) in [
        (
            "on = 'turn_end'\nshell = 'echo $AGY_MESSAGE'",
            "Add message = true",
        ),
        (
            "on = 'waiting'\nshell = 'echo ${AGY_TOOL_INPUT}'",
            "Add tool_input = true",
        ),
        (
            "on = 'waiting'\nmin_duration = '5s'\nrun = 'true'",
            "`min_duration` has no effect",
        ),
        (
            "on = 'turn_end'\nmessage = true\nshell = 'echo $AGY_MESSAGE'",
            "",
        ),
        (
            "on = ['waiting', 'turn_end']\nmin_duration = '5s'\nhost = 'localhost'\nrun = 'true'",
            "",
        ),
    ] {
        world.config(format!("[[hook]]\n{keys}"));
        let said = world.run(&["check"]).err;
        assert!(
            said.contains(warning) && said.is_empty() == warning.is_empty(),
            "{keys}: {said}"
        );
    }
}

#[test]
fn agys_payload_has_the_reply_only_with_message() {
    let world = World::new();
    let hook = |name, keys| {
        format!("[[hook]]\non = 'turn_end'\npayload = 'agy'\n{keys}\nshell = 'cat >> ~/{name}'\n")
    };
    let mut daemon = world.relay(&(hook("with", "message = true") + &hook("without", "")));
    daemon.send(&event(
        "turn_end:completed",
        json!({ "message": "All done." }),
    ));
    daemon.send(&event("turn_end:denied", json!({ "message": "Do not." })));
    daemon.stop();
    let replies = |name| {
        let payloads = lines(world.path(name)).into_iter();
        Vec::from_iter(
            payloads.map(|line| line.parse::<Value>().unwrap()["finalModelOutput"].clone()),
        )
    };
    assert_eq!(replies("with"), [json!("All done."), Value::Null]);
    assert_eq!(replies("without"), [Value::Null, Value::Null]);
}

#[test]
fn a_failure_goes_when_the_config_keeps_its_hook_out_of_that_workspace() {
    for restarts in [false, true] {
        let world = World::new();
        let mut daemon = world.daemon(TESTS);
        let mut notes = Checkout::open(&world, "c", "notes");
        notes.turn(&["broken"], Ending::Reply);
        await_status(&world, &["--format", "{failed}"], "1");
        world.config(format!("{TESTS}timeout = '1h'"));
        daemon.await_log("reloaded");
        await_status(&world, &["--format", "{failed}"], "1");

        let narrowed = format!("{TESTS}workspace = '~/api'");
        if restarts {
            daemon.stop();
            daemon = world.daemon(&narrowed);
        } else {
            world.config(narrowed);
        }
        await_status(&world, &["--format", "{failed}"], "0");
        daemon.stop();
    }
}
