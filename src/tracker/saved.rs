//! A conversation as it is stored, apart from the structs that the tracker works with.
//!
//! Format 2 adds members to format 1 and leaves some out, so these structs read both. No title and
//! no command is written: agy's files give them again.

use std::collections::BTreeMap;
use std::ffi::OsString;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Activity, Conversation, Dialog, Hold, Mode, Session, Turn, Witness};
use crate::model::End;
use crate::model::moment::Moment;
use crate::observation::{Call, MAX_ROWS, Opener, Process, Progress, Row, Status};

#[derive(Serialize, Deserialize)]
struct Stored {
    session: Option<StoredSession>,
    process: Option<StoredProcess>,
    held: bool,
    row: Option<StoredRow>,
    rest: Option<Progress>,
    stale: bool,
    cursor: StoredCursor,
    turns: Vec<StoredTurn>,
    last_end: Option<End>,
}

#[derive(Serialize, Deserialize)]
struct StoredSession {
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
    headless: Option<bool>,
}

#[derive(Serialize, Deserialize)]
struct StoredRow(#[serde(with = "RowFields")] Row);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Row")]
struct RowFields {
    #[serde(skip)]
    status: Status,
    #[serde(skip)]
    background: Option<bool>,
    progress: Progress,
    parent: Option<String>,
    workspaces: Vec<OsString>,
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
    anchor: Option<(Opener, i64)>,
    /// In format 1, the steps below these three were used up, but not below `counted` if `unsure`.
    floor: Option<i64>,
    counted: Option<i64>,
    spent: i64,
    unsure: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredTurn {
    since: Option<Moment>,
    steps_at_start: Option<i64>,
    high: Progress,
    dialog: Option<StoredDialog>,
    /// Format 1 has none, and had told of every dialog in the steps that the row had counted.
    told: Option<BTreeMap<i64, usize>>,
    #[serde(default, with = "WitnessFields")]
    memory: Witness,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Witness")]
struct WitnessFields {
    opener: Option<Opener>,
    end: i64,
    waited_until: i64,
    rested_at: Option<i64>,
    continued_run: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct StoredDialog(#[serde(with = "DialogFields")] Dialog);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Dialog")]
struct DialogFields {
    step: i64,
    is_question: bool,
    since: Option<Moment>,
    call: Call,
}

/// The turns behind the first are left out, and found again in the store.
pub fn store(it: &Conversation) -> Option<String> {
    let turn = it.turn().map(|turn| StoredTurn {
        since: turn.since,
        steps_at_start: turn.steps_at_start,
        high: turn.high,
        dialog: it.dialogs.open.clone().map(StoredDialog),
        told: Some(it.dialogs.told.clone()),
        memory: turn.witness,
    });
    let stored = Stored {
        session: it.owner.session.map(|it| StoredSession { since: it.since }),
        process: it.owner.process.clone().map(StoredProcess),
        held: it.owner.process.is_some(),
        row: Some(StoredRow(it.row.clone())),
        rest: match it.activity {
            Activity::Idle(rest) | Activity::Stale(rest) => Some(rest),
            Activity::Unseen | Activity::Busy(_) => None,
        },
        stale: matches!(it.activity, Activity::Stale(_)),
        cursor: StoredCursor {
            next_step: it.cursor.next,
            lingering: it.cursor.lingering.clone(),
            after_execution: it.cursor.after_execution,
            anchor: it.cursor.anchor,
            ..StoredCursor::default()
        },
        turns: Vec::from_iter(turn),
        last_end: it.last_end,
    };
    serde_json::to_string(&stored).ok()
}

/// A release that was noted and not yet told is noticed again.
pub fn load(it: &mut Conversation, text: &str, now: Moment) -> serde_json::Result<()> {
    let stored: Stored = serde_json::from_str(text)?;
    let on_our_clock = |since: Option<Moment>| since.map(|since| now.back_to(since.wall));
    (it.mode, it.last_end) = (Mode::CatchUp, stored.last_end);
    it.row = stored.row.map(|StoredRow(row)| row).unwrap_or_default();
    let since = stored.session.map(|session| on_our_clock(session.since));
    if let (Some(process), true) = (stored.process, stored.held || since.is_some()) {
        (it.owner.hold, it.owner.process) = (Hold::Held, Some(process.0));
        it.owner.session = since.map(|since| Session { since });
    }
    let cursor = stored.cursor;
    let used_up = cursor.floor.max(cursor.counted.filter(|_| !cursor.unsure));
    it.cursor.next = cursor.next_step.or(used_up.map(|it| it.max(cursor.spent)));
    (it.cursor.after_execution, it.cursor.anchor) = (cursor.after_execution, cursor.anchor);
    it.cursor.lingering = cursor.lingering;
    it.activity = match (stored.turns.into_iter().next(), stored.rest) {
        (Some(stored), _) => {
            let mut turn = Box::<Turn>::default();
            (turn.since, turn.high) = (on_our_clock(stored.since), stored.high);
            (turn.steps_at_start, turn.witness) = (stored.steps_at_start, stored.memory);
            if let Some(StoredDialog(dialog)) = stored.dialog {
                it.dialogs.open.insert(dialog).since = on_our_clock(dialog.since);
            }
            it.dialogs.told = stored.told.unwrap_or_else(|| {
                let open = it.dialogs.open.as_ref().map(|dialog| dialog.step);
                turn.witness.end = stored.high.steps.unwrap_or(0);
                // No read gives more steps than this, and a damaged count must not fill our memory.
                let passed = (0..open.unwrap_or(turn.witness.end)).rev().take(MAX_ROWS);
                let told = passed.map(|step| (step, usize::MAX));
                told.chain(open.map(|step| (step, 1))).collect()
            });
            Activity::Busy(turn)
        }
        (None, Some(rest)) if stored.stale => Activity::Stale(rest),
        (None, Some(rest)) => Activity::Idle(rest),
        (None, None) => Activity::Unseen,
    };
    Ok(())
}
