//! The announced turn's end, as the store tells it.

use super::Conversation;
use crate::event::{Kind, Reason};
use crate::observation::{Answer, Observation, Status, Store, Stretch};
use crate::tracker::cursor::{self, Account, Cut};
use crate::tracker::report::Report;
use crate::tracker::turn::{Evidence, Ruling, Turn};
use crate::tracker::verdict::Verdict;

impl Conversation {
    pub(super) fn cut(&self) -> Cut {
        let Some(turn) = self.turns.front() else {
            return Cut::default();
        };
        let steps_at_stop = turn.stop.as_ref().and_then(|stop| stop.row.progress.steps);
        // A turn first seen at its very end has added no step. The next one starts at its count.
        let is_boundary = |next: &Turn| {
            steps_at_stop > turn.steps_at_start
                || (steps_at_stop > Some(0) && steps_at_stop == next.steps_at_start)
        };
        Cut {
            at_step: steps_at_stop.filter(|_| self.turns.get(1).is_some_and(is_boundary)),
            // A prompt that we first see after a crash is another process's.
            at_prompt_after: turn.lock_released.then_some(turn.last_opener.unwrap_or(0)),
        }
    }

    pub(super) fn evidence<'a>(&self, seen: &'a Observation) -> Evidence<'a> {
        let ledger = seen.store.ledger();
        let logged_deny = match &seen.store {
            Store::Missing(deny) | Store::Unreadable(deny) => deny.as_ref(),
            Store::Read(_) => None,
        };
        Evidence {
            store: &seen.store,
            account: ledger.map_or_else(Account::default, |ledger| {
                self.cursor.account(ledger, self.cut())
            }),
            run_without_opener: ledger.and_then(|ledger| self.cursor.run_without_opener(ledger)),
            logged_deny: logged_deny.filter(|deny| Some(*deny) != self.used_deny.as_ref()),
            lock_held: self.held,
            has_successor: self.turns.len() > 1,
        }
    }

    /// Reports the dialogs and the end of the announced turn. Returns whether it has ended.
    pub(super) fn settle_first_turn(
        &mut self,
        seen: &Observation,
        answer: Option<Answer>,
        report: &mut Report<'_>,
    ) -> bool {
        let evidence = self.evidence(seen);
        let answer_due = answer.and_then(|answer| self.note_answer(answer, report));
        let Some(turn) = self.turns.front_mut() else {
            return false;
        };
        if !turn.lock_released {
            turn.last_opener = evidence.account.last().map(|last| last.opener.step);
        }
        match turn.rule(&evidence, report.read) {
            Ruling::Ended(verdict) => {
                self.close_dialog(verdict.answer(answer), report);
                self.end_turn(seen, &evidence, &verdict, report);
                return !self.catching_up;
            }
            Ruling::WaitUntil(limit) => self.deadline = Some(limit),
            Ruling::GoesOn if self.catching_up => {}
            Ruling::GoesOn => self.open_dialog(seen, evidence.account, report),
        }
        self.deadline = self.deadline.into_iter().chain(answer_due).min();
        false
    }

    fn end_turn(
        &mut self,
        seen: &Observation,
        evidence: &Evidence<'_>,
        verdict: &Verdict,
        report: &mut Report<'_>,
    ) {
        let (account, ledger) = (evidence.account, seen.store.ledger());
        let Some(turn) = self.turns.pop_front() else {
            return;
        };
        let stop = turn.own_stop(evidence);
        let mut progress = turn.last_progress(evidence);
        let background = stop.and_then(|stop| stop.row.background) == Some(true);
        let duration = turn.duration(evidence, report.late, report.read.ended);
        report.add(self, Kind::TurnEnd, Some(verdict.reason), |event| {
            Report::name_call(event, &verdict.call);
            (event.step_count, event.duration, event.run) = (progress.steps, duration, verdict.run);
            event.background = Some(background && verdict.reason != Reason::Exited);
        });

        if let Some(last) = account.end() {
            self.cursor.pass_end(last);
            // Steps that the row counts beyond this turn's may be a turn that we have not seen.
            progress.steps = progress.steps.min(Some(last.end));
        } else {
            // A process that has let go writes no more, and the row's count may be its successor's.
            let is_final = turn.lock_released && ledger.is_some();
            self.cursor
                .pass_silence(ledger, account, progress.steps.filter(|_| !is_final));
        }
        self.rest = Some(progress);
        self.used_deny = evidence.logged_deny.cloned().or(self.used_deny.take());

        if self.catching_up {
            self.turns.clear();
        }
        if self.turns.is_empty() {
            self.explain_running_row(seen, &turn, account.next, report);
        } else {
            self.announce(report);
        }
    }

    /// A row that still says running after its turn has ended is the next turn's, or else stale.
    fn explain_running_row(
        &mut self,
        seen: &Observation,
        ended: &Turn,
        next: Option<&Stretch>,
        report: &mut Report<'_>,
    ) {
        let running = self
            .row
            .as_ref()
            .filter(|row| row.status == Status::Running);
        let Some(progress) = running.map(|row| row.progress) else {
            return;
        };
        // A new holder's turn must wait for its `conversation_open`. Its prompt then wakes the row.
        let new_holder = seen
            .lock
            .holder()
            .filter(|_| ended.lock_released && !self.catching_up);
        if next.is_none_or(|next| new_holder.is_some() && !cursor::is_older(next, new_holder)) {
            (self.stale, self.rest) = (true, Some(progress));
        } else if !self.catching_up {
            let mut turn = Turn::new(report.moment(), progress);
            turn.steps_at_start = self.rest.and_then(|rest| rest.steps);
            turn.begun_by_store = true;
            self.begin(turn, report);
        }
    }
}
