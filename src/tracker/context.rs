//! One observation as the rules get it: what it shows, when it was read, and how to date that.

use jiff::Timestamp;

use super::timer::CATCH_UP;
use crate::model::moment::{Moment, ReadTime, Steady};
use crate::observation::{
    FormerHolder, Lock, Observation, Process, Row, RowOrigin, RowRead, Store,
};

/// When the changes that an observation shows have happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Before our first start ever, or before a refill. They fire nothing (rule 4).
    Silent,
    /// While no daemon ran. Their events are late (rule 12).
    CatchUp,
    /// Since our last read.
    Live,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    observation: &'a Observation,
    mode: Mode,
    time: ReadTime,
    read_until: Timestamp,
}

impl<'a> Context<'a> {
    pub fn new(
        observation: &'a Observation,
        mode: Mode,
        time: ReadTime,
        read_until: Timestamp,
    ) -> Self {
        Self {
            observation,
            mode,
            time,
            read_until,
        }
    }

    pub fn silenced(self) -> Self {
        Self {
            mode: Mode::Silent,
            ..self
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

    pub fn row_origin(&self) -> RowOrigin {
        self.observation.row_origin
    }

    pub fn store(&self) -> &'a Store {
        &self.observation.store
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn is_live(&self) -> bool {
        self.mode == Mode::Live
    }

    pub fn is_silent(&self) -> bool {
        self.mode == Mode::Silent
    }

    /// When the read ended.
    pub fn now(&self) -> Moment {
        self.time.ended
    }

    /// Whether the read shows all that was written until `limit`.
    pub fn covers(&self, limit: Steady) -> bool {
        self.time.covers(limit)
    }

    /// All that happened until then had been read before this observation.
    pub fn read_until(&self) -> Timestamp {
        self.read_until
    }

    /// When a pair began that we see only now. agy's time counts unless an earlier read would have
    /// shown the pair by then, which means that the two clocks differ.
    pub fn began(&self, recorded: Option<Timestamp>) -> Option<Moment> {
        match recorded {
            Some(time) if !self.is_live() || time > self.read_until => {
                Some(self.now().back_to(time))
            }
            _ if self.is_live() => Some(self.now()),
            _ => None,
        }
    }

    /// When we would have seen a change that agy dates so, had we been watching.
    pub fn noticed(&self, recorded: Option<Timestamp>) -> Moment {
        match (self.mode, recorded) {
            (Mode::CatchUp, Some(time)) => self.now().back_to(time),
            _ => self.now(),
        }
    }

    /// The date of an end that left no time of its own, such as a crash. After a gap it is the last
    /// sign of life, so that a duration leaves the rest of the gap out.
    pub fn last_alive(&self, last_sign: Option<Timestamp>) -> Moment {
        let time = last_sign.map_or(self.read_until, |sign| sign.max(self.read_until));
        self.noticed(Some(time))
    }

    pub fn is_too_old(&self, time: Option<Timestamp>) -> bool {
        self.noticed(time).steady + CATCH_UP < self.now().steady
    }
}
