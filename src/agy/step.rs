//! What the blobs of one step say: the tool that was called, and why it failed.

use jiff::Timestamp;
use prost::Message;
use serde::Deserialize;

use super::codes::{ErrorDetails, StepMetadata};
use crate::observation::Call;
use crate::text::clean_some;

#[derive(Debug, PartialEq)]
pub enum Failure {
    Denied,
    Canceled,
    Other,
    Unreadable,
}

pub fn failure(error_details: Option<&[u8]>) -> Failure {
    let Some(details) = error_details.and_then(|blob| ErrorDetails::decode(blob).ok()) else {
        return Failure::Unreadable;
    };
    let texts = [&details.for_user, &details.short, &details.full]
        .map(|text| String::from_utf8_lossy(text));
    if texts.iter().any(|text| is_deny(text)) {
        Failure::Denied
    } else if texts
        .iter()
        .any(|text| text.starts_with("context canceled"))
    {
        Failure::Canceled
    } else if texts.iter().all(|text| text.is_empty()) {
        Failure::Unreadable
    } else {
        Failure::Other
    }
}

/// Matches the two shapes of a deny, and not the bare phrase: a command or its output can quote that.
pub fn is_deny(error: &str) -> bool {
    let Some(check) = error.strip_prefix("permission check failed for ") else {
        return error.starts_with("User denied permission");
    };
    // The verdict follows the quoted target. A quote after a backslash is inside the target.
    let escaped = |at: usize| {
        check[..at]
            .bytes()
            .rev()
            .take_while(|&byte| byte == b'\\')
            .count()
            % 2
            == 1
    };
    let ends = check.match_indices("\": ").filter(|&(at, _)| !escaped(at));
    ends.map(|(at, end)| &check[at + end.len()..])
        .take_while(|verdict| !verdict.starts_with("Permission denied for"))
        .any(|verdict| verdict.starts_with("user denied permission"))
}

pub fn created(metadata: Option<&[u8]>) -> Option<Timestamp> {
    let time = StepMetadata::decode(metadata?).ok()?.created?;
    Timestamp::new(time.seconds, time.nanos).ok()
}

pub fn call(metadata: Option<&[u8]>) -> Call {
    let Some(call) = metadata.and_then(|blob| StepMetadata::decode(blob).ok()?.call) else {
        return Call::default();
    };
    let arguments = serde_json::from_str::<Arguments>(&String::from_utf8_lossy(&call.arguments));
    Call {
        tool: clean_some(&String::from_utf8_lossy(&call.name)),
        detail: arguments.ok().and_then(Arguments::detail),
    }
}

/// The arguments that tell a person what a tool is about to do.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Arguments {
    command_line: Option<String>,
    target_file: Option<String>,
    absolute_path: Option<String>,
    #[serde(rename = "questions", default)]
    questions: serde_json::Value,
    #[serde(rename = "toolSummary")]
    summary: Option<String>,
}

impl Arguments {
    pub fn detail(self) -> Option<String> {
        let question = self.questions[0]["question"].as_str().map(str::to_owned);
        let candidates = [
            self.command_line,
            self.target_file,
            self.absolute_path,
            question,
            self.summary,
        ];
        candidates
            .iter()
            .flatten()
            .find_map(|text| clean_some(text))
    }
}

#[cfg(test)]
mod tests {
    use super::is_deny;

    #[test]
    fn only_the_shapes_of_a_deny_are_one() {
        for deny in [
            "User denied permission to run command:\nls",
            r#"permission check failed for command "ls": user denied permission to run command"#,
            r#"permission check failed for command "echo '{"a": 1}' \\": user denied permission for x"#,
        ] {
            assert!(is_deny(deny), "{deny}");
        }
        for other in [
            "exit status 1: grep: User denied permission",
            "the log says: user denied permission",
            "denied by pre-tool hook: User denied permission",
            r#"permission check failed for command "echo \": user denied permission": no sandbox"#,
            r#"permission check failed for command "x": Permission denied for "x": user denied permission. Matches deny rule"#,
        ] {
            assert!(!is_deny(other), "{other}");
        }
    }
}
