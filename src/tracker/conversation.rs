//! One conversation: what is open in it, and the events that each look adds.

use std::time::Duration;

use super::cursor::Cursor;
use super::look::{Look, Mode};
use super::owner::{Hold, Owner};
use super::steps::{Cut, TurnSteps};
use super::timer::{LAG, Wait, wait};
use super::turn::{Activity, Turn};
use super::verdict::{Decision, Verdict, end_of};
use super::{decide, history};
use crate::event::{End, Event, Terminal};
use crate::moment::Steady;
use crate::observation::{Lock, Novelty, Row, Status};
use crate::text::clean;

#[derive(Default)]
pub struct Conversation {
    pub mode: Mode,
    pub owner: Owner,
    pub activity: Activity,
    pub cursor: Cursor,
    /// As it was last seen.
    pub row: Option<Row>,
    pub last_end: Option<End>,
    pub observed: Steady,
    pub wait: Option<Wait>,
}

impl Conversation {
    pub fn turn(&self) -> Option<&Turn> {
        match &self.activity {
            Activity::Busy(turn) => Some(turn),
            _ => None,
        }
    }

    pub fn has_pairs(&self) -> bool {
        self.turn().is_some() || self.owner.session.is_some()
    }

    pub fn is_stale(&self) -> bool {
        matches!(self.activity, Activity::Stale(_))
    }

    pub fn observe(&mut self, look: &mut Look) {
        (self.observed, self.wait) = (look.now.steady, None);
        self.row = look.row.cloned().or(self.row.take());
        self.note_lock(look);
        if self.cursor.check_rewind(look) {
            look.why("steps that we had seen are gone, as after a rewind");
            if self.turn().is_some_and(|turn| turn.opener.is_some()) {
                self.end_turn(&TurnSteps::default(), Verdict::Unknown, look);
            }
            self.wait = Some(wait(Duration::ZERO, self.observed));
            return;
        }
        let history = history::pass(&mut self.cursor, &mut self.activity, look);
        self.last_end = self.last_end.or(history);
        let is_new = self.owner.hold == Hold::Held && self.owner.session.is_none();
        if is_new && self.steps(look).predate(look.holder) {
            look.why("another process had the lock before this one, unseen");
            (self.owner.hold, self.owner.process) = (Hold::Released(self.observed), None);
        }
        self.note_row(look);
        while (self.turn().is_some() || self.begin_turn(look)) && self.follow_turn(look) {}
    }

    /// Gives an event the fields that come from the row and the process.
    pub fn describe(&self, event: &mut Event) {
        let (process, mut row) = (
            self.owner.process.as_ref(),
            self.row.clone().unwrap_or_default(),
        );
        if row.workspaces.is_empty() {
            row.workspaces.extend(process.and_then(|it| it.cwd.clone()));
        }
        event.workspaces = row.workspaces.into_iter().map(Into::into).collect();
        event.parent_id = row.parent.as_deref().map(clean);
        (event.title, event.step_count) = (row.title, row.progress.steps);
        event.nested = process.is_some_and(|process| process.nested);
        event.terminal = process.map(Terminal::of).unwrap_or_default();
    }

