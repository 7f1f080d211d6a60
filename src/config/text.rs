//! The config's bytes as text, however an editor saved them, and syntax errors with a remedy.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::error::Error;
use super::value::Problem;

const MAX_SIZE: u64 = 1 << 20;

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>, Error> {
    let refuse = |message: &str| Error::at(path, None, message);
    let unreadable = |error| {
        refuse(&format!(
            "{error}. The config must be a file that you can read"
        ))
    };
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.map_err(unreadable)?,
    };
    let metadata = file.metadata().map_err(unreadable)?;
    if metadata.is_file() && metadata.mode() & 0o002 != 0 {
        return Err(refuse(
            "the config is world-writable, so anyone could run commands as you. Run `chmod o-w` on it",
        ));
    }
    let mut bytes = Vec::new();
    file.take(MAX_SIZE + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(refuse(
            "the config is over the limit of 1 MiB. Check the path, or move long scripts into files of their own",
        ));
    }
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    if is_garbled {
        let line = line_at(
            text.as_bytes(),
            text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0),
        );
        return Err(Error::at(
            path,
            Some(line),
            "this line is not UTF-8. Save the file as UTF-8",
        ));
    }
    // A carriage return that stayed in a multi-line script would become part of its commands.
    Ok(Some(
        text.trim_start_matches('\u{feff}')
            .replace("\r\n", "\n")
            .replace('\r', "\n"),
    ))
}

pub fn line_at(text: &[u8], offset: usize) -> usize {
    text.iter()
        .take(offset)
        .filter(|&&byte| byte == b'\n')
        .count()
        + 1
}

/// Adds the likely remedy to the parser's message.
pub fn explain(text: &str, error: &toml::de::Error) -> Problem {
    let at = error
        .span()
        .map_or(0, |span| span.start)
        .min(text.trim_end().len());
    let line = text
        .lines()
        .nth(line_at(text.as_bytes(), at) - 1)
        .unwrap_or_default();
    let (message, start) = (error.message().trim_end_matches('.'), line.trim_start());
    let remedy = if line.contains(['“', '”', '‘', '’', '„']) {
        "Replace the curly quotes with straight ones"
    } else if line.contains(|c: char| {
        !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'))
    }) {
        "The line has a no-break or invisible space: type it again"
    } else if start.starts_with("```") {
        "Remove this Markdown fence, which was copied along"
    } else if start.starts_with("//") || start.starts_with(';') {
        "A comment starts with #"
    } else if message.contains("duplicate") {
        "Give each key once, and start each hook with its own [[hook]] line"
    } else if message.contains("escape") {
        "Put text with backslashes in 'single quotes'"
    } else if start.starts_with('[') {
        "A hook starts with the line [[hook]]"
    } else if !line.contains('=') {
        "Write key = value, and check that quotes and brackets above are closed"
    } else {
        "Write text and durations in quotes, as in timeout = \"30s\", and true or false in lower case"
    };
    Problem::new(at, format!("{message}. {remedy}"))
}
