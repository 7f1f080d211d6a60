//! The tracking rules, where agy's files would mislead a simple reader.

use std::fs;

use agy_hookd::agy::codes::{step_status, step_type};

use crate::support::*;

/// A conversation whose row is running at 40 steps.
fn at_forty(with_store: bool) -> (Stage, Script) {
    let world = World::new();
    let mut stage = Stage {
        watch: world.watch(),
        agy: world.agy(),
        c: Script::new("c"),
        world,
    };
    let (mut old, mut history) = (stage.c.clone(), Vec::new());
    stage.c.clock = Some("2025-01-01T00:00:00Z".parse().unwrap());
    while stage.c.steps < 40 {
        history.extend(stage.c.turn(Ending::Reply));
        old = if stage.c.steps <= 25 {
            stage.c.clone()
        } else {
            old
        };
    }
    stage.agy.does(
        row_and_store(history)
            .1
            .into_iter()
            .filter(|_| with_store)
            .chain([stage.c.idle()]),
    );
    stage.c.clock = None;
    stage.act(|c| c.open(), "conversation_open");
    stage.act(
        |c| c.prompt().into_iter().take(if with_store { 2 } else { 1 }),
        "turn_start",
    );
    (stage, old)
}

#[test]
fn another_agys_idle_is_ignored_while_the_store_shows_the_run_unfinished() {
    let (mut stage, old) = at_forty(true);
    let mut other = stage.world.agy();
    other.does(sql(
        "UPDATE conversation_summaries SET status = 'CASCADE_RUN_STATUS_IDLE'",
    ));
    stage.watch.expect_nothing_for_a_while(&mut other);
    other.does([old.idle()]);
    stage.quietly(|c| [c.reply(), c.reply()]);
    assert_eq!(
        stage.end(Ending::Reply, "turn_end:completed")["step_count"],
        44
    );
    stage.quietly(|_| []);
}

#[test]
fn with_no_store_an_idle_is_ignored_only_if_the_row_went_backwards() {
    let (mut stage, old) = at_forty(false);
    stage.quietly(|_| [old.idle()]);
    stage.c.steps = 44;
    assert_eq!(
        stage.act(|c| [c.idle()], "turn_end:unknown")["step_count"],
        44
    );
    stage.act(|c| [c.running()], "turn_start");
    stage.act(|c| [c.idle()], "turn_end:unknown");
}

#[test]
fn under_another_agys_idle_dialogs_still_fire_and_the_store_can_end_the_turn() {
    let (mut stage, old) = at_forty(true);
    stage.quietly(|_| [old.idle()]);
    stage.act(
        |c| row_and_store(c.ask_permission("ls")).1,
        "waiting:permission",
    );
    stage.act(
        |c| row_and_store(c.end(DENY)).1,
        "answered:denied turn_end:denied",
    );
    stage.quietly(|c| [c.idle()]);
}

#[test]
fn an_exit_under_another_agys_idle_is_an_exit() {
    let (mut stage, old) = at_forty(true);
    stage.quietly(|_| [old.idle()]);
    stage.kill("turn_end:exited conversation_close:exited");
}

#[test]
fn another_agys_copy_of_an_idle_row_and_its_repair_fire_nothing() {
    let (mut stage, old) = at_forty(false);
    stage.c.steps = 44;
    stage.act(|c| [c.idle()], "turn_end:unknown");
    stage.quietly(|_| [old.idle()]);
    stage.quietly(|c| [c.idle()]);
}

