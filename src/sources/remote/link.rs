//! One `[[remote]]`: its connection, kept up with back-off, and the batches that come over it.

use std::collections::BTreeMap;
use std::mem;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use jiff::{SignedDuration, Timestamp};
use log::{info, warn};
use serde::{Deserialize, Serialize};

use super::connection::{Connection, Delivery, News};
use super::delay::Delay;
use super::protocol::{Control, Line, MAX_MEMORY};
use super::resync;
use crate::config::Remote;
use crate::model::memory::{self, Change, Memory};
use crate::model::moment::between;
use crate::model::{ConversationId, Event, Snapshot};
use crate::table::{Entry, Table};
use crate::text::{self, shorten};

/// `link NAME KEY` in the journal has what a box asked us to remember.
pub const LINK: &str = "link";
/// Three heartbeats and a half.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(35);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The longest after a connection that came up and did not last for [`STABLE`].
const FLAPPING_PAUSE: Duration = Duration::from_secs(2);
const STABLE: Duration = Duration::from_secs(10);
/// How long delayed runs wait, after our start, for a box to say whether they are still wanted.
const FIRST_SYNC: Duration = Duration::from_secs(10);
/// What a command line parser exits with at a flag that it does not know.
const USAGE_ERROR: i32 = 2;
/// How many of a box's own warnings we log for each connection.
const MAX_WARNINGS: usize = 16;
const MAX_BATCH: usize = 8192;
const MAX_CONVERSATIONS: usize = 1024;

pub struct Link {
    pub remote: Remote,
    pub wants_messages: bool,
    phase: Phase,
    /// Since when it has been up, or not.
    since: Timestamp,
    pause: Duration,
    last_error: Option<String>,
    first_sync_by: Option<Instant>,
}

enum Phase {
    /// `is_plain` says that the box has just refused `--link`.
    Down {
        retry_at: Instant,
        is_plain: bool,
    },
    Open(Box<Session>),
}

struct Session {
    connection: Connection,
    dialect: Dialect,
    is_up: bool,
    started: Instant,
    heard: Instant,
    delay: Delay,
    batch: Batch,
    last_words: Option<String>,
    warnings: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Unknown,
    Link,
    /// Events alone, from a release before links: no heartbeat and no catching up.
    Plain,
}

#[derive(Default)]
struct Batch {
    events: Vec<Event>,
    changes: Vec<Change>,
    open: BTreeMap<ConversationId, Snapshot>,
    lines: usize,
    bytes: usize,
}

/// What has come over the links. The table has been told of it.
#[derive(Default)]
pub struct Arrivals {
    pub events: Vec<Event>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkState {
    pub name: String,
    pub is_up: bool,
    pub is_plain: bool,
    pub since: Timestamp,
    pub last_error: Option<String>,
}

impl Link {
    pub fn new(remote: Remote, wants_messages: bool, now: Instant) -> Self {
        Self {
            remote,
            wants_messages,
            phase: Phase::Down {
                retry_at: now,
                is_plain: false,
            },
            since: Timestamp::now(),
            pause: FIRST_PAUSE,
            last_error: None,
            first_sync_by: Some(now + FIRST_SYNC),
        }
    }

    pub fn state(&self) -> LinkState {
        let session = match &self.phase {
            Phase::Open(session) if session.is_up => Some(session),
            _ => None,
        };
        LinkState {
            name: self.remote.name.clone(),
            is_up: session.is_some(),
            is_plain: session.is_some_and(|session| session.dialect == Dialect::Plain),
            since: self.since,
            last_error: self.last_error.clone(),
        }
    }

    /// Whether its first connection has yet to tell what we missed.
    pub fn is_catching_up(&self) -> bool {
        self.first_sync_by.is_some()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let next = match &self.phase {
            Phase::Down { retry_at, .. } => Some(*retry_at),
            Phase::Open(session) => (session.dialect != Dialect::Plain || !session.is_up)
                .then(|| session.heard + SILENCE_TIMEOUT),
        };
        next.into_iter().chain(self.first_sync_by).min()
    }

    pub fn wants_to_connect(&self, now: Instant) -> bool {
        matches!(self.phase, Phase::Down { retry_at, .. } if retry_at <= now)
    }

    pub fn check_time(&mut self, now: Instant) {
        self.first_sync_by.take_if(|limit| *limit <= now);
        if matches!(self.phase, Phase::Open(_)) && self.deadline().is_some_and(|limit| limit <= now)
        {
            self.fail(
                format!("no word from it for {}", text::duration(SILENCE_TIMEOUT)),
                now,
            );
        }
    }

