//! What a store records besides that which the tracker decides by.
//!
//! A step's part in the totals of its turn is read in `share.rs`, and a dialog's private fields in
//! `dialog.rs`. Each file declares the protobuf fields that it reads.

mod dialog;
mod edit;
mod quota;
mod reply;
mod share;

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, Result};

use super::step;
use crate::model::{Event, Kind, PrivateFields, Reason};
pub use share::share;

/// Gives a new event the fields that are read from the steps which it names.
pub fn read(sql: &Connection, event: &mut Event, private: PrivateFields) -> Result<()> {
    if event.kind == Kind::TurnEnd && !event.record.steps.is_empty() {
        quota::fill_in(sql, event)?;
    }
    if has_private_fields(event, private) {
        read_private(sql, event, private)?;
    }
    Ok(())
}

/// Whether the store may have any of these for an event.
pub fn has_private_fields(event: &Event, private: PrivateFields) -> bool {
    let is_deny = event.reason == Some(Reason::Denied);
    let has_any = match event.kind {
        Kind::Waiting => private.message || private.tool_input,
        Kind::Answered => private.tool_input || (private.message && is_deny),
        Kind::TurnEnd => private.message || (private.tool_input && event.tool.is_some()),
        _ => false,
    };
    has_any && !event.record.steps.is_empty()
}

/// For an event that fired long ago. By now a rewind may have given its step numbers to another turn.
pub fn read_private_again(
    sql: &Connection,
    event: &mut Event,
    private: PrivateFields,
    now: Timestamp,
) -> Result<()> {
    // An event's time is kept in microseconds. One still to come only shows that the clock was set back.
    let is_later = |made: Timestamp| {
        made.duration_since(event.time) > SignedDuration::from_micros(1) && made <= now
    };
    if step::created(sql, event.record.steps.start)?.is_some_and(is_later) {
        return Ok(());
    }
    read_private(sql, event, private)
}

fn read_private(sql: &Connection, event: &mut Event, private: PrivateFields) -> Result<()> {
    if event.kind == Kind::TurnEnd && private.message {
        event.message = reply::last(sql, event.record.steps.clone())?;
    }
    dialog::fill_in(sql, event, private)
}