#[test]
fn subagents_end_no_turn_of_the_users_but_their_dialogs_count() {
    let mut stage = Stage::daemon(
        "[[hook]]\non = ['turn_end', 'waiting']\nshell = 'echo $AGY_EVENT $AGY_CONVERSATION_ID >> ~/default'",
    );
    stage.world.await_lines("default", 1);
    stage.start();
    let [mut one, mut two] = [("one", "c"), ("two", "one")].map(|(id, parent)| {
        let mut subagent = Script::new(id);
        subagent.parent = parent.into();
        stage.agy.does(subagent.prompt());
        assert_fields(
            &stage.watch.expect("turn_start"),
            json!({ "parent_id": parent, "pid": stage.agy.pid() }),
        );
        subagent
    });
    stage.quietly(|_| sql("UPDATE conversation_summaries SET status = 'CASCADE_RUN_STATUS_IDLE'"));
    stage.act(|_| one.end(Ending::Reply), "turn_end:completed");
    stage.act(|_| two.ask_permission("ls"), "waiting:permission");
    stage.act(
        |_| two.end(Ending::Reply),
        "answered:approved turn_end:completed",
    );
    stage.end(Ending::Reply, "turn_end:completed");
    stage.watch.stop();
    let mut ran = lines(stage.world.path("default"));
    ran.retain(|line| !line.contains("marker"));
    ran.sort();
    assert_eq!(ran, ["turn_end c", "turn_end c", "waiting two"]);
}

#[test]
fn a_subagent_ends_with_the_process_of_its_parent() {
    let mut stage = Stage::new();
    let mut subagent = Script::new("sub");
    subagent.parent = "c".into();
    stage.act(|_| subagent.prompt(), "turn_start");
    stage.crash();
    assert_eq!(
        stage.watch.expect("turn_end:exited")["conversation_id"],
        "sub"
    );
    stage.watch.expect("conversation_close:exited");
}

#[test]
fn background_work_is_flagged_and_its_waking_is_a_new_turn() {
    let mut stage = Stage::new();
    stage.start();
    stage.c.background = true;
    assert_eq!(
        stage.end(Ending::Reply, "turn_end:completed")["background"],
        true
    );
    stage.c.background = false;
    stage.act(Script::wake, "turn_start");
    assert_eq!(
        stage.end(Ending::Error, "turn_end:error")["background"],
        false
    );
}

#[test]
fn a_queued_prompt_before_the_store_has_caught_up_gives_two_turns_with_their_own_reasons() {
    let mut stage = Stage::new();
    stage.start();
    let (first_end, first_steps) = row_and_store(stage.c.end(Ending::Error));
    let (second_start, prompt) = row_and_store(stage.c.prompt());
    stage.quietly(|_| first_end);
    stage.quietly(|_| second_start);
    stage.act(
        |_| [first_steps, prompt].concat(),
        "turn_end:error turn_start",
    );
    stage.end(Ending::Esc, "turn_end:interrupted");
}

#[test]
fn turns_that_begin_and_end_unseen_fire_both_events_each() {
    let mut stage = Stage::new();
    stage.watch.frozen(|| {
        stage.agy.does(
            [Ending::Esc, DENY, Ending::Reply]
                .into_iter()
                .flat_map(|ending| stage.c.turn(ending)),
        )
    });
    stage.watch.expect(
        "turn_start turn_end:interrupted turn_start waiting:permission answered:denied turn_end:denied turn_start turn_end:completed",
    );

    // Here the row is running before and after.
    stage.start();
    stage.watch.frozen(|| {
        stage.agy.does(
            [
                stage.c.end(Ending::Limit),
                stage.c.turn(DENY),
                stage.c.prompt(),
            ]
            .concat(),
        )
    });
    stage.watch.expect(
        "turn_end:limit turn_start waiting:permission answered:denied turn_end:denied turn_start",
    );
    stage.end(Ending::Reply, "turn_end:completed");
    stage.quietly(|_| []);
}

#[test]
fn with_no_store_a_higher_count_is_an_unseen_turn() {
    let (mut stage, _) = at_forty(false);
    for events in ["turn_end:unknown", "turn_start turn_end:unknown"] {
        stage.c.steps += 2;
        stage.act(|c| [c.idle()], events);
    }
}

