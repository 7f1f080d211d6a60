//! The row's edges, and the turns that they begin.

use super::Conversation;
use crate::event::Kind;
use crate::moment::Moment;
use crate::observation::{Ledger, Observation, Row, RowRead, Status};
use crate::tracker::cursor::{self, Cursor};
use crate::tracker::report::Report;
use crate::tracker::turn::Turn;

impl Conversation {
    /// Applies the row's edges, and then ends and begins turns for as long as the store shows more.
    pub(super) fn follow_turns(
        &mut self,
        seen: &Observation,
        may_start: bool,
        report: &mut Report<'_>,
    ) {
        let ledger = seen.store.ledger();
        self.note_row(seen);
        match &seen.row {
            RowRead::Found(row) if row.status == Status::Running => {
                self.note_running(row, seen, may_start, report)
            }
            RowRead::Found(row) => self.note_stopped(row, seen, report.read.ended),
            RowRead::Missing => self.note_missing(report.read.ended),
            RowRead::Failed => {}
        }
        if let Some(ledger) = ledger {
            self.cursor.note(ledger, seen.lock.holder());
        }
        // The ledger's answer is to the dialog that was open when it was read.
        let mut answer = ledger.and_then(|ledger| ledger.answer);
        while !self.turns.is_empty() || (may_start && self.begin_unseen_turn(seen, report)) {
            if !self.settle_first_turn(seen, answer.take(), report) {
                break;
            }
        }
    }

    fn note_running(
        &mut self,
        row: &Row,
        seen: &Observation,
        may_start: bool,
        report: &mut Report<'_>,
    ) {
        let same_turn = match self.turns.len() {
            0 => false,
            1 => self.turns[0].stop_is_void(&self.evidence(seen)),
            _ => self.turns.back().is_some_and(|turn| turn.stop.is_none()),
        };
        if let Some(turn) = self.turns.back_mut().filter(|_| same_turn) {
            turn.row_lost = None;
            return turn.note_running(row);
        }
        if !may_start || (self.stale && !self.wakes(row, seen)) {
            return;
        }
        match self.rest {
            None if self.turns.is_empty() => self
                .cursor
                .start_over(seen.store.ledger(), Cursor::in_turn(row.progress.steps)),
            _ => self.cursor.note_start(row.progress.steps),
        }
        self.begin(Turn::new(report.moment(), row.progress), report);
    }

    /// Whether a stale row has come to life (rule 6).
    fn wakes(&mut self, row: &Row, seen: &Observation) -> bool {
        let account = self.evidence(seen).account;
        let newest = seen
            .store
            .ledger()
            .and_then(|ledger| ledger.stretches.last());
        if account
            .last()
            .and(newest)
            .is_some_and(|newest| cursor::is_older(newest, seen.lock.holder()))
        {
            // It has moved, by a process that has crashed as well.
            self.cursor = Cursor::past(seen.store.ledger(), row.progress.steps);
            self.rest = Some(row.progress);
            return false;
        }
        if let Some(opener) = account.opener() {
            // The row may have counted this turn's steps before the store had them.
            self.cursor.note_start(Some(opener.step));
            return true;
        }
        self.rest.is_some_and(|rest| row.progress.passes(rest))
    }

    fn note_stopped(&mut self, row: &Row, seen: &Observation, now: Moment) {
        let ledger = seen.store.ledger();
        self.stale = false;
        match (self.turns.back_mut(), &mut self.rest) {
            (Some(turn), _) => {
                turn.row_lost = None;
                turn.note_stopped(row, now);
            }
            (None, None) => {
                self.rest = Some(row.progress);
                self.cursor.start_over(
                    ledger,
                    Cursor::at_rest(ledger, row.progress.steps, seen.lock.holder()),
                );
            }
            // Fewer steps at a newer time are a rewind. Another agy's copy would be older.
            (None, Some(rest))
                if row.progress.modified > rest.modified && row.progress.steps < rest.steps =>
            {
                *rest = row.progress
            }
            (None, Some(_)) => {}
        }
        if let Some(ledger) = ledger.filter(|_| self.turns.is_empty()) {
            self.cursor.pass_rewound(ledger, row.progress.steps);
        }
        self.cursor
            .note_idle(row.progress.steps.filter(|_| row.status == Status::Idle));
    }

    fn note_missing(&mut self, now: Moment) {
        match self.turns.back_mut() {
            Some(turn) => drop(turn.row_lost.get_or_insert(now.steady)),
            // A stale row stays so if a refill brings it back.
            None => self.rest = self.rest.filter(|_| self.stale),
        }
    }

    pub(super) fn rewind(&mut self, ledger: &Ledger, row: &RowRead) {
        self.cursor = match (self.turns.front(), row) {
            (Some(turn), _) => self.cursor.rewound_to(turn.steps_at_start),
            (None, RowRead::Found(row)) if row.status == Status::Running => {
                self.cursor.rewound_to(row.progress.steps)
            }
            (None, RowRead::Found(row)) => self.cursor.rewound_at_rest(ledger, row.progress.steps),
            (None, _) => Cursor::past(Some(ledger), None),
        };
        self.rest
            .iter_mut()
            .for_each(|rest| rest.steps = rest.steps.min(Some(ledger.end)));
    }

    pub(super) fn begin(&mut self, turn: Turn, report: &mut Report<'_>) {
        self.stale = false;
        self.turns.push_back(Turn {
            lock_released: self.is_leaving(),
            ..turn
        });
        if self.turns.len() == 1 {
            self.announce(report);
        }
    }

    pub(super) fn announce(&self, report: &mut Report<'_>) {
        if let Some(turn) = self.turns.front() {
            report.add(self, Kind::TurnStart, None, |event| {
                event.step_count = turn.steps_at_start
            });
        }
    }

    /// Begins a turn that both began and ended between two reads (rule 9).
    fn begin_unseen_turn(&mut self, seen: &Observation, report: &mut Report<'_>) -> bool {
        let (RowRead::Found(row), Some(rest)) = (&seen.row, self.rest) else {
            return false;
        };
        let steps = row.progress.steps;
        if row.status != Status::Idle || steps <= rest.steps || self.session.is_none() {
            return false;
        }
        let evidence = self.evidence(seen);
        let has_run = match evidence.account.opener() {
            Some(opener) => evidence.account.end().is_some() && steps > Some(opener.step),
            None => evidence.run_without_opener.is_some() || seen.store.ledger().is_none(),
        };
        if has_run {
            let mut turn = Turn::new(None, rest);
            turn.note_stopped(row, report.read.ended);
            self.begin(turn, report);
        }
        has_run
    }
}
