//! Reads the part of a conversation's store that the tracker has selected.
//!
//! Every query walks an index or a short tail, so the cost does not grow with the store.

use std::ops::Range;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Result};

use super::codes::{step_status as status, step_type as kind};
use super::execution;
use super::step::{self, Head};
use crate::observation::{MAX_ROWS, Opener, Selection, Start, StoreView};

pub fn read(sql: &Connection, selection: &Selection) -> Result<StoreView> {
    let last_step = highest(sql, "SELECT max(idx) FROM steps")?;
    let end = last_step.map_or(0, |last| last.saturating_add(1));
    let from = match selection.start {
        Start::Step(step) => step,
        Start::Time(time) => turn_at(sql, time, end)?,
        Start::LastTurn => turn_at(sql, Timestamp::MAX, end)?,
    };

    let mut heads = Vec::new();
    for &at in selection.also.iter().filter(|&&at| at < from) {
        heads.extend(Head::oldest(sql, at..at + 1, 1)?);
    }
    let most_executions = match selection.page {
        Some(size) => {
            heads.extend(Head::oldest(sql, from..end, size)?);
            usize::MAX
        }
        None => {
            heads.extend(Head::newest(sql, from..end, MAX_ROWS)?);
            MAX_ROWS
        }
    };
    let steps = heads.into_iter().map(|head| step::read(sql, head));

    Ok(StoreView {
        steps: steps.collect::<Result<_>>()?,
        executions: execution::read(sql, selection.after_execution, from..end, most_executions)?,
        end,
        last_execution: highest(sql, "SELECT max(idx) FROM executor_metadata")?,
        anchor: match selection.anchor {
            Some(at) => last_opener(sql, at..at.saturating_add(1))?,
            None => None,
        },
        born: None,
    })
}

fn highest(sql: &Connection, query: &str) -> Result<Option<i64>> {
    sql.prepare_cached(query)?.query_row([], |row| row.get(0))
}

/// A step that is no later than the start of the turn that was the last at this time.
fn turn_at(sql: &Connection, time: Timestamp, end: i64) -> Result<i64> {
    let mut at = end;
    loop {
        let Some(opener) = last_opener(sql, 0..at)? else {
            at = 0;
            break;
        };
        at = opener.step;
        if opener.created.is_none_or(|created| created <= time) {
            break;
        }
    }
    // That one may have been stored in mid-turn. A turn begins after an execution, or after a deny with none.
    let own_prompt = last_of(sql, kind::PROMPT, 0..at.saturating_add(1))?.unwrap_or(0);
    let earlier_prompt = last_of(sql, kind::PROMPT, 0..own_prompt)?.unwrap_or(0);
    let executions = execution::read(sql, None, earlier_prompt..end, usize::MAX)?;
    let ends = executions.iter().map(|execution| execution.last_step);
    let last_end = ends.rev().find(|&last| last < at);
    Ok(last_end.map_or(0, |last| last + 1).max(earlier_prompt))
}

/// The last step of a kind among these. A queued step has not happened yet.
pub fn last_of(sql: &Connection, kind: i64, steps: Range<i64>) -> Result<Option<i64>> {
    let mut query = sql.prepare_cached(
        "SELECT idx FROM steps WHERE step_type = ?1 AND idx >= ?2 AND idx < ?3 AND +status != ?4
         ORDER BY idx DESC LIMIT 1",
    )?;
    let bounds = [kind, steps.start, steps.end, status::QUEUED];
    let found = query.query_row(bounds, |row| row.get(0)).optional()?;
    // A damaged index can name any step, and a walk by such steps might never end.
    Ok(found.filter(|at| steps.contains(at)))
}

/// The last prompt or system message among these steps.
fn last_opener(sql: &Connection, steps: Range<i64>) -> Result<Option<Opener>> {
    let prompt = last_of(sql, kind::PROMPT, steps.clone())?;
    let message = last_of(sql, kind::SYSTEM_MESSAGE, steps)?;
    let Some(at) = prompt.into_iter().chain(message).max() else {
        return Ok(None);
    };
    Ok(Some(Opener {
        step: at,
        created: step::created(sql, at)?,
    }))
}