    pub fn connect(
        &mut self,
        journal: &Memory,
        environment: &[(String, String)],
        deliveries: &Sender<Delivery>,
        now: Instant,
    ) {
        let is_plain = matches!(self.phase, Phase::Down { is_plain: true, .. });
        let arguments: &[&str] = match (is_plain, self.wants_messages) {
            (true, _) => &["watch", "--json"],
            (false, false) => &["watch", "--json", "--link"],
            (false, true) => &["watch", "--json", "--link", "--message"],
        };
        let memory: BTreeMap<_, _> = memory::under(journal, &self.prefix()).collect();
        let input = serde_json::to_string(&memory).unwrap_or_default() + "\n";
        match Connection::start(&self.remote, arguments, input, environment, deliveries) {
            Ok(connection) => {
                self.phase = Phase::Open(Box::new(Session {
                    connection,
                    dialect: if is_plain {
                        Dialect::Plain
                    } else {
                        Dialect::Unknown
                    },
                    is_up: false,
                    started: now,
                    heard: now,
                    delay: Delay::new(Timestamp::now()),
                    batch: Batch::default(),
                    last_words: None,
                    warnings: 0,
                }));
            }
            Err(error) => self.fail(
                format!("cannot start {}: {error}", self.remote.program.display()),
                now,
            ),
        }
    }

    pub fn owns(&self, delivery: &Delivery) -> bool {
        matches!(&self.phase, Phase::Open(session) if session.connection.id == delivery.connection)
    }

    pub fn take(
        &mut self,
        delivery: Delivery,
        journal: &Memory,
        table: &mut Table,
        arrivals: &mut Arrivals,
    ) {
        let (now, prefix) = (Instant::now(), self.prefix());
        let Phase::Open(session) = &mut self.phase else {
            return;
        };
        let batch = match delivery.news {
            // That is all that an older box says before its first event.
            News::Said(words) if words.contains("  watching ") => {
                (session.dialect == Dialect::Plain).then(|| (Batch::default(), false))
            }
            News::Said(ref words)
                if session.warnings < MAX_WARNINGS
                    && let Some((_, warning)) = words.split_once("  warning: ") =>
            {
                session.warnings += 1;
                return warn!("on {}: {}", self.remote.name, shorten(warning, 300));
            }
            News::Said(words) => return session.last_words = Some(words),
            News::Ended {
                code: Some(USAGE_ERROR),
            } if session.dialect == Dialect::Unknown => {
                return self.phase = Phase::Down {
                    retry_at: now,
                    is_plain: true,
                };
            }
            News::Ended { code } => {
                let ended = code.map_or("it was killed".to_owned(), |code| {
                    format!("it ended with exit code {code}")
                });
                let why = session.last_words.take().unwrap_or(ended);
                return self.fail(why, now);
            }
            News::Line(line) => {
                session.heard = now;
                session.add(line, &self.remote.name, &prefix)
            }
        };
        let remembered = || {
            memory::under(journal, &prefix)
                .map(|(key, value)| key.len() + value.len())
                .sum::<usize>()
        };
        if session.batch.lines > MAX_BATCH
            || session.batch.bytes > MAX_MEMORY
            || (batch.is_some() && remembered() > MAX_MEMORY)
        {
            arrivals.changes.extend(
                memory::under(journal, &prefix).map(|(key, _)| (format!("{prefix} {key}"), None)),
            );
            return self.fail("it sent more than a box can have to say".to_owned(), now);
        }
        if let Some((batch, is_whole)) = batch {
            if !mem::replace(&mut session.is_up, true) {
                (self.since, self.first_sync_by) = (Timestamp::now(), None);
                info!("{}", self.state().describe(self.since));
            }
            self.commit(batch, is_whole, table, arrivals);
        }
    }

