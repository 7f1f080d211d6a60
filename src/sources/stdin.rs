//! Events on standard input, as `watch --json` prints them.

use std::io::{self, BufRead};

use crossbeam_channel::{Receiver, Sender};
use log::warn;

use super::inferred::Inferred;
use crate::lines;
use crate::model::{Event, Update};
use crate::platform::paths::this_host;
use crate::platform::threads;

/// The input is read no faster than its updates are taken. The channel closes at its end.
pub fn listen() -> io::Result<Receiver<Update>> {
    let (sender, updates) = crossbeam_channel::bounded(16);
    let read = move || read(io::stdin().lock(), &sender);
    threads::start("events", read)?;
    Ok(updates)
}

fn read(mut input: impl BufRead, updates: &Sender<Update>) {
    let mut snapshots = Inferred::default();
    for number in 1_u64.. {
        let line = match lines::next_line(&mut input) {
            Ok(None) => return,
            Ok(Some(Ok(line))) if line.trim_ascii().is_empty() => continue,
            Ok(Some(line)) => line,
            Err(error) => return warn!("cannot read the events: {error}"),
        };
        let parse = |line: Vec<u8>| {
            serde_json::from_slice::<Event>(&line).map_err(|error| lines::explain(&error))
        };
        match line.and_then(parse) {
            Ok(event) => {
                if updates
                    .send(snapshots.update_for(as_remote(event)))
                    .is_err()
                {
                    return;
                }
            }
            Err(why) => warn!(
                "skipped line {number} of the events: {why}. Each line must come from `agy-hookd watch --json`"
            ),
        }
    }
}

/// A line is this machine's if it names this machine, or none. Its remote then has no name.
fn as_remote(event: Event) -> Event {
    let host = event.host.clone();
    let other_machine = host.clone().filter(|_| host != this_host());
    Event {
        host,
        ..event.into_remote(other_machine)
    }
}