#[test]
fn what_a_crash_leaves_fires_nothing_at_our_start_or_when_it_is_opened_again() {
    for rewritten in [false, true] {
        let world = World::new();
        let (mut crashed, mut c) = (world.agy(), Script::new("c"));
        crashed.does([c.open().to_vec(), c.prompt(), c.ask_permission("old")].concat());
        drop(crashed);
        let mut stage = Stage {
            watch: world.watch(),
            agy: world.agy(),
            c,
            world,
        };
        stage.quietly(|c| rewritten.then(|| c.idle()));
        stage.act(|c| c.open(), "conversation_open");
        stage.quietly(|_| []);
        stage.start();
        stage.quietly(|_| []);
        stage.end(Ending::Reply, "turn_end:completed");
    }
}

#[test]
fn a_row_is_stale_after_its_exit_until_it_advances() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    stage.kill("answered:dismissed turn_end:exited conversation_close:exited");
    stage.quietly(|_| sql("UPDATE conversation_summaries SET title = 'renamed'"));
    stage.act(|c| c.open(), "conversation_open");
    stage.c.steps += 1;
    stage.act(|c| [c.running()], "turn_start");
    stage.act(
        |c| {
            row_and_store(c.prompt())
                .1
                .into_iter()
                .chain(c.end(Ending::Reply))
        },
        "turn_end:completed",
    );
}

#[test]
fn the_first_look_fires_nothing_and_what_is_open_still_closes() {
    let world = World::new();
    let (mut agy, mut c) = (world.agy(), Script::new("c"));
    agy.does(
        [
            c.open().to_vec(),
            c.turn(DENY),
            c.prompt(),
            c.ask_question("Which?"),
        ]
        .concat(),
    );
    let mut stage = Stage {
        watch: world.watch(),
        agy,
        c,
        world,
    };
    stage.quietly(|_| []);
    assert_eq!(
        stage.end(Ending::Reply, "answered:approved turn_end:completed")["late"],
        false
    );
    stage.kill("conversation_close:exited");
}

#[test]
fn a_rename_and_bookkeeping_fire_nothing() {
    let mut stage = Stage::new();
    (stage.c.title, stage.c.time) = ("renamed".into(), Some(jiff::Timestamp::now()));
    stage.quietly(|c| [c.idle()]);
    stage.quietly(|c| {
        [
            c.step(step_type::BOOKKEEPING[1], step_status::DONE, None),
            c.idle(),
        ]
    });
    assert_eq!(stage.start()["title"], "renamed");
    stage.end(Ending::Esc, "turn_end:interrupted");
}

#[test]
fn after_a_rewind_old_executions_do_not_speak_for_new_steps() {
    for how in ["seen", "unseen", "with the store ahead"] {
        let mut stage = Stage::new();
        stage.start();
        stage.end(Ending::Error, "turn_end:error");
        stage.start();
        stage.end(Ending::Reply, "turn_end:completed");
        let (rewind, prompt) = (stage.c.rewind(2), stage.c.prompt());
        let both = [&rewind[..], &prompt].concat();
        let (first, then) = match how {
            "seen" => (rewind, prompt),
            "unseen" => (Vec::new(), both),
            _ => {
                let (row, store) = row_and_store(both);
                (store, row)
            }
        };
        stage.watch.frozen(|| stage.agy.does(first));
        stage.watch.expect_nothing(&mut stage.agy);
        stage.watch.frozen(|| stage.agy.does(then));
        stage.watch.expect("turn_start");
        let (row, run) = row_and_store(stage.c.end(Ending::Esc));
        stage.quietly(|_| row);
        stage.act(|_| run, "turn_end:interrupted");
        stage.start();
        stage.ask();
    }
}

#[test]
fn the_resume_picker_ends_a_turn_only_if_the_store_shows_its_end() {
    let mut stage = Stage::new();
    stage.quietly(|c| [c.row("")]);
    stage.start();
    stage.agy.does([stage.c.row("")]);
    stage.watch.expect_nothing_for_a_while(&mut stage.agy);
    stage.quietly(|c| [c.running()]);
    stage.quietly(|c| [c.row("CASCADE_RUN_STATUS_UNSPECIFIED")]);
    stage.act(
        |c| row_and_store(c.end(Ending::Esc)).1,
        "turn_end:interrupted",
    );
    stage.quietly(|c| [c.idle()]);
}

