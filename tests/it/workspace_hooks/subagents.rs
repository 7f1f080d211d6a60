//! A subagent's work belongs to its parent's turn.

use super::*;

/// Starts a subagent that has edited this file, and has not ended.
fn start_subagent(parent: &mut Checkout, id: &str, parent_id: &str, file: &str) -> Script {
    let mut subagent = Script::new(id);
    subagent.parent = parent_id.to_owned();
    subagent.workspace_uris = parent.c.workspace_uris.clone();
    let file = parent.path.join(file);
    fs::write(&file, "by a subagent").unwrap();
    parent
        .agy
        .does([subagent.prompt(), subagent.edit(file.to_str().unwrap())].concat());
    subagent
}

fn start_wait(world: &World, arguments: &[&str]) -> Running {
    world.start(
        world
            .command(&["wait"])
            .args(arguments)
            .env("RUST_LOG", "info"),
    )
}

#[test]
fn a_turn_has_the_files_of_its_subagents_and_a_deny_none_from_an_earlier_turn() {
    let world = World::new();
    let daemon = world.daemon(
        "[[hook]]\non = 'turn_end'\nshell = 'echo $AGY_REASON $(basename -a $AGY_FILES | sort) >> ~/listed'",
    );
    let mut api = Checkout::open(&world, "c", "api");
    api.prompt();
    daemon.await_log("turn_start");
    let mut child = start_subagent(&mut api, "child", "c", "child.py");
    let mut grandchild = start_subagent(&mut api, "grandchild", "child", "grandchild.py");
    daemon.await_log_count("turn_start", 3);
    // One read finds all three ends.
    daemon.frozen(|| {
        api.agy
            .does([grandchild.end(Ending::Reply), child.end(Ending::Reply)].concat());
        api.end(Ending::Reply);
    });
    assert_eq!(
        world.await_lines("listed", 1),
        ["completed child.py grandchild.py"]
    );
    outcomes_of(&world, "1-sh", 3);

    api.prompt();
    let mut slow = start_subagent(&mut api, "slow", "c", "slow.py");
    daemon.await_log_count("turn_start", 5);
    api.end_with_queued_prompt(Ending::Reply);
    daemon.await_log_count("turn_start", 6);
    api.agy.does(slow.end(Ending::Reply));
    api.edit("own.py", "");
    api.end(DENY);
    assert_eq!(world.await_lines("listed", 2)[1], "denied own.py");
    // A turn that began before that run had ended would stop it.
    outcomes_of(&world, "1-sh", 6);
    api.turn(&[], Ending::Reply);
    assert_eq!(world.await_lines("listed", 3)[2], "completed slow.py");
}

#[test]
fn wait_goes_on_while_a_subagent_runs() {
    for wakes in [true, false] {
        let world = World::new();
        let mut watch = world.watch();
        let mut api = Checkout::open(&world, "c", "api");
        api.prompt();
        let mut subagent = start_subagent(&mut api, "sub", "c", "a.py");
        let mut wait = start_wait(&world, &[]);
        api.end(Ending::Reply);
        while name(&watch.next()) != "turn_end:completed" {}
        api.agy.does(subagent.ask_permission("ls"));
        watch.expect("waiting:permission");
        assert!(wait.child.try_wait().unwrap().is_none());
        api.agy.does(subagent.end(Ending::Reply));
        if wakes {
            api.agy
                .does([api.c.wake(), api.c.end(Ending::Error)].concat());
        }
        assert_eq!(wait.wait().code(), Some(if wakes { 5 } else { 0 }));
    }
}

#[test]
fn wait_does_not_end_on_a_turn_in_a_checkout_inside_its_own() {
    let world = World::new();
    world.write("code/api/.git/HEAD", "");
    world.write("code/api/.worktrees/feat/.git", "");
    let mut feat = Checkout::open(&world, "feat", "code/api/.worktrees/feat");
    let mut api = Checkout::open(&world, "api", "code/api/src");
    let [mut in_api, mut above] =
        ["code/api", "code"].map(|folder| start_wait(&world, &["--workspace", folder]));
    feat.turn(&[], Ending::Reply);
    assert_eq!(above.wait().code(), Some(0));
    api.turn(&[], DENY);
    assert_eq!(in_api.wait().code(), Some(3));
}

#[test]
fn an_unseen_end_calls_nobody_while_a_subagent_runs() {
    let world = World::new();
    let mut daemon = world.relay(&format!(
        "{QUIET}[[hook]]\non = 'turn_end'\nafter = '10ms'\nunless_seen = true\nshell = 'echo $AGY_CONVERSATION_ID >> ~/called'"
    ));
    let subagent = json!({ "conversation_id": "sub", "parent_id": "c" });
    daemon.send(&event("turn_start", subagent.clone()));
    daemon.send(&event("turn_end:completed", json!({})));
    for (nth, id) in ["other", "another"].into_iter().enumerate() {
        daemon.send(&event(
            "turn_end:completed",
            json!({ "conversation_id": id }),
        ));
        assert_eq!(world.await_lines("called", nth + 1)[nth], id);
    }
    daemon.send(&event("turn_end:completed", subagent));
    assert_eq!(world.await_lines("called", 3)[2], "c");
}

#[test]
fn the_formatter_and_the_tests_wait_while_a_subagent_still_writes() {
    for then in ["wakes its parent", "ends", "exits with agy"] {
        let world = World::new();
        let daemon = world.daemon(
            "[[hook]]\non = 'turn_end'\nfiles = '*.py'\nshell = 'echo formatted >> ~/ran'
             [[hook]]\nname = 'tests'\non = 'turn_end:completed'\nworkspace = '~/api'\nshell = 'cat b.py >> ~/ran'",
        );
        let mut web = Checkout::open(&world, "web", "web");
        let mut api = Checkout::open(&world, "c", "api");
        api.prompt();
        api.edit("a.py", "");
        let mut subagent = start_subagent(&mut api, "sub", "c", "b.py");
        daemon.await_log_count("turn_start", 2);
        api.end(Ending::Reply);
        // Once this later turn has had its run, the first one's would have started.
        web.turn(&["c.py"], Ending::Reply);
        assert_eq!(world.await_lines("ran", 1), ["formatted"]);

        world.write("api/b.py", "finished\n");
        let end = subagent.end(Ending::Reply);
        match then {
            "wakes its parent" => api
                .agy
                .does([api.c.wake(), end, api.c.end(Ending::Reply)].concat()),
            "ends" => api.agy.does(end),
            _ => api.agy.exit().unwrap(),
        }
        assert_eq!(world.await_lines("ran", 3)[1..], ["formatted", "finished"]);
    }
}
