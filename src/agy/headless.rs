//! Tells from agy's command line whether it runs without a user interface.

use std::ffi::OsString;

/// Flags that start print mode, or that only print mode has.
const PRINT: [&str; 5] = ["p", "print", "prompt", "input-format", "output-format"];
/// Flags whose value is a first prompt for the user interface. That prompt may look like a flag.
const INTERACTIVE: [&str; 2] = ["i", "prompt-interactive"];

/// `arguments` are the words after the program's name.
pub fn is_headless(arguments: &[OsString]) -> bool {
    for argument in arguments {
        let word = argument.to_string_lossy();
        // As in any Go program, a flag has one dash or two, and may have its value after `=`.
        let Some(flag) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
            continue;
        };
        let name = flag.split_once('=').map_or(flag, |(name, _)| name);
        if PRINT.contains(&name) {
            return true;
        }
        if word == "--" || INTERACTIVE.contains(&name) {
            return false;
        }
    }
    false
}
