//! The files, the model and the tokens of a turn.

use agy_hookd::agy::codes::{step_status, step_type};
use agy_hookd::agy::fake::Usage;

use crate::support::*;

fn usage(model: &str) -> Option<Usage> {
    Some(Usage {
        model: model.to_owned(),
        input: 400,
        cached: 600,
        output: 57,
    })
}

/// A finished call that has no result of its own, so that only its arguments name the file.
fn called(c: &mut Script, tool: &str, arguments: Value) -> Vec<Write> {
    let start = c.call(step_type::TOOL, step_status::RUNNING, tool, &arguments, "");
    [start, c.approve()].concat()
}

#[test]
fn files_are_whole_paths_each_once_and_in_order() {
    let mut stage = Stage::new();
    stage.start();
    stage.quietly(|c| {
        [
            c.edit("/w/app/b.rs"),
            called(
                c,
                "replace_file_content",
                json!({ "TargetFile": "/w/app/a.rs" }),
            ),
            c.edit("/w/app//./b.rs"),
            called(
                c,
                "edit_file",
                json!({ "Path": "/w/app/two\nlines", "Target": "/x" }),
            ),
            c.edit("file:///w/app/a%20b.rs"),
            called(c, "view_file", json!({ "Path": "/w/app/only-read.rs" })),
        ]
        .concat()
    });
    assert_eq!(
        stage.end(Ending::Reply, "turn_end:completed")["files"],
        json!([
            "/w/app/b.rs",
            "/w/app/a.rs",
            "/w/app/two\nlines",
            "/w/app/a b.rs"
        ])
    );

    stage.start();
    assert_eq!(
        stage.end(Ending::Reply, "turn_end:completed")["files"],
        json!([])
    );
}

#[test]
fn failed_denied_and_cancelled_edits_and_agys_own_files_are_left_out() {
    let mut stage = Stage::new();
    stage.start();
    let plan = stage.world.data.join("brain/c/plan.md");
    stage.quietly(|c| {
        let failing = json!({ "TargetFile": "/w/app/failed.rs" });
        [
            c.edit_artifact("/elsewhere/task.md"),
            called(c, "write_to_file", json!({ "TargetFile": plan })),
            called(
                c,
                "write_to_file",
                json!({ "TargetFile": "/x.md", "IsArtifact": true }),
            ),
            c.edit("/w/app/brain/mine.rs"),
            c.call(
                step_type::TOOL,
                step_status::RUNNING,
                "write_to_file",
                &failing,
                "",
            ),
            c.fail_tool("no space left"),
        ]
        .concat()
    });
    stage.act(
        |c| c.ask_to_edit("/w/app/approved.rs"),
        "waiting:permission",
    );
    stage.act(Script::approve, "answered:approved");
    stage.act(|c| c.ask_to_edit("/w/app/denied.rs"), "waiting:permission");
    assert_eq!(
        stage.end(DENY, "answered:denied turn_end:denied")["files"],
        json!(["/w/app/brain/mine.rs", "/w/app/approved.rs"])
    );

    stage.start();
    stage.act(
        |c| c.ask_to_edit("/w/app/cancelled.rs"),
        "waiting:permission",
    );
    let end = stage.end(Ending::Esc, "answered:dismissed turn_end:interrupted");
    assert_eq!(end["files"], json!([]));
}

#[test]
fn what_the_store_does_not_show_is_empty_and_never_guessed() {
    let mut stage = Stage::new();
    stage.start();
    stage.quietly(|c| called(c, "edit_file", json!({ "Path": "src/relative.rs" })));
    let nothing = json!({ "files": null, "model": null, "input_tokens": null, "output_tokens": null, "quota": null });
    assert_fields(
        &stage.end(Ending::Reply, "turn_end:completed"),
        nothing.clone(),
    );

    let no_store = Script::new("no-store");
    stage.act(|_| [no_store.running()], "turn_start");
    assert_fields(
        &stage.act(|_| [no_store.idle()], "turn_end:unknown"),
        nothing,
    );
}

#[test]
fn tokens_add_up_over_the_turn_and_the_model_is_that_of_the_last_reply() {
    let mut stage = Stage::new();
    stage.c.usage = usage("first");
    stage.start();
    stage.quietly(|c| [c.edit("/w/app/a"), c.stop_hook_continues()].concat());
    stage.c.usage = usage("second");
    assert_fields(
        &stage.end(Ending::Reply, "turn_end:completed"),
        json!({ "model": "second", "input_tokens": 3000, "output_tokens": 171, "files": ["/w/app/a"] }),
    );

    stage.start();
    assert_fields(
        &stage.end(Ending::Reply, "turn_end:completed"),
        json!({ "input_tokens": 1000, "output_tokens": 57 }),
    );
}

#[test]
fn an_edit_that_finishes_after_later_steps_still_counts() {
    let mut stage = Stage::new();
    stage.start();
    let slow = json!({ "TargetFile": "/w/app/slow" });
    stage.quietly(|c| {
        c.call(
            step_type::TOOL,
            step_status::RUNNING,
            "write_to_file",
            &slow,
            "",
        )
    });
    let finish = stage.c.approve();
    stage.quietly(|c| [c.edit("/w/app/a"), c.edit("/w/app/b")].concat());
    stage.quietly(|_| finish);
    assert_eq!(
        stage.end(Ending::Reply, "turn_end:completed")["files"],
        json!(["/w/app/slow", "/w/app/a", "/w/app/b"])
    );
}

