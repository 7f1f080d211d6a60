//! Finds a deny at the end of a transcript, for when the store cannot be read.

use std::os::unix::fs::FileExt;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::call::Arguments;
use super::failure::is_deny;
use super::layout::Layout;
use crate::platform::files::open_regular;
use crate::tracker::observation::{Call, LoggedDeny};

/// How much of the end is read. A line that starts before it is torn, and skipped like any other.
const TAIL: u64 = 256 * 1024;
const REPLY: &str = "PLANNER_RESPONSE";
const OPENERS: [&str; 2] = ["USER_INPUT", "SYSTEM_MESSAGE"];

#[derive(Deserialize)]
struct Line {
    step_index: Option<i64>,
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(default)]
    status: String,
    #[serde(default)]
    error: String,
    created_at: Option<String>,
    #[serde(default)]
    tool_calls: Vec<ToolCall>,
}

#[derive(Deserialize)]
struct ToolCall {
    name: String,
    args: Option<Map<String, Value>>,
}

pub fn last_deny(layout: &Layout, id: &str) -> Option<LoggedDeny> {
    let full = tail(&layout.full_transcript(id)?);
    let is_short = full.is_none();
    let (mut lines, modified) = full.or_else(|| tail(&layout.short_transcript(id)?))?;
    // agy writes a line when its step finishes, which is not always in order.
    if lines.iter().all(|line| line.step_index.is_some()) {
        lines.sort_by_key(|line| line.step_index);
    }
    let goes_on = |line: &Line| line.kind == REPLY || OPENERS.contains(&line.kind.as_str());
    let after = lines.iter().rposition(goes_on).map_or(0, |at| at + 1);
    let deny = lines
        .drain(after..)
        .find(|line| line.status == "ERROR" && is_deny(&line.error))?;

    // The reply before it lists its calls in the order of their steps.
    let call = lines.pop().and_then(|reply| {
        let nth = deny
            .step_index?
            .checked_sub(reply.step_index?)?
            .checked_sub(1)?;
        reply.tool_calls.into_iter().nth(nth.try_into().ok()?)
    });
    Some(LoggedDeny {
        step: deny.step_index,
        created: deny
            .created_at
            .and_then(|time| time.parse().ok())
            .unwrap_or(modified),
        call: call.map(|call| call.describe(is_short)).unwrap_or_default(),
    })
}

impl ToolCall {
    /// In the short transcript each argument is JSON inside a string.
    fn describe(self, is_short: bool) -> Call {
        let mut arguments = self.args.unwrap_or_default();
        if is_short {
            for value in arguments.values_mut() {
                if let Some(inner) = value
                    .as_str()
                    .and_then(|text| serde_json::from_str(text).ok())
                {
                    *value = inner;
                }
            }
        }
        let arguments: Arguments = serde_json::from_value(arguments.into()).unwrap_or_default();
        arguments.call(&self.name)
    }
}

fn tail(path: &Path) -> Option<(Vec<Line>, Timestamp)> {
    let (file, metadata) = open_regular(path).ok()??;
    let mut bytes = vec![0; metadata.len().min(TAIL) as usize];
    file.read_exact_at(&mut bytes, metadata.len().saturating_sub(TAIL))
        .ok()?;
    let lines = bytes
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok());
    Some((lines.collect(), metadata.modified().ok()?.try_into().ok()?))
}
