//! One conversation: what is open in it, and the events that each observation adds.

use std::mem;

use jiff::Timestamp;

use super::activity::Activity;
use super::context::{Context, Mode};
use super::cursor::{Cursor, Position};
use super::dialogs::Dialogs;
use super::end::{self, Decision};
use super::outbox::{Conclusions, Outbox};
use super::owner::{Owner, Pair};
use super::past::{self, Past};
use super::split::Splitter;
use super::steps::TurnSteps;
use super::timer::LAG;
use super::turn::Turn;
use super::{saved, start, turn_events};
use crate::model::moment::{Moment, Steady};
use crate::model::{End, Event, Kind, Reason, Snapshot, Terminal};
use crate::observation::{Lock, NextRead, Progress, Row, RowOrigin, Status};
use crate::text::clean;

pub struct Conversation {
    /// How the next observation is taken. `None` if that observation must tell.
    mode: Option<Mode>,
    owner: Owner,
    activity: Activity,
    dialogs: Dialogs,
    cursor: Cursor,
    /// As it was last seen.
    row: Row,
    last_end: Option<End>,
    observed_at: Steady,
    /// When to read it again, even if no file changes.
    deadline: Option<Steady>,
    /// Set while the next page of its store is awaited: how the row came to us.
    paged_row_origin: Option<RowOrigin>,
    /// Something could not be read, and no event has said so yet.
    has_lost_turns: bool,
}

/// Whether the same observation may show more.
#[derive(PartialEq)]
enum Flow {
    GoOn,
    Done,
}

impl Conversation {
    /// Its steps after `since` are news.
    pub fn new(since: Timestamp) -> Self {
        Self {
            mode: None,
            owner: Owner::default(),
            activity: Activity::Unseen,
            dialogs: Dialogs::default(),
            cursor: Cursor::new(Position::After(since)),
            row: Row::default(),
            last_end: None,
            observed_at: Steady::default(),
            deadline: None,
            paged_row_origin: None,
            has_lost_turns: false,
        }
    }

    /// Its first observation fires nothing.
    pub fn silent(since: Timestamp) -> Self {
        Self {
            mode: Some(Mode::Silent),
            ..Self::new(since)
        }
    }

    /// From the text of [`Self::saved`]. If that has no position, the steps after `since` are news.
    pub fn restored(text: &str, since: Timestamp, now: Moment) -> serde_json::Result<Self> {
        let parts = saved::decode(text, since, now)?;
        let mut restored = Self {
            owner: parts.owner,
            activity: parts.activity,
            dialogs: parts.dialogs,
            cursor: parts.cursor,
            row: parts.row,
            last_end: parts.last_end,
            ..Self::new(since)
        };
        // One at rest may not be read until long after the gap.
        if restored.has_open_pairs() {
            restored.mode = Some(Mode::CatchUp);
        }
        Ok(restored)
    }

    /// With no open pair, that is only how far it has been read: no path and no process.
    pub fn saved(&self) -> Option<String> {
        if !self.has_open_pairs() {
            return saved::encode_bookmark(
                &self.activity,
                &self.dialogs,
                &self.cursor,
                self.last_end,
            );
        }
        saved::encode(
            &self.owner,
            &self.activity,
            &self.dialogs,
            &self.cursor,
            &self.row,
            self.last_end,
        )
    }

    pub fn mode(&self) -> Option<Mode> {
        self.mode
    }

    fn has_open_pairs(&self) -> bool {
        self.is_in_turn() || self.owner.has_open_pair()
    }

    /// Whether nothing is open or awaited in it.
    pub fn is_at_rest(&self) -> bool {
        // A silent observation that is put off would swallow live events.
        let awaits_read =
            self.deadline.is_some() || self.awaits_page() || self.mode == Some(Mode::Silent);
        !self.has_open_pairs() && !awaits_read
    }

    /// Whether its store has steps that no read has given yet.
    pub fn awaits_page(&self) -> bool {
        self.paged_row_origin.is_some()
    }

    /// Orders conversations by how recently they were active. Those that are restored and not yet
    /// observed come first, by the ends of their last turns.
    pub fn recency(&self) -> (Steady, Timestamp) {
        let last_ended = self.last_end.and_then(|end| end.time);
        (self.observed_at, last_ended.unwrap_or(Timestamp::MIN))
    }

