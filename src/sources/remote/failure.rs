//! Says why a link's command has ended, with the remedy where the cause is the far program.

use super::protocol::OTHER_PROTOCOL;

const NOT_FOUND: i32 = 127;
const NOT_EXECUTABLE: i32 = 126;
/// What a command line parser exits with at a flag that it does not know.
const USAGE_ERROR: i32 = 2;

/// `said` is the end of its standard error. `has_greeted` says that agy-hookd did start there.
pub fn explain(code: Option<i32>, said: &[String], has_greeted: bool) -> String {
    let has = |words: &str| said.iter().any(|line| line.to_lowercase().contains(words));
    let last_words = match (said.last(), code) {
        (Some(line), _) => line.clone(),
        (None, Some(code)) => format!("it ended with exit code {code}"),
        (None, None) => "it was killed".to_owned(),
    };
    if has_greeted {
        return last_words;
    }
    // Some shells try a program that the kernel has refused as a script.
    if has("exec format error") || has("cannot execute binary file") || has("syntax error") {
        "agy-hookd there is built for another processor. Copy the build for the one that `uname -m` names there".to_owned()
    } else if has("glibc_") {
        "agy-hookd there needs a newer C library. Copy the static build there".to_owned()
    } else if code == Some(NOT_FOUND) || has("executable file not found") {
        format!(
            "agy-hookd is not found there. Copy it there, and give its whole path in `run` ({last_words})"
        )
    } else if code == Some(NOT_EXECUTABLE) {
        format!(
            "agy-hookd cannot be started there. Check its path in `run`, and run `chmod +x` on it ({last_words})"
        )
    } else if code == Some(USAGE_ERROR) && (said.is_empty() || has("unexpected argument")) {
        OTHER_PROTOCOL.to_owned()
    } else {
        last_words
    }
}
