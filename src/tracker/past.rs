//! Tells a conversation's past from its news, when we first see its row, first read its store, or
//! read the store again after a rewind. The past fires nothing.

use jiff::Timestamp;

use super::activity::Activity;
use super::context::Context;
use super::cursor::{Cursor, Position};
use super::seen::SeenSoFar;
use super::split::Splitter;
use super::steps::{TurnSteps, came_during_dialog};
use super::timer::{BEFORE_FORK, FORK_COPYING, LAG};
use crate::model::End;
use crate::model::moment::between;
use crate::observation::{Lock, NEW_ROW_DELAY, Row, RowOrigin, Status, Step, StepKind, StoreView};

pub enum Past {
    /// It has been passed over already, or cannot be yet.
    Unchanged,
    /// The page ends before the past does.
    NeedsLargerPage,
    /// Where the conversation stands once its past is passed over.
    Passed {
        cursor: Box<Cursor>,
        /// `None` if it stays as it was.
        activity: Option<Activity>,
        /// How the last turn of the past ended.
        last_end: Option<End>,
    },
}

pub fn pass_over(cursor: &Cursor, activity: &Activity, context: &Context) -> Past {
    let Some(row) = context.row() else {
        return Past::Unchanged;
    };
    let search = || Search::new(cursor.clone(), activity, row, context);
    match (cursor.position(), context.store().view()) {
        (Position::After(since), Some(view)) => search().pass_old_turns(since, view),
        _ if activity.is_unseen() => search().finish(),
        _ => Past::Unchanged,
    }
}

/// The search for the first turn that is news.
struct Search<'a> {
    context: &'a Context<'a>,
    row: &'a Row,
    /// We have not seen the row before.
    is_first_row: bool,
    has_announced_turn: bool,
    /// Whether a turn runs, and the row's count for it.
    is_running: bool,
    count: Option<i64>,
    is_stale: bool,
    cursor: Cursor,
    /// A step at which a turn begins, whatever is unfinished before it.
    next_turn_at: Option<i64>,
    last_end: Option<End>,
}

impl<'a> Search<'a> {
    fn new(cursor: Cursor, activity: &Activity, row: &'a Row, context: &'a Context<'a>) -> Self {
        let count = match activity.turn() {
            Some(turn) => turn.steps_at_start(),
            None => row.progress.steps,
        };
        let mut search = Self {
            context,
            row,
            is_first_row: activity.is_unseen(),
            has_announced_turn: activity.turn().is_some(),
            is_running: activity.turn().is_some() || row.status == Status::Running,
            count,
            is_stale: false,
            cursor,
            next_turn_at: None,
            last_end: None,
        };
        let is_leftover = matches!(context.row_origin(), RowOrigin::Leftover(_));
        let has_no_process = search.was_found_running() && *context.lock() == Lock::Free;
        search.is_stale = has_no_process || (is_leftover && search.is_first_row);
        search
    }

    /// Whether the row was running before we saw it, so that a crash may have left it so.
    fn was_found_running(&self) -> bool {
        let origin = self.context.row_origin();
        let is_old = matches!(origin, RowOrigin::FirstLook | RowOrigin::Refill);
        self.is_running && self.is_first_row && is_old
    }

    fn is_new_row(&self) -> bool {
        self.context.row_origin() == RowOrigin::NewRow
    }