    pub fn observed_at(&self) -> Steady {
        self.observed_at
    }

    pub fn deadline(&self) -> Option<Steady> {
        self.deadline
    }

    /// Returns whether the deadline has come, and then clears it.
    pub fn take_due(&mut self, now: Steady) -> bool {
        self.deadline.take_if(|at| *at <= now).is_some()
    }

    fn is_in_turn(&self) -> bool {
        self.activity.turn().is_some()
    }

    /// Whether it waits for agy's files to agree. A longer wait is for agy to do something new.
    fn is_settling(&self) -> bool {
        self.deadline.is_some_and(|at| at <= self.observed_at + LAG)
    }

    pub fn next_read(&self) -> NextRead {
        NextRead {
            steps: self.cursor.selection(),
            holder: self.owner.process().cloned(),
            leaving: self.owner.is_released() && !self.is_in_turn(),
            in_turn: self.is_in_turn(),
            urgent: self.is_in_turn() && self.is_settling(),
            at_rest: self.is_at_rest(),
            awaits_page: self.awaits_page(),
        }
    }

    pub fn snapshot(&self, id: &str, now: Timestamp) -> Snapshot {
        let opening = |kind, since: Option<Moment>| {
            let began = since.map(|since| since.wall);
            let mut event = Event::new(kind, id, began.unwrap_or(now));
            event.began = began;
            self.describe(&mut event);
            event
        };
        let mut pairs = Vec::new();
        if let Pair::Open { since } = self.owner.pair() {
            pairs.push(opening(Kind::ConversationOpen, since));
        }
        if let Some(turn) = self.activity.turn() {
            let mut start = opening(Kind::TurnStart, turn.since());
            start.tool.clone_from(&turn.open_call().tool);
            start.detail.clone_from(&turn.open_call().detail);
            pairs.push(start);
        }
        if let Some(dialog) = self.dialogs.open() {
            let mut waiting = opening(Kind::Waiting, dialog.since());
            self.dialogs.describe_open(&mut waiting);
            pairs.push(waiting);
        }
        Snapshot {
            pairs,
            last_end: self.last_end,
        }
    }

    /// Gives an event the fields that come from the row and the process.
    fn describe(&self, event: &mut Event) {
        let process = self.owner.process();
        event.workspaces = self.row.workspaces.iter().map(Into::into).collect();
        if event.workspaces.is_empty() {
            let cwd = process.and_then(|process| process.cwd.as_ref());
            event.workspaces.extend(cwd.map(Into::into));
        }
        event.parent_id = self.row.parent.as_deref().map(clean);
        event.title.clone_from(&self.row.title);
        event.step_count = self.row.progress.steps;
        event.nested = process.is_some_and(|process| process.nested);
        event.headless = process.and_then(|process| process.headless);
        event.terminal = process.map(Terminal::of).unwrap_or_default();
    }

    pub fn observe(&mut self, id: &str, mut context: Context) -> Conclusions {
        let mut outbox = Outbox::new(id, &context);
        self.observed_at = context.now().steady;
        self.deadline = None;
        if let Some(origin) = self.paged_row_origin.take() {
            context = context.with_row_origin(origin);
        }
        self.note_unreadable_gap(&context, &mut outbox);
        if let Some(row) = context.row() {
            self.row.clone_from(row);
        }
        self.note_lock(&context, &mut outbox);
        // With no process to date them by, a refill's rows are all from the past.
        let is_refilled = context.row_origin() == RowOrigin::Refill;
        if is_refilled && self.owner.is_absent() && self.activity.is_unseen() {
            context = context.silenced();
        }

        let view = context.store().view();
        if view.is_some_and(|view| self.cursor.check_for_rewind(view)) {
            self.note_rewind(&context, &mut outbox);
        } else {
            self.read_page(&context, &mut outbox);
        }
        self.finish(&context, outbox)
    }

    fn finish(&mut self, context: &Context, outbox: Outbox) -> Conclusions {
        let is_still_catching_up = context.mode() == Mode::CatchUp && self.is_settling();
        self.mode = Some(if is_still_catching_up || self.awaits_page() {
            context.mode()
        } else {
            Mode::Live
        });
        let mut conclusions = outbox.finish(context);
        if let Some(first) = conclusions.events.first_mut() {
            first.catch_up.follows_lost_turns = mem::take(&mut self.has_lost_turns);
        }
        conclusions
    }

