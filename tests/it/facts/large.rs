//! Values of several megabytes, of which only a few fields are needed.

use agy_hookd::agy::codes::{execution_code, step_status, step_type};

use super::stage_with_private_fields;
use crate::support::*;

const LARGE: usize = 5 << 20;

#[test]
fn a_large_execution_keeps_its_reason_and_the_error_at_its_end() {
    let mut stage = Stage::new();
    stage.c.execution_size = LARGE;
    for (ending, event) in [
        (Ending::Reply, "turn_end:completed"),
        (Ending::Esc, "turn_end:interrupted"),
    ] {
        stage.start();
        stage.end(ending, event);
    }
    stage.start();
    let end = stage.act(|c| c.end_with_error("first\nsecond"), "turn_end:error");
    assert_eq!(end["detail"], "first↵second");
}

#[test]
fn a_large_reply_is_the_message_and_not_the_reply_before_it() {
    let mut stage = stage_with_private_fields();
    stage.start();
    let reply = format!("The last{}", "!".repeat(LARGE / 2));
    stage
        .agy
        .does([stage.c.say("An earlier reply"), stage.c.say(&reply)]);
    let end = stage.end(Ending::Reply, "turn_end:completed");
    assert_eq!(end["message"], format!("{}…", &reply[..999]));
}

#[test]
fn a_large_call_keeps_its_tool_its_file_its_answer_and_all_its_arguments() {
    let mut stage = stage_with_private_fields();
    stage.c.records_responses = true;
    stage.start();
    let arguments = json!({ "CodeContent": "é\n".repeat(LARGE / 8), "TargetFile": "/w/app/big" });
    let waiting = stage.act(
        |c| {
            c.call(
                step_type::TOOL,
                step_status::WAITING,
                "write_to_file",
                &arguments,
                "",
            )
        },
        "waiting:permission",
    );
    assert_fields(
        &waiting,
        json!({ "tool": "write_to_file", "detail": "/w/app/big" }),
    );
    assert!(waiting["tool_input"] == arguments);
    let end = stage.end(Ending::Reply, "answered:approved turn_end:completed");
    assert_eq!(end["files"], json!(["/w/app/big"]));
}

#[test]
fn a_filter_sees_the_end_of_a_large_command_and_its_deny_is_one() {
    let hook =
        "[[hook]]\non = 'turn_end:denied'\ndetail = '*rm -rf*'\nshell = 'echo >> ~/matched'\n";
    let mut stage = Stage::daemon(hook);
    stage.start();
    let line = format!("echo {}; rm -rf x", "a".repeat(LARGE / 4));
    stage.act(|c| c.ask_permission(&line), "waiting:permission");
    stage.end(DENY, "answered:denied turn_end:denied");
    stage.world.await_lines("matched", 1);
}

#[test]
fn a_chained_execution_does_not_end_the_turn_that_goes_on() {
    let mut stage = Stage::new();
    for (ending, event) in [
        (Ending::Reply, "turn_end:completed"),
        (Ending::Esc, "turn_end:interrupted"),
    ] {
        stage.start();
        stage.quietly(|c| {
            [
                c.reply(),
                c.execution(execution_code::CHAINED, c.steps - 1, ""),
            ]
        });
        stage.end(ending, event);
        stage.quietly(|_| []);
    }
}
