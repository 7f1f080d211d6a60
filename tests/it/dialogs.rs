//! `waiting` and `answered`.

use agy_hookd::agy::codes::{ToolCall, step_status, step_type};

use crate::world::*;

fn waiting_call(c: &mut Script, name: &str, arguments: Value) -> Write {
    c.step(
        step_type::TOOL,
        step_status::WAITING,
        Some(ToolCall {
            name: name.into(),
            arguments: arguments.to_string().into(),
        }),
    )
}

#[test]
fn a_dialog_says_what_agy_wants_even_if_the_row_is_not_written() {
    let mut stage = Stage::new();
    stage.start();
    for (tool, arguments, reason, detail) in [
        (
            "write_to_file",
            json!({ "TargetFile": "/w/a.rs", "toolSummary": "Edit" }),
            "permission",
            "/w/a.rs",
        ),
        (
            "view_file",
            json!({ "AbsolutePath": "/etc/hosts" }),
            "permission",
            "/etc/hosts",
        ),
        (
            "read_url",
            json!({ "toolSummary": "Fetch the docs" }),
            "permission",
            "Fetch the docs",
        ),
        (
            "ask_question",
            json!({ "questions": [{ "question": "Which?" }] }),
            "question",
            "Which?",
        ),
    ] {
        let fields = json!({ "tool": tool, "detail": detail });
        assert_fields(
            &stage.act(
                |c| [waiting_call(c, tool, arguments)],
                &format!("waiting:{reason}"),
            ),
            fields.clone(),
        );
        let answered = stage.act(
            |c| [c.store("UPDATE steps SET status = 3".into())],
            "answered:approved",
        );
        assert_fields(&answered, fields);
        assert!(answered["duration_ms"].is_u64());
    }
}

#[test]
fn esc_dismisses_and_a_tool_that_fails_after_its_approval_was_approved() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    stage.act(|c| c.fail_tool("exit status 1"), "answered:approved");
    stage.act(|c| c.ask_question("Which?"), "waiting:question");
    stage.end(Ending::Esc, "answered:dismissed turn_end:interrupted");
}

#[test]
fn a_step_that_runs_for_a_moment_before_its_esc_or_deny_was_not_approved() {
    let mut stage = Stage::new();
    for (ending, events) in [
        (Ending::Esc, "answered:dismissed turn_end:interrupted"),
        (DENY, "answered:denied turn_end:denied"),
    ]
    .repeat(10)
    {
        stage.start();
        stage.ask();
        stage.agy.does(stage.c.resume());
        stage.end(ending, events);
    }
}

#[test]
fn a_step_that_goes_on_running_was_approved_whatever_ends_it() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    stage.act(Script::resume, "answered:approved");
    stage.end(Ending::Esc, "turn_end:interrupted");

    stage.start();
    stage.ask();
    stage.agy.does(stage.c.resume());
    stage.kill("answered:approved turn_end:exited conversation_close:exited");
}

#[test]
fn parallel_dialogs_come_one_at_a_time_and_need_not_be_the_last_step() {
    let mut stage = Stage::new();
    stage.start();
    let first = stage.c.steps + 1;
    let ask = |c: &mut Script, line| waiting_call(c, "run_command", json!({ "CommandLine": line }));
    let waiting = stage.act(
        |c| {
            [
                c.reply(),
                ask(c, "one"),
                ask(c, "two"),
                c.step(step_type::TOOL, step_status::DONE, None),
            ]
        },
        "waiting:permission",
    );
    assert_eq!(waiting["detail"], "one");
    let waiting = stage.act(
        |c| [c.store(format!("UPDATE steps SET status = 2 WHERE idx = {first}"))],
        "answered:approved waiting:permission",
    );
    assert_eq!(waiting["detail"], "two");
}

#[test]
fn a_deny_counts_with_parallel_calls_and_bookkeeping_after_it() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    stage.quietly(|c| {
        [
            c.step(step_type::TOOL, step_status::DONE, None),
            c.step(step_type::BOOKKEEPING[0], step_status::DONE, None),
        ]
    });
    stage.end(DENY, "answered:denied turn_end:denied");
}

#[test]
fn a_run_that_comes_before_the_deny_is_not_taken_for_an_esc() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    let mut writes = stage.c.end(Ending::Deny { run: Some(2) });
    let deny = writes.remove(0);
    stage.quietly(|_| writes);
    stage.act(|_| [deny], "answered:denied turn_end:denied");
}

#[test]
fn an_exit_closes_all_three_pairs_from_the_inside_out() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    stage.kill("answered:dismissed turn_end:exited conversation_close:exited");
}

#[test]
fn a_dialog_is_seen_while_another_conversation_streams() {
    let mut stage = Stage::new();
    stage.start();
    let mut other = Script::new("other");
    stage.agy.does(other.prompt());
    stage.watch.expect("turn_start");
    stage.agy.does([other.reply()]);
    stage.agy.does((0..300).map(|size| {
        other.store(format!(
            "UPDATE steps SET step_payload = zeroblob({size}) WHERE idx = 1"
        ))
    }));
    stage.act(
        |c| [waiting_call(c, "run_command", json!({}))],
        "waiting:permission",
    );
}
