//! What was so before we looked: at our start, after a restart, or in a refilled database.

use super::Conversation;
use crate::moment::Moment;
use crate::observation::{Lock, Novelty, Observation, RowRead, Status};
use crate::tracker::cursor::{self, Cursor};
use crate::tracker::turn::Turn;

impl Conversation {
    /// Prepares a saved conversation for its first observation.
    pub(in crate::tracker) fn resume(&mut self, now: Moment) {
        self.turns.truncate(1);
        let session = self.session.iter_mut().map(|session| &mut session.since);
        let turn = self.turns.iter_mut().flat_map(|turn| {
            turn.dialog
                .iter_mut()
                .map(|dialog| &mut dialog.since)
                .chain([&mut turn.since])
        });
        session
            .chain(turn)
            .flatten()
            .for_each(|moment| moment.rebase(now));
        // A release that was noted and not yet reported must be noticed again.
        (self.held, self.catching_up) = (self.held || self.session.is_some(), true);
    }

    /// We have missed the running row's last writes, so a row that has advanced proves nothing while
    /// the store shows the run unfinished.
    pub(super) fn bridge_gap(&mut self, seen: &Observation) {
        let (RowRead::Found(row), Some(ledger)) = (&seen.row, seen.store.ledger()) else {
            return;
        };
        let unfinished = self.cursor.account(ledger, self.cut()).is_unfinished();
        if let Some(turn) = self
            .turns
            .front_mut()
            .filter(|turn| unfinished && turn.stop.is_none())
        {
            turn.high = turn.high.highest(row.progress);
        }
    }

    /// Takes the row as it is, for one that did not get there before our eyes (rules 4 and 6).
    pub(super) fn adopt(&mut self, seen: &Observation, now: Moment) {
        let RowRead::Found(row) = &seen.row else {
            return;
        };
        if let Some(turn) = self.turns.back_mut() {
            turn.refilled |= seen.novelty == Novelty::Refill;
            return;
        }
        let is_as_it_was = self.rest.is_some_and(|rest| !row.progress.passes(rest));
        if self.stale
            && row.status == Status::Running
            && (is_as_it_was || seen.novelty != Novelty::Refill)
        {
            return;
        }
        let (ledger, holder) = (seen.store.ledger(), seen.lock.holder());
        let unfinished = ledger
            .and_then(|ledger| ledger.stretches.last())
            .filter(|last| !last.has_ended() && !self.cursor.has_used(last));
        let left_by_crash = unfinished.is_some_and(|last| cursor::is_older(last, holder));
        (self.rest, self.stale) = (None, false);
        if row.status == Status::Running && (seen.lock == Lock::Free || left_by_crash) {
            (self.rest, self.stale) = (Some(row.progress), true);
            self.cursor = Cursor::past(ledger, row.progress.steps);
        } else if row.status != Status::Running
            && let Some(last) = unfinished.filter(|last| {
                last.opener.created.is_some() && holder.is_some() && !cursor::is_older(last, holder)
            })
            && (last.waits || row.progress.steps.is_some_and(|steps| steps <= last.last))
        {
            // This process is in a turn, and another agy has written its row IDLE.
            self.cursor = Cursor::in_turn(None);
            let mut turn = Turn::new(None, row.progress);
            turn.note_stopped(row, now);
            self.turns.push_back(turn);
        }
    }
}
