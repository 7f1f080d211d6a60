//! Reads a part of a conversation's store.
//!
//! Every query walks an index or a short tail, so the cost does not grow with the store.

use std::ops::Range;

use jiff::Timestamp;
use prost::Message;
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::codes::{self, RunData, step_status as status, step_type as kind};
use super::{failure, step};
use crate::model::Reason;
use crate::observation::{
    Execution, MAX_ROWS, Opener, Selection, Start, Step, StepState, StoreView,
};
use crate::text::clean_some;

/// A larger blob is not loaded, and counts as unreadable.
const MAX_BLOB: i64 = 1 << 20;

pub fn read(sql: &Connection, selection: &Selection) -> Result<StoreView> {
    let end = highest(sql, "SELECT max(idx) FROM steps")?.map_or(0, |last| last.saturating_add(1));
    let from = match selection.start {
        Start::Step(step) => step,
        Start::Time(time) => turn_at(sql, time, end)?,
        Start::LastTurn => turn_at(sql, Timestamp::MAX, end)?,
    };
    let mut steps = steps_in(sql, from..end)?;
    for &at in selection.also.iter().rev().filter(|&&at| at < from) {
        steps.extend(steps_in(sql, at..at + 1)?);
    }
    steps.reverse();
    Ok(StoreView {
        steps,
        executions: runs(sql, selection.after_execution, from..end)?,
        end,
        last_execution: highest(sql, "SELECT max(idx) FROM executor_metadata")?,
        anchor: match selection.anchor {
            Some(at) => opener_in(sql, at..at.saturating_add(1))?,
            None => None,
        },
        born: None,
    })
}

/// The text of the last reply among these steps that has any. Many hold only a call of a tool.
pub fn last_reply(sql: &Connection, steps: Range<i64>) -> Result<Option<String>> {
    let mut query = sql.prepare_cached("SELECT iif(octet_length(step_payload) <= ?4, step_payload, NULL) FROM steps WHERE step_type = ?1 AND idx >= ?2 AND idx < ?3 ORDER BY idx DESC LIMIT 64")?;
    let mut replies = query.query([kind::REPLY, steps.start, steps.end, MAX_BLOB])?;
    while let Some(reply) = replies.next()? {
        if let Some(text) = reply.get_ref(0)?.as_bytes().ok().and_then(step::reply_text) {
            return Ok(Some(text));
        }
    }
    Ok(None)
}

fn highest(sql: &Connection, query: &str) -> Result<Option<i64>> {
    sql.prepare_cached(query)?.query_row([], |row| row.get(0))
}

/// A step that is no later than the start of the turn that was the last at this time.
fn turn_at(sql: &Connection, time: Timestamp, end: i64) -> Result<i64> {
    let mut at = end;
    for _ in 0..MAX_ROWS {
        let opener = opener_in(sql, 0..at)?;
        at = opener.map_or(0, |opener| opener.step);
        if opener.and_then(|opener| opener.created) <= Some(time) {
            break;
        }
    }
    // That one may have been stored in mid-turn. A turn begins after a run, or after a deny with none.
    let own_prompt = last_of(sql, kind::PROMPT, 0..at.saturating_add(1))?.unwrap_or(0);
    let earlier_prompt = last_of(sql, kind::PROMPT, 0..own_prompt)?.unwrap_or(0);
    let runs = runs(sql, None, earlier_prompt..end)?;
    let last_end = runs
        .iter()
        .map(|run| run.last_step)
        .rfind(|&last| last < at);
    Ok(last_end.map_or(0, |last| last + 1).max(earlier_prompt))
}

/// A queued step has not happened yet.
fn last_of(sql: &Connection, kind: i64, steps: Range<i64>) -> Result<Option<i64>> {
    sql.prepare_cached("SELECT idx FROM steps WHERE step_type = ?1 AND idx >= ?2 AND idx < ?3 AND +status != ?4 ORDER BY idx DESC LIMIT 1")?
        .query_row([kind, steps.start, steps.end, status::QUEUED], |row| row.get(0))
        .optional()
}

