//! Keeps each step's share of a turn's totals while the turn runs, so that its end reads little or
//! nothing. It is only a cache: a step that it lacks is read from the store.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use rusqlite::{Connection, Result};

use super::totals::{self, Share};
use crate::agy::codes::step_type;
use crate::agy::step::{self, Head};
use crate::agy::store::last_of;
use crate::model::Event;
use crate::observation::{StepKind, StoreView};

/// After a restart in mid-turn, each read takes this many of the steps from before it.
const BACKLOG_PER_READ: usize = 128;

pub struct Tally {
    conversation: String,
    /// Only of finished steps.
    shares: BTreeMap<i64, Share>,
    /// The newest prompt or reply that has been read. The steps before it are not read again.
    mark: Option<Mark>,
}

/// A rewind removes steps from the end. So while this step is the same, all before it are.
#[derive(Clone, Copy)]
struct Mark {
    step: i64,
    created: Timestamp,
}

/// What one read has found. It counts only if that read turns out to be sound.
#[derive(Default)]
pub struct Update {
    /// The shares before this step still hold. `None` if none do.
    keeps_until: Option<i64>,
    shares: Vec<(i64, Share)>,
    mark: Option<Mark>,
}

impl Tally {
    pub fn new(conversation: &str) -> Self {
        Self {
            conversation: conversation.to_owned(),
            shares: BTreeMap::new(),
            mark: None,
        }
    }

    /// Reads the steps that have finished since the last update. `view` is of the same snapshot.
    pub fn read(&self, sql: &Connection, view: &StoreView) -> Result<Update> {
        let mut update = Update::default();
        let from = match self.mark {
            Some(mark) if step::created(sql, mark.step)? == Some(mark.created) => {
                update.keeps_until = Some(mark.step);
                update.mark = Some(mark);
                mark.step
            }
            _ if view.steps.is_empty() => return Ok(update),
            // Most turns that had ended before we came never get an event.
            _ if self.shares.is_empty() && has_ended(view) => return Ok(update),
            _ => turn_start(sql, view)?,
        };
        let heads = Head::oldest(sql, from..view.end, view.steps.len() + BACKLOG_PER_READ)?;
        for &head in heads.iter().filter(|head| !head.is_open()) {
            update
                .shares
                .push((head.at, Share::read(sql, &self.conversation, head)?));
        }
        let is_mark = |head: &&Head| matches!(head.step_kind(), StepKind::Prompt | StepKind::Reply);
        if let Some(head) = heads.iter().rfind(is_mark)
            && let Some(created) = step::created(sql, head.at)?
        {
            update.mark = Some(Mark {
                step: head.at,
                created,
            });
        }
        Ok(update)
    }

    pub fn apply(&mut self, update: Update) {
        match update.keeps_until {
            Some(step) => drop(self.shares.split_off(&step)),
            None => self.shares.clear(),
        }
        self.shares.extend(update.shares);
        self.mark = update.mark;
    }

    /// Gives the end of a turn its totals, if no step must be read for that.
    pub fn give_totals(&self, event: &mut Event) {
        let steps = event.record.steps.clone();
        if steps.is_empty() || totals::are_in(event) || self.is_newer_than(event) {
            return;
        }
        let count = steps.end.abs_diff(steps.start);
        let shares = Vec::from_iter(self.shares.range(steps).map(|(_, share)| share));
        if shares.len() as u64 == count {
            totals::fill_in(event, &shares);
        }
    }

    /// Gives the end of a turn its totals, and reads the steps that it lacks.
    pub fn read_totals(&self, sql: &Connection, event: &mut Event) -> Result<()> {
        let steps = event.record.steps.clone();
        if steps.is_empty() || totals::are_in(event) {
            return Ok(());
        }
        let mut missing = Vec::new();
        for gap in self.gaps(steps.clone()) {
            for head in Head::oldest(sql, gap, usize::MAX)? {
                missing.push((head.at, Share::read(sql, &self.conversation, head)?));
            }
        }
        let mut all: BTreeMap<&i64, &Share> = self.shares.range(steps).collect();
        all.extend(missing.iter().map(|(at, share)| (at, share)));
        totals::fill_in(event, &Vec::from_iter(all.into_values()));
        Ok(())
    }

    /// Frees the shares of a turn that has had its event.
    pub fn forget(&mut self, end: &Event) {
        let next_turn = end.record.steps.end;
        self.shares = self.shares.split_off(&next_turn);
        self.mark.take_if(|mark| mark.step < next_turn);
    }

    /// Whether it may hold steps from after an event. After a rewind those are another turn's.
    fn is_newer_than(&self, event: &Event) -> bool {
        self.mark.is_none_or(|mark| mark.created > event.time)
    }

    /// The stretches of these steps that have no share here. `steps` must not be empty.
    fn gaps(&self, steps: Range<i64>) -> Vec<Range<i64>> {
        let mut gaps = Vec::new();
        let mut next = steps.start;
        for (&at, _) in self.shares.range(steps.clone()) {
            if next < at {
                gaps.push(next..at);
            }
            next = at + 1;
        }
        if next < steps.end {
            gaps.push(next..steps.end);
        }
        gaps
    }
}

/// Whether an execution reaches the last step that counts.
fn has_ended(view: &StoreView) -> bool {
    let last = view.steps.iter().rfind(|step| step.kind != StepKind::Aside);
    match (last, view.executions.last()) {
        (Some(step), Some(execution)) => execution.last_step >= step.at,
        (Some(_), None) => false,
        (None, _) => true,
    }
}

/// Where the newest turn of a view begins. A view from the middle of a turn has no opener.
fn turn_start(sql: &Connection, view: &StoreView) -> Result<i64> {
    let last_prompt = view
        .steps
        .iter()
        .rfind(|step| step.kind == StepKind::Prompt);
    let first_opener = view.steps.first().filter(|step| step.opener().is_some());
    match last_prompt.or(first_opener) {
        Some(step) => Ok(step.at),
        None => Ok(last_of(sql, step_type::PROMPT, 0..view.end)?.unwrap_or(0)),
    }
}