    fn commit(&self, batch: Batch, is_whole: bool, table: &mut Table, arrivals: &mut Arrivals) {
        let (host, now) = (self.remote.name.as_str(), Timestamp::now());
        let mut tell = |events: Vec<Event>, table: &mut Table| {
            for (nth, mut event) in (0..).zip(events) {
                // Notifications tell a conversation's events apart by their times.
                event.time = event
                    .time
                    .checked_add(SignedDuration::from_micros(nth))
                    .unwrap_or(now);
                let is_open = |(key, entry): &(&ConversationId, &Entry)| {
                    key.remote.as_deref() == Some(host) && !entry.open.is_empty()
                };
                if table.get(&event.conversation.clone()).is_some()
                    || table.entries().filter(is_open).count() < MAX_CONVERSATIONS
                {
                    table.apply(&event, now);
                }
                arrivals.events.push(event);
            }
        };
        for event in batch.events {
            tell(resync::implied_by(&event, table, now), table);
            tell(vec![event], table);
        }
        if is_whole {
            tell(resync::difference(host, &batch.open, table, now), table);
            for (key, open) in batch.open.into_iter().take(MAX_CONVERSATIONS) {
                table.set_open(&key, open);
            }
        }
        arrivals.changes.extend(batch.changes);
    }

    fn fail(&mut self, why: String, now: Instant) {
        let (was_up, why) = (self.state().is_up, shorten(why.trim_end_matches('.'), 300));
        if let (Phase::Open(session), true) = (&self.phase, was_up) {
            let is_stable = now - session.started >= STABLE;
            self.pause = self.pause.min(if is_stable {
                FIRST_PAUSE
            } else {
                FLAPPING_PAUSE
            });
            self.since = Timestamp::now();
        }
        if was_up || self.last_error.as_ref() != Some(&why) {
            warn!(
                "the link to {} is down: {why}. It is tried again and again",
                self.remote.name
            );
        }
        self.phase = Phase::Down {
            retry_at: now + self.pause,
            is_plain: false,
        };
        (self.pause, self.last_error, self.first_sync_by) =
            ((self.pause * 2).min(LONGEST_PAUSE), Some(why), None);
    }

    fn prefix(&self) -> String {
        format!("{LINK} {}", memory::word(&self.remote.name))
    }
}

impl Session {
    /// Returns the batch that this line completes, and whether it lists all that is open.
    fn add(&mut self, line: Line, host: &str, prefix: &str) -> Option<(Batch, bool)> {
        let (now, batch) = (Timestamp::now(), &mut self.batch);
        let adopt = |event: Event| event.into_remote(Some(host.to_owned()));
        batch.lines += 1;
        match line {
            Line::Event(mut event) => {
                event.late |= self.delay.note(event.time, now);
                event.began = (!event.kind.closes()).then_some(event.time);
                batch.events.push(adopt(*event));
                if self.dialect != Dialect::Link {
                    self.dialect = Dialect::Plain;
                    return Some((mem::take(batch), false));
                }
            }
            Line::Link(Control::Hello { time }) => {
                self.dialect = Dialect::Link;
                self.delay.calibrate(time, now);
            }
            Line::Link(Control::Began { time }) => batch.events.last_mut()?.began = Some(time),
            Line::Link(Control::Remember { key, value }) => {
                batch.bytes += key.len() + value.as_ref().map_or(0, String::len);
                batch.changes.push((format!("{prefix} {key}"), value));
            }
            Line::Link(Control::Open {
                event,
                began,
                last_end,
            }) if !event.kind.closes() => {
                let event = Event {
                    began,
                    ..adopt(*event)
                };
                let open = batch
                    .open
                    .entry(event.conversation.clone())
                    .or_insert(Snapshot {
                        pairs: Vec::new(),
                        last_end,
                    });
                open.pairs
                    .retain(|outer| outer.kind.depth() < event.kind.depth());
                open.pairs.push(event);
            }
            Line::Link(Control::Commit { time, is_whole }) => {
                self.delay.note(time, now);
                return Some((mem::take(batch), is_whole));
            }
            Line::Link(Control::Open { .. } | Control::Other) => {}
        }
        None
    }
}

impl LinkState {
    pub fn describe(&self, now: Timestamp) -> String {
        let age = between(Some(self.since), Some(now)).filter(|age| age.as_secs() > 0);
        let (name, age) = (
            &self.name,
            age.map(|age| format!(" (for {})", text::duration(age)))
                .unwrap_or_default(),
        );
        match (self.is_up, &self.last_error) {
            (true, _) if self.is_plain => format!(
                "the link to {name} is up{age}, to an older agy-hookd that cannot catch up after an outage. Upgrade it there"
            ),
            (true, _) => format!("the link to {name} is up{age}"),
            (false, Some(why)) => format!("the link to {name} is down{age}: {why}"),
            (false, None) => format!("the link to {name} is connecting{age}"),
        }
    }
}
