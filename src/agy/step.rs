//! What one step's row says: its kind, its state, its dialogs, and the tool that was called.

use jiff::Timestamp;
use prost::Message;
use serde::Deserialize;
use serde_json::Value;

use super::codes::{PERMISSION_TOOL, QUESTION_TOOL, StepMetadata, StepPayload, Time};
use super::codes::{step_status as status, step_type as kind};
use crate::observation::{Ask, Call, Step, StepKind, StepState};
use crate::text::{MAX_CHARS, clean_lines, clean_some, shorten};

/// A failed step comes out as [`StepState::Failed`], whatever its error says.
pub fn decode(at: i64, kind: i64, status: i64, metadata: Option<&[u8]>) -> Step {
    let metadata = metadata
        .and_then(|blob| StepMetadata::decode(blob).ok())
        .unwrap_or_default();
    let listed = metadata.statuses.unwrap_or_default().entries;
    let mut statuses: Vec<_> = listed
        .iter()
        .map(|entry| (entry.status, time(entry.time)))
        .collect();
    // The column has the last word, and is all that there is where agy lists nothing.
    statuses.push((status, None));
    statuses.dedup_by_key(|(status, _)| *status);
    let ask = |(nth, &(status, opened)): (usize, &(i64, Option<Timestamp>))| {
        let closed = statuses.get(nth + 1).and_then(|&(_, time)| time);
        (status == status::WAITING).then_some(Ask {
            opened,
            closed,
            answer: None,
        })
    };

    let tool_call = metadata.call.unwrap_or_default();
    let arguments: Arguments =
        serde_json::from_str(&String::from_utf8_lossy(&tool_call.arguments)).unwrap_or_default();
    let call = arguments.call(&String::from_utf8_lossy(&tool_call.name));
    Step {
        at,
        kind: match kind {
            _ if status == status::QUEUED || kind::BOOKKEEPING.contains(&kind) => StepKind::Aside,
            kind::ERROR_NOTE => StepKind::Aside,
            kind::PROMPT => StepKind::Prompt,
            kind::SYSTEM_MESSAGE => StepKind::Message,
            kind::REPLY => StepKind::Reply,
            _ => StepKind::Tool,
        },
        state: match status {
            status::PENDING | status::QUEUED | status::RUNNING | status::GENERATING => {
                StepState::Active
            }
            status::WAITING => StepState::Waiting,
            status::DONE => StepState::Done,
            status::CLEARED | status::CANCELED | status::INTERRUPTED => StepState::Canceled,
            status::ERROR => StepState::Failed,
            _ => StepState::Other,
        },
        created: time(metadata.created),
        changed: statuses.last().and_then(|&(_, time)| time),
        asks: statuses.iter().enumerate().filter_map(ask).collect(),
        is_question: kind == kind::QUESTION || call.tool.as_deref() == Some(QUESTION_TOOL),
        needs_review: arguments.artifact_metadata["RequestFeedback"] == true,
        call,
    }
}

pub fn created(metadata: Option<&[u8]>) -> Option<Timestamp> {
    time(StepMetadata::decode(metadata?).ok()?.created)
}

/// What the model said in a reply, and not what it thought.
pub fn reply_text(payload: &[u8]) -> Option<String> {
    let reply = StepPayload::decode(payload).ok()?.reply?;
    clean_lines(&shorten(
        String::from_utf8_lossy(&reply.text).trim(),
        MAX_CHARS,
    ))
}

fn time(time: Option<Time>) -> Option<Timestamp> {
    let Time { seconds, nanos } = time?;
    Timestamp::new(seconds, nanos)
        .ok()
        .filter(|&time| time > Timestamp::UNIX_EPOCH)
}

/// The arguments that tell a person what a tool is about to do. Any may have any type.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Arguments {
    command_line: Value,
    target_file: Value,
    absolute_path: Value,
    path: Value,
    url: Value,
    directory_path: Value,
    search_path: Value,
    target: Value,
    artifact_metadata: Value,
    #[serde(rename = "query")]
    query: Value,
    #[serde(rename = "questions")]
    questions: Value,
    #[serde(rename = "toolSummary")]
    summary: Value,
}

impl Arguments {
    pub fn call(&self, tool: &str) -> Call {
        let candidates = [
            &self.command_line,
            &self.target_file,
            &self.absolute_path,
            &self.path,
            &self.url,
            // In another tool, `Target` can be the text to replace.
            if tool == PERMISSION_TOOL {
                &self.target
            } else {
                &Value::Null
            },
            &self.directory_path,
            &self.search_path,
            &self.query,
            &self.questions[0]["question"],
            // The model's own account comes last, as it can differ from what the call does.
            &self.summary,
        ];
        Call {
            tool: clean_some(tool),
            detail: candidates
                .iter()
                .find_map(|value| clean_lines(value.as_str()?)),
        }
    }
}
