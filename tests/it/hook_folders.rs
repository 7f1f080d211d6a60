//! Where a hook runs, and whose paths it is given.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::support::*;

const QUIET: &str = "[notifications]\nenabled = false\n";

/// Runs the hooks for one completed turn, and returns their outcomes.
fn end_turn(world: &World, fields: Value) -> Vec<String> {
    let line = format!("{}\n", event("turn_end:completed", fields));
    let ran = world.feed(&["run", "--events", "-"], line);
    assert_eq!(ran.code, 0, "{}", ran.err);
    world.outcomes("turn_end:completed")
}

fn shown(world: &World, name: &str) -> String {
    world.path(name).display().to_string()
}

#[test]
fn a_hook_runs_in_the_workspace_that_it_names_and_otherwise_beside_the_config() {
    let world = World::new();
    world.write("api/sub/file", "");
    world.config(format!(
        "{QUIET}[[hook]]\non = 'turn_end'\nworkspace = '~/api'\nshell = 'pwd > ~/named'
         [[hook]]\non = 'turn_end'\nworkspace = '~/api'\ncwd = '~/bin'\nshell = 'pwd > ~/given; false'
         [[hook]]\non = 'turn_end'\nshell = 'pwd > ~/any; echo no Makefile; exit 2'"
    ));
    let outcomes = end_turn(&world, json!({ "workspace": world.path("api/sub") }));
    for (file, folder) in [
        ("named", "api/sub"),
        ("given", "bin"),
        ("any", ".config/agy-hookd"),
    ] {
        assert_eq!(lines(world.path(file)), [shown(&world, folder)]);
    }
    assert_eq!(outcomes[1], "2-sh failed exit code 1");
    assert_eq!(outcomes[2], "3-sh failed exit code 2 (no Makefile)");
    let advice =
        r#"It runs in ~/.config/agy-hookd. To run it where agy works, add cwd = "{workspace}""#;
    assert_eq!(
        world
            .output(&["history", "--failed"])
            .matches(advice)
            .count(),
        1
    );
}

#[test]
fn a_script_beside_the_config_is_not_replaced_by_the_workspaces_own() {
    let world = World::new();
    world.write("api/file", "");
    let hook =
        |script| format!("[[hook]]\non = 'turn_end'\nworkspace = '~/api'\nrun = './{script}'\n");
    world.config(format!("{QUIET}{}{}", hook("both"), hook("project")));
    for script in [".config/agy-hookd/both", "api/both", "api/project"] {
        world.executable(
            script,
            &format!("#!/bin/sh\necho {script} in ${{PWD##*/}} >> ~/ran"),
        );
    }
    end_turn(&world, json!({ "workspace": world.path("api") }));
    let mut ran = lines(world.path("ran"));
    ran.sort();
    assert_eq!(ran, [".config/agy-hookd/both in api", "api/project in api"]);
}

#[test]
#[ignore = "needs git"]
fn git_finds_no_repository_above_the_configs_folder() {
    let hooks = "[[hook]]\non = 'turn_end'\nshell = 'git add -A'
        [[hook]]\non = 'turn_end'\ncwd = '{workspace}'\nshell = 'git rev-parse --show-toplevel > ~/found'";
    // The folder itself, and two ways in which a manager of dotfiles links it.
    for (link, folder, repository) in [
        (None, ".config/agy-hookd", "."),
        (
            Some((".config/agy-hookd", "dotfiles/agy-hookd")),
            "dotfiles/agy-hookd",
            "dotfiles",
        ),
        (
            Some((".config", "dot:files/config")),
            "dot:files/config/agy-hookd",
            "dot:files",
        ),
    ] {
        let mut world = World::new();
        world.write(&format!("{folder}/config.toml"), format!("{QUIET}{hooks}"));
        world.write("api/src/file", "");
        if let Some((link, target)) = link {
            fs::create_dir_all(world.path(link).parent().unwrap()).unwrap();
            symlink(world.path(target), world.path(link)).unwrap();
        }
        for folder in [".", repository, "api"] {
            let made = world
                .program("git")
                .args(["init", "-q", folder])
                .output()
                .unwrap();
            assert!(made.status.success(), "{made:?}");
        }
        if link.is_none() {
            world.env.push(("GIT_DIR".into(), shown(&world, ".git")));
        }
        let outcomes = end_turn(&world, json!({ "workspace": world.path("api/src") }));
        assert_has(&outcomes[0], &["failed", "not a git repository"]);
        assert!(!world.path(repository).join(".git/index").exists());
        assert_eq!(lines(world.path("found")), [shown(&world, "api")]);
    }
}

