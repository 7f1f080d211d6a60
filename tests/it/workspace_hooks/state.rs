//! A workspace hook runs on the state that its event left.

use jiff::{SignedDuration, Timestamp};

use super::*;

const REVERT: &str =
    "[[hook]]\nname = 'revert'\non = 'turn_end:denied'\nrun = 'truncate -s 0 -- {files}'\n";
const TESTS: &str = "[[hook]]\nname = 'tests'\non = 'turn_end'\nworkspace = '~/api'\nshell = 'cat a.py >> ~/tested'\n";
const LIST: &str = "files = '*.py'\nshell = 'echo $(basename -a $AGY_FILES) >> ~/listed'\n";

#[test]
fn a_deny_in_an_outage_does_not_erase_the_users_later_edits() {
    let world = World::new();
    let mut daemon = world.daemon(REVERT);
    let mut api = Checkout::open(&world, "c", "api");
    api.turn(&["a.py"], DENY);
    assert_eq!(outcomes_of(&world, "revert", 1), ["ok"]);
    assert_eq!(api.read("a.py"), "");
    daemon.stop();

    api.c.clock = Some(Timestamp::now() - SignedDuration::from_hours(2));
    api.turn(&["a.py"], DENY);
    world.write("api/a.py", "by the user");
    let _daemon = world.daemon(REVERT);
    assert_eq!(outcomes_of(&world, "revert", 2), ["ok", "skipped late"]);
    assert_eq!(api.read("a.py"), "by the user");
}

