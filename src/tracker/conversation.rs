//! One conversation: what is open in it, and the events that each look adds.

use super::Activity::{self, Busy, Idle, Stale, Unseen};
use super::{Cursor, Cut, Decision, Dialogs, Hold, Look, Mode, Owner, Turn, TurnSteps};
use super::{decide, history, timer::LAG};
use crate::model::moment::Steady;
use crate::model::{End, Event, Reason, Terminal};
use crate::observation::{Lock, Row, RowOrigin, Status};
use crate::text::clean;

#[derive(Default)]
pub struct Conversation {
    pub mode: Mode,
    pub owner: Owner,
    pub activity: Activity,
    pub dialogs: Dialogs,
    pub cursor: Cursor,
    /// As it was last seen.
    pub row: Row,
    pub last_end: Option<End>,
    pub observed: Steady,
    /// When to look again, even if no file changes.
    pub deadline: Option<Steady>,
}

impl Conversation {
    pub fn turn(&self) -> Option<&Turn> {
        match &self.activity {
            Busy(turn) => Some(turn),
            _ => None,
        }
    }

    pub fn has_pairs(&self) -> bool {
        self.turn().is_some() || self.owner.session.is_some()
    }

    /// Whether it waits for agy's files to agree. A longer wait is for agy to do something new.
    pub fn is_settling(&self) -> bool {
        self.deadline.is_some_and(|it| it <= self.observed + LAG)
    }

    pub fn observe(&mut self, look: &mut Look) {
        (self.observed, self.deadline) = (look.now.steady, None);
        self.row = look.row.unwrap_or(&self.row).clone();
        self.note_lock(look);
        if let Some(since) = self.cursor.check_rewind(look) {
            look.why("steps that we had seen are gone, as after a rewind");
            if self.turn().is_some_and(|it| it.witness.opener.is_some()) {
                self.end_turn(&TurnSteps::default(), Reason::Unknown, look);
            }
            (self.cursor.next, self.cursor.since) = (None, since);
            (self.dialogs.told, self.deadline) = (Default::default(), Some(self.observed));
            return;
        }
        self.last_end = self.last_end.or(history::pass(self, look));
        let is_new = self.owner.hold == Hold::Held && self.owner.session.is_none();
        if is_new && self.steps(look).predate(look.holder) {
            look.why("another process had the lock before this one, unseen");
            (self.owner.hold, self.owner.process) = (Hold::Released(self.observed), None);
        }
        self.note_row(look);
        while self.follow_turn(look) || (self.turn().is_none() && self.await_turn(look)) {}
    }

    /// Gives an event the fields that come from the row and the process.
    pub fn describe(&self, event: &mut Event) {
        let (process, mut row) = (self.owner.process.as_ref(), self.row.clone());
        if row.workspaces.is_empty() {
            row.workspaces.extend(process.and_then(|it| it.cwd.clone()));
        }
        event.workspaces = row.workspaces.into_iter().map(Into::into).collect();
        event.parent_id = row.parent.as_deref().map(clean);
        (event.title, event.step_count) = (row.title, row.progress.steps);
        event.nested = process.is_some_and(|process| process.nested);
        event.headless = process.and_then(|process| process.headless);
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
        let announced = self.turn().map(|turn| turn.announced);
        let is_new = announced.is_none_or(|at| self.observed < at + LAG);
        match (self.owner.hold, &self.activity, look.seen.row_origin) {
            (Hold::None, ..) if look.seen.lock == Lock::Abandoned && is_new => {
                look.why("a process has held the lock and let go unseen");
                self.owner.hold = Hold::Released(self.observed);
            }
            // With no process to date them by, a refill's rows are all from the past.
            (Hold::None, Unseen, RowOrigin::Refill) => look.mode = Mode::FirstLook,
            _ => {}
        }
    }

