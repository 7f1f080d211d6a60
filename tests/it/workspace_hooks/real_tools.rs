//! ruff, make and git, from a config with no key beyond the necessary.

use jiff::{SignedDuration, Timestamp};

use super::*;

const CONFIG: &str = r#"
[[hook]]
on = "turn_end"
files = "*.py"
run = "ruff format --force-exclude -- {files}"

[[hook]]
on = "turn_end:completed"
workspace = "~/code/api*"
run = "make test"
"#;
const UNFORMATTED: &str = "x=[1,\n  2]\n";
const FORMATTED: &str = "x = [1, 2]\n";

/// `~/code/api`, and its worktree `~/code/api-feat`. The tests fail on a file that is not formatted.
fn two_worktrees(world: &World) -> [Checkout; 2] {
    world.write("code/api/ruff.toml", "exclude = ['generated']\n");
    world.write(
        "code/api/Makefile",
        "test:\n\t@echo $(notdir $(CURDIR)) >> ~/tested\n\t@ruff format --check -q\n\t@python3 -B -m unittest -q\n",
    );
    world.write("code/api/test_api.py", test_that_expects(2));
    world.write("code/api/api.py", FORMATTED);
    let script = "cd code/api && git init -q -b main && git add -A &&
        git -c user.name=test -c user.email=test@example.org commit -qm start &&
        git worktree add -q -b feat ../api-feat";
    assert!(
        world
            .program("sh")
            .args(["-c", script])
            .status()
            .unwrap()
            .success()
    );
    ["api", "api-feat"].map(|name| Checkout::open(world, name, &format!("code/{name}")))
}

fn test_that_expects(length: usize) -> String {
    format!(
        "import unittest\n\nimport api\n\n\nclass Api(unittest.TestCase):
    def test_length(self):
        self.assertEqual(len(api.x), {length})\n"
    )
}

#[test]
#[ignore = "needs ruff, make, python3 and git"]
fn quick_turns_in_two_worktrees_are_formatted_and_then_tested_once() {
    let world = World::new();
    let _daemon = world.daemon(CONFIG);
    let mut both = two_worktrees(&world);
    both.iter_mut().for_each(Checkout::prompt);
    for nth in 0..5 {
        for checkout in &mut both {
            checkout.edit(&format!("module{nth}.py"), UNFORMATTED);
            checkout.end_with_queued_prompt(Ending::Reply);
        }
    }
    both[1].edit("test_api.py", &test_that_expects(3));
    for checkout in &mut both {
        checkout.edit("generated/schema.py", UNFORMATTED);
        checkout.end(Ending::Reply);
    }

    let mut outcomes = outcomes_of(&world, "2-make", 12);
    outcomes.retain(|it| it != "skipped superseded");
    outcomes.sort();
    assert_eq!(outcomes[1..], ["ok"]);
    assert_has(&outcomes[0], &["failed", "AssertionError: 2 != 3"]);
    assert_eq!(lines(world.path("tested")).len(), 2);
    for checkout in &both {
        for nth in 0..5 {
            assert_eq!(checkout.read(&format!("module{nth}.py")), FORMATTED);
        }
        assert_eq!(checkout.read("generated/schema.py"), UNFORMATTED);
    }
    assert_has(
        &world.output(&["status"]),
        &["2-make failed in api-feat (feat)", "api (main)"],
    );

    both[1].prompt();
    both[1].edit("api.py", "x=[1,2,3]\n");
    both[1].end(Ending::Reply);
    await_status(&world, &["--format", "{failed}"], "0");
}

#[test]
#[ignore = "needs ruff"]
fn ruffs_fix_and_its_format_both_hold() {
    let world = World::new();
    let _daemon = world.daemon(
        "[[hook]]\non = 'turn_end'\nfiles = '*.py'\nrun = 'ruff check --select F401 --fix -- {files}'
         [[hook]]\nname = 'format'\non = 'turn_end'\nfiles = '*.py'\nrun = 'ruff format -- {files}'",
    );
    let mut api = Checkout::open(&world, "c", "api");
    for nth in 1..=10 {
        api.prompt();
        api.edit("a.py", &format!("import os\n{UNFORMATTED}"));
        api.end(Ending::Reply);
        assert_eq!(outcomes_of(&world, "format", nth), vec!["ok"; nth]);
        assert_eq!(api.read("a.py"), FORMATTED);
    }
}

