//! Lines of JSON, on a socket, a pipe or a link to another machine.

use std::io::{self, BufRead, BufReader, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::MAX_LINE;
use crate::text::shorten;

pub fn write(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}

/// The messages until the end of the input, or until a line that cannot be understood.
pub fn read<T: DeserializeOwned>(from: impl Read) -> impl Iterator<Item = T> {
    let mut input = BufReader::new(from);
    std::iter::from_fn(move || serde_json::from_slice(&next_line(&mut input).ok()??.ok()?).ok())
}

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
