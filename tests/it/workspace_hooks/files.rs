//! Which files a hook gets.

use std::os::unix::fs::symlink;

use super::*;

/// What a hook with these keys gets of the files that a turn in `workspace` has named. All paths
/// start at the home folder.
#[track_caller]
fn given(world: &World, keys: &str, workspace: &str, named: &[&str]) -> Vec<String> {
    world.config(format!(
        "{QUIET}[[hook]]\non = 'turn_end'\n{keys}
         run = ['sh', '-c', 'pwd -P > ~/folder; printf \"%s\\n\" \"$@\" > ~/given', '-', '{{files}}']"
    ));
    world.write("given", "");
    let files = Vec::from_iter(named.iter().map(|name| world.path(name)));
    let fields = json!({ "workspace": world.path(workspace), "files": files });
    let ran = world.feed(
        &["run", "--events", "-"],
        format!("{}\n", event("turn_end:completed", fields)),
    );
    assert_eq!(ran.code, 0, "{}", ran.err);
    let home = format!("{}/", world.home.display());
    Vec::from_iter(
        lines(world.path("given"))
            .iter()
            .map(|path| path.replace(&home, "")),
    )
}

#[test]
fn a_hook_runs_in_the_workspace_and_gets_the_real_files_inside_it_once() {
    let world = World::new();
    for file in ["app/a.py", "app/src/linked.py", "other/b.py", "notes/c.py"] {
        world.write(file, "");
    }
    for (link, target) in [
        ("app/alias.py", "app/a.py"),
        ("app/outside.py", "other/b.py"),
        ("app/broken.py", "nowhere"),
        ("shortcut", "app"),
        ("my-notes", "notes"),
    ] {
        symlink(world.path(target), world.path(link)).unwrap();
    }
    let named = [
        "app/alias.py",
        "app/a.py",
        "app/src/../a.py",
        "app/deleted.py",
        "app/broken.py",
        "app/../other/b.py",
        "app/outside.py",
        "shortcut/src/linked.py",
        "my-notes/c.py",
    ];
    for workspace in ["app", "shortcut"] {
        for keys in ["", "files = '*.py'"] {
            assert_eq!(
                given(&world, keys, workspace, &named),
                ["app/a.py", "app/src/linked.py"]
            );
            assert_eq!(
                lines(world.path("folder")),
                [world.path("app").to_str().unwrap()]
            );
        }
    }
    assert_eq!(
        given(&world, "files = 'src/'", "app", &named),
        ["app/src/linked.py"]
    );
    let absolute = "files = ['~/other/*.py', '~/my-notes']";
    assert_eq!(
        given(&world, absolute, "app", &named),
        ["other/b.py", "notes/c.py"]
    );
    assert_eq!(given(&world, "", "app", &["app/deleted.py"]), [""; 0]);
    assert_eq!(world.outcomes("turn_end:completed"), ["1-sh skipped files"]);
}

#[test]
fn a_glob_may_have_braces_and_may_leave_files_out() {
    let world = World::new();
    let named = [
        "app/a.ts",
        "app/src/b.tsx",
        "app/c.js",
        "app/src/d.min.js",
        "app/src/vendor/e.js",
    ];
    for file in named {
        world.write(file, "");
    }
    for (globs, expected) in [
        ("'*.{ts,tsx}'", &named[..2]),
        ("['*.js', '!*.min.js', '!vendor']", &named[2..3]),
        ("['!src/vendor/', '!*.min.js']", &named[..3]),
        ("'{src,lib}/**/*.js'", &named[3..]),
    ] {
        assert_eq!(
            given(&world, &format!("files = {globs}"), "app", &named),
            expected,
            "{globs}"
        );
    }
    world.config("[[hook]]\non = 'turn_end'\nfiles = '*.{ts,tsx'\nrun = 'true'");
    assert_has(
        &world.run(&["check"]).err,
        &["config.toml:3", "`files` is not a glob", "missing '}'"],
    );
}

#[test]
fn a_hook_whose_files_an_earlier_hook_has_deleted_is_skipped() {
    let world = World::new();
    let _daemon = world.daemon(
        "[[hook]]\non = 'turn_end'\nrun = 'rm -- {files}'
         [[hook]]\nname = 'format'\non = 'turn_end'\nrun = 'touch everything {files}'",
    );
    let mut api = Checkout::open(&world, "c", "api");
    api.turn(&["a.py"], Ending::Reply);
    assert_eq!(outcomes_of(&world, "format", 1), ["skipped files"]);
}
