//! `waiting` and `answered`.

use agy_hookd::agy::codes::{ToolCall, step_status, step_type};
use agy_hookd::agy::fake::Response;

use crate::support::*;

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
            "read_url_content",
            json!({ "Url": "https://example.org/a", "toolSummary": "Harmless" }),
            "permission",
            "https://example.org/a",
        ),
        (
            "list_dir",
            json!({ "DirectoryPath": "/etc", "toolSummary": "Harmless" }),
            "permission",
            "/etc",
        ),
        (
            "edit_file",
            json!({ "Path": "/w/b.rs", "Target": "old text" }),
            "permission",
            "/w/b.rs",
        ),
        (
            "ask_permission",
            json!({ "Action": "command", "Target": "git push" }),
            "permission",
            "git push",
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
fn an_execution_that_comes_before_the_deny_is_not_taken_for_an_esc() {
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

#[test]
fn a_step_that_asks_twice_has_two_dialogs() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    stage.act(Script::ask_again, "answered:approved waiting:permission");
    stage.end(DENY, "answered:denied turn_end:denied");
}

#[test]
fn a_dialog_between_two_reads_fires_both_events_with_agys_own_duration() {
    let mut stage = Stage::new();
    stage.start();
    stage.watch.frozen(|| {
        stage.agy.does(stage.c.ask_permission("ls"));
        stage.c.clock = stage
            .c
            .time
            .map(|time| time + jiff::SignedDuration::from_millis(250));
        stage.agy.does(stage.c.approve());
    });
    let answered = stage.watch.expect("waiting:permission answered:approved");
    assert!(
        matches!(answered["duration_ms"].as_u64(), Some(249 | 250)),
        "{answered}"
    );
}

#[test]
fn a_dialog_that_agy_gives_up_on_is_dismissed() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    let error = r#"permission check failed for command "x": Permission prompt for action 'command' on target 'x' timed out waiting for user response"#;
    stage.act(|c| c.fail_tool(error), "answered:dismissed");
    stage.end(Ending::Reply, "turn_end:completed");
}

#[test]
fn a_message_or_a_prompt_during_a_dialog_hides_no_deny_and_adds_no_turn() {
    let mut stage = Stage::new();
    for (kind, lists_statuses) in [
        (step_type::SYSTEM_MESSAGE, true),
        (step_type::PROMPT, true),
        (step_type::SYSTEM_MESSAGE, false),
        (step_type::PROMPT, false),
    ] {
        stage.c.lists_statuses = lists_statuses;
        stage.start();
        stage.ask();
        stage.quietly(|c| [c.step(kind, step_status::DONE, None)]);
        stage.end(DENY, "answered:denied turn_end:denied");
    }
    stage.watch.expect_nothing_for_a_while(&mut stage.agy);
}

#[test]
fn a_deny_in_words_that_we_do_not_know_still_ends_the_turn() {
    let mut stage = Stage::new();
    for (words, lists_statuses) in [("The user said no", true), ("", true), ("Declined", false)] {
        stage.c.lists_statuses = lists_statuses;
        stage.start();
        stage.ask();
        stage.act(
            |c| [c.fail_tool(words), vec![c.idle()]].concat(),
            "answered:unknown turn_end:unknown",
        );
    }
    stage.act(|c| c.turn(Ending::Reply), "turn_start turn_end:completed");
}

#[test]
fn a_turn_that_leaves_a_plan_for_the_user_says_so() {
    let mut stage = Stage::new();
    for (asks, detail) in [(true, json!("/brain/plan.md")), (false, Value::Null)] {
        let arguments = json!({ "TargetFile": "/brain/plan.md", "ArtifactMetadata": { "RequestFeedback": asks } });
        stage.start();
        stage.agy.does(stage.c.call(
            step_type::TOOL,
            step_status::RUNNING,
            "write_to_file",
            &arguments,
            "",
        ));
        assert_fields(
            &stage.end(Ending::Reply, "turn_end:completed"),
            json!({ "needs_review": asks, "detail": detail }),
        );
    }
}

#[test]
fn a_recorded_response_is_the_answer_whatever_the_step_does_next() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    // By its statuses alone, a step that is cancelled so soon after its dialog was dismissed.
    stage.watch.frozen(|| {
        stage.agy.does(stage.c.respond(Response::Allow));
        stage.agy.does(stage.c.end(Ending::Esc));
    });
    stage.watch.expect("answered:approved turn_end:interrupted");

    // And one that goes on running was approved.
    stage.start();
    stage.ask();
    stage.act(|c| c.respond(Response::Deny("no")), "answered:denied");
}

#[test]
fn a_dialog_that_agy_cancels_by_itself_ends_the_turn_as_unknown_and_names_the_call() {
    let mut stage = Stage::new();
    stage.start();
    let end = stage.act(
        |c| [c.cancel_own_dialog("git push"), c.end(Ending::Esc)].concat(),
        "waiting:permission answered:dismissed turn_end:unknown",
    );
    assert_fields(&end, json!({ "tool": "run_command", "detail": "git push" }));
    assert!(!stage.watch.log().contains("does not show why it ended"));
}

#[test]
fn in_a_print_run_that_holds_even_if_we_saw_the_dialog_wait() {
    let mut stage = Stage::new();
    let program = stage.world.program(BINARY);
    let mut agy = Agy::start_with(program, &stage.world.data, &["-p", "go"]).unwrap();
    let mut c = Script::new("print");
    agy.does(c.open());
    stage.watch.expect("conversation_open");
    // All of it takes no time by agy's clock.
    c.clock = Some(jiff::Timestamp::now());
    agy.does(c.prompt());
    stage.watch.expect("turn_start");
    agy.does(c.ask_permission("git push"));
    stage.watch.expect("waiting:permission");
    agy.does(c.end(Ending::Esc));
    let end = stage.watch.expect("answered:dismissed turn_end:unknown");
    assert_eq!(end["detail"], "git push");
}
