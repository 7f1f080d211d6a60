//! Which notifications should be on screen for the notes that are wanted. There is no I/O here.

use std::cmp::Reverse;

use super::note::Note;
use super::server::Urgency;
use super::wanted::{Entry, Serial, WantedNotes};
use crate::desktop::wording;
use crate::model::Terminal;

/// What a notification is for. It stays the same while a group grows and shrinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    One(Serial),
    LateEnds,
    /// More dialogs than the desktop has room for.
    Dialogs,
    /// The older notes that the desktop has no room for.
    Earlier,
}

/// One notification.
pub struct Banner<'a> {
    key: Key,
    /// Never empty. The one that needs the user most is first.
    members: Vec<&'a Entry>,
}

/// At most `room` of them, which must be 2 or more, with every wanted note in one. The newest is last.
pub fn arrange(wanted: &WantedNotes, room: usize) -> Vec<Banner<'_>> {
    let mut dialogs = Vec::new();
    let mut others = Vec::new();
    let mut late_ends = Vec::new();
    for entry in wanted.entries().filter(|entry| !entry.is_held()) {
        if entry.is_one_of_many() {
            late_ends.push(entry);
        } else if entry.note().is_dialog() {
            dialogs.push(Banner::of_one(entry));
        } else {
            others.push(Banner::of_one(entry));
        }
    }
    if !late_ends.is_empty() {
        others.push(Banner::of_many(Key::LateEnds, late_ends));
        others.sort_by_key(Banner::newest);
    }

    let room_for_dialogs = if others.is_empty() { room } else { room - 1 };
    if dialogs.len() > room_for_dialogs {
        dialogs = vec![Banner::merge(Key::Dialogs, dialogs)];
    }
    let room_for_others = room - dialogs.len();
    if others.len() > room_for_others {
        let kept_apart = room_for_others - 1;
        let older = others.drain(..others.len() - kept_apart).collect();
        others.push(Banner::merge(Key::Earlier, older));
    }

    let mut banners = dialogs;
    banners.append(&mut others);
    banners.sort_by_key(Banner::newest);
    banners
}

impl<'a> Banner<'a> {
    fn of_one(entry: &'a Entry) -> Self {
        Self {
            key: Key::One(entry.serial()),
            members: vec![entry],
        }
    }

    fn of_many(key: Key, mut members: Vec<&'a Entry>) -> Self {
        match key {
            Key::Dialogs => members.sort_by_key(|entry| entry.serial()),
            _ => members.sort_by_key(|entry| Reverse((entry.note().urgent, entry.serial()))),
        }
        Self { key, members }
    }

    fn merge(key: Key, banners: Vec<Self>) -> Self {
        let members = banners.into_iter().flat_map(|banner| banner.members);
        Self::of_many(key, members.collect())
    }

    fn newest(&self) -> Option<Serial> {
        self.members.iter().map(|entry| entry.serial()).max()
    }

    fn notes(&self) -> impl Iterator<Item = &'a Note> {
        self.members.iter().map(|entry| entry.note())
    }

    pub fn key(&self) -> Key {
        self.key
    }

    pub fn serials(&self) -> Vec<Serial> {
        self.members.iter().map(|entry| entry.serial()).collect()
    }

    /// Whether it tells anything for the first time.
    pub fn has_news(&self) -> bool {
        self.members.iter().any(|entry| !entry.was_shown())
    }

    /// The note that a click is for: the first that has a terminal to go to, or else the first.
    pub fn target(&self) -> Option<&'a Entry> {
        let has_terminal = |entry: &&&Entry| entry.note().terminal.is_known();
        let reachable = self.members.iter().find(has_terminal);
        reachable.or(self.members.first()).copied()
    }

    pub fn terminal(&self) -> Option<&'a Terminal> {
        Some(&self.target()?.note().terminal).filter(|terminal| terminal.is_known())
    }

    pub fn summary(&self) -> String {
        let count = self.members.len();
        match (self.key, &self.members[..]) {
            (_, [only]) => only.note().summary.clone(),
            (Key::Dialogs, _) => wording::many_dialogs(count),
            (Key::LateEnds, _) => wording::many_late_ends(count),
            (Key::Earlier | Key::One(_), _) => wording::many_notes(count),
        }
    }

    pub fn body(&self) -> String {
        match (self.key, &self.members[..]) {
            (_, [only]) => only.note().body.clone(),
            (Key::Dialogs, _) => wording::list_places(self.notes().map(|note| &*note.place)),
            _ => wording::list_summaries(self.notes().map(|note| &*note.summary)),
        }
    }

    pub fn urgency(&self) -> Urgency {
        if self.notes().any(|note| note.urgent) {
            Urgency::Critical
        } else if self.key == Key::Earlier && !self.has_news() {
            // GNOME then lists it, with no banner.
            Urgency::Low
        } else {
            Urgency::Normal
        }
    }

    /// A name from the freedesktop sound theme. Each note sounds once.
    pub fn sound(&self) -> Option<&'static str> {
        let sounds = |entry: &&&Entry| entry.note().sound && !entry.was_shown();
        let note = self.members.iter().find(sounds)?.note();
        if note.is_dialog() {
            Some("message-new-instant")
        } else if note.urgent {
            Some("dialog-warning")
        } else {
            Some("complete")
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use proptest::prelude::*;

    use super::super::note::NoteKind::{self, Dialog, LateEnd, Other};
    use super::*;

    fn wanted(kinds: &[NoteKind]) -> WantedNotes {
        let mut wanted = WantedNotes::default();
        let now = Instant::now();
        for (number, &kind) in kinds.iter().enumerate() {
            let name = format!("n{number}");
            let mut note = Note::news(&name, &name, "");
            note.kind = kind;
            wanted.add(note, now);
        }
        wanted.advance(now + Duration::from_secs(3));
        wanted
    }

    fn summaries(kinds: &[NoteKind], room: usize) -> Vec<String> {
        let wanted = wanted(kinds);
        arrange(&wanted, room).iter().map(Banner::summary).collect()
    }

    #[test]
    fn ends_give_up_their_room_before_dialogs_do() {
        assert_eq!(summaries(&[Dialog; 3], 3), ["n0", "n1", "n2"]);
        assert_eq!(
            summaries(&[Dialog, Other, Other, Other], 3),
            ["n0", "2 more notifications", "n3"]
        );
        assert_eq!(
            summaries(&[Dialog, Dialog, Dialog, Other], 3),
            ["3 conversations wait for you", "n3"]
        );
    }

    proptest! {
        #[test]
        fn every_note_is_in_one_banner_and_the_banners_fit(
            kinds in prop::collection::vec(prop::sample::select(vec![Dialog, LateEnd, Other]), 0..25),
            room in 2_usize..12,
        ) {
            let wanted = wanted(&kinds);
            let banners = arrange(&wanted, room);
            let mut serials = Vec::from_iter(banners.iter().flat_map(Banner::serials));
            serials.sort_unstable();
            prop_assert_eq!(serials, Vec::from_iter(wanted.entries().map(Entry::serial)));
            prop_assert!(banners.len() <= room);
        }
    }
}
