//! Where history ends, in a store that we read for the first time or after a rewind.

use jiff::{SignedDuration, Timestamp};

use super::cursor::{Cursor, Place};
use super::decide::Verdict;
use super::emitter::{Emitter, Mode};
use super::steps::{Cut, TurnSteps};
use super::timer::Timer;
use crate::event::End;
use crate::moment::between;
use crate::observation::{Lock, Novelty, Observation, Row, StepKind, StoreView};

/// A row appears this long after its first prompt. What ended sooner in a new store is a fork's copy.
const NEW_ROW: SignedDuration = SignedDuration::from_millis(500);
/// Nobody forks this soon after a turn, and a step may be dated before it is stored.
const BEFORE_FORK: SignedDuration = SignedDuration::from_secs(1);

/// What the row says of the turn at hand.
#[derive(Clone, Copy)]
pub struct Sight {
    pub runs: bool,
    /// The count at that turn's start if one runs, as far as we know it, and else the row's.
    pub count: Option<i64>,
    /// We have not seen this row before.
    pub is_first: bool,
}

#[derive(Default)]
pub struct History {
    pub last_end: Option<End>,
    /// The row says running, and a crash has left it so (rule 6).
    pub is_stale: bool,
}

impl Sight {
    /// Gives the cursor a place if it has none.
    pub fn place(
        self,
        cursor: &mut Cursor,
        seen: &Observation,
        row: &Row,
        out: &Emitter,
    ) -> History {
        let was_running = self.runs
            && self.is_first
            && matches!(seen.novelty, Novelty::FirstLook | Novelty::Refill);
        let mut history = History {
            last_end: None,
            is_stale: was_running && seen.lock == Lock::Free,
        };
        let view = seen.store.view();
        match (cursor.place, view) {
            (Place::Rewound(_), Some(view)) => {
                cursor.recover(view, self.count.filter(|_| self.runs))
            }
            (Place::Unknown(since), Some(view)) => {
                let is_untouched =
                    !self.runs && row.progress.modified.is_some_and(|time| time <= since);
                let has_news = !(is_untouched || history.is_stale || out.mode == Mode::FirstLook);
                let margin = if seen.novelty == Novelty::NewRow {
                    NEW_ROW
                } else {
                    -BEFORE_FORK
                };
                let born = view.born.and_then(|born| born.checked_add(margin).ok());
                let since = has_news.then(|| born.unwrap_or(since).max(since));

                cursor.place = Place::Step(view.steps.first().map_or(view.end, |first| first.at));
                loop {
                    let steps = self.first_turn(cursor, view, seen);
                    if !history.is_stale && self.is_news(&steps, since, seen, out) {
                        break;
                    }
                    history.last_end = Verdict::end_of(&steps);
                    cursor.pass(&steps, view);
                    if !steps.is_followed() {
                        history.is_stale |= was_running
                            && steps
                                .last
                                .is_some_and(|last| last.predates(seen.lock.holder()));
                        break;
                    }
                }
            }
            _ => {}
        }
        let has_turn = cursor.turn(view, Cut::default()).last.is_some();
        if let (Some(count), true) = (self.count, self.is_first && !self.runs && !has_turn) {
            cursor.pass_count(count);
        }
        history
    }

    /// A prompt at a running row's count begins a turn, whatever was left unfinished before it.
    fn first_turn<'a>(
        self,
        cursor: &Cursor,
        view: &'a StoreView,
        seen: &Observation,
    ) -> TurnSteps<'a> {
        let cut = Cut {
            holder: seen.lock.holder(),
            ..Cut::default()
        };
        let whole = cursor.turn(Some(view), cut);
        let is_start = |at: &i64| {
            self.runs
                && whole
                    .steps
                    .iter()
                    .skip(1)
                    .any(|step| step.at == *at && step.kind == StepKind::Prompt)
        };
        cursor.turn(
            Some(view),
            Cut {
                next_turn_at: self.count.filter(is_start),
                ..cut
            },
        )
    }

    fn is_news(
        self,
        steps: &TurnSteps,
        since: Option<Timestamp>,
        seen: &Observation,
        out: &Emitter,
    ) -> bool {
        let Some(last) = steps.last else {
            return self.runs && !self.is_first;
        };
        // A time in the future is from before our clock was set back.
        let is_future = between(Some(out.read.ended.wall), last.time()) > Some(Timer::Lag.length());
        let is_recent = since.is_some() && last.time() > since && !is_future;
        if last.predates(seen.lock.holder()) {
            return is_recent;
        }
        let is_uncounted = self.count.is_some_and(|count| count <= last.at);
        if steps.has_ended() || steps.is_followed() {
            return is_recent || (self.runs && is_uncounted);
        }
        // Its prompt may have come before its row, or another agy may have written the row IDLE.
        let is_holders =
            out.mode != Mode::Live && seen.lock.holder().is_some() && last.created.is_some();
        // Had its row been running, we would have followed it. So what is not recent has been told.
        let was_at_rest =
            self.is_first && out.mode != Mode::FirstLook && seen.novelty != Novelty::NewRow;
        (self.runs && (!was_at_rest || steps.waits()))
            || is_recent
            || (is_holders && (is_uncounted || steps.waits()))
            || (is_uncounted && last.opener().is_some())
    }
}
