//! Another machine's path never names a file of this one.

use super::*;

#[test]
fn a_deny_on_a_remote_does_not_reach_the_local_checkout_through_a_script() {
    let world = World::new();
    world.executable(
        "bin/after-deny",
        "#!/bin/sh\ncd \"$AGY_WORKSPACE\" && rm a.py",
    );
    let command = r#"cd \"$(sed 's/.*\"cwd\":\"\\([^\"]*\\).*/\\1/')\" && rm a.py"#;
    world.write(
        ".gemini/config/hooks.json",
        format!(r#"{{"imported": {{"Stop": [{{"command": "{command}"}}]}}}}"#),
    );
    let daemon = world.daemon(&format!(
        "{}[[hook]]\nname = 'script'\non = 'turn_end:denied'\nrun = 'after-deny'
         [[remote]]\nname = 'box'\nrun = 'agy-hookd --data-dir {}'",
        world.output(&["import"]),
        world.path("far").display(),
    ));
    let mut far = Checkout::open_with(world.agy_in("far"), "c", world.path("api"));
    await_status(&world, &["--format", "{open}"], "1");
    far.prompt();
    daemon.await_log("turn_start");
    far.edit("a.py", "local work");
    far.end(DENY);
    assert_has(&outcomes_of(&world, "script", 1)[0], &["failed", "box:/"]);
    assert_eq!(outcomes_of(&world, "imported", 1), ["skipped host"]);
    assert_eq!(far.read("a.py"), "local work");

    let mut near = Checkout::open(&world, "near", "api");
    near.turn(&[], DENY);
    until_true("the local deny's hooks", || {
        !near.path.join("a.py").exists()
    });
    assert_ne!(outcomes_of(&world, "imported", 2)[1], "skipped host");
}

#[test]
fn a_remotes_paths_carry_its_name_unless_the_hook_has_named_it() {
    let world = World::new();
    let hook = |name: &str, keys: &str| {
        format!(
            "[[hook]]\nname = '{name}'\non = 'turn_end'\ntool_input = true\n{keys}
             shell = 'cat > ~/{name}; env > ~/{name}.env'\n"
        )
    };
    let hooks = [
        hook("any", ""),
        hook("agy", "payload = 'agy'"),
        hook("named", "host = 'box'"),
        hook("files", "host = 'box'\nfiles = '*.py'"),
        hook("local", "host = 'localhost'"),
        hook("workspace", "files = '*.py'"),
    ];
    world.config(format!("{QUIET}{}", hooks.concat()));
    let fields = json!({
        "host": "box", "workspace": "/far/api", "files": ["/far/api/a.py", "/far/api/../b.py"],
        "data_dir": "/far/data", "transcript": "/far/data/t", "tool": "write_to_file",
        "detail": "/far/api/c.py", "tool_input": { "TargetFile": "/far/api/c.py", "CodeContent": "// text" },
    });
    world.feed(
        &["run", "--events", "-"],
        format!("{}\n", event("turn_end:denied", fields)),
    );
    assert_eq!(
        world
            .outcomes("turn_end:denied")
            .iter()
            .filter(|it| it.ends_with("skipped host"))
            .count(),
        2
    );
    for name in ["any", "any.env", "agy", "agy.env"] {
        let text = read(world.path(name));
        assert_has(&text, &["box:/far/api", "box:/far/data/t"]);
        assert!(!text.replace("box:/far", "").contains("/far"), "{text}");
    }
    assert_has(
        &read(world.path("any")),
        &[r#""project":"api""#, r#""// text""#],
    );
    assert!(!read(world.path("named")).contains("box:"));
    assert_has(
        &read(world.path("files")),
        &[r#""files":["/far/api/a.py"]"#],
    );
    let folder = format!("PWD={}\n", world.path(".config/agy-hookd").display());
    assert_has(&read(world.path("files.env")), &[&folder]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_containers_path_is_foreign_unless_it_is_the_same_folder_here() {
    let world = World::new();
    for folder in ["api", "web", "elsewhere"] {
        fs::create_dir(world.path(folder)).unwrap();
    }
    let _daemon = world.daemon(
        "[[hook]]\nname = 'tests'\non = 'turn_end'\ncwd = '{workspace}'\nrun = 'true'
         [[hook]]\non = 'turn_end'\nhost = 'localhost'\nshell = 'echo $AGY_WORKSPACE >> ~/local'
         [[hook]]\non = 'turn_end'\nhost = 'container'\nshell = 'echo $AGY_WORKSPACE >> ~/named'",
    );
    for (nth, folder) in ["web", "api"].into_iter().enumerate() {
        let script =
            format!("mount --bind ~/elsewhere ~/api && cd ~/{folder} && exec agy-hookd \"$@\"");
        let mut container = world.program("unshare");
        container.args(["--map-root-user", "--mount", "sh", "-c", &script, "-"]);
        let agy = Agy::start(container, &world.data).unwrap();
        let mut checkout = Checkout::open_with(agy, folder, world.path(folder));
        checkout.turn(&[], Ending::Reply);
        world.await_lines("local", nth + 1);
    }
    assert_eq!(outcomes_of(&world, "tests", 2), ["ok", "skipped host"]);
    let [web, api] = ["web", "api"].map(|name| world.path(name).display().to_string());
    assert_eq!(
        lines(world.path("local")),
        [web, format!("container:{api}")]
    );
    assert_eq!(world.await_lines("named", 1), [api]);
}