#[test]
fn a_rewound_turn_adds_nothing_to_the_one_that_takes_its_steps() {
    let mut stage = Stage::new();
    stage.c.usage = usage("m");
    let before = stage.c.steps;
    stage.start();
    stage.quietly(|c| [c.edit("/w/app/old-1"), c.edit("/w/app/old-2")].concat());
    stage.watch.frozen(|| {
        let c = &mut stage.c;
        let edits = |c: &mut Script| ["/w/app/1", "/w/app/2", "/w/app/3"].map(|path| c.edit(path));
        let writes = [
            c.rewind(before),
            c.prompt(),
            edits(c).concat(),
            c.end(Ending::Reply),
        ];
        stage.agy.does(writes.concat());
    });
    let end = loop {
        let event = stage.watch.next();
        if name(&event) == "turn_end:completed" {
            break event;
        }
    };
    assert_fields(
        &end,
        json!({ "files": ["/w/app/1", "/w/app/2", "/w/app/3"], "input_tokens": 4000 }),
    );
}

#[test]
fn a_restart_in_mid_turn_loses_none_of_it() {
    let mut stage = Stage::daemon("");
    stage.c.usage = usage("m");
    stage.start();
    let paths = Vec::from_iter((0..300).map(|nth| format!("/w/app/{nth}")));
    stage.quietly(|c| {
        let edits = paths[..298].iter().flat_map(|path| c.edit(path)).collect();
        [c.in_one_commit(edits), c.running()]
    });
    stage.restart(|stage| stage.agy.does(stage.c.edit(&paths[298])));
    // The last event before the kill may be told again.
    stage
        .agy
        .does([stage.c.edit(&paths[299]), stage.c.end(Ending::Reply)].concat());
    let end = loop {
        let event = stage.watch.next();
        if name(&event) == "turn_end:completed" {
            break event;
        }
    };
    assert_fields(&end, json!({ "files": paths, "output_tokens": 301 * 57 }));
}

#[test]
fn turns_that_are_read_together_each_have_their_own() {
    let mut stage = Stage::new();
    stage.c.usage = usage("m");
    stage.start();
    stage.quietly(|c| c.edit("/w/app/1"));
    stage.watch.frozen(|| {
        let c = &mut stage.c;
        stage
            .agy
            .does([c.edit("/w/app/2"), c.end(Ending::Reply)].concat());
        stage
            .agy
            .does([c.prompt(), c.edit("/w/app/3"), c.end(Ending::Reply)].concat());
        stage.agy.does([c.prompt(), c.edit("/w/app/4")].concat());
    });
    assert_fields(
        &stage.watch.expect("turn_end:completed"),
        json!({ "files": ["/w/app/1", "/w/app/2"], "input_tokens": 3000 }),
    );
    assert_fields(
        &stage.watch.expect("turn_start turn_end:completed"),
        json!({ "files": ["/w/app/3"], "input_tokens": 2000 }),
    );
    assert_fields(
        &stage.end(Ending::Reply, "turn_start turn_end:completed"),
        json!({ "files": ["/w/app/4"], "input_tokens": 2000 }),
    );
}

#[test]
fn a_turn_of_5000_files_in_one_commit_has_them_all() {
    let mut stage = Stage::new();
    stage.start();
    stage.quietly(|_| []);
    let paths = Vec::from_iter((0..5000).map(|nth| format!("/w/app/{nth}")));
    stage.quietly(|c| {
        let edits = paths.iter().flat_map(|path| c.edit(path)).collect();
        [c.in_one_commit(edits), c.running()]
    });
    assert_eq!(
        stage.end(Ending::Reply, "turn_end:completed")["files"],
        json!(paths)
    );
}

#[test]
fn headless_is_told_from_agys_flags_and_none_of_its_command_line_is_kept() {
    let world = World::new();
    let mut daemon = world.daemon(RECORDER);
    let cases: [(&[&str], bool); 8] = [
        (&[], false),
        (&["-p", "a hidden wish"], true),
        (&["--model", "m", "--print=a hidden wish"], true),
        (&["-prompt", "a hidden wish"], true),
        (&["--output-format", "stream-json"], true),
        (&["--print-timeout", "5m", "--project", "p"], false),
        (&["--prompt-interactive", "a hidden wish"], false),
        (&["-i", "-p"], false),
    ];
    for (nth, (arguments, is_headless)) in cases.into_iter().enumerate() {
        let mut agy = Agy::start_with(world.program(BINARY), &world.data, arguments).unwrap();
        let mut c = Script::new(&format!("c{nth}"));
        agy.does(c.open());
        daemon.expect("conversation_open");
        agy.does(c.prompt());
        daemon.expect("turn_start");
        agy.does(c.end(Ending::Reply));
        assert_eq!(
            daemon.expect("turn_end:completed")["headless"],
            is_headless,
            "{arguments:?}"
        );
        agy.exit().unwrap();
        assert_eq!(
            daemon.expect("conversation_close:exited")["headless"],
            is_headless
        );
    }
    daemon.stop();
    let mut kept = daemon.log() + &read(&daemon.out);
    for file in std::fs::read_dir(world.state("")).unwrap() {
        kept += &read(file.unwrap().path());
    }
    assert!(!kept.contains("hidden wish"));
}
