//! Reads what a box prints into batches of updates.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, Read};
use std::mem;

use jiff::Timestamp;
use log::warn;

use super::delay::Delay;
use super::protocol::{Control, HELLO, Line, MAX_SAVED};
use crate::model::{ConversationId, Event, LinkBatch, Snapshot, Update};
use crate::sources::inferred::Inferred;
use crate::sources::lines;
use crate::text::clean;

/// How much a login script may print before our first line, in bytes.
const MAX_GREETING: u64 = 64 * 1024;
const MAX_BAD_LINES_IN_A_BATCH: usize = 100;
const MAX_BATCH_BYTES: usize = 64 << 20;
const GARBAGE: &str = "it prints text that is not from agy-hookd. Check its `run`, and what the login scripts there print";
const TOO_MUCH: &str = "it sent more than a box can have to say";

/// Why there is no next batch.
pub enum Stop {
    EndOfOutput,
    Refused(&'static str),
}

pub struct Batches<R> {
    input: R,
    host: String,
    has_greeted: bool,
    has_warned: bool,
    delay: Delay,
    snapshots: Inferred,
    /// The size of each value that we remember for the box, with its key's.
    saved_sizes: HashMap<String, usize>,
}

/// A batch up to its `commit`.
#[derive(Default)]
struct Draft {
    batch: LinkBatch,
    /// The last event, which the next line may add to.
    event: Option<Event>,
    open: BTreeMap<ConversationId, Snapshot>,
}

impl<R: BufRead> Batches<R> {
    /// `known` is what we last knew of the box, and `saved` what we have remembered for it.
    pub fn new(
        input: R,
        host: &str,
        known: Vec<(ConversationId, Snapshot)>,
        saved: &BTreeMap<String, String>,
    ) -> Self {
        let mut snapshots = Inferred::default();
        for (conversation, snapshot) in known {
            snapshots.set(conversation, snapshot);
        }
        let size = |(key, value): (&String, &String)| (key.clone(), key.len() + value.len());
        Self {
            input,
            host: host.to_owned(),
            has_greeted: false,
            has_warned: false,
            delay: Delay::new(Timestamp::now()),
            snapshots,
            saved_sizes: saved.iter().map(size).collect(),
        }
    }

    pub fn has_greeted(&self) -> bool {
        self.has_greeted
    }

    /// The keys of its changes are the box's own.
    pub fn next(&mut self) -> Result<LinkBatch, Stop> {
        if !self.has_greeted {
            self.await_hello()?;
        }
        let mut draft = Draft::default();
        let (mut bytes, mut bad_lines) = (0, 0);
        while bytes <= MAX_BATCH_BYTES {
            let Ok(Some(line)) = lines::next_line(&mut self.input) else {
                return Err(Stop::EndOfOutput);
            };
            bytes += line.as_ref().map_or(0, Vec::len);
            match line.and_then(|line| Line::parse(&line)) {
                Ok(Line::Link(Control::Commit { time, is_whole })) => {
                    self.delay.note(time, Timestamp::now());
                    return self.commit(draft, is_whole);
                }
                Ok(line) => self.add(line, &mut draft),
                Err(_) if bad_lines == MAX_BAD_LINES_IN_A_BATCH => {
                    return Err(Stop::Refused(GARBAGE));
                }
                Err(why) => {
                    // It may have been an event, whose `rest` must not go to the one before it.
                    self.finish_event(&mut draft);
                    bad_lines += 1;
                    if !mem::replace(&mut self.has_warned, true) {
                        warn!(
                            "skipped a line from {}: {why}. More such lines are not logged",
                            self.host
                        );
                    }
                }
            }
        }
        Err(Stop::Refused(TOO_MUCH))
    }

    fn await_hello(&mut self) -> Result<(), Stop> {
        let mut greeting = self.input.by_ref().take(MAX_GREETING);
        loop {
            let mut line = Vec::new();
            if greeting.read_until(b'\n', &mut line).unwrap_or(0) == 0 {
                let is_too_long = greeting.limit() == 0;
                return Err(if is_too_long {
                    Stop::Refused(GARBAGE)
                } else {
                    Stop::EndOfOutput
                });
            }
            let start = line.windows(HELLO.len()).position(|window| window == HELLO);
            if let Some(Ok(Line::Link(Control::Hello { time }))) =
                start.map(|at| Line::parse(&line[at..]))
            {
                self.delay.calibrate(time, Timestamp::now());
                self.has_greeted = true;
                return Ok(());
            }
        }
    }

