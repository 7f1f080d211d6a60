//! The box's end of a link.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};
use std::process;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use crossbeam_channel::Receiver;
use jiff::Timestamp;

use super::packing::{self, Pack};
use super::protocol::{
    Batch, Greeting, HEARTBEAT, Hello, Line, MAX_SAVED, OTHER_PROTOCOL, PROTOCOL,
    is_of_another_protocol,
};
use crate::lines;
use crate::model::saved_state::{SavedState, StateChange};
use crate::model::{ConversationId, Snapshot, State, Update};
use crate::platform::threads;
use crate::sources::local::Feed;

/// A command that passes on no input, such as `ssh -n`, still works, with less to catch up from.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);

/// What the daemon at the other end knows.
pub struct Laptop {
    saved: SavedState,
    snapshots: BTreeMap<ConversationId, Snapshot>,
}

impl Laptop {
    /// Says hello, and takes what the daemon has remembered for us.
    pub fn greet() -> Result<Self> {
        let hello = Hello {
            protocol: PROTOCOL,
            time: Timestamp::now(),
        };
        lines::write(io::stdout(), &hello)?;
        let line = listen()?.recv_timeout(GREETING_TIMEOUT).unwrap_or_default();
        ensure!(!is_of_another_protocol(&line), OTHER_PROTOCOL);
        let greeting = serde_json::from_slice::<Greeting>(&line).ok();
        Ok(Self {
            saved: greeting.map(|it| it.saved).unwrap_or_default(),
            snapshots: BTreeMap::new(),
        })
    }

    pub fn saved(&self) -> &SavedState {
        &self.saved
    }

    /// Sends all that the feed finds, for ever.
    pub fn serve(mut self, mut feed: Feed) -> Result<()> {
        let mut has_caught_up = false;
        let mut next_beat = Instant::now() + HEARTBEAT;
        let mut news = feed.poll();
        loop {
            let time = Timestamp::now();
            let is_beat_due = next_beat <= Instant::now();
            if is_beat_due {
                news.changes.extend(feed.read_until());
            }
            news.updates.retain(|update| self.learns_from(update));
            let mut packs = packing::pack(news.updates, news.changes);
            for pack in &mut packs {
                pack.changes.retain(|change| self.learns_of(change));
            }
            for pack in packs {
                if is_beat_due || !pack.updates.is_empty() || !pack.changes.is_empty() {
                    send_batch(pack, time, false)?;
                    next_beat = Instant::now() + HEARTBEAT;
                }
            }
            if !has_caught_up && !feed.is_catching_up() {
                has_caught_up = true;
                self.send_all_open(&feed)?;
            }
            news = feed.wait(Some(next_beat));
        }
    }

    fn send_all_open(&mut self, feed: &Feed) -> Result<()> {
        let mut updates = feed.all_open();
        packing::fit(&mut updates);
        let mut changes = feed.forget_others(&self.saved);
        changes.extend(feed.read_until());
        changes.retain(|change| self.learns_of(change));
        send_batch(Pack { updates, changes }, Timestamp::now(), true)
    }

    /// Whether an update is news to the daemon. From now on it is not.
    fn learns_from(&mut self, update: &Update) -> bool {
        let (id, snapshot) = (&update.conversation, &update.snapshot);
        if snapshot.state() == State::Closed {
            self.snapshots.remove(id);
            return !update.events.is_empty();
        }
        let known = self.snapshots.insert(id.clone(), snapshot.clone());
        !update.events.is_empty() || known.as_ref() != Some(snapshot)
    }

    /// The same for a change.
    fn learns_of(&mut self, (key, value): &StateChange) -> bool {
        let known = match value {
            Some(value) => self.saved.insert(key.clone(), value.clone()),
            None => self.saved.remove(key),
        };
        known != *value
    }
}

fn send_batch(pack: Pack, time: Timestamp, is_whole: bool) -> Result<()> {
    let batch = Batch {
        time,
        updates: pack.updates.into_iter().map(Into::into).collect(),
        changes: pack.changes,
        is_whole,
    };
    Ok(lines::write(io::stdout(), &Line { batch })?)
}

/// Gives the daemon's first line. If that is a greeting, we end when our input does.
fn listen() -> io::Result<Receiver<Vec<u8>>> {
    let (sender, first_line) = crossbeam_channel::bounded(1);
    let listen = move || {
        let mut input = io::stdin().lock();
        let mut line = Vec::new();
        // JSON can make text several times as long.
        let _ = input
            .by_ref()
            .take(8 * MAX_SAVED as u64)
            .read_until(b'\n', &mut line);
        let is_greeting = line.ends_with(b"\n") && !is_of_another_protocol(&line);
        let _ = sender.send(line);
        if is_greeting {
            let _ = io::copy(&mut input, &mut io::sink());
            process::exit(0);
        }
    };
    threads::start("daemon", listen)?;
    Ok(first_line)
}
