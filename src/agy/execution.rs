//! Reads agy's record of each execution: on which step it ended, and why.

use std::ops::Range;

use prost::Message;
use rusqlite::{Connection, Result};

use super::blob::EXECUTION;
use super::codes::{self, execution_code};
use crate::model::Reason;
use crate::text::clean_lines;
use crate::tracker::observation::{Execution, PAGE};

/// A page of the executions after one, oldest first. Of those that end before these steps only the
/// last is given, which may be an Esc that came before its prompt. `last` is the store's last.
pub fn read(
    sql: &Connection,
    after: Option<i64>,
    steps: Range<i64>,
    last: Option<i64>,
) -> Result<Vec<Execution>> {
    let first = match after {
        Some(used) => used.saturating_add(1),
        None => last_before(sql, steps.start)?.map_or(0, |it| it.number),
    };
    let mut query =
        sql.prepare_cached("SELECT idx FROM executor_metadata WHERE idx >= ?1 ORDER BY idx")?;
    let mut ends: Vec<(i64, End)> = Vec::new();
    for number in query.query_map([first], |row| row.get(0))? {
        let number = number?;
        let end = match End::read(sql, number)? {
            Some(end) => end,
            // One that we cannot read has ended all the same. The newest is taken to reach the last step.
            None if Some(number) == last => End {
                last_step: steps.end - 1,
                ..End::default()
            },
            None => continue,
        };
        if end.last_step < steps.start {
            ends.clear();
        }
        while ends.pop_if(|(_, it)| it.is_void_by(&end)).is_some() {}
        ends.push((number, end));
        if ends.len() > PAGE {
            break;
        }
    }
    let into_execution = |(number, end): (i64, End)| end.into_execution(sql, number);
    ends.into_iter().map(into_execution).collect()
}

/// The newest execution that ends before a step.
pub fn last_before(sql: &Connection, step: i64) -> Result<Option<Execution>> {
    let mut query = sql.prepare_cached("SELECT idx FROM executor_metadata ORDER BY idx DESC")?;
    for number in query.query_map([], |row| row.get(0))? {
        let number = number?;
        if let Some(end) = End::read(sql, number)?.filter(|end| end.last_step < step) {
            return end.into_execution(sql, number).map(Some);
        }
    }
    Ok(None)
}

#[derive(Message)]
struct End {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(int64, tag = "3")]
    last_step: i64,
    /// In a large row this lies behind megabytes of agy's settings.
    #[prost(bytes = "vec", tag = "12")]
    error: Vec<u8>,
}

impl End {
    fn read(sql: &Connection, number: i64) -> Result<Option<Self>> {
        let end = EXECUTION.decode_start::<Self>(sql, number)?;
        Ok(end.filter(|end| end.code != 0))
    }

    /// Executions end at rising steps, so one that does not has lost its steps to a rewind. But an
    /// Esc can add no step: it is then the next turn's, unless agy went straight on to it.
    fn is_void_by(&self, later: &Self) -> bool {
        if later.code == execution_code::USER_CANCELED && self.code != execution_code::CHAINED {
            self.last_step > later.last_step
        } else {
            self.last_step >= later.last_step
        }
    }

    fn into_execution(mut self, sql: &Connection, number: i64) -> Result<Execution> {
        let reason = codes::reason_of_execution(self.code);
        if reason == Reason::Error
            && self.error.is_empty()
            && let Some(whole) = EXECUTION.decode::<Self>(sql, number)?
        {
            self.error = whole.error;
        }
        Ok(Execution {
            number,
            code: self.code,
            reason,
            last_step: self.last_step,
            error: clean_lines(&String::from_utf8_lossy(&self.error)),
        })
    }
}
