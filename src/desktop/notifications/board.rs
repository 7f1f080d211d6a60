//! The one record of the screen: the notes that are still true, one for each topic, and the
//! notifications that the server has been given for them. There is no I/O here.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::entry::{Entry, Key, LONGEST_LIFE, Serial, Stage};
use super::note::{Note, NoteKind, is_same_time};
use super::record::{Record, Records};
use crate::desktop::bus::CallId;

/// A late end waits until no other has come for this long, and no longer than [`MAX_HOLD`].
const HOLD: Duration = Duration::from_millis(300);
const MAX_HOLD: Duration = Duration::from_secs(2);
/// This many late ends become one notification.
const MANY: usize = 3;
/// The same note again within this time is a second hook's, and no reminder.
const MIN_REPEAT: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct Board {
    pub entries: BTreeMap<Serial, Entry>,
    pub posts: BTreeMap<Key, Post>,
    /// The name of the server that has the posts.
    pub server: String,
    last_serial: Serial,
}

/// A notification as the server has it.
pub struct Post {
    /// Its notes. The one that needs the user most is first.
    pub serials: Vec<Serial>,
    /// Its summary and its body.
    pub text: (String, String),
    pub id: PostId,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PostId {
    /// Nothing can be done with it until the server has replied with its id, however long that takes.
    Sent(CallId),
    Up(u32),
}

impl Board {
    /// With what an earlier helper left up.
    pub fn inherit(records: Records, now: Instant) -> Self {
        let mut board = Self::default();
        for (topic, record) in records {
            let age = Timestamp::now().duration_since(record.written);
            let Some(id) = record.id.filter(|_| age.unsigned_abs() < LONGEST_LIFE) else {
                continue;
            };
            if board.posts.is_empty() {
                board.server = record.server;
            } else if board.server != record.server {
                continue;
            }
            let mut note = Note::news(&topic, "", "");
            note.time = record.event_time;
            if record.is_dialog {
                note.kind = NoteKind::Dialog;
            }
            board.last_serial += 1;
            let entry = Entry {
                key: Key::Inherited(id),
                stage: Stage::Shown,
                written: record.written,
                ..Entry::new(board.last_serial, note, now)
            };
            let post = board.posts.entry(entry.key.clone()).or_insert(Post {
                serials: Vec::new(),
                text: Default::default(),
                id: PostId::Up(id),
            });
            post.serials.push(entry.serial);
            board.entries.insert(entry.serial, entry);
        }
        board
    }

    pub fn records(&self) -> Records {
        let mut ids = HashMap::new();
        for post in self.posts.values() {
            if let PostId::Up(id) = post.id {
                ids.extend(post.serials.iter().map(|serial| (serial, id)));
            }
        }
        let record = |entry: &Entry| Record {
            server: self.server.clone(),
            id: ids.get(&entry.serial).copied(),
            is_dialog: entry.note.is_dialog(),
            event_time: entry.note.time,
            written: entry.written,
        };
        let all = self.entries.values();
        all.map(|it| (it.note.topic.clone(), record(it))).collect()
    }

    /// Returns the entry that stands for the note.
    pub fn add(&mut self, note: Note, now: Instant) -> Serial {
        let same_topic = |old: &&Entry| old.note.topic == note.topic;
        if let Some(old) = self.entries.values().find(same_topic) {
            let serial = old.serial;
            if !old.is_inherited() && !takes_place_of(&note, old, now) {
                return serial;
            }
            self.entries.remove(&serial);
        }
        self.last_serial += 1;
        let entry = Entry::new(self.last_serial, note, now);
        self.entries.insert(self.last_serial, entry);
        self.last_serial
    }

    pub fn retain(&mut self, is_kept: impl Fn(&Entry) -> bool) {
        self.entries.retain(|_, entry| is_kept(entry));
    }

    pub fn set_stage(&mut self, serials: &[Serial], stage: &Stage) {
        for serial in serials {
            if let Some(entry) = self.entries.get_mut(serial) {
                entry.stage = stage.clone();
            }
        }
    }

    pub fn post_mut(&mut self, id: PostId) -> Option<&mut Post> {
        self.posts.values_mut().find(|post| post.id == id)
    }

    /// Returns the notes that it was for.
    pub fn remove_post(&mut self, id: PostId) -> Vec<Serial> {
        let removed = self.posts.extract_if(.., |_, post| post.id == id);
        removed.flat_map(|(_, post)| post.serials).collect()
    }

    /// Whether none of its notes is true any more.
    pub fn has_ended(&self, post: &Post) -> bool {
        !post.serials.iter().any(|it| self.entries.contains_key(it))
    }

    /// What must last is still true, and goes up again. The rest has had its turn.
    pub fn lose_server(&mut self) {
        self.posts.clear();
        self.retain(|entry| entry.note.is_lasting || !entry.was_shown());
    }

    /// When to call [`Self::advance`].
    pub fn deadline(&self) -> Option<Instant> {
        let deadlines = self.entries.values().map(|entry| match entry.stage {
            Stage::NotBefore(then) => then,
            _ => entry.expiry(),
        });
        deadlines.chain(self.end_of_hold()).min()
    }

    pub fn advance(&mut self, now: Instant) {
        self.retain(|entry| now < entry.expiry());
        for entry in self.entries.values_mut() {
            if matches!(entry.stage, Stage::NotBefore(then) if then <= now) {
                entry.stage = Stage::Due;
            }
        }
        if self.end_of_hold().is_some_and(|end| end <= now) {
            self.release_late_ends();
        }
    }

    fn end_of_hold(&self) -> Option<Instant> {
        let mut held = self.entries.values().filter(|it| it.stage == Stage::Held);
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
                end.key = Key::LateEnds;
            }
            if end.stage == Stage::Held {
                end.stage = Stage::Due;
            }
        }
    }
}

/// A slow script can call `notify` long after its event, and must not hide a newer one. If the
/// newer one is in the future, the clock has been set back.
fn takes_place_of(note: &Note, old: &Entry, now: Instant) -> bool {
    if is_same_time(note.time, old.note.time) {
        note.may_repeat && now >= old.arrived + MIN_REPEAT
    } else {
        note.time > old.note.time || old.note.time > Timestamp::now()
    }
}
