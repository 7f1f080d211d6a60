//! One conversation: what is open in it, and the events that each observation adds.
//!
//! The rule numbers are those of `docs/architecture.md`.

use std::collections::VecDeque;
use std::mem;

use serde::{Deserialize, Serialize};

use super::cursor::{self, Account, Cursor, Cut};
use super::moment::{Moment, Steady, between};
use super::report::Report;
use super::session::Session;
use super::turn::{Evidence, OpenDialog, Ruling, Turn};
use super::verdict::Verdict;
use crate::event::{Kind, Reason};
use crate::observation::{
    Fate, Ledger, Lock, LoggedDeny, Novelty, Observation, Process, Progress, Row, RowRead, Status,
    Store, Stretch, Wanted,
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
    #[serde(skip)]
    used_deny: Option<(Option<i64>, jiff::Timestamp)>,
    #[serde(skip)]
    observed: bool,
    /// Saved pairs are being closed, and all else that happened meanwhile is passed over (rule 12).
    #[serde(skip)]
    catching_up: bool,
    #[serde(skip)]
    pub(super) deadline: Option<Steady>,
}

impl Conversation {
    /// Prepares a saved conversation for its first observation.
    pub(super) fn resume(&mut self, now: Moment) {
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
        let holder = seen.lock.holder();
        let released = match self.held {
            true => !holder
                .zip(self.process.as_ref())
                .is_some_and(|(now, before)| now.is(before)),
            // The owner came and went unseen, if the lock's new holder is younger than the turn.
            false => {
                !self.turns.is_empty()
                    && !self.is_leaving()
                    && self
                        .evidence(seen)
                        .account
                        .stretches
                        .first()
                        .is_some_and(|first| cursor::is_older(first, holder))
            }
        };
        if released {
            self.note_release(report.now);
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
            self.adopt(seen, report.now);
        }
        self.follow_turns(seen, true, report);
        self.note_holder(seen, report);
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
        let may_start = just_released && !reopened && !self.catching_up;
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
        match Session::close_reason(released, fate, reopened || self.catching_up, report.now) {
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

    /// We have missed the running row's last writes, so a row that has advanced proves nothing while
    /// the store shows the run unfinished.
    fn bridge_gap(&mut self, seen: &Observation) {
        let (RowRead::Found(row), Some(ledger)) = (&seen.row, seen.store.ledger()) else {
            return;
        };
        let unfinished = self.cursor.account(ledger, self.cut(seen)).is_unfinished();
        if let Some(turn) = self
            .turns
            .front_mut()
            .filter(|turn| unfinished && turn.stop.is_none())
        {
            turn.high = turn.high.highest(row.progress);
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

    /// Takes the row as it is, for one that did not get there before our eyes (rules 4 and 6).
    fn adopt(&mut self, seen: &Observation, now: Moment) {
        let RowRead::Found(row) = &seen.row else {
            return;
        };
        if let Some(turn) = self.turns.back_mut() {
            turn.refilled |= seen.novelty == Novelty::Refill;
            return;
        }
        if self.stale && row.status == Status::Running && seen.novelty != Novelty::Refill {
            return;
        }
        let (ledger, holder) = (seen.store.ledger(), seen.lock.holder());
        let unfinished = ledger
            .and_then(|ledger| ledger.stretches.last())
            .filter(|last| !last.has_ended() && !self.cursor.has_used(last));
        let left_by_crash = unfinished.is_some_and(|last| {
            cursor::is_older(last, holder) && Some(last.opener.step) < row.progress.steps
        });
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

    /// Applies the row's edges, and then ends and begins turns for as long as the store shows more.
    fn follow_turns(&mut self, seen: &Observation, may_start: bool, report: &mut Report<'_>) {
        let ledger = seen.store.ledger();
        self.note_row(seen);
        match &seen.row {
            RowRead::Found(row) if row.status == Status::Running => {
                self.note_running(row, seen, may_start, report)
            }
            RowRead::Found(row) => self.note_stopped(row, seen, report.now),
            RowRead::Missing => self.note_missing(report.now),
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
        let has_new_prompt = || {
            seen.store
                .ledger()
                .is_some_and(|ledger| self.cursor.account(ledger, Cut::default()).last().is_some())
        };
        if !may_start
            || (self.stale
                && !self.rest.is_some_and(|rest| row.progress.passes(rest))
                && !has_new_prompt())
        {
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
        self.cursor
            .note_idle(row.progress.steps.filter(|_| row.status == Status::Idle));
    }

    fn note_missing(&mut self, now: Moment) {
        match self.turns.back_mut() {
            Some(turn) => drop(turn.row_lost.get_or_insert(now.steady)),
            None => (self.rest, self.stale) = (None, false),
        }
    }

    fn rewind(&mut self, ledger: &Ledger, row: &RowRead) {
        self.cursor = match (self.turns.front(), row) {
            (Some(turn), _) => self.cursor.rewound_to(turn.steps_at_start),
            (None, RowRead::Found(row)) if row.status == Status::Running => {
                self.cursor.rewound_to(row.progress.steps)
            }
            (None, _) => Cursor::past(Some(ledger), None),
        };
        self.rest
            .iter_mut()
            .for_each(|rest| rest.steps = rest.steps.min(Some(ledger.end)));
    }

    fn begin(&mut self, turn: Turn, report: &mut Report<'_>) {
        self.stale = false;
        self.turns.push_back(Turn {
            lock_released: self.is_leaving(),
            ..turn
        });
        if self.turns.len() == 1 {
            self.announce(report);
        }
    }

    fn announce(&self, report: &mut Report<'_>) {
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
            turn.note_stopped(row, report.now);
            self.begin(turn, report);
        }
        has_run
    }

    fn cut(&self, seen: &Observation) -> Cut {
        let Some(turn) = self.turns.front() else {
            return Cut::default();
        };
        let steps_at_stop = turn.stop.as_ref().and_then(|stop| stop.row.progress.steps);
        Cut {
            at_step: steps_at_stop
                .filter(|_| self.turns.len() > 1 && steps_at_stop > turn.steps_at_start),
            // A prompt after a crash is another process's.
            at_any_prompt: turn.lock_released && (self.catching_up || seen.lock.holder().is_some()),
        }
    }

    fn evidence<'a>(&self, seen: &'a Observation) -> Evidence<'a> {
        let ledger = seen.store.ledger();
        let logged_deny = match &seen.store {
            Store::Missing(deny) | Store::Unreadable(deny) => deny.as_ref(),
            Store::Read(_) => None,
        };
        Evidence {
            store: &seen.store,
            account: ledger.map_or_else(Account::default, |ledger| {
                self.cursor.account(ledger, self.cut(seen))
            }),
            run_without_opener: ledger.and_then(|ledger| self.cursor.run_without_opener(ledger)),
            logged_deny: logged_deny.filter(|deny| Some(name_of(deny)) != self.used_deny),
            lock_held: self.held,
            has_successor: self.turns.len() > 1,
        }
    }

    /// Reports the dialogs and the end of the announced turn. Returns whether it has ended.
    fn settle_first_turn(
        &mut self,
        seen: &Observation,
        answer: Option<Reason>,
        report: &mut Report<'_>,
    ) -> bool {
        let evidence = self.evidence(seen);
        if let Some(answer) = answer {
            self.close_dialog(answer, report);
        }
        let Some(turn) = self.turns.front_mut() else {
            return false;
        };
        match turn.rule(&evidence, report.now) {
            Ruling::Ended(verdict) => {
                self.end_turn(seen, &evidence, &verdict, report);
                return !self.catching_up;
            }
            Ruling::WaitUntil(limit) => self.deadline = Some(limit),
            Ruling::GoesOn if self.catching_up => {}
            Ruling::GoesOn => self.open_dialog(seen, evidence.account, report),
        }
        false
    }

    fn open_dialog(&mut self, seen: &Observation, account: Account<'_>, report: &mut Report<'_>) {
        let dialog = seen
            .store
            .ledger()
            .and_then(|ledger| self.cursor.dialog(ledger, account));
        if let (
            Some(dialog),
            Some(Turn {
                dialog: open @ None,
                ..
            }),
        ) = (dialog, self.turns.front_mut())
        {
            *open = Some(OpenDialog {
                step: dialog.step,
                is_question: dialog.reason == Reason::Question,
                since: report.moment(),
                call: dialog.call.clone(),
            });
            report.add(self, Kind::Waiting, Some(dialog.reason), |event| {
                Report::name_call(event, &dialog.call)
            });
        }
    }

    fn close_dialog(&mut self, answer: Reason, report: &mut Report<'_>) {
        let Some(dialog) = self.turns.front_mut().and_then(|turn| turn.dialog.take()) else {
            return;
        };
        let duration = dialog
            .since
            .map(|since| report.now.steady.since(since.steady));
        report.add(self, Kind::Answered, Some(answer), |event| {
            Report::name_call(event, &dialog.call);
            event.duration = duration;
        });
    }

    fn end_turn(
        &mut self,
        seen: &Observation,
        evidence: &Evidence<'_>,
        verdict: &Verdict,
        report: &mut Report<'_>,
    ) {
        let (account, ledger) = (evidence.account, seen.store.ledger());
        self.close_dialog(verdict.answer(ledger.is_some()), report);
        let Some(turn) = self.turns.pop_front() else {
            return;
        };
        let stop = turn.stop.as_ref().filter(|stop| {
            // The row's stop may be that of a later turn.
            !account.is_followed()
                || (!self.turns.is_empty()
                    && account
                        .last()
                        .is_none_or(|last| stop.row.progress.steps <= Some(last.end)))
        });
        let mut progress = stop.map_or(turn.high, |stop| turn.high.highest(stop.row.progress));
        if let Some(last) = account
            .last()
            .filter(|_| account.is_followed() && stop.is_none())
        {
            progress.steps = progress.steps.and(Some(last.end));
        }

        let duration = match turn.since {
            Some(since) if !report.late => Some(
                stop.filter(|stop| stop.advanced)
                    .map_or(report.now, |stop| stop.at)
                    .steady
                    .since(since.steady),
            ),
            since => {
                let start = since
                    .map(|since| since.wall)
                    .or(account.opener().and_then(|opener| opener.created));
                let written = stop
                    .filter(|stop| stop.advanced)
                    .and_then(|stop| stop.row.progress.modified);
                start.and_then(|start| {
                    between(
                        start,
                        written
                            .filter(|&end| end >= start)
                            .unwrap_or(report.now.wall),
                    )
                })
            }
        };
        let background = stop
            .filter(|_| verdict.reason != Reason::Exited)
            .and_then(|stop| stop.row.background);
        report.add(self, Kind::TurnEnd, Some(verdict.reason), |event| {
            Report::name_call(event, &verdict.call);
            (event.step_count, event.duration, event.run) = (progress.steps, duration, verdict.run);
            event.background = Some(background.unwrap_or(false));
        });

        match account.end() {
            Some(last) => {
                self.cursor.pass_end(last);
                // Steps that the row counts beyond this turn's may be a turn that we have not seen.
                progress.steps = progress.steps.min(Some(last.end));
            }
            // A process that has let go writes no more, and the row's count may be its successor's.
            None => self.cursor.pass_silence(
                ledger,
                account,
                progress
                    .steps
                    .filter(|_| !turn.lock_released || ledger.is_none()),
            ),
        }
        self.rest = Some(progress);
        self.used_deny = evidence.logged_deny.map(name_of).or(self.used_deny);

        if self.catching_up {
            self.turns.clear();
        } else if !self.turns.is_empty() {
            return self.announce(report);
        }
        let Some(row) = self
            .row
            .as_ref()
            .filter(|row| row.status == Status::Running)
        else {
            return;
        };
        let is_new_holders = |next: &Stretch| {
            turn.lock_released
                && seen.lock.holder().is_some()
                && !cursor::is_older(next, seen.lock.holder())
        };
        if account
            .next
            .is_none_or(|next| is_new_holders(next) && !self.catching_up)
        {
            (self.stale, self.rest) = (true, Some(row.progress));
        } else if !self.catching_up {
            let next = Turn::new(
                report.moment(),
                Progress {
                    steps: progress.steps,
                    ..row.progress
                },
            );
            let high = next.high.highest(row.progress);
            self.begin(
                Turn {
                    begun_by_store: true,
                    high,
                    ..next
                },
                report,
            );
        }
    }
}

fn name_of(deny: &LoggedDeny) -> (Option<i64>, jiff::Timestamp) {
    (deny.step, deny.created)
}
