//! Lines of JSON from another machine.

use std::io::{self, BufRead, Read};
use std::thread;

use crossbeam_channel::Receiver;
use log::warn;

use super::protocol::Line;
use crate::model::{Event, MAX_LINE};

/// The events on stdin, which is read no faster than they are taken. The channel closes at its end.
pub fn from_stdin() -> io::Result<Receiver<Event>> {
    let (sender, receiver) = crossbeam_channel::bounded(16);
    let take = move |line| match line {
        Line::Event(event) => {
            let host = event.host.clone();
            sender.send(event.into_remote(host)).is_ok()
        }
        Line::Link(_) => true,
    };
    thread::Builder::new()
        .name("events".into())
        .spawn(move || read(io::stdin().lock(), "the events", take))?;
    Ok(receiver)
}

/// Gives `take` each good line, for as long as it returns true. Bad ones are logged and skipped.
pub fn read(mut input: impl BufRead, source: &str, mut take: impl FnMut(Line) -> bool) {
    for number in 1_u64.. {
        let line = match next_line(&mut input) {
            Ok(None) => return,
            Ok(Some(Ok(line))) if line.trim_ascii().is_empty() => continue,
            Ok(Some(line)) => line.and_then(|line| Line::parse(&line)),
            Err(error) => return warn!("cannot read {source}: {error}"),
        };
        match line {
            Ok(line) => {
                if !take(line) {
                    return;
                }
            }
            Err(why) => warn!(
                "skipped line {number} of {source}: {why}. Each line must come from `agy-hookd watch --json`"
            ),
        }
    }
}

/// `None` at the end of the input. An over-long line is skipped without being held in memory.
pub fn next_line(input: &mut impl BufRead) -> io::Result<Option<Result<Vec<u8>, String>>> {
    let mut line = Vec::new();
    if input
        .by_ref()
        .take(MAX_LINE as u64 + 1)
        .read_until(b'\n', &mut line)?
        == 0
    {
        return Ok(None);
    }
    if line.len() > MAX_LINE && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
        return Ok(Some(Err(format!(
            "it is too long, over {} KiB",
            MAX_LINE / 1024
        ))));
    }
    Ok(Some(Ok(line)))
}
