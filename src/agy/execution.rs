//! Reads agy's record of each execution: on which step it ended, and why.

use std::ops::Range;

use prost::Message;
use rusqlite::{Connection, Result};

use super::blob::EXECUTION;
use super::codes::{self, execution_code};
use crate::model::Reason;
use crate::observation::Execution;
use crate::text::clean_lines;

/// The executions after one, back to the first that ends before these steps. Oldest first. Only
/// the newest `most` rows are looked at.
pub fn read(
    sql: &Connection,
    after: Option<i64>,
    steps: Range<i64>,
    most: usize,
) -> Result<Vec<Execution>> {
    let mut query =
        sql.prepare_cached("SELECT idx FROM executor_metadata WHERE idx > ?1 ORDER BY idx DESC")?;
    let numbers = query.query_map([after.unwrap_or(-1)], |row| row.get(0))?;
    let mut newest_first: Vec<Execution> = Vec::new();
    for number in numbers.take(most) {
        let number = number?;
        let end = match EXECUTION.decode_start::<End>(sql, number)? {
            Some(end) if end.code != 0 => end,
            // One that we cannot read has ended all the same. The newest is taken to reach the last step.
            _ if newest_first.is_empty() => End {
                code: 0,
                last_step: steps.end - 1,
                error: Vec::new(),
            },
            _ => continue,
        };
        if newest_first
            .last()
            .is_some_and(|later| end.is_void_by(later))
        {
            continue;
        }
        let execution = end.into_execution(sql, number)?;
        // An Esc before the prompt is stored has no step of its own, and names an earlier one.
        let may_be_early_esc = execution.reason == Reason::Interrupted && newest_first.is_empty();
        let is_earlier = execution.last_step < steps.start && !may_be_early_esc;
        newest_first.push(execution);
        if is_earlier {
            break;
        }
    }
    newest_first.reverse();
    Ok(newest_first)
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
    /// Executions end at rising steps, so one that does not has lost its steps to a rewind. But an
    /// Esc can add no step: it is then the next turn's, unless agy went straight on to it.
    fn is_void_by(&self, later: &Execution) -> bool {
        // An Esc before a conversation's first prompt names step 0, which the next turn then gets.
        if self.code == execution_code::USER_CANCELED && self.last_step == 0 {
            return false;
        }
        if later.reason == Reason::Interrupted && self.code != execution_code::CHAINED {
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