    /// Applies the row to the turn in progress, or to the rest between turns.
    fn note_row(&mut self, look: &Look) {
        let steps = self.steps(look);
        let is_copy = look.seen.row_origin == RowOrigin::Refill && look.mode != Mode::FirstLook;
        let runs = self.row.status == Status::Running;
        self.activity = match (&mut self.activity, look.row.map(|row| row.progress)) {
            (Busy(turn), _) => return turn.note_row(&steps, &self.owner, look),
            (Idle(rest) | Stale(rest), Some(row)) if is_copy && runs => Stale(rest.highest(row)),
            (Idle(rest) | Stale(rest), Some(row)) if is_copy => Idle(rest.highest(row)),
            (Stale(rest), Some(_)) if !runs => Idle(*rest),
            _ => return,
        };
    }

    /// Tells of the announced turn's dialogs and of its end. Returns whether it has ended.
    fn follow_turn(&mut self, look: &mut Look) -> bool {
        let (steps, Busy(turn)) = (self.steps(look), &mut self.activity) else {
            return false;
        };
        turn.note_steps(&steps, look.now.steady);
        let (decision, why) = decide::end(turn, &steps, &self.owner, look);
        look.why(why);
        if let Decision::End(reason) = decision {
            self.end_turn(&steps, reason, look);
            return true;
        }
        self.deadline = self.dialogs.follow(&steps, decision, look);
        if let Decision::Wait(until) = decision {
            self.deadline = Some(self.deadline.unwrap_or(until).min(until));
        }
        self.cursor.advance(&steps, self.dialogs.open.is_some());
        false
    }

    fn end_turn(&mut self, steps: &TurnSteps, reason: Reason, look: &mut Look) {
        let Busy(turn) = &mut self.activity else {
            return;
        };
        self.dialogs.follow(steps, Decision::End(reason), look);
        let left = turn.tell_end(steps, reason, look);
        let time = Some(look.noticed(steps.time).wall);
        self.last_end = Some(End { reason, time });
        self.activity = match (turn.next.take(), self.row.status) {
            (Some(next), _) => next.tell_start(look),
            (None, Status::Running) if !steps.is_followed() => Stale(self.row.progress),
            (None, _) => Idle(left),
        };
        self.cursor.pass(steps);
        // Its steps may yet come, unless its process has let go.
        let is_final = steps.is_over() || (steps.is_read && self.owner.is_released());
        if let (Some(count), false) = (left.steps, is_final) {
            self.cursor.pass_count(count);
        }
    }

    /// Between turns, tells of a holder's coming or going, or of a turn's start. Returns whether
    /// more may follow.
    fn await_turn(&mut self, look: &mut Look) -> bool {
        let (mut steps, row) = (self.steps(look), self.row.progress);
        if steps.is_over() && look.is_too_old(steps.time.or(row.modified)) {
            look.why("a turn ended too long ago to be news");
            self.last_end = steps.shown_end(true);
            self.cursor.pass(&steps);
            return true;
        }
        self.describe(&mut look.about);
        self.owner.open(look);
        // The run of a deny may come after its end, and is no turn.
        if let Some(Reason::Denied | Reason::Unknown) = self.last_end.map(|end| end.reason) {
            steps.early_esc = None;
        }
        let begun = decide::begin(&self.activity, &steps, &self.owner, look);
        match (&self.activity, self.owner.hold, begun) {
            (&(Idle(rest) | Stale(rest)), _, Some(why)) => {
                look.why(why);
                if let (Status::Running, Some(count)) = (self.row.status, row.steps) {
                    self.cursor.begin(count, &look.seen.store);
                }
                let turn = Turn::begin(&self.row, rest, &self.steps(look), look);
                self.activity = turn.tell_start(look);
                true
            }
            (_, Hold::Released(at) | Hold::Leaving(at), _) => {
                self.deadline = self.owner.close(at, look);
                self.deadline.is_none()
            }
            (&Idle(rest), ..) if look.row.is_some() => {
                // Fewer steps at a newer time are a rewind. Another agy's copy would be older.
                let is_newer = row.modified > rest.modified;
                self.activity = Idle(if is_newer { row } else { rest.highest(row) });
                // What the row counts at rest, and is no turn, is not the next turn's either.
                if row.steps == Some(steps.end) && !steps.has_work() {
                    self.cursor.pass(&steps);
                }
                false
            }
            _ => false,
        }
    }
}
