//! Data directories other than the usual one: those of the other Antigravity programs, and shared ones.

use std::os::unix::fs::symlink;

use crate::support::*;

fn conversation_of(program: &str) -> Script {
    let mut c = Script::new(&format!("of-{program}"));
    c.app_data_dir = program.to_owned();
    c
}

#[test]
fn a_folders_own_rows_count_and_mirrored_ones_do_not() {
    let cases = [
        (".gemini/antigravity", "antigravity", "antigravity-cli"),
        (
            ".gemini/antigravity-cli",
            "antigravity-cli",
            "antigravity-ide",
        ),
        ("link", "antigravity-ide", "antigravity"),
        ("mounted", "antigravity", "antigravity-ide"),
    ];
    for (folder, own, other) in cases {
        let world = World::new();
        world.write("antigravity-ide/installed", "");
        symlink("antigravity-ide", world.path("link")).unwrap();
        let mut watch = world.start(&mut world.command(&["watch", "--json", "--data-dir", folder]));
        let mut agy = world.agy_in(folder);
        agy.does([conversation_of(other).running()]);

        let mut c = conversation_of(own);
        agy.does(c.open());
        assert_eq!(watch.expect("conversation_open")["conversation_id"], c.id);
        agy.does(c.prompt());
        assert_eq!(watch.expect("turn_start")["conversation_id"], c.id);
        agy.does(c.end(Ending::Reply));
        watch.expect("turn_end:completed");
    }
}

#[test]
fn doctor_names_the_folders_beside_ours_and_the_line_that_adds_them() {
    let world = World::new();
    world.agy().does(Script::new("c").turn(Ending::Reply));
    assert!(!world.run(&["doctor"]).out.contains("data_dir = "));

    world
        .agy_in(".gemini/antigravity")
        .does(conversation_of("antigravity").turn(Ending::Reply));
    world.write(".gemini/antigravity-ide/no-conversations", "");
    let said = world.run(&["doctor"]).out;
    let line = r#"data_dir = ["~/.gemini/antigravity-cli", "~/.gemini/antigravity"]"#;
    assert_has(&said, &["the desktop app", line]);
    assert!(!said.contains("antigravity-ide"), "{said}");

    world.config(line);
    let said = world.run(&["doctor"]).out;
    assert_has(&said, &["~/.gemini/antigravity\n"]);
    assert!(!said.contains("data_dir = "), "{said}");

    world
        .agy_in(".gemini/work")
        .does(Script::new("c").turn(Ending::Reply));
    assert_has(
        &world.run(&["doctor"]).out,
        &["not watched: ~/.gemini/work."],
    );
}

#[test]
fn doctor_counts_the_turns_and_dialogs_of_the_latest_twenty_conversations() {
    let world = World::new();
    let mut agy = world.agy();
    agy.does(Script::new("too-old").turn(Ending::Limit));
    agy.does([Write::CloseDatabases]);
    let too_old = std::fs::File::open(world.data.join("conversations/too-old.db")).unwrap();
    too_old.set_modified(std::time::UNIX_EPOCH).unwrap();
    let mut all = Vec::from_iter((0..20).map(|nth| Script::new(&format!("c{nth}"))));
    for c in &mut all {
        agy.does(c.turn(Ending::Reply));
    }
    let c = &mut all[0];
    agy.does([c.turn(DENY), c.turn(Ending::Error), c.prompt()].concat());
    let said = world.run(&["doctor"]).out;
    assert_has(
        &said,
        &[
            "ok    turns      22 turns in them: 20 completed, 1 denied, 1 error\n",
            "ok    dialogs    1 dialog in them: 1 denied\n",
        ],
    );
    assert!(
        !said.contains("rm -rf") && !said.contains("overloaded"),
        "{said}"
    );

    // An agy with a new code for its normal end, and one that no longer records its executions.
    for change in [
        "UPDATE executor_metadata SET data = x'084d1801'",
        "DELETE FROM executor_metadata",
    ] {
        agy.does(all.iter().map(|c| c.store(change.into())));
        let said = world.run(&["doctor"]).out;
        assert_has(
            &said,
            &["warn  turns", "agy may have changed", "watch --trace"],
        );
    }
}

/// Makes every folder say that it is on NFS.
const ON_NFS: &str = "
    int statfs(const char *path, long *type) { *type = 0x6969; return 0; }
    int statfs64(const char *path, long *type) { return statfs(path, type); }";

#[test]
fn doctor_warns_of_a_file_system_that_reports_no_changes() {
    let mut world = World::new();
    world.agy().does(Script::new("c").turn(Ending::Reply));
    let warning = "warn  data dir   ~/.gemini/antigravity-cli is on a file system that does not report changes";
    assert!(!world.run(&["doctor"]).out.contains(warning));

    world.write("nfs.c", ON_NFS);
    let mut compile = world.program("cc");
    compile.args(["-shared", "-fPIC", "-o", "nfs.so", "nfs.c"]);
    assert!(compile.status().unwrap().success());
    let library = world.path("nfs.so").display().to_string();
    world.env.push(("LD_PRELOAD".to_owned(), library));
    assert_has(&world.run(&["doctor"]).out, &[warning, "[[remote]]"]);
}
