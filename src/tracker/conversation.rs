//! One conversation: what is open in it, and the events that each observation adds.

use jiff::Timestamp;

use super::activity::Activity;
use super::context::{Context, Mode};
use super::cursor::{Cursor, Position};
use super::dialogs::Dialogs;
use super::end::{self, Decision};
use super::outbox::{Conclusions, Outbox};
use super::owner::{Owner, Pair};
use super::split::Splitter;
use super::steps::TurnSteps;
use super::timer::LAG;
use super::turn::Turn;
use super::{past, saved, start, turn_events};
use crate::model::moment::{Moment, Steady};
use crate::model::{End, Event, Kind, Reason, Snapshot, Terminal};
use crate::observation::{Lock, NextRead, Progress, Row, RowOrigin, Status};
use crate::text::clean;

pub struct Conversation {
    /// How the next observation is taken.
    mode: Mode,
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
}

/// Whether the same observation may show more.
#[derive(PartialEq)]
enum Flow {
    GoOn,
    Done,
}

impl Conversation {
    /// Its steps after `since` are news.
    pub fn new(mode: Mode, since: Timestamp) -> Self {
        Self {
            mode,
            owner: Owner::default(),
            activity: Activity::Unseen,
            dialogs: Dialogs::default(),
            cursor: Cursor::new(Position::After(since)),
            row: Row::default(),
            last_end: None,
            observed_at: Steady::default(),
            deadline: None,
        }
    }

    /// From the text of [`Self::saved`]. If that has no position, the steps after `since` are news.
    pub fn restored(text: &str, since: Timestamp, now: Moment) -> serde_json::Result<Self> {
        let parts = saved::decode(text, since, now)?;
        Ok(Self {
            owner: parts.owner,
            activity: parts.activity,
            dialogs: parts.dialogs,
            cursor: parts.cursor,
            row: parts.row,
            last_end: parts.last_end,
            ..Self::new(Mode::CatchUp, since)
        })
    }

    pub fn saved(&self) -> Option<String> {
        saved::encode(
            &self.owner,
            &self.activity,
            &self.dialogs,
            &self.cursor,
            &self.row,
            self.last_end,
        )
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn has_open_pairs(&self) -> bool {
        self.is_in_turn() || self.owner.has_open_pair()
    }

    pub fn is_stale(&self) -> bool {
        self.activity.is_stale()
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
            pairs.push(opening(Kind::TurnStart, turn.since()));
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
            self.pass_over_past(&context, &mut outbox);
            self.note_earlier_holder(&context, &mut outbox);
            self.note_row(&context);
            self.play_turns(&context, &mut outbox);
        }

        let is_still_catching_up = self.mode == Mode::CatchUp && self.is_settling();
        if !is_still_catching_up {
            self.mode = Mode::Live;
        }
        outbox.finish(&context)
    }

    fn note_lock(&mut self, context: &Context, outbox: &mut Outbox) {
        self.owner.note_lock(context);
        self.describe(outbox.template());
        // The close of a lock file and the row's write reach us apart, in either order. A turn that
        // began longer ago than that is not the work of the process that has closed the file.
        let turn = self.activity.turn();
        let is_in_older_turn = turn.is_some_and(|turn| turn.noticed_at() + LAG <= self.observed_at);
        if *context.lock() == Lock::Abandoned && self.owner.is_absent() && !is_in_older_turn {
            outbox.explain("a process has held the lock and let go unseen");
            self.owner.note_unseen_holder(context);
        }
    }

    fn note_rewind(&mut self, context: &Context, outbox: &mut Outbox) {
        outbox.explain("steps that we had seen are gone, as after a rewind");
        let turn = self.activity.turn();
        if turn.is_some_and(|turn| turn.seen().opener().is_some()) {
            self.end_turn(&TurnSteps::default(), Reason::Unknown, context, outbox);
        }
        self.cursor.note_rewind(context);
        self.dialogs.note_rewind();
        self.deadline = Some(self.observed_at);
    }

    fn pass_over_past(&mut self, context: &Context, outbox: &mut Outbox) {
        let Some(present) = past::pass_over(&self.cursor, &self.activity, context) else {
            return;
        };
        self.cursor = present.cursor;
        self.last_end = self.last_end.or(present.last_end);
        if let Some(activity) = present.activity {
            if activity.is_stale() {
                outbox.explain("the row says running, and its process is gone");
            }
            self.activity = activity;
        }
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
        let mut splitter = Splitter::new(context.holder());
        if self.owner.is_released() {
            splitter = splitter.after_release();
        }
        if let Some(turn) = self.activity.turn() {
            splitter = splitter
                .in_turn(turn.seen(), turn.since())
                .with_next_turn_at(turn.next_turn_at());
        }
        self.cursor.turn(context.store(), &splitter)
    }

    /// One observation can show many turns, and several holders.
    fn play_turns(&mut self, context: &Context, outbox: &mut Outbox) {
        loop {
            let steps = self.steps(context);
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
            time: Some(context.noticed(steps.time()).wall),
        });

        let rest = turn_events::progress_at_end(turn, steps);
        if let Some(next) = turn.take_next() {
            turn_events::announce_start(&next, outbox);
            self.activity = Activity::Busy(next);
        } else if self.row.status == Status::Running && !steps.is_followed() {
            self.activity = Activity::Stale(self.row.progress);
        } else {
            self.activity = Activity::Idle(rest);
        }

        self.cursor.pass_turn(steps, context.store());
        // The steps that its row has counted may yet come, unless its process has let go.
        let has_all_steps = steps.is_over() || (steps.is_read() && self.owner.is_released());
        if let Some(count) = rest.steps.filter(|_| !has_all_steps) {
            self.cursor.pass_count(count);
        }
    }

    /// Between turns, fires a holder's coming or going, or the next turn's start.
    fn await_turn(&mut self, steps: &TurnSteps, context: &Context, outbox: &mut Outbox) -> Flow {
        if steps.is_over() && context.is_too_old(steps.time().or(self.row.progress.modified)) {
            outbox.explain("a turn ended too long ago to be news");
            self.last_end = steps.shown_end(true);
            self.cursor.pass_turn(steps, context.store());
            return Flow::GoOn;
        }
        self.describe(outbox.template());
        self.owner.announce_open(context, outbox);

        // A deny's cancelled execution may be stored after its turn has ended, and is no new turn.
        let steps = match self.last_end.map(|end| end.reason) {
            Some(Reason::Denied | Reason::Unknown) => steps.without_early_esc(),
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
        let turn = Turn::begin(&self.row, rest, &self.steps(context), context);
        turn_events::announce_start(&turn, outbox);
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
