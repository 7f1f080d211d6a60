//! Decides whether a turn is over, and for what reason. Nothing here changes anything.

use super::context::Context;
use super::observation::Store;
use super::owner::Owner;
use super::steps::{Boundary, TurnSteps};
use super::timer::{LAG, REFILL, SETTLING, SILENCE};
use super::turn::{Phase, Turn};
use crate::model::Reason;
use crate::model::moment::Steady;

#[derive(Clone, Copy)]
pub enum Decision {
    Running,
    /// The row has stopped or gone, and we do not believe it.
    Doubt,
    /// The turn is over at this time, unless the files show more by then.
    Wait(Steady),
    End(Reason),
}

/// A decision, and the sentence that explains it.
type Explained = (Decision, &'static str);

pub fn decide(turn: &Turn, steps: &TurnSteps, owner: &Owner, context: &Context) -> Explained {
    if !steps.is_followed() && context.is_cut() {
        return (Decision::Running, "the turn goes on in the next page");
    }
    let evidence = Evidence {
        turn,
        steps,
        owner,
        context,
    };
    evidence
        .end_in_store()
        .or_else(|| evidence.end_without_steps())
        .or_else(|| evidence.end_by_next_turn())
        .or_else(|| evidence.end_by_row())
        .or_else(|| evidence.end_by_release())
        .or_else(|| evidence.end_by_silence())
        .unwrap_or_else(|| evidence.no_end())
}

struct Evidence<'a> {
    turn: &'a Turn,
    steps: &'a TurnSteps<'a>,
    owner: &'a Owner,
    context: &'a Context<'a>,
}

