//! One conversation: what is open in it, and the events that each observation adds.
//!
//! The rule numbers are those of `docs/architecture.md`.

mod dialogs;
mod edges;
mod endings;
mod first_look;

use std::collections::VecDeque;
use std::mem;

use serde::{Deserialize, Serialize};

use super::cursor::{self, Cursor};
use super::report::Report;
use super::session::Session;
use super::turn::Turn;
use crate::event::Kind;
use crate::moment::{Moment, Steady};
use crate::observation::{
    Fate, Lock, LoggedDeny, Novelty, Observation, Process, Progress, Row, RowRead, Wanted,
};

/// Its serialised form is stored in the state folder. `tests/it/restart.rs` pins it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversation {
    pub(super) session: Option<Session>,
    /// The last process that we saw own it, through its own lock or its parent's.
    pub(super) process: Option<Process>,
    held: bool,
    pub(super) row: Option<Row>,
    /// Where the last turn left the row. `None` until we have seen the row at rest.
    rest: Option<Progress>,
    /// The row says running, and no turn is (rule 6).
    stale: bool,
    cursor: Cursor,
    /// The first has been announced. The others began while it waited for its reason.
    pub(super) turns: VecDeque<Turn>,
    /// An Esc adds no line to the transcript, so an earlier turn's deny can stay at its end.
    #[serde(skip)]
    used_deny: Option<LoggedDeny>,
    #[serde(skip)]
    observed: bool,
    /// Saved pairs are being closed, and all else that happened meanwhile is passed over (rule 12).
    #[serde(skip)]
    catching_up: bool,
    #[serde(skip)]
    pub(super) deadline: Option<Steady>,
}

impl Conversation {
    pub fn has_open_pairs(&self) -> bool {
        self.session.is_some() || !self.turns.is_empty()
    }

    pub(super) fn is_worth_following(&self) -> bool {
        self.has_open_pairs() || self.stale
    }

    pub(super) fn wanted(&self) -> Wanted {
        let turn = self.turns.front();
        Wanted {
            dialog: turn
                .and_then(|turn| turn.dialog.as_ref())
                .map(|dialog| dialog.step),
            holder: self.session.as_ref().map(|session| session.process.clone()),
            leaving: self.is_leaving(),
            in_turn: turn.is_some(),
            urgent: turn.is_some() && self.deadline.is_some(),
            ..self.cursor.wanted()
        }
    }

    pub(super) fn observe(&mut self, seen: &Observation, report: &mut Report<'_>) {
        self.deadline = None;
        let first_look = (!mem::replace(&mut self.observed, true)
            && seen.novelty == Novelty::FirstLook)
            || self.catching_up;
        let released = self.is_released(seen);
        if released {
            self.note_release(report.read.ended);
        }

        // The ledger answers for the cursor as it was at the read, so this precedes any move of it.
        if let Some(ledger) = seen
            .store
            .ledger()
            .filter(|ledger| self.cursor.is_rewound(ledger))
        {
            self.rewind(ledger, &seen.row);
        }

        // What was open comes to its end first, so that the pairs nest.
        if self.catching_up || released || self.is_leaving() {
            report.late = self.catching_up;
            if !self.wind_up(seen, released, report) {
                return;
            }
            report.late = false;
        }
        self.catching_up = false;

        report.muted = first_look;
        self.note_holder(seen, report);
        if first_look || seen.novelty == Novelty::Refill {
            report.muted = first_look || self.turns.is_empty();
            self.adopt(seen, report.read.ended);
        }
        self.follow_turns(seen, true, report);
        self.note_holder(seen, report);
    }

    /// Whether the process that owned what is open has let go since the last observation.
    fn is_released(&self, seen: &Observation) -> bool {
        let holder = seen.lock.holder();
        if self.held {
            let both = holder.zip(self.process.as_ref());
            return !both.is_some_and(|(now, before)| now.is(before));
        }
        // An owner came and went unseen, if the lock's new holder is younger than the turn.
        !self.turns.is_empty() && !self.is_leaving() && self.predates_holder(seen)
    }

    /// Whether the store's next turn began before the process that holds the lock now.
    fn predates_holder(&self, seen: &Observation) -> bool {
        let first = self.evidence(seen).account.stretches.first();
        first.is_some_and(|first| cursor::is_older(first, seen.lock.holder()))
    }

    fn is_leaving(&self) -> bool {
        self.session
            .as_ref()
            .is_some_and(|session| session.released.is_some())
    }

    fn note_release(&mut self, now: Moment) {
        self.held = false;
        self.turns
            .iter_mut()
            .for_each(|turn| turn.lock_released = true);
        self.session
            .iter_mut()
            .for_each(|session| session.released = Some(now));
    }

    /// Closes the pairs that a release or a restart has left open. Returns false while one must wait.
    fn wind_up(
        &mut self,
        seen: &Observation,
        just_released: bool,
        report: &mut Report<'_>,
    ) -> bool {
        let reopened = matches!(seen.lock, Lock::Held(_));
        if self.catching_up {
            self.bridge_gap(seen);
        }
        // The process's last writes may hold a whole turn that we have not seen (rule 10).
        let left_a_turn = self.turns.is_empty()
            && self.predates_holder(seen)
            && (self.rest.is_some() || self.evidence(seen).account.is_unfinished());
        let may_start = just_released && !self.catching_up && (!reopened || left_a_turn);
        if may_start || !self.turns.is_empty() {
            self.follow_turns(seen, may_start, report);
        }
        if self.deadline.is_some() && !self.turns.is_empty() {
            return false;
        }
        let Some((session, released)) = self
            .session
            .as_ref()
            .and_then(|session| Some((session, session.released?)))
        else {
            return true;
        };
        let is_back = seen
            .lock
            .holder()
            .is_some_and(|holder| holder.is(&session.process));
        let fate = if is_back {
            Some(Fate::HoldsAnother)
        } else {
            seen.leaver
        };
        match Session::close_reason(released, fate, reopened || self.catching_up, report.read) {
            Ok(reason) => {
                let duration = session
                    .since
                    .map(|since| released.steady.since(since.steady));
                self.note_row(seen);
                report.add(self, Kind::ConversationClose, Some(reason), |event| {
                    event.duration = duration
                });
                self.session = None;
                true
            }
            Err(look_again) => {
                self.deadline = Some(look_again);
                false
            }
        }
    }

    fn note_holder(&mut self, seen: &Observation, report: &mut Report<'_>) {
        let Some(holder) = seen.lock.holder() else {
            return;
        };
        if !mem::replace(&mut self.held, true) {
            self.process = Some(holder.clone());
        }
        // A turn that began with no lock stays outside any session, or the pairs would cross.
        if matches!(seen.lock, Lock::Held(_))
            && self.session.is_none()
            && (self.turns.is_empty() || report.muted)
        {
            self.session = Some(Session {
                process: holder.clone(),
                since: report.moment(),
                released: None,
            });
            self.note_row(seen);
            report.add(self, Kind::ConversationOpen, None, |_| {});
        }
    }

    fn note_row(&mut self, seen: &Observation) {
        if let RowRead::Found(row) = &seen.row {
            self.row = Some(row.clone());
        }
    }
}