    /// Without the store, a row that has advanced in a gap does not tell how many turns there were.
    fn note_unreadable_gap(&mut self, context: &Context, outbox: &mut Outbox) {
        let Some(row) = context.row() else {
            return;
        };
        let modified = row.progress.modified;
        let has_advanced = row.progress != self.row.progress
            && modified.is_some_and(|time| time > context.read_until());
        if has_advanced && context.is_late(modified) && context.store().view().is_none() {
            outbox.explain("the row advanced in a gap, and the store cannot be read");
            self.has_lost_turns = true;
        }
    }

    fn read_page(&mut self, context: &Context, outbox: &mut Outbox) {
        let view = context.store().view();
        if view.is_some_and(|view| self.cursor.skip_unread_steps(view)) && !context.is_silent() {
            outbox.explain("a turn is too long to read, so only the newest steps are read");
            self.has_lost_turns = true;
        }
        let has_passed_past = self.pass_over_past(context, outbox);
        if !has_passed_past || self.needs_next_page(&self.steps(context), context) {
            outbox.explain("the page of steps is too small");
            self.cursor.note_page_too_small();
            self.await_page(context);
            return;
        }
        self.note_earlier_holder(context, outbox);
        self.note_row(context);
        self.play_turns(context, outbox);
    }

    /// On a page that is cut, a turn counts only if it is whole. So must the next one be, as the
    /// last `turn_end` of a gap is treated apart from the others.
    fn needs_next_page(&self, steps: &TurnSteps, context: &Context) -> bool {
        if !self.cursor.is_page_cut(context.store()) {
            return false;
        }
        if !steps.is_followed() {
            return true;
        }
        let mut after_turn = self.cursor.clone();
        after_turn.pass_turn(steps, context.store());
        let next = after_turn.turn(context.store(), &self.splitter(context));
        !next.is_followed() && self.cursor.can_enlarge_page()
    }

    fn await_page(&mut self, context: &Context) {
        self.paged_row_origin = Some(context.row_origin());
        self.deadline = Some(self.observed_at);
    }

    fn note_lock(&mut self, context: &Context, outbox: &mut Outbox) {
        self.owner.note_lock(context);
        self.describe(outbox.template());
        if self.owner.is_absent() && self.shows_unseen_holder(context) {
            outbox.explain("a process has held the lock and let go unseen");
            self.owner.note_unseen_holder(context);
        }
    }

    fn shows_unseen_holder(&self, context: &Context) -> bool {
        match (context.lock(), self.activity.turn()) {
            (Lock::Abandoned, None) => true,
            // The close of a lock file and the row's write reach us apart, in either order. A turn
            // that began longer ago than that is not the work of the process that closed the file.
            (Lock::Abandoned, Some(turn)) => self.observed_at < turn.noticed_at() + LAG,
            // Whoever worked in it while no daemon ran has left.
            (Lock::Free, None) => context.mode() == Mode::CatchUp,
            _ => false,
        }
    }

    fn note_rewind(&mut self, context: &Context, outbox: &mut Outbox) {
        outbox.explain("steps that we had seen are gone, as after a rewind");
        // Only a turn that has run all along, and has no step yet, can have begun after the rewind.
        let is_later = |turn: &Turn| {
            turn.seen().opener().is_none()
                && turn.is_row_running()
                && self.row.status == Status::Running
        };
        if self.activity.turn().is_some_and(|turn| !is_later(turn)) {
            self.end_turn(&TurnSteps::default(), Reason::Unknown, context, outbox);
        }
        self.cursor.note_rewind(context);
        self.dialogs.note_rewind();
        self.deadline = Some(self.observed_at);
    }

    /// Returns false if that takes a larger page.
    fn pass_over_past(&mut self, context: &Context, outbox: &mut Outbox) -> bool {
        match past::pass_over(&self.cursor, &self.activity, context) {
            Past::Unchanged => {}
            Past::NeedsLargerPage => return false,
            Past::Passed {
                cursor,
                activity,
                last_end,
            } => {
                self.cursor = *cursor;
                self.last_end = self.last_end.or(last_end);
                if let Some(activity) = activity {
                    if activity.is_stale() {
                        outbox.explain("the row says running, and its process is gone");
                    }
                    self.activity = activity;
                }
            }
        }
        true
    }