#[test]
fn a_stop_hook_that_continues_makes_one_turn() {
    let mut stage = Stage::new();
    stage.start();
    for write in stage.c.stop_hook_continues() {
        stage.quietly(|_| [write]);
    }
    stage.end(Ending::Error, "turn_end:error");
    stage.quietly(|_| []);
}

#[test]
fn compact_has_an_execution_and_no_prompt() {
    let mut stage = Stage::new();
    stage.act(|c| [c.running()], "turn_start");
    stage.act(
        |c| {
            [
                c.step(step_type::BOOKKEEPING[0], step_status::DONE, None),
                c.execution(9, c.steps - 1, ""),
                c.idle(),
            ]
        },
        "turn_end:completed",
    );
}

#[test]
fn a_print_run_fires_its_turn_even_if_its_row_comes_only_at_the_end() {
    let world = World::new();
    let mut watch = world.watch();
    for id in ["live", "row-at-the-end"] {
        let (mut agy, mut c) = (world.agy(), Script::new(id));
        agy.does(c.open());
        watch.expect("conversation_open");
        let (row, prompt) = row_and_store(c.prompt());
        agy.does(row.into_iter().filter(|_| id == "live").chain(prompt));
        let (rows, steps) = row_and_store([c.run_command("ls"), c.end(DENY)].concat());
        agy.does(steps.into_iter().chain(rows.last().cloned()));
        agy.exit().unwrap();
        watch.expect("turn_start turn_end:denied conversation_close:exited");
    }
}

#[test]
fn a_lock_taken_long_after_its_file_was_opened_is_found_before_the_turn() {
    let mut stage = Stage::new();
    let file = fs::File::create(stage.world.data.join("presence/slow.lock")).unwrap();
    stage.watch.expect_nothing_for_a_while(&mut stage.agy);
    file.lock().unwrap();
    assert_eq!(
        stage.act(
            |_| Script::new("slow").prompt(),
            "conversation_open turn_start"
        )["pid"],
        std::process::id()
    );
}

#[test]
fn a_second_agy_that_fails_to_take_the_lock_closes_nothing() {
    let mut stage = Stage::new();
    stage.start();
    assert!(stage.world.agy().play(stage.c.open()).is_err());
    stage.quietly(|_| []);
}

#[test]
fn mirrored_rows_are_ignored_and_an_id_is_never_a_way_out_of_the_folder() {
    let mut stage = Stage::new();
    stage.quietly(|_| sql("INSERT INTO conversation_summaries (conversation_id, status, app_data_dir) VALUES ('app', 'CASCADE_RUN_STATUS_RUNNING', 'antigravity')"));
    // As a path, this id would lead to the store of `c`, whose turn completed.
    let mut odd = Script::new("../conversations/c");
    assert_eq!(
        stage.act(|_| [odd.running()], "turn_start")["transcript"],
        Value::Null
    );
    odd.steps = 2;
    stage.act(|_| [odd.idle()], "turn_end:unknown");
}

#[test]
fn the_transcript_stands_in_for_the_store_with_this_turns_deny_only() {
    let (mut stage, _) = at_forty(false);
    let line = |step: i64, kind: &str, more: Value| {
        let mut line = json!({ "step_index": step, "type": kind, "status": "DONE", "created_at": format!("{:.0}", jiff::Timestamp::now()) });
        line.as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        format!("{line}\n")
    };
    let transcript = [
        line(40, "USER_INPUT", json!({ "content": "x".repeat(300_000) })),
        line(
            42,
            "RUN_COMMAND",
            json!({ "status": "ERROR", "error": "User denied permission to run command:\nls" }),
        ),
        line(
            41,
            "PLANNER_RESPONSE",
            json!({ "tool_calls": [{ "name": "run_command", "args": { "CommandLine": "ls" } }] }),
        ),
        "{\"step_index\": 43, \"torn".to_owned(),
    ];
    stage.world.write(
        ".gemini/antigravity-cli/brain/c/.system_generated/logs/transcript_full.jsonl",
        transcript.concat(),
    );
    stage.c.steps = 43;
    assert_fields(
        &stage.act(|c| [c.idle()], "turn_end:denied"),
        json!({ "tool": "run_command", "detail": "ls" }),
    );
    // An Esc adds no line, so the same deny is still at the end.
    stage.act(|c| [c.running()], "turn_start");
    stage.c.steps = 44;
    stage.act(|c| [c.idle()], "turn_end:unknown");
}