impl Evidence<'_> {
    fn end_in_store(&self) -> Option<Explained> {
        let reason = self.steps.shown_end(self.stopped_together())?.reason;
        let may_go_on = !self.owner.is_released() && !self.steps.is_followed();
        if may_go_on && self.is_row_running() {
            let why = "the row still runs, so a Stop hook may go on";
            return Some((Decision::Running, why));
        }
        if may_go_on && self.row_disagrees(reason) {
            let decision = self.end_at(self.quiet_since() + SETTLING, reason);
            return Some((decision, "the row and the store disagree on the last step"));
        }
        Some((Decision::End(reason), "the store shows the end"))
    }

    /// Whether the stopped row has counted more steps than the store has, or may yet count the last.
    fn row_disagrees(&self, reason: Reason) -> bool {
        // A row that we never saw run for this turn may yet do so, and that must not start another.
        let may_run = reason == Reason::Completed || !self.turn.has_run;
        (may_run && self.steps.is_ahead_of(self.count_at_stop())) || self.is_store_behind()
    }

    fn end_without_steps(&self) -> Option<Explained> {
        let has_stopped = self.owner.is_released() || self.turn.stop().is_some();
        if has_stopped && self.has_own_logged_deny() {
            return Some((Decision::End(Reason::Denied), "the transcript has a deny"));
        }
        // A step that the row counts and the store lacks may yet come, with an execution of its own.
        if self.steps.early_esc().is_some() && self.is_row_idle() && !self.is_store_behind() {
            let why = "an execution was cancelled before its prompt";
            return Some((Decision::End(Reason::Interrupted), why));
        }
        None
    }

    /// Whether the transcript ends with a deny that is no older than this turn.
    fn has_own_logged_deny(&self) -> bool {
        let Some(deny) = self.steps.logged_deny() else {
            return false;
        };
        let since = self.turn.since.map(|since| since.wall);
        let start = since.or(self.turn.highest.modified);
        // The transcript's times are in whole seconds.
        let by_time = start.map(|start| deny.created.as_second() >= start.as_second());
        let steps = deny.step.zip(self.turn.steps_at_start);
        let by_step = steps.map(|(step, first)| step >= first);
        match (by_time, by_step) {
            (Some(by_time), Some(by_step)) => by_time && by_step,
            (Some(is_own), None) | (None, Some(is_own)) => is_own,
            (None, None) => false,
        }
    }

    fn end_by_next_turn(&self) -> Option<Explained> {
        match self.steps.boundary()? {
            Boundary::Crash => {
                let why = "another process has the conversation now";
                Some((Decision::End(self.reason_when_gone()), why))
            }
            Boundary::End => {
                let why = "the store shows the next turn, and no end";
                Some((Decision::End(Reason::Unknown), why))
            }
        }
    }

    fn end_by_row(&self) -> Option<Explained> {
        if !self.turn.believes_stop(self.steps, self.owner) {
            return None;
        }
        if matches!(self.context.store(), Store::Missing(_)) {
            let why = "the row has stopped, and there is no store";
            return Some((Decision::End(Reason::Unknown), why));
        }
        let early_esc = self.steps.early_esc();
        let reason = early_esc.map_or(Reason::Unknown, |execution| execution.reason);
        let decision = self.end_at(self.stopped_at() + LAG, reason);
        Some((decision, "the row has stopped, and the store shows no end"))
    }

    fn end_by_release(&self) -> Option<Explained> {
        if !self.owner.is_released() {
            return None;
        }
        if self.may_be_deny() || self.steps.self_cancelled().is_some() {
            let why = "a tool failed or did not run, and agy has left";
            return Some((Decision::End(Reason::Unknown), why));
        }
        let why = "the lock was released in mid-turn";
        Some((Decision::End(self.reason_when_gone()), why))
    }

    /// An early Esc shows only as an execution. The next holder may have set the row running again,
    /// so that we never saw it stop.
    fn reason_when_gone(&self) -> Reason {
        let has_no_step = self.steps.is_read() && self.steps.last().is_none();
        match self.steps.early_esc() {
            Some(_) => Reason::Interrupted,
            // It had stopped before its process left, and no step says that it went on.
            None if self.is_row_idle() && has_no_step => Reason::Unknown,
            None => Reason::Exited,
        }
    }

    fn end_by_silence(&self) -> Option<Explained> {
        if self.may_be_deny() {
            let wait = if self.stopped_together() {
                LAG
            } else {
                SILENCE
            };
            let decision = self.end_at(self.quiet_since() + wait, Reason::Unknown);
            return Some((
                decision,
                "a tool failed or did not run, and no reply follows",
            ));
        }
        match self.turn.phase {
            Phase::RowGone(since) if self.owner.is_absent() => {
                let decision = self.end_at(since + REFILL, Reason::Unknown);
                Some((decision, "the row is gone"))
            }
            _ => None,
        }
    }

    fn no_end(&self) -> Explained {
        let has_rested_here = self.turn.seen.rested_at == Some(self.steps.end());
        if self.is_row_running() && !has_rested_here {
            return (Decision::Running, "the turn runs");
        }
        let why = "the turn is unfinished, whatever the row has said";
        (Decision::Doubt, why)
    }

    /// The end, once a read has shown all that was written until `time`.
    fn end_at(&self, time: Steady, reason: Reason) -> Decision {
        if self.context.covers(time) {
            Decision::End(reason)
        } else {
            Decision::Wait(time)
        }
    }

    /// Whether the row and the last tool look as they would after a deny in words that we do not know.
    fn may_be_deny(&self) -> bool {
        let failed_as_row_stopped = self.turn.halt.is_some() && self.stopped_together();
        self.is_row_idle() && (self.steps.refused().is_some() || failed_as_row_stopped)
    }

    /// Whether the row stopped when the steps did, as it does after a deny. After a tool that merely
    /// failed, agy goes on.
    fn stopped_together(&self) -> bool {
        let halted = self.halted_at();
        let stopped = self.stopped_at();
        // A stall may have kept the failure from us, so agy's time for it counts too.
        let earliest_halt = match self.steps.last().and_then(|last| last.changed) {
            Some(changed) => halted.min(self.context.now().back_to(changed).steady),
            None => halted,
        };
        stopped <= halted + LAG && earliest_halt <= stopped + LAG
    }

    fn halted_at(&self) -> Steady {
        let now = self.context.now().steady;
        self.turn.halt.map_or(now, |(_, since)| since)
    }

    fn stopped_at(&self) -> Steady {
        let now = self.context.now();
        self.turn.stop().map_or(now, |stop| stop.at).steady
    }

    /// Since when both the row and the store have stood still.
    fn quiet_since(&self) -> Steady {
        self.halted_at().max(self.stopped_at())
    }

    fn is_row_running(&self) -> bool {
        matches!(self.turn.phase, Phase::Running)
    }

    fn is_row_idle(&self) -> bool {
        self.turn.stop().is_some_and(|stop| stop.is_idle)
    }

    fn count_at_stop(&self) -> Option<i64> {
        self.turn.stop()?.progress.steps
    }

    fn is_store_behind(&self) -> bool {
        self.count_at_stop()
            .is_some_and(|count| count > self.steps.end())
    }
}

