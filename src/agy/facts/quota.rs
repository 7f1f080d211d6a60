//! Whether a turn's error is a used-up quota, and when that quota comes back.

use std::ops::Range;

use jiff::{RoundMode, Span, SpanRelativeTo, Timestamp, TimestampRound, Unit};
use prost::Message;
use rusqlite::{Connection, Result};

use crate::agy::blob::PAYLOAD;
use crate::agy::codes::step_type;
use crate::agy::step::{self, last_of};
use crate::model::{Event, Reason};

// All in lower case.
/// Each of these says that the quota is used up.
const USED_UP: [&str; 3] = ["quota reached", "quota will reset", "quota_exhausted"];
/// So does one of these, in an error that speaks of a quota.
const REFUSED: [&str; 4] = ["error 429", "code 429", "http 429", "resource_exhausted"];
/// The server's words for any refusal. They also come with quota to spare.
const CATCH_ALL: &str = "resource has been exhausted (e.g. check quota)";
/// The time until the reset follows one of these.
const BEFORE_THE_WAIT: [&str; 2] = ["resets in ", "reset after "];

pub fn fill_in(sql: &Connection, event: &mut Event) -> Result<()> {
    if event.reason != Some(Reason::Error) || event.quota.is_some() {
        return Ok(());
    }
    let mut text = event.detail.clone().unwrap_or_default();
    // With no note, an error that we see as it happens is as old as its event.
    let mut happened = Some(event.time).filter(|_| !event.late);
    if let Some(at) = error_note(sql, event.record.steps.clone())? {
        let payload: Payload = PAYLOAD.decode(sql, at)?.unwrap_or_default();
        let error = payload.note.and_then(|note| note.error).unwrap_or_default();
        text = format!("{text}\n{}", String::from_utf8_lossy(&error.short));
        happened = step::created(sql, at)?.or(happened);
    }
    if text.trim().is_empty() {
        return Ok(());
    }
    let text = text.to_lowercase();
    event.quota = Some(is_quota(&text));
    if let (Some(true), Some(happened)) = (event.quota, happened) {
        event.resets_at = reset_time(&text, happened);
    }
    Ok(())
}

/// The note of the error that ended a turn. An earlier note, which a reply follows, is of a retry.
fn error_note(sql: &Connection, steps: Range<i64>) -> Result<Option<i64>> {
    let last_reply = last_of(sql, step_type::REPLY, steps.clone())?;
    // It may have been stored only after the turn's end was read.
    let end = steps.end.saturating_add(1);
    last_of(
        sql,
        step_type::ERROR_NOTE,
        last_reply.unwrap_or(steps.start)..end,
    )
}

fn is_quota(text: &str) -> bool {
    let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let names_a_quota = text.contains("quota") && !text.contains(CATCH_ALL);
    has_any(&USED_UP) || (has_any(&REFUSED) && names_a_quota)
}

/// Rounded up to a whole second, so that nobody is told too soon.
fn reset_time(text: &str, happened: Timestamp) -> Option<Timestamp> {
    let (_, rest) = BEFORE_THE_WAIT
        .iter()
        .find_map(|words| text.split_once(words))?;
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == ' ';
    let clause = rest.split(|c| !is_part(c)).next()?;
    let wait = clause.split(". ").next()?.trim_end_matches(['.', ' ']);
    let wait: Span = wait.parse().ok()?;
    let wait = wait.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    let whole_second = TimestampRound::new()
        .smallest(Unit::Second)
        .mode(RoundMode::Ceil);
    happened.checked_add(wait).ok()?.round(whole_second).ok()
}

#[derive(Message)]
struct Payload {
    #[prost(message, optional, tag = "24")]
    note: Option<Note>,
}

#[derive(Message)]
struct Note {
    #[prost(message, optional, tag = "3")]
    error: Option<NoteError>,
}

#[derive(Message)]
struct NoteError {
    #[prost(bytes = "vec", tag = "2")]
    short: Vec<u8>,
}
