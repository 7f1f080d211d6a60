//! A conversation as it is stored, in structs apart from those that the tracker works with.
//!
//! These structs also read what version 0.1 stored, which had other members in places. No title and
//! no command is written: agy's files give them again.

use std::collections::BTreeMap;
use std::ffi::OsString;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::cursor::{Anchor, Cursor, Position};
use super::dialogs::{Dialog, Dialogs};
use super::owner::{Owner, Pair};
use super::seen::SeenSoFar;
use super::turn::Turn;
use crate::model::End;
use crate::model::moment::Moment;
use crate::observation::{Call, MAX_ROWS, Opener, Process, Progress, Row, higher};

/// What [`decode`] gives back.
pub struct Parts {
    pub owner: Owner,
    pub activity: Activity,
    pub dialogs: Dialogs,
    pub cursor: Cursor,
    pub row: Row,
    pub last_end: Option<End>,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredConversation {
    #[serde(rename = "session")]
    open: Option<StoredOpen>,
    process: Option<StoredProcess>,
    held: bool,
    row: Option<StoredRow>,
    rest: Option<Progress>,
    stale: bool,
    cursor: StoredCursor,
    /// Only the first counts. Later turns are found again in the store.
    turns: Vec<StoredTurn>,
    last_end: Option<End>,
    /// Between turns, the dialogs that were announced in steps which proved to be the next turn's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    told_ahead: BTreeMap<i64, usize>,
}

#[derive(Serialize, Deserialize)]
struct StoredOpen {
    since: Option<Moment>,
}

#[derive(Serialize, Deserialize)]
struct StoredProcess(#[serde(with = "ProcessFields")] Process);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Process")]
struct ProcessFields {
    pid: i32,
    ticks: u64,
    started: Option<Timestamp>,
    cwd: Option<OsString>,
    tty: Option<OsString>,
    tmux_pane: Option<String>,
    tmux_socket: Option<OsString>,
    nested: bool,
    #[serde(default)]
    in_container: bool,
    headless: Option<bool>,
}

#[derive(Serialize, Deserialize)]
struct StoredRow {
    progress: Progress,
    parent: Option<String>,
    workspaces: Vec<OsString>,
    /// Only from version 0.1.
    #[serde(skip_serializing)]
    title: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredCursor {
    next_step: Option<i64>,
    lingering: Vec<i64>,
    #[serde(rename = "after_run")]
    after_execution: Option<i64>,
    anchor: Option<Anchor>,
    /// Version 0.1 had these in place of `next_step`. The steps below all three were used up, but
    /// not those below `counted` if `unsure`.
    #[serde(skip_serializing)]
    floor: Option<i64>,
    #[serde(skip_serializing)]
    counted: Option<i64>,
    #[serde(skip_serializing)]
    spent: i64,
    #[serde(skip_serializing)]
    unsure: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredTurn {
    since: Option<Moment>,
    steps_at_start: Option<i64>,
    #[serde(rename = "high")]
    highest: Progress,
    dialog: Option<StoredDialog>,
    /// Version 0.1 has none. It had announced every dialog in the steps that the row had counted.
    told: Option<BTreeMap<i64, usize>>,
    #[serde(default, rename = "memory")]
    seen: StoredSeen,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredSeen {
    opener: Option<Opener>,
    end: i64,
    waited_until: i64,
    rested_at: Option<i64>,
    #[serde(rename = "continued_run")]
    continued_execution: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct StoredDialog {
    step: i64,
    is_question: bool,
    since: Option<Moment>,
    call: Call,
}

pub fn encode(
    owner: &Owner,
    activity: &Activity,
    dialogs: &Dialogs,
    cursor: &Cursor,
    row: &Row,
    last_end: Option<End>,
) -> Option<String> {
    let turn = activity.turn().map(|turn| StoredTurn::of(turn, dialogs));
    let stored = StoredConversation {
        open: match owner.pair() {
            Pair::Open { since } => Some(StoredOpen { since }),
            Pair::Closed => None,
        },
        process: owner.process().cloned().map(StoredProcess),
        held: owner.process().is_some(),
        row: Some(StoredRow::of(row)),
        rest: activity.rest(),
        stale: activity.is_stale(),
        cursor: StoredCursor::of(cursor),
        turns: Vec::from_iter(turn),
        last_end,
        told_ahead: told_ahead(activity, dialogs, cursor),
    };
    serde_json::to_string(&stored).ok()
}

/// A conversation with no open pair. This keeps its turns from firing again, and nothing else.
pub fn encode_bookmark(
    activity: &Activity,
    dialogs: &Dialogs,
    cursor: &Cursor,
    last_end: Option<End>,
) -> Option<String> {
    let stored = StoredConversation {
        rest: activity.rest(),
        stale: activity.is_stale(),
        cursor: StoredCursor::of(cursor),
        last_end,
        told_ahead: told_ahead(activity, dialogs, cursor),
        ..StoredConversation::default()
    };
    serde_json::to_string(&stored).ok()
}

fn told_ahead(activity: &Activity, dialogs: &Dialogs, cursor: &Cursor) -> BTreeMap<i64, usize> {
    match (activity.turn(), cursor.next_step()) {
        (None, Some(next)) => dialogs.told().clone().split_off(&next),
        _ => BTreeMap::new(),
    }
}

/// If no position was stored, the steps after `since` are news. A release of the lock is never
/// stored: the next read shows it again.
pub fn decode(text: &str, since: Timestamp, now: Moment) -> serde_json::Result<Parts> {
    let stored: StoredConversation = serde_json::from_str(text)?;
    let owner = match (stored.process, stored.open) {
        (Some(StoredProcess(process)), Some(open)) => {
            let since = on_our_clock(open.since, now);
            Owner::restored(process, Pair::Open { since })
        }
        (Some(StoredProcess(process)), None) if stored.held => {
            Owner::restored(process, Pair::Closed)
        }
        _ => Owner::default(),
    };
    let turn = stored.turns.first();
    let activity = match (turn, stored.rest) {
        (Some(turn), _) => Activity::Busy(Box::new(turn.turn(now))),
        (None, Some(rest)) if stored.stale => Activity::Stale(rest),
        (None, Some(rest)) => Activity::Idle(rest),
        (None, None) => Activity::Unseen,
    };
    let dialogs = match turn {
        Some(turn) => turn.dialogs(now),
        None => Dialogs::restored(None, stored.told_ahead),
    };
    Ok(Parts {
        owner,
        activity,
        dialogs,
        cursor: stored.cursor.into_cursor(since),
        row: stored.row.map(StoredRow::into_row).unwrap_or_default(),
        last_end: stored.last_end,
    })
}

/// The steady clock of a stored moment may be that of an earlier boot.
fn on_our_clock(stored: Option<Moment>, now: Moment) -> Option<Moment> {
    stored.map(|moment| now.back_to(moment.wall))
}

impl StoredRow {
    fn of(row: &Row) -> Self {
        Self {
            progress: row.progress,
            parent: row.parent.clone(),
            workspaces: row.workspaces.clone(),
            title: None,
        }
    }

    fn into_row(self) -> Row {
        Row {
            progress: self.progress,
            parent: self.parent,
            workspaces: self.workspaces,
            title: self.title,
            ..Row::default()
        }
    }
}

impl StoredCursor {
    fn of(cursor: &Cursor) -> Self {
        Self {
            next_step: cursor.next_step(),
            lingering: cursor.lingering().to_vec(),
            after_execution: cursor.after_execution(),
            anchor: cursor.anchor(),
            ..Self::default()
        }
    }

    fn into_cursor(self, since: Timestamp) -> Cursor {
        let counted = self.counted.filter(|_| !self.unsure);
        let position = match (self.next_step, higher(self.floor, counted)) {
            (Some(next), _) => Position::Step(next),
            (None, Some(used_up)) => Position::Step(used_up.max(self.spent)),
            (None, None) => Position::After(since),
        };
        Cursor::restored(position, self.lingering, self.after_execution, self.anchor)
    }
}

impl StoredTurn {
    fn of(turn: &Turn, dialogs: &Dialogs) -> Self {
        let seen = turn.seen();
        Self {
            since: turn.since(),
            steps_at_start: turn.steps_at_start(),
            highest: turn.highest(),
            dialog: dialogs.open().map(|dialog| StoredDialog {
                step: dialog.step(),
                is_question: dialog.is_question(),
                since: dialog.since(),
                call: dialog.call().clone(),
            }),
            told: Some(dialogs.told().clone()),
            seen: StoredSeen {
                opener: seen.opener(),
                end: seen.end(),
                waited_until: seen.waited_until(),
                rested_at: seen.rested_at(),
                continued_execution: seen.continued_execution(),
            },
        }
    }

    fn turn(&self, now: Moment) -> Turn {
        let mut seen = SeenSoFar::default();
        seen.note_opener(self.seen.opener);
        seen.note_steps_until(self.seen_end());
        seen.note_dialog_waiting(self.seen.waited_until);
        seen.note_row_idle(self.seen.rested_at);
        seen.note_running_after(self.seen.continued_execution);
        let since = on_our_clock(self.since, now);
        Turn::restored(since, self.steps_at_start, self.highest, seen)
    }

    fn seen_end(&self) -> i64 {
        match self.told {
            Some(_) => self.seen.end,
            None => self.highest.steps.unwrap_or(0),
        }
    }

    fn dialogs(&self, now: Moment) -> Dialogs {
        let open = self.dialog.as_ref().map(|dialog| {
            let since = on_our_clock(dialog.since, now);
            Dialog::new(dialog.step, dialog.is_question, dialog.call.clone(), since)
        });
        let told = self.told.clone().unwrap_or_else(|| self.told_by_count());
        Dialogs::restored(open, told)
    }

    /// Every dialog before the open one, or before the row's count, counts as announced.
    fn told_by_count(&self) -> BTreeMap<i64, usize> {
        let open_step = self.dialog.as_ref().map(|dialog| dialog.step);
        let end = open_step.unwrap_or(self.seen_end());
        // A damaged count must not fill our memory.
        let earlier_steps = (0..end).rev().take(MAX_ROWS);
        let mut told = BTreeMap::from_iter(earlier_steps.map(|step| (step, usize::MAX)));
        if let Some(step) = open_step {
            told.insert(step, 1);
        }
        told
    }
}

#[cfg(test)]
mod tests {
    use crate::tracker::Tracker;
    use crate::tracker::test_reads::*;

    #[test]
    fn a_dialog_that_version_0_2_saved_is_answered_and_not_announced_again() {
        let saved = r#"{
        "session": {"since": null}, "held": true, "rest": null, "stale": false, "last_end": null,
        "process": {"pid": 0, "ticks": 0, "nested": false},
        "row": {"progress": {"steps": 3}, "workspaces": []},
        "cursor": {"next_step": 1, "lingering": [], "anchor_last_created": null},
        "turns": [{
            "steps_at_start": 0, "high": {"steps": 3},
            "dialog": {"step": 2, "nth": 0, "is_question": false, "call": {"tool": null}},
            "memory": {"told": {"2": 1}, "told_below": 0, "end": 3, "waited_until": 3}
        }]
    }"#;
        let mut tracker = Tracker::default();
        tracker.resume("c", saved, moment(150)).unwrap();
        let denied = "answered:denied turn_end:denied";
        play_on(
            &mut tracker,
            &[
                (150, ASKS.1, ASKS.2, ""),
                (200, "idle 3", "prompt reply Denied?", denied),
            ],
        );
    }

    #[test]
    fn a_conversation_whose_saved_text_is_damaged_is_read_at_once_and_in_silence() {
        let mut tracker = Tracker::new(Some(time(0)));
        assert!(tracker.resume("c", "{", moment(50)).is_err());
        assert!(!tracker.next_read("c").unwrap().at_rest);
        let denied = "answered:denied turn_end:denied";
        play_on(
            &mut tracker,
            &[
                (100, ASKS.1, ASKS.2, ""),
                (200, "idle 3", "prompt reply Denied?", denied),
            ],
        );
    }

    #[test]
    fn a_bookmark_keeps_a_closed_conversations_turn_from_firing_again() {
        let mut tracker = opened();
        let words = "prompt reply completed";
        let events = "turn_start turn_end:completed conversation_close:exited";
        play_on(&mut tracker, &[(100, "free idle 2", words, events)]);
        let saved = tracker.saved("c").unwrap();

        let mut restarted = Tracker::new(Some(time(0)));
        restarted.resume("c", &saved, moment(200)).unwrap();
        assert!(!restarted.is_catching_up());
        play_on(&mut restarted, &[(200, "free idle 2", words, "")]);
    }
}