#[test]
fn a_workspace_hook_takes_another_machines_only_by_host() {
    let world = World::new();
    world.write("api/a.rs", "");
    let only_here = [
        "cwd = '{workspace}'\nrun = 'true'",
        "cwd = '~/{project}'\nrun = 'true'",
        "workspace = '~/api'\nrun = 'true'",
        "run = 'true {files}'",
        "files = '*.rs'\nrun = 'true'",
        "run = ['sh', '-c', ': $AGY_FILES']",
    ];
    let everywhere = [
        "run = 'true {project} {host} {workspace} --log={transcript}'",
        "shell = ': $AGY_PROJECT $AGY_WORKSPACES_OF_MINE'",
        "workspace = '~/api'\ncwd = '~'\nrun = 'true'",
        "host = '*'\ncwd = '{workspace}'\nrun = 'true'",
    ];
    let mut config = QUIET.to_owned();
    for keys in only_here.iter().chain(&everywhere) {
        config += &format!("[[hook]]\non = 'turn_end'\n{keys}\n");
    }
    world.config(config);
    let workspace = world.path("api");
    for (host, is_here) in [(hostname(), true), ("a-box".into(), false)] {
        let fields =
            json!({ "host": host, "workspace": workspace, "files": [workspace.join("a.rs")] });
        let outcomes = end_turn(&world, fields);
        assert_eq!(outcomes.len(), only_here.len() + everywhere.len());
        for outcome in outcomes {
            let (place, _) = outcome.split_once('-').unwrap();
            let is_skipped = !is_here && place.parse::<usize>().unwrap() <= only_here.len();
            let expected = if is_skipped { " skipped host" } else { " ok" };
            assert!(outcome.ends_with(expected), "{outcome} for {host}");
        }
    }
    assert_has(
        &world.output(&["history"]),
        &[r#"a folder of this machine (to take this one, set host = "a-box"), got a-box"#],
    );
}

#[test]
fn a_turn_on_a_remote_does_not_run_a_hook_in_the_local_checkout() {
    let world = World::new();
    world.write("api/file", "");
    // Not even a remote that has this machine's name is taken for it.
    let mut daemon = world.daemon(&format!(
        "{QUIET}[[hook]]\nname = 'here'\non = 'turn_end'\ncwd = '{{workspace}}'\nrun = 'touch wrong'
         [[remote]]\nname = '{}'\nrun = 'agy-hookd --data-dir {}'{RECORDER}",
        hostname(),
        shown(&world, "far"),
    ));
    let mut c = Script::new("c");
    c.workspace_uris = json!([format!("file://{}", shown(&world, "api"))]).to_string();
    let mut agy = world.agy_in("far");
    agy.does(c.open());
    until_true("the link", || {
        world.output(&["status", "--format", "{open}"]) == "1\n"
    });
    agy.does(c.prompt());
    while name(&daemon.next()) != "turn_start" {}
    agy.does(c.end(Ending::Reply));
    daemon.expect("turn_end:completed");
    assert_eq!(
        world.outcomes("turn_end:completed"),
        ["here skipped host", "recorder ok"]
    );
    assert!(!world.path("api/wrong").exists());
    assert_has(
        &world.output(&["check"]),
        &["takes only this machine's events"],
    );
}

#[test]
fn any_of_several_workspaces_passes_and_the_hook_gets_that_one() {
    let mut stage = Stage::daemon(
        "[[hook]]\non = 'turn_end'\nworkspace = '~/api'\nshell = 'echo $PWD $AGY_WORKSPACE $AGY_PROJECT > ~/direct'
         [[hook]]\non = 'turn_end'\nworkspace = '~/link'\nshell = 'echo $AGY_PROJECT > ~/linked'\n",
    );
    let folders = ["web", "api"].map(|name| shown(&stage.world, name));
    folders
        .iter()
        .for_each(|folder| fs::create_dir(folder).unwrap());
    symlink(&folders[1], stage.world.path("link")).unwrap();
    stage.c.workspace_uris =
        json!(folders.each_ref().map(|folder| format!("file://{folder}"))).to_string();
    let end = stage.act(|c| c.turn(Ending::Esc), "turn_start turn_end:interrupted");
    assert_eq!(end["project"], "web");
    assert_eq!(
        stage.world.await_lines("direct", 1),
        [format!("{0} {0} api", folders[1])]
    );
    assert_eq!(stage.world.await_lines("linked", 1), ["api"]);
}

#[test]
fn the_old_hooks_still_run_when_the_configs_folder_is_moved_away() {
    let mut world = World::new();
    fs::create_dir(world.path("tmp")).unwrap();
    world.env.push(("TMPDIR".into(), shown(&world, "tmp")));
    let mut daemon = world.relay(&format!(
        "{QUIET}[[hook]]\non = 'turn_end'\nshell = 'echo \"$PWD [$(ls -A)]\" > ~/place'"
    ));
    fs::rename(world.path(".config/agy-hookd"), world.path("moved")).unwrap();
    daemon.await_log("no such file");
    daemon.send(&event("turn_end:completed", json!({})));
    daemon.stop();
    // It runs in an empty folder of its own, where a relative path can harm nothing.
    assert_has(
        &read(world.path("place")),
        &[&shown(&world, "tmp/agy-hookd-"), " []\n"],
    );
    assert_eq!(fs::read_dir(world.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_folder_named_after_a_title_or_a_command_is_not_logged() {
    let world = World::new();
    let mut daemon = world.relay(&format!(
        "{QUIET}[[hook]]\non = 'turn_end'\ncwd = '~/notes/{{title}}'\nrun = 'true'
         [[hook]]\non = 'turn_end'\ncwd = '~/{{detail}}'\nrun = './absent'"
    ));
    world.write("SECRET detail/file", "");
    daemon.send(&event(
        "turn_end:error",
        json!({ "title": "SECRET title", "detail": "SECRET detail" }),
    ));
    daemon.stop();
    assert_has(
        &daemon.log(),
        &[
            "~/notes/{title} is not a folder",
            "~/{detail}/absent is not found",
        ],
    );
    assert!(!daemon.log().contains("SECRET"), "{}", daemon.log());
}

/// To it alone, `~/dead` is a file system whose server never answers.
fn relay_with_dead_mount(world: &World) -> Running {
    let script = "exec 9<>/dev/fuse
        mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 dead ~/dead &&
        exec agy-hookd run --events -";
    let mut command = world.program("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]);
    world.start(command.stdin(Stdio::piped()))
}

#[test]
#[ignore = "needs user namespaces and /dev/fuse"]
fn a_run_that_a_kill_catches_before_its_command_starts_is_still_owed() {
    let world = World::new();
    fs::create_dir_all(world.path("dead/app")).unwrap();
    world.config(format!(
        "{QUIET}[[hook]]\non = 'turn_end'\ncwd = '~/dead/app'\nshell = 'echo held up >> ~/ran'
         [[hook]]\non = 'turn_end'\nshell = 'echo running >> ~/ran; while [ -e ~ ]; do sleep 0.1; done'"
    ));
    let mut daemon = relay_with_dead_mount(&world);
    daemon.send(&event("turn_end:completed", json!({})));
    world.await_lines("ran", 1);
    daemon.signal(Signal::SIGKILL);
    daemon.wait();

    for _ in 0..2 {
        world.output(&["run", "--events", "-"]);
        assert_eq!(lines(world.path("ran")), ["running", "held up"]);
    }
}

#[test]
#[ignore = "needs user namespaces and /dev/fuse"]
fn a_folder_on_a_dead_mount_stops_only_its_own_run() {
    let world = World::new();
    fs::create_dir(world.path("dead")).unwrap();
    world.config(format!(
        "{QUIET}[[hook]]\non = 'turn_end'\ncwd = '~/dead/app'\ntimeout = '100ms'\nrun = 'true'
         [[hook]]\non = 'turn_start'\nshell = 'echo >> ~/ran'"
    ));
    let mut daemon = relay_with_dead_mount(&world);
    daemon.send(&event("turn_end:completed", json!({})));
    daemon.send(&event("turn_start", json!({})));
    world.await_lines("ran", 1);
    daemon.await_log("a mount that does not answer");
    until_true("no half-started child", || {
        daemon
            .tasks()
            .iter()
            .all(|task| read(task.join("children")).is_empty())
    });
    daemon.stop();
}
