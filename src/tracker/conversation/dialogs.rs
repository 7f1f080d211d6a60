//! The announced turn's dialogs: one at a time, each with its answer.

use std::time::Duration;

use super::Conversation;
use crate::event::{Kind, Reason};
use crate::moment::Steady;
use crate::observation::{Answer, Observation};
use crate::tracker::cursor::Account;
use crate::tracker::report::Report;
use crate::tracker::turn::OpenDialog;

/// How long a step must run on after its dialog to count as approved. One that is dismissed runs
/// too, for the few milliseconds that agy takes to cancel it.
const APPROVAL_PROOF: Duration = Duration::from_millis(250);

impl Conversation {
    pub(super) fn open_dialog(
        &mut self,
        seen: &Observation,
        account: Account<'_>,
        report: &mut Report<'_>,
    ) {
        let ledger = seen.store.ledger();
        let dialog = ledger.and_then(|ledger| self.cursor.dialog(ledger, account));
        let turn = self.turns.front_mut().filter(|turn| turn.dialog.is_none());
        let Some((dialog, turn)) = dialog.zip(turn) else {
            return;
        };
        turn.dialog = Some(OpenDialog {
            step: dialog.step,
            is_question: dialog.reason == Reason::Question,
            since: report.moment(),
            call: dialog.call.clone(),
            resumed: None,
        });
        report.add(self, Kind::Waiting, Some(dialog.reason), |event| {
            Report::name_call(event, &dialog.call)
        });
    }

    /// Closes the open dialog if its answer is certain. Returns when to look again if it soon will be.
    pub(super) fn note_answer(
        &mut self,
        answer: Answer,
        report: &mut Report<'_>,
    ) -> Option<Steady> {
        let dialog = self.turns.front_mut()?.dialog.as_mut()?;
        let reason = match answer {
            Answer::Given(reason) => reason,
            Answer::Resumed => {
                let proven =
                    *dialog.resumed.get_or_insert(report.read.ended.steady) + APPROVAL_PROOF;
                if !report.read.covers(proven) {
                    return Some(proven);
                }
                Reason::Approved
            }
            // The step has gone on to ask something more.
            Answer::Awaited => dialog.resumed.and(Some(Reason::Approved))?,
        };
        self.close_dialog(reason, report);
        None
    }

    pub(super) fn close_dialog(&mut self, answer: Reason, report: &mut Report<'_>) {
        let Some(dialog) = self.turns.front_mut().and_then(|turn| turn.dialog.take()) else {
            return;
        };
        let closed = dialog.resumed.unwrap_or(report.read.ended.steady);
        report.add(self, Kind::Answered, Some(answer), |event| {
            Report::name_call(event, &dialog.call);
            event.duration = dialog.since.map(|since| closed.since(since.steady));
        });
    }
}
