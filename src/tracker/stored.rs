//! A conversation as it is saved, in structs apart from those that the tracker works with. No title
//! and no command is written: agy's files give them again.

use std::collections::BTreeMap;
use std::ffi::OsString;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::conversation::Conversation;
use super::dialogs::Dialog;
use super::observation::{Call, Mark, Process, Progress, Row};
use super::owner::{Owner, Pair};
use super::start::Rest;
use super::steps::SeenSoFar;
use super::turn::Turn;
use super::window::Window;
use crate::model::End;
use crate::model::moment::Moment;

#[derive(Serialize, Deserialize)]
pub struct StoredConversation {
    pub mark: Mark,
    pub rest: Option<Rest>,
    pub last_end: Option<End>,
    /// Only while a pair is open. So a conversation at rest leaves no path and no process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open: Option<StoredOpen>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredOpen {
    pub process: Option<StoredProcess>,
    /// The pair of `conversation_open`.
    pub session: Option<StoredSession>,
    pub row: StoredRow,
    pub turn: Option<StoredTurn>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredSession {
    since: Option<Moment>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredProcess(#[serde(with = "ProcessFields")] Process);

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

#[derive(Default, Serialize, Deserialize)]
pub struct StoredRow {
    progress: Progress,
    parent: Option<String>,
    workspaces: Vec<OsString>,
    /// Only from version 0.1.
    #[serde(skip_serializing)]
    title: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredTurn {
    pub since: Option<Moment>,
    pub steps_at_start: Option<i64>,
    /// Where its steps begin, once it has some. They are read again from there.
    pub first: Option<i64>,
    pub highest: Progress,
    pub seen: SeenSoFar,
    pub dialog: Option<StoredDialog>,
    pub unsettled: BTreeMap<i64, usize>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredDialog {
    pub step: i64,
    is_question: bool,
    since: Option<Moment>,
    call: Call,
}

impl Conversation {
    /// What to save with its events, so that none fires twice.
    pub fn saved(&self) -> Option<String> {
        let open = || StoredOpen {
            process: self.owner.process().cloned().map(StoredProcess),
            session: match self.owner.pair() {
                Pair::Open { since } => Some(StoredSession { since }),
                Pair::Closed => None,
            },
            row: StoredRow {
                progress: self.row.progress,
                parent: self.row.parent.clone(),
                workspaces: self.row.workspaces.clone(),
                title: None,
            },
            turn: self.turn.as_ref().map(|turn| self.store_turn(turn)),
        };
        let stored = StoredConversation {
            mark: self.mark,
            rest: self.rest,
            last_end: self.last_end,
            open: self.has_open_pairs().then(open),
        };
        serde_json::to_string(&stored).ok()
    }

    fn store_turn(&self, turn: &Turn) -> StoredTurn {
        let window = self.window.as_ref().filter(|_| turn.has_steps);
        StoredTurn {
            since: turn.since,
            steps_at_start: turn.steps_at_start,
            first: window.map(|window| window.first),
            highest: turn.highest,
            seen: turn.seen,
            dialog: self.dialogs.open.as_ref().map(|dialog| StoredDialog {
                step: dialog.step,
                is_question: dialog.is_question,
                since: dialog.since,
                call: dialog.call.clone(),
            }),
            unsettled: self.dialogs.unsettled.clone(),
        }
    }

    /// A release of the lock is never saved: the next read shows it again.
    pub(super) fn from_stored(stored: StoredConversation, now: Moment) -> Self {
        let mut restored = Self::new(stored.mark);
        restored.rest = stored.rest;
        restored.last_end = stored.last_end;
        let Some(open) = stored.open else {
            return restored;
        };
        if let Some(StoredProcess(process)) = open.process {
            let pair = open.session.map_or(Pair::Closed, |session| Pair::Open {
                since: on_our_clock(session.since, now),
            });
            restored.owner = Owner::restored(process, pair);
        }
        restored.row = Row {
            progress: open.row.progress,
            parent: open.row.parent,
            workspaces: open.row.workspaces,
            title: open.row.title,
            ..Row::default()
        };
        if let Some(turn) = open.turn {
            restored.restore_turn(turn, now);
        }
        restored
    }

    fn restore_turn(&mut self, stored: StoredTurn, now: Moment) {
        self.turn = Some(Turn {
            since: on_our_clock(stored.since, now),
            steps_at_start: stored.steps_at_start,
            has_steps: stored.first.is_some(),
            highest: stored.highest,
            seen: stored.seen,
            ..Turn::default()
        });
        let window = |first| Window::new(first, self.mark.execution);
        self.window = stored.first.map(window);
        self.dialogs.unsettled = stored.unsettled;
        self.dialogs.open = stored.dialog.map(|dialog| Dialog {
            step: dialog.step,
            is_question: dialog.is_question,
            call: dialog.call,
            since: on_our_clock(dialog.since, now),
            closed_at: None,
        });
    }
}

/// The steady clock of a stored moment may be that of an earlier boot.
fn on_our_clock(stored: Option<Moment>, now: Moment) -> Option<Moment> {
    stored.map(|moment| now.back_to(moment.wall))
}

#[cfg(test)]
mod tests {
    use crate::tracker::Conversation;
    use crate::tracker::test_reads::*;

    #[test]
    fn what_is_saved_of_a_closed_conversation_keeps_its_turn_from_firing_again() {
        let mut conversation = opened();
        let words = "prompt reply completed";
        let events = "turn_start turn_end:completed conversation_close:exited";
        play_on(&mut conversation, &[(100, "free idle 2", words, events)]);
        let saved = conversation.saved().unwrap();

        let mut restarted = Conversation::restored(&saved, time(0), moment(200)).unwrap();
        play_on(&mut restarted, &[(200, "free idle 2", words, "")]);
    }
}
