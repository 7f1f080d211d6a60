//! The box's end of a link.

use std::io::{self, BufRead, BufWriter, Read, Write};
use std::time::{Duration, Instant};
use std::{mem, process, thread};

use anyhow::Result;
use jiff::Timestamp;

use super::protocol::{Control, HEARTBEAT, MAX_MEMORY};
use crate::model::memory::Memory;
use crate::sources::local::{Feed, News};

/// A command that passes on no input, such as `ssh -n`, still works, with less to catch up from.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(5);

/// Says hello, and returns what the daemon has remembered for us.
pub fn greet() -> Result<Memory> {
    send(
        &mut io::stdout(),
        &Control::Hello {
            time: Timestamp::now(),
        },
    )?;
    let (sender, memory) = crossbeam_channel::bounded(1);
    thread::Builder::new()
        .name("daemon".into())
        .spawn(move || {
            let (mut input, mut line) = (io::stdin().lock(), Vec::new());
            // JSON can make text several times as long.
            let _ = input
                .by_ref()
                .take(8 * MAX_MEMORY as u64)
                .read_until(b'\n', &mut line);
            if let Ok(memory) = serde_json::from_slice(&line) {
                let _ = sender.send(memory);
                // The daemon keeps our input open for as long as it wants us.
                let _ = io::copy(&mut input, &mut io::sink());
                process::exit(0);
            }
        })?;
    Ok(memory.recv_timeout(MEMORY_TIMEOUT).unwrap_or_default())
}

/// Sends what the first look has found, and then all that happens, for ever.
pub fn serve(mut feed: Feed, mut memory: Memory, mut news: News) -> Result<()> {
    let (mut out, mut is_first, mut beat) =
        (BufWriter::new(io::stdout().lock()), true, Instant::now());
    loop {
        let is_due = Instant::now() >= beat;
        if is_due {
            news.changes.extend(feed.read_until());
        }
        news.changes.retain(|(key, value)| match value {
            Some(value) => memory.insert(key.clone(), value.clone()).as_ref() != Some(value),
            None => memory.remove(key).is_some(),
        });
        if is_due || !news.events.is_empty() || !news.changes.is_empty() {
            for event in &news.events {
                writeln!(out, "{}", event.to_json())?;
                if let Some(time) = event.began {
                    send(&mut out, &Control::Began { time })?;
                }
            }
            for (key, value) in news.changes {
                send(&mut out, &Control::Remember { key, value })?;
            }
            let is_whole = mem::take(&mut is_first);
            for (_, open) in if is_whole {
                feed.all_open()
            } else {
                Vec::new()
            } {
                for event in open.pairs {
                    send(
                        &mut out,
                        &Control::Open {
                            began: event.began,
                            event: Box::new(event),
                            last_end: open.last_end,
                        },
                    )?;
                }
            }
            send(
                &mut out,
                &Control::Commit {
                    time: Timestamp::now(),
                    is_whole,
                },
            )?;
            out.flush()?;
            beat = Instant::now() + HEARTBEAT;
        }
        news = feed.wait(Some(beat));
    }
}

fn send(out: &mut impl Write, line: &Control) -> Result<()> {
    Ok(writeln!(out, "{}", serde_json::to_string(line)?)?)
}