/// The last prompt or system message among these steps.
fn opener_in(sql: &Connection, steps: Range<i64>) -> Result<Option<Opener>> {
    let prompt = last_of(sql, kind::PROMPT, steps.clone())?;
    let Some(at) = prompt.max(last_of(sql, kind::SYSTEM_MESSAGE, steps)?) else {
        return Ok(None);
    };
    let metadata = blob(
        sql,
        "SELECT metadata FROM steps WHERE idx = ?1 AND octet_length(metadata) <= ?2",
        at,
    )?;
    Ok(Some(Opener {
        step: at,
        created: step::created(metadata.as_deref()),
    }))
}

/// Newest first.
fn steps_in(sql: &Connection, steps: Range<i64>) -> Result<Vec<Step>> {
    let mut query = sql.prepare_cached("SELECT idx, step_type, status, iif(octet_length(metadata) <= ?3, metadata, NULL) FROM steps WHERE idx >= ?1 AND idx < ?2 ORDER BY idx DESC")?;
    let decode = |row: &rusqlite::Row<'_>| {
        let mut step = step::decode(
            row.get(0)?,
            row.get(1)?,
            row.get(2)?,
            row.get_ref(3)?.as_bytes().ok(),
        );
        if step.state == StepState::Failed {
            let details = blob(
                sql,
                "SELECT error_details FROM steps WHERE idx = ?1 AND octet_length(error_details) <= ?2",
                step.at,
            )?;
            step.state = failure::state(details.as_deref());
        }
        Ok(step)
    };
    query
        .query_map([steps.start, steps.end, MAX_BLOB], decode)?
        .take(MAX_ROWS)
        .collect()
}

/// The runs after one, back to the first that ends before these steps. Oldest first.
fn runs(sql: &Connection, after: Option<i64>, steps: Range<i64>) -> Result<Vec<Execution>> {
    let mut query = sql.prepare_cached("SELECT idx, iif(octet_length(data) <= ?2, data, NULL) FROM executor_metadata WHERE idx > ?1 ORDER BY idx DESC")?;
    let rows = query.query_map([after.unwrap_or(-1), MAX_BLOB], |row| {
        let data = row
            .get_ref(1)?
            .as_bytes()
            .ok()
            .and_then(|blob| RunData::decode(blob).ok());
        Ok((row.get(0)?, data.filter(|data| data.code != 0)))
    })?;
    let (mut runs, mut bound) = (Vec::new(), i64::MAX);
    for row in rows.take(MAX_ROWS) {
        let data = match row? {
            (number, Some(data)) => (number, data),
            // A run that we cannot read has ended all the same. The newest is taken to reach the last step.
            (number, None) if runs.is_empty() => (
                number,
                RunData {
                    last_step: steps.end - 1,
                    ..RunData::default()
                },
            ),
            (_, None) => continue,
        };
        let (
            number,
            RunData {
                code,
                last_step,
                error,
            },
        ) = data;
        let reason = codes::reason_of_run(code);
        // Runs end at rising steps. One that does not is from before a rewind.
        if last_step >= bound {
            continue;
        }
        runs.push(Execution {
            number,
            code,
            reason,
            last_step,
            error: clean_some(&String::from_utf8_lossy(&error)),
        });
        // An Esc before the prompt is stored leaves a run that has no step of its own to name.
        let is_esc = reason == Reason::Interrupted;
        if last_step < steps.start && !(is_esc && runs.len() == 1) {
            break;
        }
        bound = last_step.saturating_add(is_esc.into());
    }
    runs.reverse();
    Ok(runs)
}

fn blob(sql: &Connection, query: &str, at: i64) -> Result<Option<Vec<u8>>> {
    let bytes = |row: &rusqlite::Row<'_>| Ok(row.get_ref(0)?.as_bytes().ok().map(<[u8]>::to_vec));
    Ok(sql
        .prepare_cached(query)?
        .query_row(params![at, MAX_BLOB], bytes)
        .optional()?
        .flatten())
}
