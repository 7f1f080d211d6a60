//! A call of a tool: its name, its arguments, and what it is about.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use super::codes::{MCP_TOOL, PERMISSION_TOOL, ToolCall};
use crate::text::{clean_lines, clean_some};
use crate::tracker::observation::Call;

impl ToolCall {
    pub fn tool(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.name)
    }

    /// The arguments, if they are JSON of this shape.
    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&String::from_utf8_lossy(&self.arguments)).ok()
    }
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
    server_name: Value,
    tool_name: Value,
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
        Call {
            tool: clean_some(tool),
            detail: self.detail(tool),
        }
    }

    /// Whether the call writes a plan, and asks for the user's opinion of it.
    pub fn asks_for_review(&self) -> bool {
        self.artifact_metadata["RequestFeedback"] == true
    }

    fn detail(&self, tool: &str) -> Option<String> {
        if tool == MCP_TOOL
            && let Some(server) = self.server_name.as_str()
            && let Some(name) = self.tool_name.as_str()
        {
            return clean_lines(&format!("{server}/{name}"));
        }
        // In another tool, `Target` can be the text to replace.
        let target = match tool {
            PERMISSION_TOOL => &self.target,
            _ => &Value::Null,
        };
        let candidates = [
            &self.command_line,
            &self.target_file,
            &self.absolute_path,
            &self.path,
            &self.url,
            target,
            &self.directory_path,
            &self.search_path,
            &self.query,
            &self.questions[0]["question"],
            // The model's own account comes last, as it can differ from what the call does.
            &self.summary,
        ];
        candidates
            .iter()
            .find_map(|value| clean_lines(value.as_str()?))
    }
}
