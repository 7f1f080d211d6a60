//! Lines of JSON from another machine.

use std::io::{self, BufRead, Read};

use crate::model::MAX_LINE;
use crate::text::shorten;

/// `None` at the end of the input. An over-long line is skipped without being held in memory.
pub fn next_line(input: &mut impl BufRead) -> io::Result<Option<Result<Vec<u8>, String>>> {
    let mut line = Vec::new();
    let mut limited = input.by_ref().take(MAX_LINE as u64 + 1);
    if limited.read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if line.len() > MAX_LINE && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
        return Ok(Some(Err(format!(
            "it is too long, over {} MiB",
            MAX_LINE >> 20
        ))));
    }
    Ok(Some(Ok(line)))
}

/// The parser's message without what it quotes of the line, as that may be private.
pub fn explain(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let outside_quotes = Vec::from_iter(message.split(['"', '`']).step_by(2));
    shorten(&outside_quotes.join("…"), 200)
}
