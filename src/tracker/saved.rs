//! A conversation as it is stored, apart from the structs that the tracker works with.
//!
//! Format 2 adds members to format 1 and leaves some out, so these structs read both. No title and
//! no command is written: agy's files give them again.

use std::collections::BTreeMap;
use std::ffi::OsString;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::conversation::{Activity, Conversation};
use super::cursor::{Anchor, Cursor, Place};
use super::dialogs::OpenDialog;
use super::emitter::Mode;
use super::owner::{Holder, Owner, Session};
use super::steps::Witness;
use super::turn::Turn;
use crate::event::{End, Reason};
use crate::moment::Moment;
use crate::observation::{Call, Opener, Process, Progress, Row, Status};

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
    after_run: Option<i64>,
    anchor: Option<(Opener, i64)>,
    anchor_last_created: Option<Timestamp>,
    /// In format 1, the steps below each of these three were used up.
    #[serde(skip_serializing)]
    floor: Option<i64>,
    #[serde(skip_serializing)]
    counted: Option<i64>,
    #[serde(skip_serializing)]
    spent: Option<i64>,
    /// But not those below `counted`, if this was set.
    #[serde(skip_serializing)]
    unsure: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredTurn {
    since: Option<Moment>,
    steps_at_start: Option<i64>,
    high: Progress,
    dialog: Option<StoredDialog>,
    /// Format 1 has none, and had told of every dialog in the steps that the row had counted.
    memory: Option<StoredMemory>,
}

#[derive(Serialize, Deserialize)]
struct StoredMemory {
    opener: Option<Opener>,
    told: BTreeMap<i64, usize>,
    told_below: i64,
    #[serde(flatten, with = "WitnessFields")]
    witness: Witness,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Witness")]
struct WitnessFields {
    end: i64,
    waited_until: i64,
    rested_at: Option<i64>,
    continued_run: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct StoredDialog {
    step: i64,
    #[serde(default)]
    nth: usize,
    is_question: bool,
    since: Option<Moment>,
    #[serde(with = "CallFields")]
    call: Call,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Call")]
struct CallFields {
    tool: Option<String>,
    #[serde(skip_serializing)]
    detail: Option<String>,
}

pub fn store(it: &Conversation) -> Option<String> {
    let process = it
        .owner
        .holder()
        .map(|holder| StoredProcess(holder.process.clone()));
    let stored = Stored {
        session: it.owner.session().map(|session| StoredSession {
            since: session.since,
        }),
        held: process.is_some(),
        process,
        row: it.row.clone().map(StoredRow),
        rest: match it.activity {
            Activity::Idle(rest) | Activity::Stale(rest) => Some(rest),
            Activity::Unseen | Activity::Busy { .. } => None,
        },
        stale: matches!(it.activity, Activity::Stale(_)),
        cursor: StoredCursor {
            next_step: match it.cursor.place {
                Place::Step(step) => Some(step),
                Place::Unknown(_) | Place::Rewound(_) => None,
            },
            lingering: it.cursor.lingering.clone(),
            after_run: it.cursor.after_run,
            anchor: it.cursor.anchor.map(|anchor| (anchor.opener, anchor.last)),
            anchor_last_created: it.cursor.anchor.and_then(|anchor| anchor.last_created),
            ..StoredCursor::default()
        },
        // The turns behind the first are found again in the store.
        turns: it.turn().map(store_turn).into_iter().collect(),
        last_end: it.last_end,
    };
    serde_json::to_string(&stored).ok()
}

fn store_turn(turn: &Turn) -> StoredTurn {
    StoredTurn {
        since: turn.since,
        steps_at_start: turn.steps_at_start,
        high: turn.high,
        dialog: turn.dialogs.open.clone().map(|dialog| StoredDialog {
            step: dialog.step,
            nth: dialog.nth,
            is_question: dialog.reason == Reason::Question,
            since: dialog.since,
            call: dialog.call,
        }),
        memory: Some(StoredMemory {
            opener: turn.opener,
            told: turn.dialogs.told.clone(),
            told_below: turn.dialogs.told_below,
            witness: turn.witness,
        }),
    }
}

/// A release that was noted and not yet told is noticed again.
pub fn load(text: &str, read_until: Timestamp, now: Moment) -> serde_json::Result<Conversation> {
    let stored: Stored = serde_json::from_str(text)?;
    let (cursor, rest) = (stored.cursor, stored.rest);
    let session = stored.session.map(|session| Session {
        since: session.since.map(|since| now.back_to(since.wall)),
    });
    let owner = match stored.process {
        Some(StoredProcess(process)) if stored.held || session.is_some() => {
            Owner::Held(Holder { process, session })
        }
        _ => Owner::None,
    };
    let used_up = cursor.floor.max(cursor.counted.filter(|_| !cursor.unsure));
    let next_step = cursor
        .next_step
        .or(used_up.map(|step| step.max(cursor.spent.unwrap_or(0))));
    Ok(Conversation {
        mode: Mode::CatchUp,
        owner,
        activity: match (stored.turns.into_iter().next(), rest) {
            (Some(turn), _) => Activity::Busy {
                turn: Box::new(load_turn(turn, now)),
                queued: Default::default(),
            },
            (None, Some(rest)) if stored.stale => Activity::Stale(rest),
            (None, Some(rest)) => Activity::Idle(rest),
            (None, None) => Activity::Unseen,
        },
        cursor: Cursor {
            place: next_step.map_or(Place::Unknown(read_until), Place::Step),
            lingering: cursor.lingering,
            after_run: cursor.after_run,
            anchor: cursor.anchor.map(|(opener, last)| Anchor {
                opener,
                last,
                last_created: cursor.anchor_last_created,
            }),
        },
        row: stored.row.map(|StoredRow(row)| row),
        last_end: stored.last_end,
        ..Conversation::default()
    })
}

fn load_turn(stored: StoredTurn, now: Moment) -> Turn {
    let since = |since: Option<Moment>| since.map(|since| now.back_to(since.wall));
    let mut turn = Turn {
        since: since(stored.since),
        steps_at_start: stored.steps_at_start,
        high: stored.high,
        ..Turn::default()
    };
    turn.dialogs.open = stored.dialog.map(|dialog| OpenDialog {
        step: dialog.step,
        nth: dialog.nth,
        reason: if dialog.is_question {
            Reason::Question
        } else {
            Reason::Permission
        },
        call: dialog.call,
        since: since(dialog.since),
        closed: None,
    });
    if let Some(memory) = stored.memory {
        (turn.opener, turn.witness) = (memory.opener, memory.witness);
        (turn.dialogs.told, turn.dialogs.told_below) = (memory.told, memory.told_below);
    } else {
        let open = turn.dialogs.open.as_ref().map(|dialog| dialog.step);
        turn.witness.end = stored.high.steps.unwrap_or(0);
        turn.dialogs.told_below = open.unwrap_or(turn.witness.end);
        turn.dialogs.told.extend(open.map(|step| (step, 1)));
    }
    turn
}
