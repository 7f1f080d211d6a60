//! Reads what a box prints into batches of updates.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::delay::Delay;
use super::protocol::{
    BATCH, Batch, HELLO, Hello, Line, MAX_BATCH, MAX_SAVED, OTHER_PROTOCOL, SentUpdate,
    is_of_another_protocol,
};
use crate::lines;
use crate::model::saved_state::SavedState;
use crate::model::{Event, LinkBatch, Snapshot, Stored, Update};

/// How much other text may come before a line of ours, in bytes.
const MAX_STRAY: usize = 64 << 10;
/// A long line is read so many bytes at a time, each of which shows that the link lives.
const SLICE: u64 = 32 << 10;
const GARBAGE: &str = "it prints text that is not from agy-hookd. Check its `run`, and what the login scripts there print";
const TOO_MUCH: &str = "it sent more than a box can have to say";

/// Why there is no next batch.
pub enum Stop {
    EndOfOutput,
    Refused(String),
}

pub struct Batches<R> {
    input: R,
    host: String,
    has_greeted: bool,
    delay: Delay,
    /// The size of each value that we remember for the box, with its key's.
    saved_sizes: HashMap<String, usize>,
}

impl<R: BufRead> Batches<R> {
    /// `saved` is what we have remembered for the box.
    pub fn new(input: R, host: &str, saved: &SavedState) -> Self {
        let size = |(key, value): (&String, &String)| (key.clone(), key.len() + value.len());
        Self {
            input,
            host: host.to_owned(),
            has_greeted: false,
            delay: Delay::new(Timestamp::now()),
            saved_sizes: saved.iter().map(size).collect(),
        }
    }

    pub fn has_greeted(&self) -> bool {
        self.has_greeted
    }

    /// The keys of its changes are the box's own. `on_progress` is called while a long one comes in.
    pub fn next(&mut self, on_progress: impl Fn()) -> Result<LinkBatch, Stop> {
        if !self.has_greeted {
            let line = self.line_from(HELLO, || {})?;
            if is_of_another_protocol(&line) {
                return Err(Stop::Refused(OTHER_PROTOCOL.to_owned()));
            }
            let Hello { time, .. } = parse(&line)?;
            self.delay.calibrate(time, Timestamp::now());
            self.has_greeted = true;
        }
        let line = self.line_from(BATCH, on_progress)?;
        let arrived = Timestamp::now();
        let Line { batch } = parse(&line)?;
        drop(line);
        self.adopt_batch(batch, arrived)
    }

    /// The next line that has these words, from them on.
    fn line_from(&mut self, start: &str, on_progress: impl Fn()) -> Result<Vec<u8>, Stop> {
        let mut line = Vec::new();
        while !line.ends_with(start.as_bytes()) {
            if line.len() > MAX_STRAY {
                return Err(Stop::Refused(GARBAGE.to_owned()));
            }
            let byte = self.input.by_ref().bytes().next().and_then(Result::ok);
            line.push(byte.ok_or(Stop::EndOfOutput)?);
        }
        line = start.into();
        loop {
            let mut slice = self.input.by_ref().take(SLICE);
            if slice.read_until(b'\n', &mut line).unwrap_or(0) == 0 {
                return Err(Stop::EndOfOutput);
            }
            if line.ends_with(b"\n") {
                return Ok(line);
            }
            if line.len() > MAX_BATCH {
                return Err(Stop::Refused(TOO_MUCH.to_owned()));
            }
            // Room that is never written costs nothing, and growing by steps would leave copies.
            line.reserve_exact(MAX_BATCH + SLICE as usize - line.len());
            on_progress();
        }
    }

    fn adopt_batch(&mut self, batch: Batch, arrived: Timestamp) -> Result<LinkBatch, Stop> {
        for (key, value) in &batch.changes {
            match value {
                Some(value) => self
                    .saved_sizes
                    .insert(key.clone(), key.len() + value.len()),
                None => self.saved_sizes.remove(key),
            };
        }
        if self.saved_sizes.values().sum::<usize>() > MAX_SAVED {
            return Err(Stop::Refused(TOO_MUCH.to_owned()));
        }
        let was_held_up = self.delay.note(batch.time, arrived);
        let updates = batch.updates.into_iter();
        let mut updates = Vec::from_iter(updates.filter_map(|sent| self.adopt_update(sent)));
        for event in updates.iter_mut().flat_map(|update| &mut update.events) {
            event.late |= was_held_up;
            if event.late {
                let happened = event.catch_up.happened.unwrap_or(event.time);
                event.catch_up.happened = Some(self.delay.by_our_clock(happened));
            }
        }
        Ok(LinkBatch {
            updates,
            changes: batch.changes,
            is_complete: batch.is_whole,
        })
    }

    /// Whatever a box sends, an update is about one conversation of that box, and its snapshot has
    /// only opening events, each inside the last.
    fn adopt_update(&self, sent: SentUpdate) -> Option<Update> {
        let adopt = |stored: Stored| Event::from(stored).into_remote(Some(self.host.clone()));
        let mut events = Vec::from_iter(sent.events.into_iter().map(adopt));
        let pairs = Vec::from_iter(sent.pairs.into_iter().map(adopt));
        let conversation = events.first().or(pairs.first())?.conversation.clone();
        events.retain(|event| event.conversation == conversation);

        let mut snapshot = Snapshot {
            pairs: Vec::new(),
            last_end: sent.last_end,
        };
        for pair in pairs {
            if pair.conversation == conversation && !pair.kind.closes() {
                let depth = pair.kind.depth();
                snapshot.pairs.retain(|outer| outer.kind.depth() < depth);
                snapshot.pairs.push(pair.without_private_fields());
            }
        }
        Some(Update {
            conversation,
            events,
            snapshot,
        })
    }
}

/// To skip a batch would lose its events. The next connection sends them again.
fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<T, Stop> {
    serde_json::from_slice(line).map_err(|error| {
        Stop::Refused(format!(
            "a line from it cannot be read ({}). Check what the login scripts there print",
            lines::explain(&error)
        ))
    })
}