#[test]
fn a_turn_with_no_lock_is_found_among_many_rows_however_the_log_moves() {
    let mut stage = Stage::new();
    stage.act(|_| {
        sql("WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
             INSERT INTO conversation_summaries (conversation_id, status, preview, last_modified_time)
             SELECT 'old' || i, 'CASCADE_RUN_STATUS_IDLE', printf('%.*c', iif(i = 7, 9000, 50), 'x'), '2999-01-01 00:00:00+00:00' FROM n").into_iter().chain(Script::new("proof-of-a-read").open())
    }, "conversation_open");
    let set = |row: u32, status: &str| {
        Write::Summaries(format!(
            "UPDATE conversation_summaries SET status = 'CASCADE_RUN_STATUS_{status}' WHERE conversation_id = 'old{row}'"
        ))
    };
    let checkpoint = |mode: &str| Write::Summaries(format!("PRAGMA wal_checkpoint({mode})"));
    let touch = || {
        Write::Summaries("UPDATE conversation_summaries SET step_count = step_count + 1 WHERE conversation_id = 'old3000'".into())
    };
    // Row 7's status lies in an overflow page, and BUSY is as long as IDLE.
    for (row, after) in [
        (7, vec![]),
        (900, vec![checkpoint("RESTART"), touch()]),
        (1800, vec![checkpoint("TRUNCATE"), touch()]),
        (2700, vec![Write::CloseDatabases, touch()]),
        (2000, vec![Write::CloseDatabases]),
    ] {
        stage
            .watch
            .frozen(|| stage.agy.does([vec![set(row, "BUSY")], after].concat()));
        assert_eq!(
            stage.watch.expect("turn_start")["conversation_id"],
            format!("old{row}")
        );
        stage.act(|_| [set(row, "IDLE")], "turn_end:unknown");
    }
}

#[test]
fn an_old_conversation_with_no_lock_starts_a_turn_right_after_our_start() {
    let world = World::new();
    let (mut agy, mut c) = (world.agy(), Script::new("c"));
    (c.steps, c.time) = (10, Some("2025-01-01T00:00:00Z".parse().unwrap()));
    agy.does([c.idle()]);
    let mut watch = world.watch();
    agy.does([c.running()]);
    watch.expect("turn_start");
}

#[test]
fn many_new_rows_do_not_hide_a_start_in_an_open_conversation() {
    let mut stage = Stage::new();
    let rows = (0..25).map(|nth| Script::new(&format!("old{nth}")).idle());
    stage
        .watch
        .frozen(|| stage.agy.does(rows.chain(stage.c.prompt())));
    stage.watch.expect("turn_start");
}

#[test]
fn a_system_message_that_started_no_turn_is_none_after_a_resume_either() {
    let mut stage = Stage::new();
    stage.quietly(|c| {
        [
            c.step(step_type::SYSTEM_MESSAGE, step_status::DONE, None),
            c.idle(),
        ]
    });
    stage.watch.expect_nothing_for_a_while(&mut stage.agy);
    stage.kill("conversation_close:exited");
    stage.crash();
    stage.act(|c| c.open(), "conversation_open");
    assert_eq!(stage.start()["late"], false);
    stage.end(Ending::Reply, "turn_end:completed");
}

#[test]
fn a_step_that_gets_its_time_only_when_it_is_done_is_no_rewind() {
    let mut stage = Stage::new();
    stage.start();
    let timeless = format!(
        "INSERT INTO steps (idx, step_type, status) VALUES ({}, 15, 8)",
        stage.c.steps
    );
    stage.quietly(|c| [c.store(timeless)]);
    stage.end(Ending::Reply, "turn_end:completed");
}
