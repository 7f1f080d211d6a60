//! One turn in progress, and the judgement of whether it is over.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cursor::Account;
use super::verdict::Verdict;
use crate::event::Reason;
use crate::moment::{Moment, ReadTime, Steady};
use crate::observation::{Call, LoggedDeny, Progress, Row, Run, Status, Store};

/// The longest that a turn's end waits for the store to give its reason.
const STORE_PATIENCE: Duration = Duration::from_secs(1);
/// How long an end waits while the row and the store disagree on the last step. A Stop hook that
/// continues the turn looks like an end until the slower of the two catches up.
const SETTLING: Duration = Duration::from_millis(400);
/// How long a turn with no lock outlives its row, which may come back in a refill.
const ROW_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// `None` if it began unseen.
    pub since: Option<Moment>,
    pub steps_at_start: Option<i64>,
    /// The highest count and time that its running row has shown.
    pub high: Progress,
    pub dialog: Option<OpenDialog>,
    /// The store began it, so an IDLE that does not count its prompt is the previous turn's.
    pub begun_by_store: bool,
    /// The last prompt or system message that we saw join it.
    pub last_opener: Option<i64>,
    /// Its row may have been copied over by a refill.
    pub refilled: bool,
    #[serde(skip)]
    pub stop: Option<Stop>,
    #[serde(skip)]
    pub lock_released: bool,
    #[serde(skip)]
    pub end_shown: Option<Steady>,
    #[serde(skip)]
    pub row_lost: Option<Steady>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenDialog {
    pub step: i64,
    pub is_question: bool,
    pub since: Option<Moment>,
    pub call: Call,
    /// When its step was first seen to run on.
    #[serde(skip)]
    pub resumed: Option<Steady>,
}

/// The row has left running. That need not be the end: another agy may have written it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub at: Moment,
    pub row: Row,
    pub advanced: bool,
}

/// All that bears on a turn's end besides the turn itself.
pub struct Evidence<'a> {
    pub store: &'a Store,
    pub account: Account<'a>,
    pub run_without_opener: Option<&'a Run>,
    pub logged_deny: Option<&'a LoggedDeny>,
    pub lock_held: bool,
    /// The row has shown a later turn.
    pub has_successor: bool,
}

pub enum Ruling {
    GoesOn,
    WaitUntil(Steady),
    Ended(Verdict),
}

impl Turn {
    pub fn new(since: Option<Moment>, progress: Progress) -> Self {
        Self {
            since,
            steps_at_start: progress.steps,
            high: progress,
            ..Self::default()
        }
    }

    /// Whether the row itself has said, beyond doubt, that the turn is over.
    pub fn has_stopped_for_certain(&self) -> bool {
        self.stop
            .as_ref()
            .is_some_and(|stop| stop.advanced && stop.row.status == Status::Idle)
    }

    pub fn note_running(&mut self, row: &Row) {
        self.high = self.high.highest(row.progress);
        (self.stop, self.refilled, self.end_shown) = (None, false, None);
    }

    pub fn note_stopped(&mut self, row: &Row, now: Moment) {
        // An older copy of the row, or a rewind, does not take back an IDLE that awaits its reason.
        let is_news = |stop: &Stop| {
            let (before, after) = (stop.row.progress, row.progress);
            let went_back = before.passes(after) && !after.passes(before);
            stop.row != *row && !(went_back && stop.row.status == Status::Idle)
        };
        if !self.has_stopped_for_certain() && self.stop.as_ref().is_none_or(is_news) {
            self.stop = Some(Stop {
                at: now,
                row: row.clone(),
                advanced: row.progress.passes(self.high),
            });
        }
    }

    /// Whether the row's stop is not this turn's end (rules 5 and 7). It takes evidence to say so.
    pub fn stop_is_void(&self, evidence: &Evidence<'_>) -> bool {
        let Some(stop) = &self.stop else { return true };
        let (account, progress) = (evidence.account, stop.row.progress);
        let is_previous_turns = self.begun_by_store
            && progress.steps.is_some()
            && progress.steps <= account.opener().map(|opener| opener.step);
        let went_backwards =
            self.high.passes(progress) || (self.refilled && progress.steps.is_some());
        let is_foreign = (evidence.lock_held || self.lock_released)
            && !stop.advanced
            && (account.last().is_some() || went_backwards);
        stop.row.status == Status::Other || is_previous_turns || is_foreign
    }

