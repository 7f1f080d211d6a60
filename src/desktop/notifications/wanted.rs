//! The notes that are still true, one for each topic. There is no I/O here, and no clock.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::note::{Note, NoteKind, is_same_time};
use super::protocol::{MAX_OVERTAKING, Request, is_overtaken};

/// Some desktops keep a notification for ever and never say that it closed, so we close it then.
const LIFE: Duration = Duration::from_hours(24);
pub const URGENT_LIFE: Duration = Duration::from_hours(7 * 24);
const SHORTCUT_LIFE: Duration = Duration::from_secs(20);
/// A late end waits until no other has come for this long, and no longer than [`MAX_HOLD`].
const HOLD: Duration = Duration::from_millis(300);
const MAX_HOLD: Duration = Duration::from_secs(2);
/// This many late ends become one notification.
const MANY: usize = 3;
/// The same note again within this time is a second hook's, and no reminder.
const MIN_REPEAT: Duration = Duration::from_millis(900);

/// Identifies one arrival of a note. A later one has a greater number.
pub type Serial = u64;

#[derive(Default)]
pub struct WantedNotes {
    entries: BTreeMap<Serial, Entry>,
    last_serial: Serial,
    /// What has just been taken down, since a hook may still be on its way to show it.
    ended: Vec<(Instant, Request)>,
}

pub struct Entry {
    serial: Serial,
    note: Note,
    arrived: Instant,
    stage: Stage,
    is_one_of_many: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// A late end that waits for others.
    Held,
    Due,
    /// A desktop has taken it, though maybe not the present one.
    Shown,
}

impl Entry {
    pub fn serial(&self) -> Serial {
        self.serial
    }

    pub fn note(&self) -> &Note {
        &self.note
    }

    pub fn is_held(&self) -> bool {
        self.stage == Stage::Held
    }

    pub fn was_shown(&self) -> bool {
        self.stage == Stage::Shown
    }

    /// Whether it belongs in the one notification for late ends.
    pub fn is_one_of_many(&self) -> bool {
        self.is_one_of_many
    }

    fn expiry(&self) -> Instant {
        match self.note.kind {
            NoteKind::Shortcut => self.arrived + SHORTCUT_LIFE,
            _ if self.note.urgent => self.arrived + URGENT_LIFE,
            _ => self.arrived + LIFE,
        }
    }
}

impl WantedNotes {
    /// The oldest first.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn get(&self, serial: Serial) -> Option<&Entry> {
        self.entries.get(&serial)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Returns the entry that stands for the note, or `None` if the note is no longer true.
    pub fn add(&mut self, note: Note, now: Instant) -> Option<Serial> {
        if self.has_ended(&note, now) {
            return None;
        }
        if let Some(old) = self
            .entries
            .values()
            .find(|old| old.note.topic == note.topic)
        {
            if is_overtaken(note.time, old.note.time) {
                return None;
            }
            let is_reminder = note.may_repeat && now >= old.arrived + MIN_REPEAT;
            if is_same_time(note.time, old.note.time) && !is_reminder {
                return Some(old.serial);
            }
            self.remove(&[old.serial]);
        }
        self.last_serial += 1;
        let stage = match note.kind {
            NoteKind::LateEnd => Stage::Held,
            _ => Stage::Due,
        };
        let entry = Entry {
            serial: self.last_serial,
            note,
            arrived: now,
            stage,
            is_one_of_many: false,
        };
        self.entries.insert(self.last_serial, entry);
        Some(self.last_serial)
    }

    /// Removes what the request ends.
    pub fn take_down(&mut self, request: Request, now: Instant) {
        self.retain(|Entry { note, .. }| !request.ends(&note.topic, note.time, note.is_dialog()));
        if let Request::TakeDown { time: Some(_), .. } | Request::Answered { .. } = request {
            self.ended.retain(|(at, _)| now < *at + MAX_OVERTAKING);
            self.ended.push((now, request));
        }
    }

    pub fn remove(&mut self, serials: &[Serial]) {
        for serial in serials {
            self.entries.remove(serial);
        }
    }

    pub fn retain(&mut self, is_kept: impl Fn(&Entry) -> bool) {
        self.entries.retain(|_, entry| is_kept(entry));
    }

    pub fn mark_shown(&mut self, serials: &[Serial]) {
        for serial in serials {
            if let Some(entry) = self.entries.get_mut(serial) {
                entry.stage = Stage::Shown;
            }
        }
    }

    /// When to call [`Self::advance`].
    pub fn deadline(&self) -> Option<Instant> {
        let expiries = self.entries().map(Entry::expiry);
        expiries.chain(self.end_of_hold()).min()
    }

    pub fn advance(&mut self, now: Instant) {
        self.retain(|entry| now < entry.expiry());
        if self.end_of_hold().is_some_and(|end| end <= now) {
            self.release_late_ends();
        }
    }

    fn has_ended(&self, note: &Note, now: Instant) -> bool {
        let ends_it = |request: &Request| match request {
            Request::Answered { topic, time } => {
                *topic == note.topic && note.is_dialog() && is_overtaken(note.time, *time)
            }
            other => other.ends(&note.topic, note.time, note.is_dialog()),
        };
        self.ended
            .iter()
            .any(|(at, request)| now < *at + MAX_OVERTAKING && ends_it(request))
    }

    fn end_of_hold(&self) -> Option<Instant> {
        let mut held = self.entries.values().filter(|entry| entry.is_held());
        let first = held.next()?;
        let last = held.next_back().unwrap_or(first);
        Some(Instant::min(last.arrived + HOLD, first.arrived + MAX_HOLD))
    }

    /// Those that are up already count too, as catching up on a long gap takes more than a moment.
    fn release_late_ends(&mut self) {
        let is_late_end = |entry: &&mut Entry| entry.note.kind == NoteKind::LateEnd;
        let ends = Vec::from_iter(self.entries.values_mut().filter(is_late_end));
        let are_many = ends.len() >= MANY;
        for end in ends {
            if are_many {
                end.is_one_of_many = true;
            }
            if end.is_held() {
                end.stage = Stage::Due;
            }
        }
    }
}
