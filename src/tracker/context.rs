//! One observation as the rules get it: what it shows, when it was read, and how to date that.

use jiff::Timestamp;

use super::observation::{
    FormerHolder, Lock, Mark, Mode, Observation, Process, Row, RowRead, Store, StoreView,
};
use super::steps::TurnSteps;
use super::timer::{LAG, LATE};
use crate::model::moment::{Moment, ReadTime, Steady};

pub struct Context<'a> {
    observation: &'a Observation,
    view: Option<&'a StoreView>,
    time: ReadTime,
    /// An earlier read had shown all that happened until then.
    watched_until: Option<Steady>,
}

impl<'a> Context<'a> {
    pub fn new(
        observation: &'a Observation,
        mark: Mark,
        time: ReadTime,
        watched_until: Option<Steady>,
    ) -> Self {
        // What a store shows at its first read cannot be judged without the row.
        let can_be_judged = mark.step.is_some() || observation.row.found().is_some();
        Self {
            observation,
            view: observation.store.view().filter(|_| can_be_judged),
            time,
            watched_until,
        }
    }

    pub fn lock(&self) -> &'a Lock {
        &self.observation.lock
    }

    pub fn holder(&self) -> Option<&'a Process> {
        self.observation.lock.holder()
    }

    pub fn former_holder(&self) -> Option<FormerHolder> {
        self.observation.former_holder
    }

    pub fn row(&self) -> Option<&'a Row> {
        self.observation.row.found()
    }

    pub fn is_row_missing(&self) -> bool {
        self.observation.row == RowRead::Missing
    }

    pub fn is_row_new(&self) -> bool {
        self.observation.is_row_new
    }

    pub fn store(&self) -> &'a Store {
        &self.observation.store
    }

    pub fn view(&self) -> Option<&'a StoreView> {
        self.view
    }

    /// Whether a step was there at an earlier read, or belongs to the past that fires nothing.
    pub fn is_told(&self, step: i64) -> bool {
        self.view().is_some_and(|view| step < view.news)
    }

    /// Whether a turn has steps, and none of them is news.
    pub fn is_past(&self, steps: &TurnSteps) -> bool {
        steps.last().is_some_and(|last| self.is_told(last.at))
    }

    /// Whether the store has more steps than this read has given.
    pub fn is_cut(&self) -> bool {
        self.view().is_some_and(|view| view.page.end < view.end)
    }

    /// False if a stall fell between the two.
    pub fn is_row_as_new_as_store(&self) -> bool {
        self.now().steady.since(self.time.began) < LAG
    }

    pub fn is_live(&self) -> bool {
        self.observation.mode == Mode::Live
    }

    pub fn is_first_start(&self) -> bool {
        self.observation.mode == Mode::FirstStart
    }

    /// When the last daemon stopped reading, if this read catches up from there.
    pub fn gap_began(&self) -> Option<Timestamp> {
        match self.observation.mode {
            Mode::CatchUp(since) => Some(since),
            Mode::Live | Mode::FirstStart => None,
        }
    }

    /// When the read ended.
    pub fn now(&self) -> Moment {
        self.time.ended
    }

    /// Whether the read shows all that was written until `limit`.
    pub fn covers(&self, limit: Steady) -> bool {
        self.time.covers(limit)
    }

    /// When a change happened that we see only now. agy's time for it counts, unless an earlier
    /// read would have shown the change by then. With no time, a change in a gap is as old as the gap.
    pub fn date(&self, recorded: Option<Timestamp>) -> Moment {
        let Some(time) = recorded.or(self.gap_began()) else {
            return self.now();
        };
        let moment = self.now().back_to(time);
        match self.watched_until {
            Some(watched) if moment.steady < watched => self.now(),
            _ => moment,
        }
    }

    /// The date of a change that left no time of its own, such as a crash: the last sign of life
    /// before it, which may be our own last read.
    pub fn date_after(&self, last_sign: Option<Timestamp>) -> Moment {
        self.date(last_sign.max(self.gap_began()))
    }

    /// When a pair began. `None` if nobody was watching, and agy has recorded no time.
    pub fn began(&self, recorded: Option<Timestamp>) -> Option<Moment> {
        (recorded.is_some() || self.is_live()).then(|| self.date(recorded))
    }

    /// Whether a change of this date fell into a gap: a restart, or a stall.
    pub fn is_late(&self, happened: Moment) -> bool {
        self.gap_began().is_some() || self.now().steady.since(happened.steady) > LATE
    }
}
