//! Reads another machine's events from `watch --json`. The lines are untrusted text.

use std::io::{self, BufRead, Read};
use std::thread;

use crossbeam_channel::Receiver;
use log::warn;

use crate::event::{Event, MAX_LINE, Terminal};
use crate::text::shorten;

/// The events on stdin. The channel closes at the end of the input.
pub fn from_stdin() -> io::Result<Receiver<Event>> {
    let (sender, receiver) = crossbeam_channel::bounded(16);
    thread::Builder::new().name("events".into()).spawn(move || {
        let mut input = io::stdin().lock();
        for number in 1_u64.. {
            match next_line(&mut input) {
                Ok(None) => return,
                Ok(Some(Ok(line))) if line.trim_ascii().is_empty() => {}
                Ok(Some(line)) => match line.and_then(|line| parse(&line)) {
                    Ok(event) if sender.send(event.clone()).is_err() => return,
                    Ok(_) => {}
                    Err(why) => warn!("skipped line {number} of the events: {why}. Each line must come from `agy-hookd watch --json`"),
                },
                Err(error) => return warn!("cannot read the events: {error}"),
            }
        }
    })?;
    Ok(receiver)
}

/// `None` at the end of the input. An over-long line is skipped without being held in memory.
fn next_line(input: &mut impl BufRead) -> io::Result<Option<Result<Vec<u8>, String>>> {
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

fn parse(line: &[u8]) -> Result<Event, String> {
    let event: Event =
        serde_json::from_slice(line).map_err(|error| shorten(&error.to_string(), 200))?;
    // Whatever host the line claims, its pid, tty and pane are not this machine's to use.
    Ok(Event {
        terminal: Terminal::default(),
        ..event
    })
}
