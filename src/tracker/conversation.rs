//! One conversation: what is open in it, and the events that each observation adds.

use std::collections::VecDeque;
use std::mem;

use super::cursor::{Cursor, Place};
use super::decide::{self, Decision, Evidence, Verdict, Why};
use super::dialogs::Outlook;
use super::emitter::{Emitter, Mode};
use super::owner::Owner;
use super::placement::Sight;
use super::steps::{Cut, TurnSteps};
use super::timer::{Timer, Wait};
use super::turn::{Phase, Turn};
use crate::event::{End, Event, Kind, Reason, Terminal, TurnRecord};
use crate::moment::Steady;
use crate::observation::{
    Call, Lock, LoggedDeny, Novelty, Observation, Progress, Row, RowRead, Status, StoreView,
};
use crate::text::clean;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    pub mode: Mode,
    pub owner: Owner,
    pub activity: Activity,
    pub cursor: Cursor,
    /// As it was last seen.
    pub row: Option<Row>,
    pub last_end: Option<End>,
    /// An Esc adds no line to the transcript, so an earlier turn's deny can stay at its end.
    pub used_deny: Option<LoggedDeny>,
    pub observed: Steady,
    pub wait: Option<Wait>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Activity {
    /// We have seen no row yet.
    #[default]
    Unseen,
    /// With where the last turn left the row.
    Idle(Progress),
    /// The row says running, and no turn is (rule 6).
    Stale(Progress),
    /// `turn` has been announced. The others began while it waited for its reason.
    Busy {
        turn: Box<Turn>,
        queued: VecDeque<Turn>,
    },
}

impl Conversation {
    /// What it has done since this time is news, unless this is a first look.
    pub fn new(mode: Mode, since: jiff::Timestamp) -> Self {
        let mut new = Self {
            mode,
            ..Self::default()
        };
        new.cursor.place = Place::Unknown(since);
        new
    }

    pub fn turn(&self) -> Option<&Turn> {
        match &self.activity {
            Activity::Busy { turn, .. } => Some(turn),
            _ => None,
        }
    }

    pub fn observe(&mut self, seen: &Observation, out: &mut Emitter) {
        (self.observed, self.wait) = (out.read.ended.steady, None);
        if let RowRead::Found(row) = &seen.row {
            self.row = Some(row.clone());
        }
        self.describe(&mut out.about);
        if seen
            .store
            .view()
            .is_some_and(|view| self.cursor.check_rewind(view))
        {
            out.why("steps that we had seen are gone, as after a rewind");
            if self.turn().is_some_and(|turn| turn.opener.is_some()) {
                self.end_turn(None, Verdict::bare(Reason::Unknown), out);
            }
            self.wait = Some(Timer::Reread.from(out.read.ended.steady));
            return;
        }
        self.note_lock(seen, out);
        // With no process to date them by, a refill's rows are all from the past.
        if seen.novelty == Novelty::Refill
            && self.activity == Activity::Unseen
            && self.owner == Owner::None
        {
            out.mode = Mode::FirstLook;
        }
        self.place_cursor(seen, out);
        if self.owner.is_new() && self.is_inherited(seen) {
            out.why("another process had the lock before this one, unseen");
            self.owner = Owner::Vanished;
        }
        self.note_row(seen, out);
        while (self.turn().is_some() || self.begin_turn(seen, out)) && self.follow_turn(seen, out) {
        }
    }

    /// Gives an event the fields that come from the row and the process.
    pub fn describe(&self, event: &mut Event) {
        let process = self.owner.holder().map(|holder| &holder.process);
        let row = self.row.clone().unwrap_or_default();
        event.parent_id = row.parent.as_deref().map(clean);
        (event.title, event.step_count) = (row.title, row.progress.steps);
        event.workspaces = row.workspaces.into_iter().map(Into::into).collect();
        if event.workspaces.is_empty() {
            event.workspaces.extend(
                process
                    .and_then(|process| process.cwd.clone())
                    .map(Into::into),
            );
        }
        event.nested = process.is_some_and(|process| process.nested);
        event.terminal = process.map(Terminal::of).unwrap_or_default();
    }

