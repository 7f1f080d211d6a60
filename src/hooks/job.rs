//! One run that a hook is owed, and its form in the journal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Hook;
use crate::model::memory::{self, Change};
use crate::model::moment::between;
use crate::model::{Event, Kind, Stored};

/// `run ID HOOK` in the journal has an owed run.
pub const RUN: &str = "run";

/// Ties outcomes to the event that they are for. The number is the time at which we got the event,
/// in microseconds, made unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ticket {
    Event(i64),
    /// A sample event from `test`. It runs at once, whatever the pause, the focus and `after`.
    Test(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Until it is due, by `after` or `repeat`. A newer event drops it.
    Delayed,
    /// Its dialog came during a pause, and may outlast that. A newer event drops it too.
    Paused,
    Queued,
    Started,
}

#[derive(Clone)]
pub struct Job {
    pub ticket: Ticket,
    pub hook: Arc<Hook>,
    /// The hook's name in the history. A hook with none of its own gets another when it is moved.
    pub name: String,
    pub event: Arc<Event>,
    pub stage: Stage,
    pub due: Instant,
    /// The history has an outcome for it already, which its being dropped does not change.
    pub is_recorded: bool,
    /// Its conversation has had a newer event.
    pub is_outdated: bool,
}

#[derive(Serialize, Deserialize)]
pub struct StoredJob {
    pub event_id: i64,
    pub hook_key: String,
    pub hook_name: String,
    pub event: Stored,
    pub stage: Stage,
    pub due: Timestamp,
    pub is_recorded: bool,
    pub is_outdated: bool,
}

impl Job {
    pub fn is_real(&self) -> bool {
        matches!(self.ticket, Ticket::Event(_))
    }

    /// The event as this run gets it.
    pub fn own_event(&self) -> Event {
        let mut event = Event::clone(&self.event);
        let was_put_off = self.is_recorded || !after(&self.hook).is_zero();
        if let (Ticket::Event(id), Kind::Waiting, true) = (self.ticket, event.kind, was_put_off) {
            // The event's own times may be by another machine's clock.
            let since_told = between(Timestamp::from_microsecond(id).ok(), Some(Timestamp::now()));
            let until_told = between(event.began, Some(event.time));
            event.duration = Some(
                since_told.unwrap_or_default().max(after(&self.hook))
                    + until_told.unwrap_or_default(),
            );
        }
        event
    }

    pub fn saved(&self) -> Option<Change> {
        let Ticket::Event(event_id) = self.ticket else {
            return None;
        };
        let (now, wall) = (Instant::now(), Timestamp::now());
        let due = wall
            .checked_add(self.due.saturating_duration_since(now))
            .and_then(|due| due.checked_sub(now.saturating_duration_since(self.due)));
        let stored = StoredJob {
            event_id,
            hook_key: self.hook.key.clone(),
            hook_name: self.name.clone(),
            event: Stored::from(&self.event.without_private_fields()),
            stage: self.stage,
            due: due.unwrap_or(wall),
            is_recorded: self.is_recorded,
            is_outdated: self.is_outdated,
        };
        Some((
            key(event_id, &self.hook.key),
            serde_json::to_string(&stored).ok(),
        ))
    }

    pub fn forgotten(&self) -> Option<Change> {
        match self.ticket {
            Ticket::Event(id) => Some((key(id, &self.hook.key), None)),
            Ticket::Test(_) => None,
        }
    }
}

impl StoredJob {
    /// When it is due by the clock of this boot, which may be younger than the run.
    pub fn due(&self, now: Instant) -> Instant {
        let wall = Some(Timestamp::now());
        match between(wall, Some(self.due)) {
            Some(left) => now.checked_add(left),
            None => now.checked_sub(self.overdue()),
        }
        .unwrap_or(now)
    }

    pub fn overdue(&self) -> Duration {
        between(Some(self.due), Some(Timestamp::now())).unwrap_or_default()
    }
}

/// The keys sort as the events came.
fn key(event_id: i64, hook_key: &str) -> String {
    format!("{RUN} {event_id:020} {}", memory::word(hook_key))
}

pub fn after(hook: &Hook) -> Duration {
    match hook.delay {
        crate::config::Delay::For(duration) => duration,
        _ => Duration::ZERO,
    }
}