/// With `--nocapture` it prints how long that took.
#[test]
#[ignore = "needs ruff, make, python3 and git"]
fn a_turn_of_5000_files_is_formatted_and_then_tested() {
    let world = World::new();
    let daemon = world.daemon(CONFIG);
    let [mut api, _] = two_worktrees(&world);
    let names = Vec::from_iter((0..5000).map(|nth| format!("package{}/module{nth}.py", nth % 50)));
    api.prompt();
    daemon.await_log("turn_start");
    let mut edits = Vec::new();
    for name in &names {
        let file = world.write(&format!("code/api/{name}"), UNFORMATTED);
        edits.extend(api.c.edit(file.to_str().unwrap()));
    }
    let (_, steps) = row_and_store(edits);
    api.agy.does([api.c.in_one_commit(steps)]);
    api.end(Ending::Reply);
    let ended = Instant::now();
    world.await_lines("tested", 1);
    println!("the tests began {:?} after the turn's end", ended.elapsed());
    assert_eq!(outcomes_of(&world, "2-make", 1), ["ok"]);
    println!("{}", world.output(&["history", "-n", "1"]));
    assert!(names.iter().all(|name| api.read(name) == FORMATTED));
}

#[test]
#[ignore = "needs git"]
fn git_restore_undoes_a_denied_turn_and_never_the_users_own_edits() {
    let config = "[[hook]]\non = 'turn_end:denied'\nrun = 'git restore -- {files}'";
    let world = World::new();
    let mut daemon = world.daemon(config);
    let [mut api, feat] = two_worktrees(&world);
    world.write("code/api-feat/api.py", "by the user");
    api.turn(&["api.py"], DENY);
    assert_eq!(outcomes_of(&world, "1-git", 1), ["ok"]);
    assert_eq!(api.read("api.py"), FORMATTED);
    assert_eq!(feat.read("api.py"), "by the user");
    daemon.stop();

    api.c.clock = Some(Timestamp::now() - SignedDuration::from_hours(2));
    api.turn(&["api.py"], DENY);
    world.write("code/api/api.py", "by the user");
    let _daemon = world.daemon(config);
    assert_eq!(outcomes_of(&world, "1-git", 2), ["ok", "skipped late"]);
    assert_eq!(api.read("api.py"), "by the user");

    let mut sample = world.command(&["test", "turn_end:denied", "--file", "api.py"]);
    let shown = sample.current_dir(&api.path).output().unwrap().stdout;
    assert_has(&String::from_utf8_lossy(&shown), &["1-git: would run"]);
    assert_eq!(api.read("api.py"), "by the user");
}

#[test]
#[ignore = "needs ruff"]
fn ruff_leaves_no_file_empty_when_a_prompt_stops_it() {
    let world = World::new();
    let daemon = world.daemon(CONFIG);
    let mut api = Checkout::open(&world, "c", "web");
    let names = Vec::from_iter((0..2000).map(|nth| format!("module{nth}.py")));
    let text = UNFORMATTED.repeat(30);
    api.prompt();
    daemon.await_log("turn_start");
    let mut edits = Vec::new();
    for name in &names {
        let file = world.write(&format!("web/{name}"), &text);
        edits.extend(api.c.edit(file.to_str().unwrap()));
    }
    let (_, steps) = row_and_store(edits);
    api.agy.does([api.c.in_one_commit(steps)]);
    for nth in 1..=5 {
        for name in &names {
            fs::write(api.path.join(name), &text).unwrap();
        }
        api.edit("last.py", UNFORMATTED);
        api.end(Ending::Reply);
        until_true("ruff's first write", || {
            names.iter().step_by(50).any(|name| api.read(name) != text)
        });
        api.prompt();
        let outcomes = outcomes_of(&world, "1-ruff", nth);
        let emptied = names.iter().find(|name| api.read(name).is_empty());
        assert_eq!(emptied, None);
        // A machine on which ruff finishes first has no files left for another round.
        if outcomes[nth - 1] == "ok" {
            break;
        }
        println!("ruff was stopped");
    }
}