#[test]
fn an_event_may_be_ten_minutes_old_and_for_a_workspace_hook_one() {
    let world = World::new();
    world.write("api/a.py", "");
    world.config(format!(
        "{QUIET}{TESTS}[[hook]]\nname = 'plain'\non = 'turn_end'\nrun = 'true'
         [[hook]]\nname = 'log'\non = 'turn_end'\nworkspace = '~/api'\nlate = true\nrun = 'true'"
    ));
    let line = |seconds| {
        let fields = json!({
            "conversation_id": format!("c{seconds}"), "workspace": world.path("api"), "late": true,
            "time": Timestamp::now() - SignedDuration::from_secs(seconds),
        });
        format!("{}\n", event("turn_end:completed", fields))
    };
    let ran = world.feed(&["run", "--events", "-"], [20, 70, 610].map(line).concat());
    assert_eq!(ran.code, 0, "{}", ran.err);
    assert_eq!(
        outcomes_of(&world, "tests", 3),
        ["ok", "skipped late", "skipped late"]
    );
    assert_eq!(
        outcomes_of(&world, "plain", 3),
        ["ok", "ok", "skipped late"]
    );
    assert_eq!(outcomes_of(&world, "log", 3), ["ok"; 3]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn an_old_end_is_notified_and_says_that_hooks_were_not_run() {
    let mut world = World::new();
    let desktop = crate::support::desktop::Desktop::start(&mut world);
    let mut daemon = world.relay(TESTS);
    let time = Timestamp::now() - SignedDuration::from_hours(2);
    let fields =
        json!({ "workspace": world.path("api"), "late": true, "time": time, "branch": "feat" });
    daemon.send(&event("turn_end:completed", fields));
    assert_has(
        &desktop.await_only("api (feat): done").body,
        &["hooks were not run"],
    );
}

#[test]
fn six_quick_turns_run_the_tests_once_and_a_log_six_times() {
    let world = World::new();
    let log = "[[hook]]\nname = 'log'\non = 'turn_end'\nlate = true\nrun = 'true {files}'";
    let _daemon = world.daemon(&format!("{TESTS}{log}"));
    let mut api = Checkout::open(&world, "c", "api");
    api.prompt();
    for nth in 1..6 {
        api.edit("a.py", &format!("turn {nth}\n"));
        api.end_with_queued_prompt(Ending::Reply);
    }
    api.edit("a.py", "turn 6\n");
    api.end(Ending::Reply);
    let outcomes = outcomes_of(&world, "tests", 6);
    assert_eq!(outcomes[..5], ["skipped superseded"; 5]);
    assert_eq!(lines(world.path("tested")), ["turn 6"]);
    assert_eq!(outcomes_of(&world, "log", 6), ["ok"; 6]);
    assert_has(&world.output(&["history"]), &["tests: superseded"]);
}

#[test]
fn an_agy_that_leaves_right_after_its_turn_still_gets_its_workspace_hooks() {
    let world = World::new();
    let _daemon = world.daemon(TESTS);
    let mut api = Checkout::open(&world, "c", "api");
    api.turn(&["a.py"], Ending::Reply);
    api.agy.exit().unwrap();
    assert_eq!(outcomes_of(&world, "tests", 1), ["ok"]);
}

#[test]
fn a_slow_formatter_does_not_write_over_the_edit_of_a_queued_prompt() {
    let world = World::new();
    let _daemon = world.daemon(&format!(
        r#"[[hook]]
        name = 'format'
        on = 'turn_end'
        files = '*.py'
        shell = '''
        for file in $AGY_FILES; do
            text=$(tr a-z A-Z < $file); echo $$ >> ~/began; {UNTIL_GO}; echo "$text" > $file
        done'''"#
    ));
    let mut api = Checkout::open(&world, "c", "api");
    api.turn(&["a.py", "b.py"], Ending::Reply);
    let formatter = world.await_lines("began", 1).remove(0);
    api.prompt();
    until_true("the formatter's end", || !is_alive(&formatter));
    api.edit("a.py", "second edit\n");
    world.write("go", "");
    api.end(Ending::Reply);
    assert_eq!(
        outcomes_of(&world, "format", 2),
        ["skipped superseded", "ok"]
    );
    assert_eq!(
        [api.read("a.py"), api.read("b.py")],
        ["SECOND EDIT\n", "BY AGY\n"]
    );
    assert_eq!(world.output(&["status", "--format", "{failed}"]), "0\n");
}

#[test]
fn left_files_go_to_the_next_run_through_a_restart_but_never_to_a_revert() {
    let config = format!("{REVERT}[[hook]]\nname = 'list'\non = 'turn_end'\n{LIST}");
    let world = World::new();
    let mut daemon = world.daemon(&config);
    let mut api = Checkout::open(&world, "c", "api");
    api.prompt();
    api.edit("first.py", "kept");
    api.end_with_queued_prompt(DENY);
    assert_eq!(outcomes_of(&world, "list", 1), ["skipped superseded"]);
    daemon.stop();

    let _daemon = world.daemon(&config);
    api.edit("second.txt", "reverted");
    api.end(DENY);
    assert_eq!(
        outcomes_of(&world, "revert", 2),
        ["skipped superseded", "ok"]
    );
    assert_eq!([api.read("first.py"), api.read("second.txt")], ["kept", ""]);
    outcomes_of(&world, "list", 2);
    api.turn(&["third.py"], Ending::Reply);
    assert_eq!(world.await_lines("listed", 2), ["first.py", "third.py"]);
}

#[test]
fn the_files_of_a_run_that_after_cancels_go_to_the_next() {
    let world = World::new();
    let hook =
        |after| format!("[[hook]]\nname = 'list'\non = 'turn_end'\nafter = '{after}'\n{LIST}");
    let daemon = world.daemon(&hook("1h"));
    let mut first = Checkout::open(&world, "first", "api");
    first.turn(&["a.py"], Ending::Reply);
    first.agy.exit().unwrap();
    assert_eq!(outcomes_of(&world, "list", 1), ["skipped after"]);
    world.config(hook("1ms"));
    daemon.await_log("reloaded");
    let mut second = Checkout::open(&world, "second", "api");
    second.turn(&[], Ending::Reply);
    assert_eq!(world.await_lines("listed", 1), ["a.py"]);
}

#[test]
fn a_formatter_waits_for_the_end_of_another_agys_turn_in_its_workspace() {
    let world = World::new();
    let daemon = world.daemon(&format!("[[hook]]\nname = 'list'\non = 'turn_end'\n{LIST}"));
    let [mut one, mut other] = ["one", "other"].map(|id| Checkout::open(&world, id, "api"));
    other.prompt();
    daemon.await_log("turn_start");
    one.turn(&["a.py"], Ending::Reply);
    assert_eq!(outcomes_of(&world, "list", 1), ["skipped superseded"]);
    other.edit("b.py", "");
    other.end(Ending::Reply);
    assert_eq!(world.await_lines("listed", 1), ["a.py b.py"]);
}

#[test]
fn a_revert_leaves_a_file_alone_while_another_agy_works_in_its_workspace() {
    let world = World::new();
    let daemon = world.daemon(REVERT);
    let [mut one, mut other] = ["one", "other"].map(|id| Checkout::open(&world, id, "api"));
    one.prompt();
    one.edit("a.py", "by one");
    other.prompt();
    daemon.await_log_count("turn_start", 2);
    other.edit("a.py", "by the other");
    one.end(DENY);
    assert_eq!(outcomes_of(&world, "revert", 1), ["skipped superseded"]);
    assert_eq!(one.read("a.py"), "by the other");
}

#[test]
fn a_run_that_was_owed_at_a_stop_does_not_start_if_a_turn_began_meanwhile() {
    let config = format!(
        "[[hook]]\nname = 'tests'\non = 'turn_end'\nworkspace = '~/api'\nshell = 'echo >> ~/began; {UNTIL_GO}'"
    );
    let world = World::new();
    let mut daemon = world.daemon(&config);
    let mut api = Checkout::open(&world, "c", "api");
    api.turn(&[], Ending::Reply);
    world.await_lines("began", 1);
    api.turn(&[], Ending::Reply);
    daemon.await_log_count("turn_end", 2);
    daemon.signal(Signal::SIGTERM);
    daemon.await_log("stopping");
    world.write("go", "");
    daemon.wait();
    api.prompt();
    let _daemon = world.daemon(&config);
    assert_eq!(
        outcomes_of(&world, "tests", 2),
        ["ok", "skipped superseded"]
    );
}

#[test]
fn a_sample_reaches_no_checkout_unless_one_hook_is_named() {
    for has_daemon in [false, true] {
        let world = World::new();
        let file = world.write("a.py", "by the user");
        world.write(".git/HEAD", "");
        world.config(format!(
            r#"{REVERT}[[hook]]
            name = 'reset'
            on = 'turn_end:denied'
            workspace = '~'
            run = 'rm a.py'
            [[hook]]
            name = 'fixed'
            on = 'turn_end:denied'
            cwd = '~'
            run = 'rm a.py'
            [[hook]]
            name = 'script'
            on = 'turn_end:denied'
            shell = 'cd "$AGY_WORKSPACE" && echo "found [$(ls -A)]" && rm -f a.py'"#
        ));
        let _daemon = has_daemon.then(|| world.start(&mut world.command(&["run"])));
        let shown = world.output(&["test", "turn_end:denied", "--file", "a.py"]);
        assert_has(
            &shown,
            &[
                "found []",
                "revert: would run in ~",
                "reset: would run in ~",
                "fixed: would run in ~",
                "--hook revert",
            ],
        );
        assert_eq!(read(&file), "by the user");
        world.output(&["test", "turn_end:denied", "--hook", "reset"]);
        assert!(!file.exists());
    }
}

#[test]
fn check_says_which_hooks_are_workspace_hooks() {
    let world = World::new();
    world.write("api/sub/file", "");
    for (keys, is_workspace_hook) in [
        ("workspace = '~/api'\nrun = 'true'", true),
        ("workspace = '~/api'\ncwd = '~/api/sub'\nrun = 'true'", true),
        ("cwd = '{workspace}/sub'\nrun = 'true'", true),
        ("files = '*.py'\ncwd = '~'\nrun = 'true'", true),
        ("run = 'true {files}'", true),
        ("shell = ': $AGY_FILES'", true),
        ("workspace = '~'\ncwd = '.'\nrun = 'true'", false),
        ("run = 'true {workspace}'", false),
        (
            "workspace = '~/api'\nfiles = '*.py'\nrun = 'agy-hookd notify'",
            false,
        ),
    ] {
        world.config(format!("[[hook]]\non = 'turn_end'\n{keys}"));
        let said = world.output(&["check"]);
        assert_eq!(
            said.contains("is a workspace hook"),
            is_workspace_hook,
            "{keys}"
        );
    }
}

#[test]
fn test_says_how_to_give_a_sample_a_file() {
    let world = World::new();
    world.config(REVERT);
    for more in [&[][..], &["--hook", "revert"]] {
        let shown = world.output(&[&["test", "turn_end:denied"], more].concat());
        assert_has(&shown, &["add --file FILE"]);
    }
    assert!(!world.output(&["test", "waiting"]).contains("--file"));
}

#[test]
fn a_formatter_is_not_stopped_while_it_has_emptied_a_file() {
    let world = World::new();
    let daemon = world.daemon(&format!(
        r#"[[hook]]
        name = 'format'
        on = 'turn_end'
        files = '*.py'
        shell = '''
        text=$(tr a-z A-Z < a.py)
        {{ echo >> ~/began; {UNTIL_GO}; echo "$text"; }} > a.py
        sleep 600 < a.py > other.txt'''"#
    ));
    let mut api = Checkout::open(&world, "c", "api");
    api.turn(&["a.py"], Ending::Reply);
    world.await_lines("began", 1);
    api.prompt();
    daemon.await_log_count("turn_start", 2);
    // The daemon answers this only after it has acted on that turn.
    await_status(&world, &["--format", "{running}"], "1");
    world.write("go", "");
    assert_eq!(outcomes_of(&world, "format", 1), ["skipped superseded"]);
    assert_eq!(api.read("a.py"), "BY AGY\n");
}