    pub fn rule(&mut self, evidence: &Evidence<'_>, read: ReadTime) -> Ruling {
        let account = evidence.account;
        let is_over = self.lock_released || account.is_followed() || evidence.has_successor;
        if let Some(last) = account
            .end()
            .filter(|_| is_over || self.stop.is_some() || self.row_lost.is_some())
        {
            let verdict = Verdict::of_stretch(last);
            let steps = self.stop.as_ref().and_then(|stop| stop.row.progress.steps);
            let store_is_behind = steps > Some(last.end) && !account.is_followed();
            let row_is_behind = !self.has_stopped_for_certain()
                && verdict.reason == Reason::Completed
                && steps.is_some_and(|steps| steps <= last.last);
            let settled = *self.end_shown.get_or_insert(read.ended.steady) + SETTLING;
            let settled = self
                .patience_ends()
                .filter(|_| self.has_stopped_for_certain())
                .map_or(settled, |limit| limit.min(settled));
            let waits = (store_is_behind || (row_is_behind && !is_over))
                && !self.lock_released
                && !read.covers(settled);
            return if waits {
                Ruling::WaitUntil(settled)
            } else {
                Ruling::Ended(verdict)
            };
        }
        self.end_shown = None;

        let denied = evidence
            .logged_deny
            .filter(|deny| self.owns(deny))
            .map(|deny| Verdict::denied(&deny.call));
        let ran = evidence
            .run_without_opener
            .filter(|_| account.last().is_none())
            .filter(|run| {
                account
                    .next
                    .is_none_or(|next| run.last_step < next.opener.step)
            })
            .map(Verdict::of_run);
        let died = self.lock_released && account.is_unfinished() && account.is_followed();
        if died || (self.stop_is_void(evidence) && !evidence.has_successor) {
            return match (
                denied.or(ran),
                self.row_lost.filter(|_| !evidence.lock_held),
            ) {
                (verdict, _) if self.lock_released => {
                    Ruling::Ended(verdict.unwrap_or(Verdict::bare(Reason::Exited)))
                }
                (Some(verdict), _) if self.stop.is_some() => Ruling::Ended(verdict),
                (_, Some(lost)) if !read.covers(lost + ROW_PATIENCE) => {
                    Ruling::WaitUntil(lost + ROW_PATIENCE)
                }
                (_, Some(_)) => Ruling::Ended(Verdict::bare(Reason::Unknown)),
                (_, None) => Ruling::GoesOn,
            };
        }
        let may_learn_more = denied.is_none() && !matches!(evidence.store, Store::Missing(_));
        match self
            .patience_ends()
            .filter(|&limit| may_learn_more && !read.covers(limit))
        {
            Some(limit) => Ruling::WaitUntil(limit),
            None => Ruling::Ended(denied.or(ran).unwrap_or(Verdict::bare(Reason::Unknown))),
        }
    }

    /// The row's stop, unless the store shows that to be a later turn's.
    pub fn own_stop(&self, evidence: &Evidence<'_>) -> Option<&Stop> {
        let end = evidence.account.last().map(|last| last.end);
        let is_within = |stop: &Stop| end.is_none() || stop.row.progress.steps <= end;
        self.stop.as_ref().filter(|stop| {
            !evidence.account.is_followed() || (evidence.has_successor && is_within(stop))
        })
    }

    /// Where this turn left the row, or would have if we had seen it.
    pub fn last_progress(&self, evidence: &Evidence<'_>) -> Progress {
        match (self.own_stop(evidence), evidence.account.last()) {
            (Some(stop), _) => self.high.highest(stop.row.progress),
            (None, Some(last)) if evidence.account.is_followed() => Progress {
                steps: self.high.steps.and(Some(last.end)),
                ..self.high
            },
            (None, _) => self.high,
        }
    }

    /// By our own clock if we saw both ends, and otherwise by the times in agy's files.
    pub fn duration(
        &self,
        evidence: &Evidence<'_>,
        is_late: bool,
        now: Moment,
    ) -> Option<Duration> {
        let stop = self.own_stop(evidence).filter(|stop| stop.advanced);
        if let Some(since) = self.since.filter(|_| !is_late) {
            return Some(stop.map_or(now, |stop| stop.at).steady.since(since.steady));
        }
        let prompted = evidence.account.opener().and_then(|opener| opener.created);
        let start = self.since.map(|since| since.wall).or(prompted)?;
        let written = stop.and_then(|stop| stop.row.progress.modified);
        let end = written.filter(|&end| end >= start).unwrap_or(now.wall);
        end.duration_since(start).try_into().ok()
    }

    fn patience_ends(&self) -> Option<Steady> {
        self.stop
            .as_ref()
            .map(|stop| stop.at.steady + STORE_PATIENCE)
    }

    /// Whether a deny in the transcript is no older than this turn. Its time is in whole seconds.
    fn owns(&self, deny: &LoggedDeny) -> bool {
        let by_step = deny
            .step
            .zip(self.steps_at_start)
            .map(|(step, start)| step >= start);
        let start = self.since.map(|since| since.wall).or(self.high.modified);
        let by_time = start.map(|start: Timestamp| deny.created.as_second() >= start.as_second());
        (by_step.is_some() || by_time.is_some()) && by_step != Some(false) && by_time != Some(false)
    }
}
