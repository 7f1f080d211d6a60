//! Finds the error in what a failed command has printed.
//!
//! The last line is often not it: a program's standard output is buffered, and comes after its errors.

use crate::platform::supervise::Printed;
use crate::text::shorten;

const SIGNS_OF_AN_ERROR: [&str; 11] = [
    "error",
    "fail",
    "fatal",
    "panic",
    "exception",
    "assert",
    "not found",
    "no such",
    "denied",
    "cannot",
    "could not",
];
const MAX_LINES: usize = 3;
const MAX_LINE_CHARS: usize = 120;

/// The last few lines that read like an error, or else the last few. `None` if it printed nothing.
pub fn find(printed: &Printed) -> Option<String> {
    let last_lines = || printed.last_lines.iter().map(String::as_str);
    let mut lines = last_of(printed.start.lines().chain(last_lines()).filter(is_error));
    if lines.is_empty() {
        lines = last_of(last_lines());
    }
    let lines = Vec::from_iter(lines.into_iter().map(|line| shorten(line, MAX_LINE_CHARS)));
    (!lines.is_empty()).then(|| lines.join(" | "))
}

fn is_error(line: &&str) -> bool {
    let line = line.to_lowercase();
    SIGNS_OF_AN_ERROR.iter().any(|sign| line.contains(sign))
}

/// Each once, in their order.
fn last_of<'a>(lines: impl DoubleEndedIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut last = Vec::new();
    for line in lines.rev().map(|line| line.trim_matches([' ', '=', '_'])) {
        if !line.is_empty() && !last.contains(&line) {
            last.insert(0, line);
        }
        if last.len() == MAX_LINES {
            break;
        }
    }
    last
}
