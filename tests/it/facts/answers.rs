//! What agy's own record of a dialog adds: the answer, why it asked, and the exact call.

use agy_hookd::agy::fake::Response;

use super::stage_with_private_fields;
use crate::support::*;

#[test]
fn a_recorded_deny_is_one_in_any_words_and_has_what_the_user_typed() {
    let mut stage = stage_with_private_fields();
    stage.start();
    let waiting = stage.act(
        |c| c.ask_permission_because("rm -rf build", "It deletes files"),
        "waiting:permission",
    );
    assert_eq!(waiting["message"], "It deletes files");
    let answered = stage.act(
        |c| {
            [
                c.respond(Response::Deny("use make clean")),
                c.fail_tool("Zugriff verweigert"),
            ]
            .concat()
        },
        "answered:denied",
    );
    assert_eq!(answered["message"], "use make clean");
    assert_fields(
        &stage.act(|c| [c.idle()], "turn_end:denied"),
        json!({ "message": "use make clean", "detail": "rm -rf build" }),
    );
}

#[test]
fn an_approved_command_whose_error_reads_like_a_deny_is_none() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    stage.act(
        |c| {
            [
                c.respond(Response::Allow),
                c.fail_tool("User denied permission"),
            ]
            .concat()
        },
        "answered:approved",
    );
    stage.end(Ending::Limit, "turn_end:limit");
}

#[test]
fn a_dialog_that_timed_out_or_was_cancelled_is_dismissed() {
    let mut stage = Stage::new();
    stage.start();
    stage.ask();
    stage.act(
        |c| {
            [
                c.respond(Response::TimeOut),
                c.fail_tool("User denied permission"),
            ]
            .concat()
        },
        "answered:dismissed",
    );
    stage.act(|c| c.ask_question("Sure?"), "waiting:question");
    stage.act(
        |c| [c.respond(Response::Deny("")), c.approve()].concat(),
        "answered:dismissed",
    );
    stage.end(Ending::Reply, "turn_end:completed");
}

#[test]
fn each_dialog_of_one_step_has_its_own_why_even_when_all_are_read_at_once() {
    let mut stage = stage_with_private_fields();
    stage.c.records_responses = true;
    stage.start();
    stage.watch.frozen(|| {
        let c = &mut stage.c;
        stage
            .agy
            .does(c.ask_permission_because("a && b && c", "for a"));
        stage
            .agy
            .does([c.ask_again_because("for b"), c.ask_again_because("for c")].concat());
    });
    for why in ["for a", "for b"] {
        assert_eq!(stage.watch.expect("waiting:permission")["message"], why);
        assert_eq!(
            stage.watch.expect("answered:approved")["message"],
            Value::Null
        );
    }
    assert_eq!(stage.watch.expect("waiting:permission")["message"], "for c");
    // The two approvals say nothing of a third dialog that has no response.
    stage.c.records_responses = false;
    stage.end(DENY, "answered:denied turn_end:denied");
}

#[test]
fn a_denys_message_is_the_last_reply_only_where_no_response_is_recorded() {
    let mut stage = stage_with_private_fields();
    for (is_recorded, message) in [(false, json!("I will tidy up")), (true, Value::Null)] {
        stage.c.records_responses = is_recorded;
        stage.start();
        stage.agy.does([stage.c.say("I will tidy up")]);
        assert_eq!(stage.ask()["message"], Value::Null);
        assert_eq!(
            stage.end(DENY, "answered:denied turn_end:denied")["message"],
            message
        );
    }
}

#[test]
fn a_dialog_and_its_deny_have_the_exact_call_and_an_mcp_call_names_its_server_and_tool() {
    let mut stage = stage_with_private_fields();
    assert_eq!(stage.start()["tool_input"], Value::Null);
    let arguments = json!({ "title": "Bug\n", "labels": [1, null], "Path": "/not/the/detail" });
    let expected = json!({
        "tool": "call_mcp_tool",
        "detail": "github/create_issue",
        "tool_input": { "ServerName": "github", "ToolName": "create_issue", "Arguments": arguments },
    });
    let waiting = stage.act(
        |c| c.ask_mcp("github", "create_issue", &arguments),
        "waiting:permission",
    );
    assert_fields(&waiting, expected.clone());
    assert_fields(&stage.end(DENY, "answered:denied"), expected.clone());
    assert_fields(&stage.watch.expect("turn_end:denied"), expected);

    stage.start();
    stage.ask();
    let end = stage.end(Ending::Reply, "answered:approved turn_end:completed");
    assert_eq!(end["tool_input"], Value::Null);
}

#[test]
fn nobody_who_has_not_asked_gets_the_private_fields() {
    let mut stage = Stage::new();
    stage.start();
    stage.act(
        |c| c.ask_permission_because("ls", "a private why"),
        "waiting:permission",
    );
    stage.act(
        |c| [c.respond(Response::Deny("private words")), c.end(DENY)].concat(),
        "answered:denied turn_end:denied",
    );
    let printed = read(&stage.watch.out) + &stage.watch.log();
    assert!(
        !printed.contains("private") && !printed.contains("CommandLine"),
        "{printed}"
    );
}

#[test]
fn a_run_that_outlives_a_restart_gets_its_own_private_fields_and_never_a_later_turns() {
    // The first run blocks, so the second waits in the queue.
    let hook = r#"[[hook]]
        on = "turn_end"
        message = true
        tool_input = true
        shell = 'cat >> ~/ends; while [ -e ~/hold ]; do sleep 0.05; done'"#;
    let own = json!({ "message": "not now", "tool_input": { "CommandLine": "rm -rf build" } });
    let none = json!({ "message": null, "tool_input": null });
    for (is_rewound, expected) in [(false, own), (true, none)] {
        let world = World::new();
        let hold = world.write("hold", "");
        let mut stage = Stage::with(world.daemon(&format!("{RECORDER}{hook}")), world);
        stage.world.await_lines("ends", 1);
        let before = stage.c.steps;
        stage.start();
        stage.ask();
        stage.act(
            |c| [c.respond(Response::Deny("not now")), c.end(DENY)].concat(),
            "answered:denied turn_end:denied",
        );
        stage.restart(|stage| {
            std::fs::remove_file(hold).unwrap();
            let c = &mut stage.c;
            if is_rewound {
                stage
                    .agy
                    .does([c.rewind(before), c.prompt(), c.ask_permission("ls")].concat());
                stage
                    .agy
                    .does([c.respond(Response::Deny("later")), c.end(DENY)].concat());
            }
        });
        let owed: Value = serde_json::from_str(&stage.world.await_lines("ends", 2)[1]).unwrap();
        assert_eq!(owed["detail"], "rm -rf build");
        assert_fields(&owed, expected);
    }
}
