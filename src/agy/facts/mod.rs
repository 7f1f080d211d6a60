//! The fields of an event that no decision needs, read from the steps that the event names.
//!
//! A new field of `turn_end` that adds up over the turn's steps goes in `totals.rs`, and one of a
//! dialog in `dialog.rs`. Each file declares the protobuf fields that it reads.

mod dialog;
mod edit;
mod quota;
mod reply;
mod tally;
mod totals;

use jiff::Timestamp;
use rusqlite::{Connection, Result};

use super::step;
use crate::model::{Event, Kind, PrivateFields, Reason};
pub use tally::Tally;

/// Whether [`read`] may have something to add to an event.
pub fn needs_the_store(event: &Event, private: PrivateFields) -> bool {
    let wants_any = private.message || private.tool_input;
    match event.kind {
        Kind::Waiting => wants_any,
        Kind::Answered => private.tool_input || (wants_any && event.reason == Some(Reason::Denied)),
        Kind::TurnEnd if !totals::are_in(event) || event.reason == Some(Reason::Error) => true,
        Kind::TurnEnd => private.message || (wants_any && event.tool.is_some()),
        _ => false,
    }
}

/// Gives an event all that the store shows of it.
pub fn read(
    sql: &Connection,
    tally: &Tally,
    event: &mut Event,
    private: PrivateFields,
) -> Result<()> {
    if has_lost_its_steps(sql, event)? {
        return Ok(());
    }
    if event.kind == Kind::TurnEnd {
        tally.read_totals(sql, event)?;
        quota::fill_in(sql, event)?;
        if private.message {
            event.message = reply::last(sql, event.record.steps.clone())?;
        }
    }
    dialog::fill_in(sql, event, private)
}

/// An event can be read again long after it fired, and by then a rewind may have given its step
/// numbers to another turn. A time that is still to come only shows that the clock was set back.
fn has_lost_its_steps(sql: &Connection, event: &Event) -> Result<bool> {
    let created = step::created(sql, event.record.steps.start)?;
    Ok(created.is_some_and(|created| event.time < created && created <= Timestamp::now()))
}