    /// The steps of the announced turn, or else of the next.
    fn steps<'a>(&self, look: &Look<'a>) -> TurnSteps<'a> {
        let cut = Cut {
            witness: self.turn().map(|turn| turn.witness).unwrap_or_default(),
            began: self.turn().and_then(|turn| turn.since),
            next_turn_at: self.turn().and_then(Turn::next_turn_at),
            holder: look.holder,
            released: self.owner.is_released(),
        };
        self.cursor.turn(&look.seen.store, cut)
    }

    fn note_lock(&mut self, look: &mut Look) {
        self.owner.note(look);
        self.describe(&mut look.about);
        // The close of a lock file and the row's write reach us apart, in either order.
        let is_new = |turn: &Turn| self.observed < turn.announced + LAG;
        match (self.owner.hold, &self.activity, look.seen.novelty) {
            (Hold::None, ..)
                if look.seen.lock == Lock::Abandoned && self.turn().is_none_or(is_new) =>
            {
                look.why("a process has held the lock and let go unseen");
                self.owner.hold = Hold::Released(self.observed);
            }
            // With no process to date them by, a refill's rows are all from the past.
            (Hold::None, Activity::Unseen, Novelty::Refill) => look.mode = Mode::FirstLook,
            _ => {}
        }
    }

    /// Applies the row to the turn in progress, or to the rest between turns.
    fn note_row(&mut self, look: &Look) {
        let steps = self.steps(look);
        let is_copy = look.seen.novelty == Novelty::Refill && look.mode != Mode::FirstLook;
        match (&mut self.activity, look.row) {
            (Activity::Busy(turn), _) => turn.note_row(&steps, &self.owner, look),
            (Activity::Idle(rest) | Activity::Stale(rest), Some(row)) if is_copy => {
                self.activity = match row.status {
                    Status::Running => Activity::Stale(rest.highest(row.progress)),
                    Status::Idle | Status::Other => Activity::Idle(rest.highest(row.progress)),
                };
            }
            (Activity::Stale(rest), Some(row)) if row.status != Status::Running => {
                self.activity = Activity::Idle(*rest);
            }
            _ => {}
        }
    }

    /// Closes and opens sessions, and announces the next turn. Returns whether one has begun.
    fn begin_turn(&mut self, look: &mut Look) -> bool {
        let (mut steps, modified) = (
            self.steps(look),
            look.row.and_then(|it| it.progress.modified),
        );
        while steps.is_over() && look.is_too_old(steps.time.or(modified)) {
            look.why("a turn ended too long ago to be news");
            self.last_end = end_of(&steps);
            self.cursor.pass(&steps);
            steps = self.steps(look);
        }
        let begin = |it: &Self, look: &Look| {
            decide::begin(&it.activity, it.last_end, &it.steps(look), &it.owner, look)
        };
        let is_leavers = look.holder.is_none() || steps.predate(look.holder);
        match self.owner.hold {
            Hold::Released(_) if is_leavers && begin(self, look).is_some() => {}
            Hold::Released(at) | Hold::Leaving(at) => self.wait = self.owner.close(at, look),
            Hold::None | Hold::Held => {}
        }
        self.describe(&mut look.about);
        self.owner.open(look);

        let (why, steps) = (begin(self, look), self.steps(look));
        match (
            &mut self.activity,
            look.row.filter(|_| self.wait.is_none()),
            why,
        ) {
            (&mut (Activity::Idle(rest) | Activity::Stale(rest)), Some(row), Some(why)) => {
                look.why(why);
                if let (Status::Running, Some(count)) = (row.status, row.progress.steps) {
                    self.cursor.begin(count, &look.seen.store);
                }
                self.activity = Turn::begin(row, rest, &self.steps(look), look).tell_start(look);
            }
            (Activity::Idle(rest), Some(row), None) => {
                // Fewer steps at a newer time are a rewind. Another agy's copy would be older.
                if row.progress.modified > rest.modified {
                    *rest = row.progress;
                }
                *rest = rest.highest(row.progress);
                // What the row counts at rest, and is no turn, is not the next turn's either.
                if row.progress.steps == Some(steps.end) && !steps.has_work() {
                    self.cursor.pass(&steps);
                }
            }
            _ => {}
        }
        self.turn().is_some()
    }

    /// Tells of the announced turn's dialogs and of its end. Returns whether it has ended.
    fn follow_turn(&mut self, look: &mut Look) -> bool {
        let (steps, Activity::Busy(turn)) = (self.steps(look), &mut self.activity) else {
            return false;
        };
        turn.note_steps(&steps, look.now.steady);
        let (decision, why) = decide::end(turn, &steps, &self.owner, look);
        look.why(why);
        let Decision::End(verdict) = decision else {
            self.wait = turn.dialogs.follow(&steps, decision, look);
            if let Decision::Wait(wait) = decision {
                self.wait = Some(self.wait.map_or(wait, |answer| answer.min(wait)));
            }
            self.cursor.advance(&steps, turn.dialogs.unfinished(&steps));
            return false;
        };
        let count = self.end_turn(&steps, verdict, look);
        self.cursor.pass(&steps);
        // Its steps may yet come, unless its process has let go.
        let is_final = steps.is_over() || (steps.is_read && self.owner.is_released());
        if let (Some(count), false) = (count, is_final) {
            self.cursor.pass_count(count);
        }
        true
    }

    /// Returns the count at which the turn left the row.
    fn end_turn(&mut self, steps: &TurnSteps, verdict: Verdict, look: &mut Look) -> Option<i64> {
        let Activity::Busy(turn) = &mut self.activity else {
            return None;
        };
        turn.dialogs.follow(steps, Decision::End(verdict), look);
        let left = turn.tell_end(steps, verdict, look);
        let (reason, time) = (verdict.reason(), Some(look.noticed(steps.time).wall));
        self.last_end = Some(End { reason, time });
        let runs = |row: &Row| row.status == Status::Running && !steps.is_followed();
        self.activity = match (turn.next.take(), &self.row) {
            (Some(next), _) => next.tell_start(look),
            (None, Some(row)) if runs(row) => Activity::Stale(row.progress),
            (None, _) => Activity::Idle(left),
        };
        left.steps
    }
}