    fn add(&mut self, line: Line, draft: &mut Draft) {
        match line {
            Line::Event(mut event) => {
                self.finish_event(draft);
                event.late |= self.delay.note(event.time, Timestamp::now());
                event.began = (!event.kind.closes()).then_some(event.time);
                draft.event = Some(*event);
            }
            Line::Link(Control::Rest { rest }) => {
                if let Some(event) = &mut draft.event {
                    rest.add_to(event);
                }
            }
            Line::Link(Control::Began { time }) => {
                if let Some(event) = &mut draft.event {
                    event.began = Some(time);
                }
            }
            Line::Link(Control::Snapshot {
                data_dir,
                conversation_id,
                pairs,
                last_end,
            }) => {
                self.finish_event(draft);
                let conversation = ConversationId {
                    remote: Some(self.host.clone()),
                    data_dir,
                    id: clean(&conversation_id),
                };
                let mut snapshot = Snapshot {
                    pairs: Vec::new(),
                    last_end,
                };
                for pair in pairs.into_iter().map(|pair| self.adopt(pair.into())) {
                    if pair.conversation == conversation {
                        nest(&mut snapshot, pair);
                    }
                }
                self.set_snapshot(conversation, snapshot, draft);
            }
            Line::Link(Control::Open {
                mut event,
                began,
                last_end,
                rest,
            }) => {
                if let Some(rest) = rest {
                    rest.add_to(&mut event);
                }
                event.began = began;
                let pair = self.adopt(*event);
                let snapshot = draft.open.entry(pair.conversation.clone()).or_default();
                snapshot.last_end = last_end;
                nest(snapshot, pair);
            }
            Line::Link(Control::Remember { key, value }) => {
                match &value {
                    Some(value) => self
                        .saved_sizes
                        .insert(key.clone(), key.len() + value.len()),
                    None => self.saved_sizes.remove(&key),
                };
                draft.batch.changes.push((key, value));
            }
            Line::Link(Control::Hello { .. } | Control::Commit { .. } | Control::Other) => {}
        }
    }

    fn commit(&mut self, mut draft: Draft, is_whole: bool) -> Result<LinkBatch, Stop> {
        if self.saved_sizes.values().sum::<usize>() > MAX_SAVED {
            return Err(Stop::Refused(TOO_MUCH));
        }
        self.finish_event(&mut draft);
        if is_whole {
            let mut open = mem::take(&mut draft.open);
            for update in &draft.batch.updates {
                open.entry(update.conversation.clone()).or_default();
            }
            self.snapshots = Inferred::default();
            for (conversation, snapshot) in open {
                self.set_snapshot(conversation, snapshot, &mut draft);
            }
        }
        draft.batch.is_complete = is_whole;
        Ok(draft.batch)
    }

    fn finish_event(&mut self, draft: &mut Draft) {
        if let Some(event) = draft.event.take() {
            let event = self.adopt(event);
            push(self.snapshots.update_for(event), &mut draft.batch);
        }
    }

    fn set_snapshot(
        &mut self,
        conversation: ConversationId,
        snapshot: Snapshot,
        draft: &mut Draft,
    ) {
        self.snapshots.set(conversation.clone(), snapshot.clone());
        let events = Vec::new();
        push(
            Update {
                conversation,
                events,
                snapshot,
            },
            &mut draft.batch,
        );
    }

    fn adopt(&self, event: Event) -> Event {
        event.into_remote(Some(self.host.clone()))
    }
}

/// One conversation's updates that follow each other become one.
fn push(update: Update, batch: &mut LinkBatch) {
    match batch.updates.last_mut() {
        Some(last) if last.conversation == update.conversation => {
            last.events.extend(update.events);
            last.snapshot = update.snapshot;
        }
        _ => batch.updates.push(update),
    }
}

/// Whatever a box sends, a snapshot has only opening events, each inside the last.
fn nest(snapshot: &mut Snapshot, pair: Event) {
    if !pair.kind.closes() {
        snapshot
            .pairs
            .retain(|outer| outer.kind.depth() < pair.kind.depth());
        snapshot.pairs.push(pair.without_private_fields());
    }
}
