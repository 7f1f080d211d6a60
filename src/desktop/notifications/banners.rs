//! Which notifications should be on screen for the notes that are true. There is no I/O here.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::entry::{Entry, Key, Serial};
use super::note::Note;
use crate::desktop::wording;
use crate::model::Terminal;

/// One notification.
pub struct Banner<'a> {
    pub key: Key,
    /// Never empty. The one that needs the user most is first.
    members: Vec<&'a Entry>,
}

#[derive(Clone, Copy)]
pub enum Urgency {
    Low = 0,
    Normal = 1,
    Critical = 2,
}

/// At most `room` of them, which must be 2 or more, with every entry in one. The newest is last.
pub fn arrange<'a>(entries: impl Iterator<Item = &'a Entry>, room: usize) -> Vec<Banner<'a>> {
    let mut groups = BTreeMap::<&Key, Vec<&Entry>>::new();
    for entry in entries {
        groups.entry(&entry.key).or_default().push(entry);
    }
    let (mut dialogs, mut others): (Vec<Banner>, Vec<Banner>) = groups
        .into_iter()
        .map(|(key, members)| Banner::new(key.clone(), members))
        .partition(|banner| banner.notes().any(Note::is_dialog));

    let room_for_dialogs = if others.is_empty() { room } else { room - 1 };
    if dialogs.len() > room_for_dialogs {
        dialogs = vec![Banner::merge(Key::Dialogs, dialogs)];
    }
    let room_for_others = room - dialogs.len();
    if others.len() > room_for_others {
        let kept_apart = room_for_others - 1;
        others.sort_by_key(Banner::newest);
        let older = others.drain(..others.len() - kept_apart).collect();
        others.push(Banner::merge(Key::Earlier, older));
    }

    let mut banners = dialogs;
    banners.append(&mut others);
    banners.sort_by_key(Banner::newest);
    banners
}

impl<'a> Banner<'a> {
    fn new(key: Key, mut members: Vec<&'a Entry>) -> Self {
        match key {
            Key::Dialogs => members.sort_by_key(|entry| entry.serial),
            _ => members.sort_by_key(|entry| Reverse((entry.note.is_lasting, entry.serial))),
        }
        Self { key, members }
    }

    fn merge(key: Key, banners: Vec<Self>) -> Self {
        let members = banners.into_iter().flat_map(|banner| banner.members);
        Self::new(key, members.collect())
    }

    fn newest(&self) -> Option<Serial> {
        self.members.iter().map(|entry| entry.serial).max()
    }

    fn notes(&self) -> impl Iterator<Item = &'a Note> {
        self.members.iter().map(|entry| &entry.note)
    }

    pub fn serials(&self) -> Vec<Serial> {
        self.members.iter().map(|entry| entry.serial).collect()
    }

    /// Whether it tells anything for the first time.
    pub fn has_news(&self) -> bool {
        self.members.iter().any(|entry| !entry.was_shown())
    }

    pub fn is_lasting(&self) -> bool {
        self.notes().any(|note| note.is_lasting)
    }

    /// Where a click goes.
    pub fn terminal(&self) -> Option<&'a Terminal> {
        let mut terminals = self.notes().map(|note| &note.terminal);
        terminals.find(|terminal| terminal.is_known())
    }

    /// Its summary and its body.
    pub fn text(&self) -> (String, String) {
        let count = self.members.len();
        let summaries = || wording::list_summaries(self.notes().map(|note| &*note.summary));
        match (&self.key, &self.members[..]) {
            (_, [only]) => (only.note.summary.clone(), only.note.body.clone()),
            (Key::Runs(_), [newest, ..]) => (
                wording::many_runs(&newest.note.place, count),
                newest.note.body.clone(),
            ),
            (Key::Dialogs, _) => (
                wording::many_dialogs(count),
                wording::list_places(self.notes().map(|note| &*note.place)),
            ),
            (Key::LateEnds, _) => (wording::many_late_ends(count), summaries()),
            _ => (wording::many_notes(count), summaries()),
        }
    }

    pub fn urgency(&self) -> Urgency {
        if self.notes().any(|note| note.is_critical) {
            Urgency::Critical
        } else if self.key == Key::Earlier && !self.has_news() {
            // GNOME then lists it, with no banner.
            Urgency::Low
        } else {
            Urgency::Normal
        }
    }

    /// A name from the freedesktop sound theme. Each note sounds once, and of runs only the first.
    pub fn sound(&self) -> Option<&'static str> {
        let is_runs = matches!(self.key, Key::Runs(_));
        if is_runs && self.members.iter().any(|entry| entry.was_shown()) {
            return None;
        }
        let sounds = |entry: &&&Entry| entry.note.sound && !entry.was_shown();
        let note = &self.members.iter().find(sounds)?.note;
        if note.is_dialog() {
            Some("message-new-instant")
        } else if note.is_lasting {
            Some("dialog-warning")
        } else {
            Some("complete")
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use proptest::prelude::*;

    use super::super::note::NoteKind::{self, Dialog, Other, Run};
    use super::*;

    fn entries(kinds: &[NoteKind]) -> Vec<Entry> {
        let entry = |(serial, kind): (Serial, &NoteKind)| {
            let name = format!("n{serial}");
            let mut note = Note::news(&name, &name, "");
            note.kind = kind.clone();
            Entry::new(serial, note, Instant::now())
        };
        (0..).zip(kinds).map(entry).collect()
    }

    fn summaries(kinds: &[NoteKind], room: usize) -> Vec<String> {
        let entries = entries(kinds);
        let banners = arrange(entries.iter(), room);
        banners.iter().map(|banner| banner.text().0).collect()
    }

    #[test]
    fn ends_give_up_their_room_before_dialogs_do() {
        assert_eq!(summaries(&[Dialog, Dialog, Dialog], 3), ["n0", "n1", "n2"]);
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
            kinds in prop::collection::vec(
                prop::sample::select(vec![Dialog, Run { workspace: String::new() }, Other]),
                0..25,
            ),
            room in 2_usize..12,
        ) {
            let entries = entries(&kinds);
            let banners = arrange(entries.iter(), room);
            let mut serials = Vec::from_iter(banners.iter().flat_map(Banner::serials));
            serials.sort_unstable();
            prop_assert_eq!(serials, Vec::from_iter(entries.iter().map(|entry| entry.serial)));
            prop_assert!(banners.len() <= room);
        }
    }
}