#[cfg(test)]
mod tests {
    use crate::tracker::test_reads::{ASKS, Read, play};

    #[test]
    fn a_deny_ends_the_turn_once_the_row_has_stopped() {
        let whys = play(&[
            ASKS,
            (200, "running 3", "prompt reply Denied?", "answered:denied"),
            (201, "idle 3", "prompt reply Denied?", "turn_end:denied"),
        ]);
        assert_eq!(whys, ["the store shows the end"]);
    }

    #[test]
    fn a_deny_outranks_the_execution() {
        play(&[
            ASKS,
            (
                200,
                "idle 3",
                "prompt reply Denied? interrupted",
                "answered:denied turn_end:denied",
            ),
        ]);
    }

    #[test]
    fn a_row_that_stops_as_a_tool_fails_ends_the_turn_even_if_no_dialog_shows() {
        let runs: Read = (100, "running 3", "prompt reply Active", "turn_start");
        let fails: Read = (600, "idle 3", "prompt reply Failed", "");
        play(&[runs, fails, (1600, fails.1, fails.2, "turn_end:unknown")]);
        // Long after another agy's IDLE, a failure is only a failure.
        let copy: Read = (200, "idle 3", runs.2, "");
        let late = "prompt reply ... Failed";
        play(&[
            runs,
            copy,
            (5030, "idle 3", late, ""),
            (60_000, "idle 3", late, ""),
        ]);
        // But not if it is only we who are late.
        let ends: Read = (6030, fails.1, fails.2, "turn_end:unknown");
        play(&[runs, copy, (5030, fails.1, fails.2, ""), ends]);
    }

    #[test]
    fn a_row_that_stops_without_advancing_is_another_agys() {
        let whys = play(&[
            ASKS,
            (200, "idle 0", ASKS.2, ""),
            (60_000, "idle 0", ASKS.2, ""),
        ]);
        assert_eq!(whys, ["the turn is unfinished, whatever the row has said"]);
    }

    #[test]
    fn a_lagging_store_is_waited_for_and_not_for_ever() {
        let start: Read = (100, "running 0", "prompt", "turn_start");
        let stop: Read = (200, "idle 2", "prompt", "");
        play(&[
            start,
            stop,
            (
                900,
                "idle 2",
                "prompt reply completed",
                "turn_end:completed",
            ),
        ]);
        play(&[start, stop, (1200, "idle 2", "prompt", "turn_end:unknown")]);
    }

    #[test]
    fn a_dialog_whose_tool_failed_is_no_exit_however_late_we_see_the_row_stop() {
        let words = "prompt reply Failed?";
        let events = "answered:unknown turn_end:unknown conversation_close:exited";
        play(&[
            ASKS,
            (200, "running 3", words, ""),
            (5000, "free idle 3", words, events),
        ]);
    }

    #[test]
    fn a_dialog_that_is_cancelled_before_anyone_could_see_it_is_no_esc() {
        let words = "prompt reply Canceled? interrupted";
        let events = "turn_start waiting:permission answered:dismissed turn_end:unknown";
        play(&[(100, "idle 3", words, events)]);
        play(&[
            ASKS,
            (
                200,
                "idle 3",
                words,
                "answered:dismissed turn_end:interrupted",
            ),
        ]);
    }
}
