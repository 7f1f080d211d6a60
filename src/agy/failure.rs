//! Why a step failed, told from the words of its error.

use prost::Message;
use rusqlite::{Connection, Result};

use super::blob::ERROR_DETAILS;
use crate::tracker::observation::StepState;

#[derive(Message)]
struct ErrorDetails {
    #[prost(bytes = "vec", tag = "1")]
    for_user: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    short: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    full: Vec<u8>,
}

pub fn state(sql: &Connection, at: i64) -> Result<StepState> {
    let details: ErrorDetails = ERROR_DETAILS.decode(sql, at)?.unwrap_or_default();
    let texts = [&details.for_user, &details.short, &details.full]
        .map(|text| String::from_utf8_lossy(text));
    let any = |is_so: fn(&str) -> bool| texts.iter().any(|text| is_so(text));
    Ok(if any(is_deny) {
        StepState::Denied
    } else if any(is_given_up) {
        StepState::GivenUp
    } else if any(|text| text.starts_with("context canceled")) {
        StepState::Canceled
    } else if any(|text| !text.is_empty()) {
        StepState::Failed
    } else {
        StepState::Unreadable
    })
}

/// Matches the two shapes of a deny, and not the bare phrase: a command or its output can quote that.
pub fn is_deny(error: &str) -> bool {
    error.starts_with("User denied permission") || has_verdict(error, "user denied permission")
}

/// agy ends a subagent's dialog by itself after a minute. It may then say "was denied" too.
fn is_given_up(error: &str) -> bool {
    error.starts_with(UNANSWERED) || has_verdict(error, UNANSWERED)
}

const UNANSWERED: &str = "Permission prompt for action ";

/// Whether the error is `permission check failed for KIND "TARGET": ` and then these words.
fn has_verdict(error: &str, words: &str) -> bool {
    let Some(check) = error.strip_prefix("permission check failed for ") else {
        return false;
    };
    // A quote after a backslash is inside the target.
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
    // A verdict may quote the target again, so only the first one counts.
    let verdicts = [
        "user denied permission",
        "Permission denied for",
        UNANSWERED,
    ];
    ends.map(|(at, end)| &check[at + end.len()..])
        .find(|rest| verdicts.iter().any(|verdict| rest.starts_with(verdict)))
        .is_some_and(|verdict| verdict.starts_with(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dialog_that_agy_gave_up_on_is_no_deny() {
        for end in [
            "timed out waiting for user response.",
            "was denied. Try another way",
        ] {
            let error = format!(
                r#"permission check failed for command "x": Permission prompt for action 'command' on target 'x": user denied permission' {end}"#
            );
            assert!(is_given_up(&error) && !is_deny(&error), "{error}");
        }
    }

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