    fn turn(&self) -> TurnSteps<'a> {
        let splitter = Splitter::new(self.context.holder()).with_next_turn_at(self.next_turn_at);
        self.cursor.turn(self.context.store(), &splitter)
    }

    /// A fork has a lock of its own, and no parent.
    fn could_be_fork(&self) -> bool {
        self.row.parent.is_none() && *self.context.lock() != Lock::NoFile
    }

    fn pass_old_turns(mut self, since: Timestamp, view: &StoreView) -> Past {
        let is_page_cut = self.cursor.is_page_cut(self.context.store());
        self.cursor.start_at_first_step(view);
        let news_after = self.news_after(since, view);
        self.next_turn_at = self.certain_start(news_after, view);
        loop {
            // An Esc that names step 0 may well be that of the turn which starts there.
            let turn = self.turn().without_early_esc();
            if is_page_cut && !turn.is_followed() {
                return Past::NeedsLargerPage;
            }
            if self.is_news(&turn, news_after) || self.is_first_running_turn(&turn, view) {
                return self.finish();
            }
            let end = turn.shown_end(true);
            if end.is_some() || turn.last().is_some() {
                self.last_end = end;
            }
            self.cursor.pass_turn(&turn, self.context.store());
            if !turn.is_followed() {
                if self.was_found_running() && turn.predates(self.context.holder()) {
                    self.is_stale = true;
                }
                return self.finish();
            }
            self.next_turn_at.take_if(|at| *at <= turn.end());
        }
    }

    /// The time after which a step is news. `None` if no step is news by its time.
    fn news_after(&self, since: Timestamp, view: &StoreView) -> Option<Timestamp> {
        let since = match self.context.row_origin() {
            RowOrigin::Leftover(since) => since,
            // No read could tell of a first turn before its row was there.
            RowOrigin::NewRow if !self.could_be_fork() && self.has_only_one_turn() => {
                since.checked_sub(NEW_ROW_DELAY).unwrap_or(since)
            }
            _ => since,
        };
        let is_row_old = self.row.progress.modified.is_some_and(|time| time <= since);
        if self.context.is_silent() || (is_row_old && !self.is_running) {
            return None;
        }
        // What is older than the store's file was copied into it by a fork.
        let margin = if self.is_new_row() && self.could_be_fork() {
            FORK_COPYING
        } else {
            BEFORE_FORK
        };
        let copied_until = view.born.and_then(|born| born.checked_add(margin).ok());
        Some(copied_until.map_or(since, |copied_until| copied_until.max(since)))
    }

    fn has_only_one_turn(&self) -> bool {
        self.cursor.next_step() == Some(0) && !self.turn().is_followed()
    }

    fn is_recent(&self, time: Option<Timestamp>, news_after: Option<Timestamp>) -> bool {
        let (Some(time), Some(news_after)) = (time, news_after) else {
            return false;
        };
        // A time in the future is from before our clock was set back.
        let ahead = between(Some(self.context.now().wall), Some(time));
        time > news_after && ahead.is_none_or(|ahead| ahead <= LAG)
    }

    /// The first recent step if it is an opener, or else a prompt at a running row's count.
    fn certain_start(&self, news_after: Option<Timestamp>, view: &StoreView) -> Option<i64> {
        let is_recent = |step: &&Step| self.is_recent(step.created, news_after);
        let first_recent = view.steps.iter().find(is_recent);
        let recent_opener = first_recent.filter(|step| step.opener().is_some());
        let is_prompt_at_count = |step: &&Step| {
            self.is_running && Some(step.at) == self.count && step.kind == StepKind::Prompt
        };
        let prompt_at_count = view.steps.iter().find(is_prompt_at_count);
        let mut candidates = recent_opener.into_iter().chain(prompt_at_count);
        let start = candidates.find(|opener| !self.came_during_holders_dialog(opener, view))?;
        Some(start.at)
    }

    /// A dialog of an earlier process may only look open, as a crash leaves it so.
    fn came_during_holders_dialog(&self, opener: &Step, view: &StoreView) -> bool {
        let holder = self.context.holder();
        if holder.is_none() {
            return false;
        }
        let earlier = &view.steps[..view.steps.partition_point(|step| step.at < opener.at)];
        let is_holders = |step: &&Step| step.created.is_some() && !step.predates(holder);
        let holders_count = earlier.iter().rev().take_while(is_holders).count();
        let holders_steps = &earlier[earlier.len() - holders_count..];
        came_during_dialog(opener, holders_steps, &SeenSoFar::default())
    }

    fn is_news(&self, turn: &TurnSteps, news_after: Option<Timestamp>) -> bool {
        let Some(last) = turn.last() else {
            return self.is_running && !self.is_first_row;
        };
        if self.is_recent(turn.time(), news_after) {
            return true;
        }
        if self.is_stale || last.predates(self.context.holder()) {
            return false;
        }
        let is_uncounted = turn.is_ahead_of(self.count);
        if turn.is_over() {
            return self.is_running && is_uncounted;
        }
        // Had its row been running, we would have followed it. So what is not recent has been told.
        let was_at_rest =
            !self.has_announced_turn && !self.context.is_silent() && !self.is_new_row();
        if self.is_running && (!was_at_rest || turn.waits()) {
            return true;
        }
        // While we were away, another agy may have written the row IDLE.
        let was_held_in_gap = !self.context.is_live() && self.context.holder().is_some();
        if was_held_in_gap && last.created.is_some() {
            return is_uncounted || turn.waits();
        }
        // Its prompt may have come before its row.
        is_uncounted && last.opener().is_some()
    }

    /// A new store's steps may be a fork's copies. But a fork's row is IDLE, and nobody prompts in
    /// it within a second. So under a row that runs so soon, the last turn is the one that runs.
    fn is_first_running_turn(&self, turn: &TurnSteps, view: &StoreView) -> bool {
        let Some(born) = view.born else {
            return false;
        };
        let born = self.context.now().back_to(born);
        let is_store_new = !self.context.covers(born.steady + LAG);
        let is_last_turn = turn.last().is_some() && !turn.is_followed();
        self.is_new_row() && self.is_running && is_store_new && is_last_turn
    }

    fn finish(mut self) -> Past {
        let mut activity = None;
        if self.is_stale {
            activity = Some(Activity::Stale(self.row.progress));
        } else if self.is_first_row {
            activity = Some(Activity::Idle(self.row.progress));
            // The steps that a new subagent's row counts are its own, and may be on their way.
            let is_new_subagent = self.is_new_row() && self.row.parent.is_some();
            let has_turn = self.is_running || is_new_subagent || self.turn().last().is_some();
            if let Some(count) = self.count.filter(|_| !has_turn) {
                self.cursor.pass_count(count);
            }
        }
        Past::Passed {
            cursor: Box::new(self.cursor),
            activity,
            last_end: self.last_end,
        }
    }
}
