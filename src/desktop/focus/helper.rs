//! The helper process: answers the daemon's requests until the daemon hangs up.

use std::io;
use std::thread;
use std::time::Duration;

use super::protocol::{self, Finding, Reply, Request};
use super::seat;
use super::watching::{self, Change};
use crate::model::Focus;

/// Work that is under way may take this long, so that it leaves no child or script behind.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

pub fn serve() -> io::Result<()> {
    let (changes, inbox) = crossbeam_channel::unbounded();
    // Each worker holds a sender, so the channel closes when the last has ended.
    let (working, all_done) = crossbeam_channel::bounded::<()>(0);
    let start = |work: Box<dyn FnOnce() + Send>| {
        let working = working.clone();
        thread::Builder::new().spawn(move || {
            work();
            drop(working);
        })
    };
    start(Box::new(move || watching::run(&inbox, reply)))?;
    for request in protocol::read(io::stdin()) {
        match request {
            Request::Ask { number, terminal } => {
                start(Box::new(move || {
                    reply(number, finding(seat::focus(&terminal)))
                }))?;
            }
            Request::Watch {
                number,
                terminal,
                since,
            } => drop(changes.send(Change::Watch(number, terminal, since))),
            Request::Unwatch { number } => drop(changes.send(Change::Unwatch(number))),
        }
    }
    drop(changes);
    drop(working);
    let _ = all_done.recv_timeout(EXIT_TIMEOUT);
    Ok(())
}

fn finding(focus: Focus) -> Finding {
    match focus {
        Focus::Unknown => Finding::NotLooking,
        Focus::Likely => Finding::LikelyLooking,
        Focus::Certain => Finding::Looking,
    }
}

fn reply(number: u64, finding: Finding) {
    let _ = protocol::write(io::stdout().lock(), &Reply { number, finding });
}
