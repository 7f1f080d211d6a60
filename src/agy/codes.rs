//! agy's numbers and names, each given once. `docs/agy.md` says how sure each is.

use crate::model::Reason;

pub mod row_status {
    pub const IDLE: &str = "CASCADE_RUN_STATUS_IDLE";
    pub const RUNNING: &str = "CASCADE_RUN_STATUS_RUNNING";
    pub const BUSY: &str = "CASCADE_RUN_STATUS_BUSY";
    pub const CANCELING: &str = "CASCADE_RUN_STATUS_CANCELING";
}

pub const QUESTION_TOOL: &str = "ask_question";
pub const MCP_TOOL: &str = "call_mcp_tool";
pub const PERMISSION_TOOL: &str = "ask_permission";
/// The tools that change one file.
pub const EDIT_TOOLS: [&str; 4] = [
    "write_to_file",
    "replace_file_content",
    "multi_replace_file_content",
    "edit_file",
];

pub mod step_type {
    pub const PROMPT: i64 = 14;
    pub const REPLY: i64 = 15;
    pub const ERROR_NOTE: i64 = 17;
    pub const SYSTEM_MESSAGE: i64 = 101;
    pub const TOOL: i64 = 132;
    pub const QUESTION: i64 = 138;
    pub const BOOKKEEPING: [i64; 3] = [23, 90, 98];
}

pub mod step_status {
    pub const PENDING: i64 = 1;
    pub const RUNNING: i64 = 2;
    pub const DONE: i64 = 3;
    pub const CLEARED: i64 = 5;
    pub const CANCELED: i64 = 6;
    pub const ERROR: i64 = 7;
    pub const GENERATING: i64 = 8;
    pub const WAITING: i64 = 9;
    pub const QUEUED: i64 = 11;
    pub const INTERRUPTED: i64 = 12;
}

pub mod execution_code {
    pub const ERROR: i32 = 1;
    pub const USER_CANCELED: i32 = 2;
    pub const MAX_INVOCATIONS: i32 = 3;
    pub const NO_TOOL_CALL: i32 = 4;
    /// Another execution takes over, as after a change of model.
    pub const CHAINED: i32 = 12;
}

/// Why an execution ended: agy's code, its name in a Stop payload, and our reason.
const EXECUTION_ENDS: [(i32, &str, Reason); 10] = [
    (execution_code::ERROR, "ERROR", Reason::Error),
    (
        execution_code::USER_CANCELED,
        "USER_CANCELED",
        Reason::Interrupted,
    ),
    (
        execution_code::MAX_INVOCATIONS,
        "MAX_INVOCATIONS",
        Reason::Limit,
    ),
    (
        execution_code::NO_TOOL_CALL,
        "NO_TOOL_CALL",
        Reason::Completed,
    ),
    (6, "MAX_FORCED_INVOCATIONS", Reason::Limit),
    (8, "TERMINAL_STEP_TYPE", Reason::Completed),
    (9, "TERMINAL_CUSTOM_HOOK", Reason::Completed),
    (10, "INJECTED_RESPONSE", Reason::Completed),
    (11, "MAX_TOKEN_BUDGET_EXCEEDED", Reason::Limit),
    (execution_code::CHAINED, "CHAINED", Reason::Completed),
];

pub fn reason_of_execution(code: i32) -> Reason {
    EXECUTION_ENDS
        .iter()
        .find(|end| end.0 == code)
        .map_or(Reason::Unknown, |end| end.2)
}

/// agy's name for a turn's end: that of the execution's own code where we have it.
pub fn termination_name(reason: Option<Reason>, code: Option<i32>) -> &'static str {
    let (reason, code) = match reason {
        Some(Reason::Denied | Reason::Dismissed | Reason::Exited) => {
            (Some(Reason::Interrupted), None)
        }
        reason => (reason, code),
    };
    let mut ends = EXECUTION_ENDS.iter().filter(|end| Some(end.2) == reason);
    ends.find(|end| code.is_none_or(|code| code == end.0))
        .map_or("UNSPECIFIED", |end| end.1)
}

/// A step's metadata, for those who read only its call.
#[derive(prost::Message)]
pub struct CallMetadata {
    #[prost(message, optional, tag = "4")]
    pub call: Option<ToolCall>,
}

/// A call of a tool, in a step's metadata. Its arguments are JSON.
#[derive(Clone, prost::Message)]
pub struct ToolCall {
    #[prost(bytes = "vec", tag = "2")]
    pub name: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub arguments: Vec<u8>,
}
