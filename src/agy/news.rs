//! Which steps of a store are news. This is the one place that answers that.
//!
//! A step is no news if it lies below the conversation's mark and was made by the mark's time, or if
//! it was copied from another conversation. Both are agy's own terms. The index holds when the clock
//! is set back, and the time holds when a rewind gives the index to a new step.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, Result};

use super::codes::step_type;
use super::execution;
use super::step::{self, Head, last_of};
use crate::platform::files;
use crate::tracker::observation::{Mark, Selection, StepKind};

/// agy can date a step this long before it stores it.
const BEFORE_STORING: SignedDuration = SignedDuration::from_secs(1);
/// How many steps of bookkeeping we look past for a prompt.
const MAX_ASIDES: usize = 8;

/// What tells a store's own steps from those that a fork or a subagent has started with.
pub struct Origin<'a> {
    /// When the store's file was made, if the file system records that.
    pub born: Option<Timestamp>,
    /// Until when we had read all conversations.
    pub read_until: Timestamp,
    pub now: Timestamp,
    /// Whether the first step of another conversation was made at this very time.
    pub begins_another: &'a dyn Fn(Timestamp) -> bool,
}

pub struct News {
    /// The first step that is news, or the store's end.
    pub first: i64,
    /// Where to start reading. At a store's first read that is the start of the turn which `first` is
    /// in or follows, since that turn may still be in progress.
    pub read_from: i64,
}

/// `end` is one past the store's last step.
pub fn find(sql: &Connection, selection: &Selection, end: i64, origin: &Origin) -> Result<News> {
    let mark = selection.mark;
    // A time in the future is from before the clock was set back.
    let is_told = |made| made <= mark.time || (mark.step.is_none() && origin.is_future(made));
    let below_mark = 0..mark.step.map_or(end, |step| step.min(end));
    let untold = end_of_those(sql, below_mark, is_told)?;
    let from = match mark.step {
        Some(_) => untold,
        None => turn_start(sql, untold)?,
    };
    let read_from = match origin.copied_until(mark) {
        Some(born) if !selection.has_own_steps => skip_copies(sql, from..end, born, origin)?,
        _ => from,
    };
    Ok(News {
        first: untold.max(read_from),
        read_from,
    })
}

impl Origin<'_> {
    fn is_future(&self, time: Timestamp) -> bool {
        time.duration_since(self.now) > BEFORE_STORING
    }

    /// With no time of birth that we can use, a store that had no steps is as old as our last read.
    fn copied_until(&self, mark: Mark) -> Option<Timestamp> {
        let had_no_steps = mark.step.unwrap_or(0) == 0;
        let last_read = had_no_steps.then(|| self.read_until.min(self.now));
        self.born.filter(|&born| born <= self.now).or(last_read)
    }
}

/// The first of these steps that is the store's own. The copies are older than its file.
fn skip_copies(
    sql: &Connection,
    steps: Range<i64>,
    born: Timestamp,
    origin: &Origin,
) -> Result<i64> {
    let is_copy = |made: Timestamp| {
        made.duration_since(born) <= files::TIME_TICK
            || (steps.start == 0 && origin.is_future(made))
    };
    let is_of_the_birth = |made: Timestamp| {
        let mut births = origin.born.into_iter().chain([born]);
        births.any(|born| born.duration_since(made).abs() <= BEFORE_STORING)
    };
    if !step::created(sql, steps.start)?.is_some_and(is_copy) {
        return Ok(steps.start);
    }
    // A conversation that began with its file has copied nothing.
    let began = step::created(sql, 0)?;
    if began.is_some_and(|began| is_of_the_birth(began) && !(origin.begins_another)(began)) {
        return Ok(steps.start);
    }

    // The prompt or message that starts its own work can be stored together with the copies.
    let own = end_of_those(sql, steps.clone(), is_copy)?;
    let counts = |head: &Head| head.step_kind() != StepKind::Aside;
    let opens = |head: &Head| matches!(head.step_kind(), StepKind::Prompt | StepKind::Message);
    let before = Head::newest(sql, steps.start..own, MAX_ASIDES)?;
    let after = Head::oldest(sql, own..steps.end, MAX_ASIDES)?;
    let has_later_opener = after.into_iter().find(counts).is_some_and(|it| opens(&it));
    if let Some(opener) = before.into_iter().rfind(counts).filter(opens)
        && !has_later_opener
        && step::created(sql, opener.at)?.is_some_and(is_of_the_birth)
        && execution::last_before(sql, own)?.is_none_or(|it| it.last_step < opener.at)
    {
        return Ok(opener.at);
    }
    Ok(own)
}

/// One past the steps at the start of a range whose times pass a test, as a step with no time does.
fn end_of_those(
    sql: &Connection,
    mut steps: Range<i64>,
    passes: impl Fn(Timestamp) -> bool,
) -> Result<i64> {
    // As a rule all of them do, so the search starts with the last.
    let mut probe = steps.end.saturating_sub(1);
    while !steps.is_empty() {
        if step::created(sql, probe)?.is_none_or(&passes) {
            steps.start = probe + 1;
        } else {
            steps.end = probe;
        }
        probe = steps.start.midpoint(steps.end);
    }
    Ok(steps.start)
}

/// A step that is no later than the start of the last turn to begin by this step.
fn turn_start(sql: &Connection, step: i64) -> Result<i64> {
    let until_step = 0..step.saturating_add(1);
    let prompt = last_of(sql, step_type::PROMPT, until_step.clone())?.unwrap_or(0);
    let message = last_of(sql, step_type::SYSTEM_MESSAGE, until_step)?.unwrap_or(0);
    // Either may have been stored in mid-turn. A turn begins after an execution, or after a deny with none.
    let earlier_prompt = last_of(sql, step_type::PROMPT, 0..prompt)?.unwrap_or(0);
    let execution = execution::last_before(sql, prompt.max(message))?;
    Ok(execution
        .map_or(0, |it| it.last_step + 1)
        .max(earlier_prompt))
}