    /// The steps of the announced turn, or else of the next.
    fn steps<'a>(&self, seen: &'a Observation) -> TurnSteps<'a> {
        let mut cut = Cut {
            holder: seen.lock.holder(),
            released: self.owner.is_released(),
            ..Cut::default()
        };
        if let Activity::Busy { turn, queued } = &self.activity {
            let count = turn.stop_count();
            // A turn first seen at its very end has added no step. The next one starts at its count.
            let is_border = |next: &Turn| {
                count > turn.steps_at_start || (count > Some(0) && count == next.steps_at_start)
            };
            let (began, holder_began) = (
                turn.since.map(|since| since.wall),
                cut.holder.and_then(|holder| holder.started),
            );
            cut.next_turn_at = count.filter(|_| queued.front().is_some_and(is_border));
            cut.succeeded = cut.released && began.is_some() && holder_began > began;
            cut.witness = turn.witness;
        }
        self.cursor.turn(seen.store.view(), cut)
    }

    fn note_lock(&mut self, seen: &Observation, out: &mut Emitter) {
        // The close of a lock file and the row's write reach us apart, in either order.
        let is_new = |turn: &Turn| out.read.ended.steady < Timer::Lag.from(turn.announced).until;
        if self.owner == Owner::None
            && seen.lock == Lock::Abandoned
            && self.turn().is_none_or(is_new)
        {
            out.why("a process has held the lock and let go unseen");
            self.owner = Owner::Vanished;
        }
        self.owner.note(&seen.lock, out.read.ended);
        self.describe(&mut out.about);
    }

    /// Whether the turn at hand is the work of an earlier process than the lock's holder.
    fn is_inherited(&self, seen: &Observation) -> bool {
        self.steps(seen)
            .last
            .is_some_and(|last| last.predates(seen.lock.holder()))
    }

    fn place_cursor(&mut self, seen: &Observation, out: &mut Emitter) {
        let Some(row) = seen.row.found() else { return };
        let sight = Sight {
            runs: self.turn().is_some() || row.status == Status::Running,
            count: self
                .turn()
                .map_or(row.progress.steps, |turn| turn.steps_at_start),
            is_first: self.activity == Activity::Unseen,
        };
        let history = sight.place(&mut self.cursor, seen, row, out);
        self.last_end = history.last_end.or(self.last_end);
        if history.is_stale {
            out.why("the row says running, and its process is gone");
            self.activity = Activity::Stale(row.progress);
        } else if sight.is_first {
            self.activity = Activity::Idle(row.progress);
        }
    }

    /// Applies the row's edge to the turn in progress, or to the rest between turns.
    fn note_row(&mut self, seen: &Observation, out: &mut Emitter) {
        let (steps, now, has_owner) = (self.steps(seen), out.read.ended, self.owner != Owner::None);
        let in_refill = seen.novelty == Novelty::Refill;
        match (&mut self.activity, &seen.row) {
            (Activity::Busy { turn, queued }, RowRead::Found(row))
                if row.status == Status::Running =>
            {
                match queued.back_mut() {
                    None if turn.outlives_stop(&steps, has_owner) => turn.note_running(row),
                    Some(last) if last.stop().is_none() => last.note_running(row),
                    _ if self.owner.is_released() => {}
                    _ => queued.push_back(Turn::new(Some(now), row.progress, now.steady)),
                }
            }
            (Activity::Busy { turn, queued }, RowRead::Found(row)) => {
                if queued.is_empty() {
                    turn.allow_for_gap(row, &steps, out.mode == Mode::CatchUp);
                }
                queued
                    .back_mut()
                    .unwrap_or(turn)
                    .note_stopped(row, in_refill, now);
            }
            (Activity::Busy { turn, queued }, RowRead::Missing) => {
                queued.back_mut().unwrap_or(turn).note_missing(now.steady)
            }
            (Activity::Idle(rest) | Activity::Stale(rest), RowRead::Found(row))
                if in_refill && out.mode != Mode::FirstLook =>
            {
                let rest = rest.highest(row.progress);
                self.activity = match row.status {
                    Status::Running => Activity::Stale(rest),
                    Status::Idle | Status::Other => Activity::Idle(rest),
                };
            }
            (Activity::Stale(rest), RowRead::Found(row)) if row.status != Status::Running => {
                self.activity = Activity::Idle(*rest)
            }
            _ => {}
        }
    }

    fn reason_to_begin(&self, seen: &Observation, out: &Emitter) -> Option<Why> {
        let (row, steps) = (seen.row.found()?, self.steps(seen));
        match (&self.activity, row.status, seen.store.view()) {
            (Activity::Idle(_), Status::Running, _) => Some("the row has begun to run"),
            (_, _, Some(view)) if self.has_early_esc(view, &steps) => {
                Some("a run was cancelled before its prompt was stored")
            }
            (Activity::Stale(rest), ..) => {
                let wakes = steps.opener().is_some() || steps.waits() || row.progress.passes(*rest);
                wakes.then_some("a stale row has come to life")
            }
            (Activity::Idle(_), _, Some(_)) => decide::unseen_turn(
                &steps,
                row.progress.steps,
                self.owner.is_released(),
                out.mode != Mode::Live,
            ),
            (Activity::Idle(rest), Status::Idle, None) => {
                let has_grown = row.progress.steps > rest.steps && self.owner.session().is_some();
                has_grown.then_some("the count has risen, and there is no store to ask")
            }
            _ => None,
        }
    }

    /// The run of a deny may come after its end, and is no turn.
    fn has_early_esc(&self, view: &StoreView, steps: &TurnSteps) -> bool {
        let is_owed = self
            .last_end
            .is_some_and(|end| matches!(end.reason, Reason::Denied | Reason::Unknown));
        !is_owed && self.cursor.early_esc(view, steps).is_some()
    }

    /// Closes and opens sessions, and announces the next turn. Returns whether one has begun.
    fn begin_turn(&mut self, seen: &Observation, out: &mut Emitter) -> bool {
        self.pass_old_turns(seen, out);
        let has_turn_left = self.reason_to_begin(seen, out).is_some()
            && (seen.lock.holder().is_none() || self.is_inherited(seen));
        if matches!(self.owner, Owner::Leaving(..)) || (self.owner.is_released() && !has_turn_left)
        {
            self.wait = self.owner.close(seen, out);
            if self.wait.is_some() {
                return false;
            }
            self.owner.note(&seen.lock, out.read.ended);
            self.describe(&mut out.about);
        }
        self.owner.open(&seen.lock, out);

        let (Some(row), Activity::Idle(rest) | Activity::Stale(rest)) =
            (seen.row.found(), self.activity.clone())
        else {
            return false;
        };
        let Some(why) = self.reason_to_begin(seen, out) else {
            self.stay_at_rest(seen, row);
            return false;
        };
        out.why(why);
        if let (Status::Running, Some(count)) = (row.status, row.progress.steps) {
            self.cursor.begin(count, seen.store.view());
        }
        let turn = Turn::begin(row, rest, &self.steps(seen), out);
        self.announce(turn, VecDeque::new(), out);
        true
    }

    fn pass_old_turns(&mut self, seen: &Observation, out: &mut Emitter) {
        while let (steps, Some(view)) = (self.steps(seen), seen.store.view())
            && (steps.has_ended() || steps.is_followed())
            && out.is_too_old(
                steps
                    .time()
                    .or(seen.row.found().and_then(|row| row.progress.modified)),
            )
        {
            out.why("a turn ended too long ago to be news");
            self.last_end = Verdict::end_of(&steps);
            self.cursor.pass(&steps, view);
        }
    }

    /// What the row counts at rest, and is no turn, is not the next turn's either.
    fn stay_at_rest(&mut self, seen: &Observation, row: &Row) {
        let steps = self.steps(seen);
        let Activity::Idle(rest) = &mut self.activity else {
            return;
        };
        // Fewer steps at a newer time are a rewind. Another agy's copy would be older.
        *rest = if row.progress.modified > rest.modified {
            row.progress
        } else {
            rest.highest(row.progress)
        };
        if let Some(view) = seen.store.view()
            && row.progress.steps == Some(view.end)
            && (!steps.has_begun() || steps.is_lone_message())
        {
            self.cursor.pass(&steps, view);
        }
    }

    fn announce(&mut self, turn: Turn, queued: VecDeque<Turn>, out: &mut Emitter) {
        let event = out.add(Kind::TurnStart, None, &Call::default());
        (event.step_count, event.began) = (turn.steps_at_start, turn.since.map(|since| since.wall));
        self.activity = Activity::Busy {
            turn: Box::new(turn),
            queued,
        };
    }

    /// Tells of the announced turn's dialogs and of its end. Returns whether it has ended.
    fn follow_turn(&mut self, seen: &Observation, out: &mut Emitter) -> bool {
        let (steps, view) = (self.steps(seen), seen.store.view());
        let Activity::Busy { turn, queued } = &mut self.activity else {
            return false;
        };
        turn.note_steps(&steps, out.read.ended.steady);
        let evidence = Evidence {
            store: &seen.store,
            steps,
            early_esc: view.and_then(|view| self.cursor.early_esc(view, &steps)),
            logged_deny: seen
                .store
                .logged_deny()
                .filter(|&deny| Some(deny) != self.used_deny.as_ref()),
            held: matches!(self.owner, Owner::Held(_)),
            released: self.owner.is_released(),
            has_successor: !queued.is_empty(),
            read: out.read,
        };
        let (decision, why) = decide::decide(turn, &evidence);
        out.why(why);
        let (outlook, wait) = match &decision {
            Decision::End(verdict) => (Outlook::Ended(verdict.reason), None),
            Decision::Wait(wait) if wait.timer.is_short() => (Outlook::Ending, Some(*wait)),
            Decision::Wait(wait) => (Outlook::Doubted, Some(*wait)),
            Decision::Continue
                if turn.phase == Phase::Running && turn.witness.rested_at != Some(steps.end) =>
            {
                (Outlook::Runs, None)
            }
            Decision::Continue => (Outlook::Doubted, None),
        };
        let answer_due =
            turn.dialogs
                .follow(self.cursor.has_read(view).then_some(&steps), outlook, out);
        if let Decision::End(verdict) = decision {
            self.end_turn(Some(seen), verdict, out);
            return true;
        }
        self.wait = wait
            .into_iter()
            .chain(answer_due)
            .min_by_key(|wait| wait.until);
        self.cursor.advance(&steps, turn.dialogs.unfinished(&steps));
        false
    }

    /// With no observation, a rewind has taken the turn's steps away.
    fn end_turn(&mut self, seen: Option<&Observation>, mut verdict: Verdict, out: &mut Emitter) {
        let steps = seen.map(|seen| self.steps(seen)).unwrap_or_default();
        let Activity::Busy {
            mut turn,
            mut queued,
        } = mem::take(&mut self.activity)
        else {
            return;
        };
        turn.dialogs
            .follow(None, Outlook::Ended(verdict.reason), out);
        let (reason, progress) = (verdict.reason, turn.last_progress(&steps));
        let plan = steps.plan().filter(|_| reason == Reason::Completed);
        if let Some(plan) = plan {
            verdict.call.detail = plan.call.detail.clone();
        }
        let (duration, ended) = (
            turn.duration(&steps, reason, out),
            out.noticed(steps.time()).wall,
        );
        let event = out.add(Kind::TurnEnd, Some(reason), &verdict.call);
        (event.step_count, event.duration) = (progress.steps, duration);
        event.background = Some(
            turn.own_stop(&steps)
                .is_some_and(|stop| stop.row.background == Some(true))
                && reason != Reason::Exited,
        );
        event.needs_review = Some(plan.is_some());
        event.record = TurnRecord {
            code: verdict.code,
            continuations: steps.runs.len() - usize::from(steps.run().is_some()),
            steps: turn
                .opener
                .map(|opener| opener.step)
                .or(steps.first())
                .unwrap_or(steps.end)..steps.end,
        };
        self.last_end = Some(End {
            reason,
            time: Some(ended),
        });

        if let Some(seen) = seen {
            self.used_deny = seen.store.logged_deny().cloned().or(self.used_deny.take());
            let view = seen
                .store
                .view()
                .filter(|&view| self.cursor.has_read(Some(view)));
            if let Some(view) = view {
                self.cursor.pass(&steps, view);
            }
            if let (Some(run), false) = (steps.stepless_runs.last(), steps.is_followed()) {
                self.cursor.after_run = Some(run.number.saturating_sub(1));
            }
            // Its steps may yet come, unless its process has let go.
            let is_final = steps.has_ended()
                || steps.is_followed()
                || (view.is_some() && self.owner.is_released());
            if let (Some(count), false) = (progress.steps, is_final) {
                self.cursor.pass_count(count);
            }
        }
        let running = self
            .row
            .as_ref()
            .filter(|row| row.status == Status::Running);
        match (queued.pop_front(), running) {
            (Some(next), _) => self.announce(next, queued, out),
            (None, Some(row)) if seen.is_some() && !steps.is_followed() => {
                self.activity = Activity::Stale(row.progress)
            }
            (None, _) => self.activity = Activity::Idle(progress),
        }
    }
}