    /// Steps that are older than a new holder are those of a process that we never saw.
    fn note_earlier_holder(&mut self, context: &Context, outbox: &mut Outbox) {
        if self.owner.is_unannounced() && self.steps(context).predates(context.holder()) {
            outbox.explain("another process had the lock before this one, unseen");
            self.owner.note_unseen_holder(context);
        }
    }

    fn note_row(&mut self, context: &Context) {
        let steps = self.steps(context);
        match (&mut self.activity, context.row()) {
            (Activity::Busy(turn), _) => turn.note_row(&steps, &self.owner, context),
            (activity, Some(row)) => activity.note_row_between_turns(row, context),
            (_, None) => {}
        }
    }

    /// The steps of the announced turn, or else of the next.
    fn steps<'a>(&self, context: &Context<'a>) -> TurnSteps<'a> {
        let mut splitter = self.splitter(context);
        if let Some(turn) = self.activity.turn() {
            splitter = splitter
                .in_turn(turn.seen(), turn.begun_by())
                .with_next_turn_at(turn.next_turn_at());
        }
        self.cursor.turn(context.store(), &splitter)
    }

    /// For a turn that has not been announced.
    fn splitter<'a>(&self, context: &Context<'a>) -> Splitter<'a> {
        let mut splitter = Splitter::new(context.holder());
        if self.owner.is_released() {
            splitter = splitter.after_release();
        }
        if self.owner.process().and_then(|process| process.headless) == Some(true) {
            splitter = splitter.headless();
        }
        splitter
    }

    /// One observation can show many turns, and several holders.
    fn play_turns(&mut self, context: &Context, outbox: &mut Outbox) {
        loop {
            let steps = self.steps(context);
            if self.needs_next_page(&steps, context) {
                self.await_page(context);
                return;
            }
            let flow = match self.activity {
                Activity::Busy(_) => self.follow_turn(&steps, context, outbox),
                Activity::Unseen | Activity::Idle(_) | Activity::Stale(_) => {
                    self.await_turn(&steps, context, outbox)
                }
            };
            if flow == Flow::Done {
                return;
            }
        }
    }

    /// Fires the events of the announced turn's dialogs, and its end.
    fn follow_turn(&mut self, steps: &TurnSteps, context: &Context, outbox: &mut Outbox) -> Flow {
        let Activity::Busy(turn) = &mut self.activity else {
            return Flow::Done;
        };
        turn.note_steps(steps, context.now().steady);
        let (decision, why) = end::decide(turn, steps, &self.owner, context);
        outbox.explain(why);
        let ends_at = match decision {
            Decision::End(reason) => {
                self.end_turn(steps, reason, context, outbox);
                return Flow::GoOn;
            }
            Decision::Wait(until) => Some(until),
            Decision::Running | Decision::Doubt => None,
        };
        let answered_at = self.dialogs.follow(steps, decision, context, outbox);
        self.deadline = [ends_at, answered_at].into_iter().flatten().min();
        let is_in_dialog = self.dialogs.open().is_some();
        self.cursor.advance_within(steps, is_in_dialog);
        Flow::Done
    }

    fn end_turn(
        &mut self,
        steps: &TurnSteps,
        reason: Reason,
        context: &Context,
        outbox: &mut Outbox,
    ) {
        let Activity::Busy(turn) = &mut self.activity else {
            return;
        };
        self.dialogs
            .follow(steps, Decision::End(reason), context, outbox);
        turn_events::announce_end(turn, steps, reason, context, outbox);
        self.last_end = Some(End {
            reason,
            time: Some(context.noticed(turn_events::ended_at(turn, steps)).wall),
        });

        let rest = turn_events::progress_at_end(turn, steps);
        let was_rewound = turn.lacks_counted_steps(steps);
        if let Some(next) = turn.take_next() {
            turn_events::announce_start(&next, &TurnSteps::default(), outbox);
            self.activity = Activity::Busy(next);
        } else if self.row.status == Status::Running && !steps.is_followed() {
            self.activity = Activity::Stale(self.row.progress);
        } else {
            self.activity = Activity::Idle(rest);
        }

        self.cursor.pass_turn(steps, context.store());
        // The steps that its row has counted may yet come, unless its process has let go.
        let has_all_steps = steps.is_over() || (steps.is_read() && self.owner.is_released());
        if let Some(count) = rest.steps.filter(|_| !has_all_steps && !was_rewound) {
            self.cursor.pass_count(count);
        }
    }

    /// Between turns, fires a holder's coming or going, or the next turn's start.
    fn await_turn(&mut self, steps: &TurnSteps, context: &Context, outbox: &mut Outbox) -> Flow {
        self.describe(outbox.template());
        self.owner.announce_open(context, outbox);

        // A deny's cancelled execution may be stored after its turn has ended, and is no new turn.
        // A turn whose end we do not know may have been denied.
        let steps = match self.last_end.map(|end| end.reason) {
            Some(Reason::Denied | Reason::Unknown) => steps.without_early_esc(),
            None if steps.end() > 0 => steps.without_early_esc(),
            _ => *steps,
        };
        if let Some(rest) = self.activity.rest()
            && let Some(why) = start::decide(&self.activity, &steps, &self.owner, context)
        {
            outbox.explain(why);
            self.begin_turn(rest, context, outbox);
            return Flow::GoOn;
        }
        if self.owner.is_released() {
            self.deadline = self.owner.close(context, outbox);
            return match self.deadline {
                Some(_) => Flow::Done,
                None => Flow::GoOn,
            };
        }
        self.note_no_turn(&steps, context);
        Flow::Done
    }

    fn begin_turn(&mut self, rest: Progress, context: &Context, outbox: &mut Outbox) {
        if self.row.status == Status::Running
            && let Some(count) = self.row.progress.steps
        {
            self.cursor.note_turn_start(count, context.store());
        }
        let steps = self.steps(context);
        let turn = Turn::begin(&self.row, rest, &steps, context);
        turn_events::announce_start(&turn, &steps, outbox);
        self.activity = Activity::Busy(Box::new(turn));
    }

    fn note_no_turn(&mut self, steps: &TurnSteps, context: &Context) {
        let (Activity::Idle(_), Some(row)) = (&self.activity, context.row()) else {
            return;
        };
        self.activity.note_row_without_turn(row.progress);
        // Steps that the row counts at rest, and that are no turn, are not the next turn's either.
        if row.progress.steps == Some(steps.end()) && !steps.has_work() {
            self.cursor.pass_turn(steps, context.store());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::observation::{PAGE, Start};
    use crate::tracker::test_reads::*;

    #[test]
    fn the_snapshot_has_the_call_that_a_turn_is_in_and_the_event_does_not() {
        let mut tracker = opened();
        let mut read = |words| {
            let mut view = store(words);
            view.steps[2].call.tool = Some("run_command".into());
            let events = observe(&mut tracker, 100, observation("running 3", view)).events;
            assert!(events.iter().all(|event| event.tool.is_none()));
            tracker.snapshot("c", time(100)).unwrap().pairs[1]
                .tool
                .clone()
        };
        assert_eq!(read("prompt reply Active").unwrap(), "run_command");
        assert_eq!(read("prompt reply Done"), None);
    }

    #[test]
    fn a_turn_that_is_too_long_to_read_is_skipped_and_the_next_event_says_so() {
        let words = format!(
            "prompt {}completed prompt reply error",
            "reply ".repeat(33_000)
        );
        let whole = store(&words);
        let mut tracker = opened();
        let mut pages = Vec::new();
        let events = loop {
            let selection = tracker.next_read("c").unwrap().steps;
            assert_eq!(selection.start, Start::Step(0));
            let mut view = whole.clone();
            match selection.page {
                Some(size) => view.steps.truncate(size),
                None => view.steps = view.steps.split_off(32_000),
            }
            pages.push(selection.page);
            let events = observe(&mut tracker, 400_000, observation("idle 33003", view)).events;
            if !events.is_empty() {
                break events;
            }
        };
        assert_eq!(
            pages,
            [Some(PAGE), Some(2048), Some(8192), Some(32_768), None]
        );
        assert_eq!(
            names(&events),
            "turn_start turn_end:completed turn_start turn_end:error"
        );
        let flags = events.iter().map(|event| event.catch_up.follows_lost_turns);
        assert!(flags.eq([true, false, false, false]));
    }
}
