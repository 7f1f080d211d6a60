//! One observation as the rules get it: what it shows, when it was read, and how to date that.

use jiff::Timestamp;

use super::timer::OLD;
use crate::model::moment::{Moment, ReadTime, Steady, between};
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
    row_origin: RowOrigin,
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
            row_origin: observation.row_origin,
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

    /// For a later page of a store, whose row came to us with the first.
    pub fn with_row_origin(self, row_origin: RowOrigin) -> Self {
        Self { row_origin, ..self }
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
        self.row_origin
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
        match recorded {
            Some(time) if self.is_late(recorded) => self.now().back_to(time),
            _ => self.now(),
        }
    }

    /// The date of an end that left no time of its own, such as a crash. After a gap it is the last
    /// sign of life, so that a duration leaves the rest of the gap out.
    pub fn last_alive(&self, last_sign: Option<Timestamp>) -> Moment {
        let time = last_sign.map_or(self.read_until, |sign| sign.max(self.read_until));
        self.noticed(Some(time))
    }

    /// Whether a change that agy dates so fell into a gap: a restart, or a stall of over 10 minutes.
    pub fn is_late(&self, recorded: Option<Timestamp>) -> bool {
        match self.mode {
            Mode::Silent => false,
            Mode::CatchUp => true,
            Mode::Live => recorded.is_some_and(|time| time > self.read_until && self.is_old(time)),
        }
    }

    pub fn is_old(&self, time: Timestamp) -> bool {
        between(Some(time), Some(self.now().wall)).is_some_and(|age| age > OLD)
    }
}
