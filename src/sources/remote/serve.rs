//! The box's end of a link.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufWriter, Read, StdoutLock, Write};
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::Result;
use jiff::Timestamp;

use super::protocol::{Control, HEARTBEAT, MAX_SAVED, WANTS_TOOL_INPUT};
use crate::model::saved_state::{SavedState, StateChange};
use crate::model::{ConversationId, Rest, Snapshot, State, Stored, Update};
use crate::sources::local::Feed;

/// A command that passes on no input, such as `ssh -n`, still works, with less to catch up from.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);

/// The daemon at the other end, and what it knows.
pub struct Laptop {
    out: BufWriter<StdoutLock<'static>>,
    saved: SavedState,
    wants_tool_input: bool,
    snapshots: BTreeMap<ConversationId, Snapshot>,
    has_uncommitted: bool,
}

impl Laptop {
    /// Says hello, and takes what the daemon has remembered for us.
    pub fn greet() -> Result<Self> {
        let mut laptop = Self {
            out: BufWriter::new(io::stdout().lock()),
            saved: SavedState::new(),
            wants_tool_input: false,
            snapshots: BTreeMap::new(),
            has_uncommitted: false,
        };
        laptop.send(&Control::Hello {
            time: Timestamp::now(),
        })?;
        laptop.out.flush()?;
        laptop.saved = receive_saved_state()?;
        laptop.wants_tool_input = laptop.saved.remove(WANTS_TOOL_INPUT).is_some();
        Ok(laptop)
    }

    pub fn saved(&self) -> &SavedState {
        &self.saved
    }

    pub fn wants_tool_input(&self) -> bool {
        self.wants_tool_input
    }

    /// Sends all that the feed finds, for ever.
    pub fn serve(mut self, mut feed: Feed) -> Result<()> {
        let mut has_caught_up = false;
        let mut next_beat = Instant::now() + HEARTBEAT;
        let mut news = feed.poll();
        loop {
            for update in news.updates {
                self.send_update(update)?;
            }
            self.send_changes(news.changes)?;
            let is_beat_due = next_beat <= Instant::now();
            if is_beat_due {
                self.send_changes(feed.read_until())?;
            }
            if self.has_uncommitted || is_beat_due {
                self.commit(false)?;
                next_beat = Instant::now() + HEARTBEAT;
            }
            if !has_caught_up && !feed.is_catching_up() {
                has_caught_up = true;
                self.send_all_open(&feed)?;
            }
            news = feed.wait(Some(next_beat));
        }
    }

    fn send_update(&mut self, update: Update) -> Result<()> {
        let Update {
            conversation,
            events,
            snapshot,
        } = update;
        let Some(about) = events.last().or(snapshot.pairs.last()) else {
            return Ok(());
        };
        if events.is_empty() && self.snapshots.get(&conversation) == Some(&snapshot) {
            return Ok(());
        }
        for event in &events {
            writeln!(self.out, "{}", event.to_json())?;
            self.send(&Control::Rest {
                rest: Box::new(Rest::of(event)),
            })?;
        }
        let data_dir = about.data_dir.clone().unwrap_or_default();
        self.send(&Control::Snapshot {
            data_dir: data_dir.to_string_lossy().into_owned(),
            conversation_id: conversation.id.clone(),
            pairs: snapshot.pairs.iter().map(Stored::from).collect(),
            last_end: snapshot.last_end,
        })?;
        if snapshot.state() == State::Closed {
            self.snapshots.remove(&conversation);
        } else {
            self.snapshots.insert(conversation, snapshot);
        }
        Ok(())
    }

    fn send_changes(&mut self, changes: Vec<StateChange>) -> Result<()> {
        for (key, value) in changes {
            let old = match &value {
                Some(value) => self.saved.insert(key.clone(), value.clone()),
                None => self.saved.remove(&key),
            };
            if old != value {
                self.send(&Control::Remember { key, value })?;
            }
        }
        Ok(())
    }

    fn send_all_open(&mut self, feed: &Feed) -> Result<()> {
        for Update { snapshot, .. } in feed.all_open() {
            for pair in snapshot.pairs {
                self.send(&Control::Open {
                    began: pair.began,
                    last_end: snapshot.last_end,
                    rest: Some(Box::new(Rest::of(&pair))),
                    event: Box::new(pair),
                })?;
            }
        }
        self.send_changes(feed.forget_others(&self.saved))?;
        self.send_changes(feed.read_until())?;
        self.commit(true)
    }

    fn commit(&mut self, is_whole: bool) -> Result<()> {
        self.send(&Control::Commit {
            time: Timestamp::now(),
            is_whole,
        })?;
        self.has_uncommitted = false;
        Ok(self.out.flush()?)
    }

    fn send(&mut self, line: &Control) -> Result<()> {
        self.has_uncommitted |= !matches!(line, Control::Hello { .. });
        Ok(writeln!(self.out, "{}", serde_json::to_string(line)?)?)
    }
}

fn receive_saved_state() -> io::Result<SavedState> {
    let (sender, saved) = crossbeam_channel::bounded(1);
    let listen = move || {
        let mut input = io::stdin().lock();
        let mut line = Vec::new();
        // JSON can make text several times as long.
        let _ = input
            .by_ref()
            .take(8 * MAX_SAVED as u64)
            .read_until(b'\n', &mut line);
        if let Ok(saved) = serde_json::from_slice(&line) {
            let _ = sender.send(saved);
            // The daemon keeps our input open for as long as it wants us.
            let _ = io::copy(&mut input, &mut io::sink());
            process::exit(0);
        }
    };
    thread::Builder::new().name("daemon".into()).spawn(listen)?;
    Ok(saved.recv_timeout(GREETING_TIMEOUT).unwrap_or_default())
}
