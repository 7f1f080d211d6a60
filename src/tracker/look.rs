//! One look at one conversation: what it shows, how to date that, and the events that come of it.

use jiff::Timestamp;

use super::timer::CATCH_UP;
use crate::model::moment::{Moment, ReadTime};
use crate::model::{Event, Kind, Reason};
use crate::observation::{Observation, Process, Row};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    /// All was so before we came, and nothing is told (rule 4).
    #[default]
    FirstLook,
    /// All happened while no daemon ran, and is told as late (rule 12).
    CatchUp,
    Live,
}

#[derive(Debug, Default)]
pub struct Conclusions {
    pub events: Vec<Event>,
    pub whys: Vec<&'static str>,
}

pub struct Look<'a> {
    pub seen: &'a Observation,
    pub row: Option<&'a Row>,
    pub holder: Option<&'a Process>,
    pub mode: Mode,
    pub read: ReadTime,
    pub now: Moment,
    /// All that happened until then had been read before this look.
    pub read_until: Timestamp,
    /// An event with the fields that come from the conversation's row and process.
    pub about: Event,
    pub outcome: Conclusions,
}

impl Look<'_> {
    pub fn tell(&mut self, kind: Kind, reason: Option<Reason>) -> &mut Event {
        let event = self.outcome.events.push_mut(self.about.clone());
        (event.kind, event.reason, event.late) = (kind, reason, self.mode == Mode::CatchUp);
        event
    }

    pub fn why(&mut self, why: &'static str) {
        self.outcome.whys.push(why);
    }

    /// When a pair began that we see only now: by agy's time if that is credible.
    pub fn began(&self, recorded: Option<Timestamp>) -> Option<Moment> {
        if self.mode == Mode::Live && recorded <= Some(self.read_until) {
            return Some(self.now);
        }
        recorded.map(|time| self.now.back_to(time))
    }

    /// When we would have seen a change that agy dates so, had we been running.
    pub fn noticed(&self, recorded: Option<Timestamp>) -> Moment {
        match (self.mode, recorded) {
            (Mode::CatchUp, Some(time)) => self.now.back_to(time),
            _ => self.now,
        }
    }

    /// The date of an end that left no time of its own. It leaves our downtime out.
    pub fn last_alive(&self, last_sign: Option<Timestamp>) -> Moment {
        self.noticed(last_sign.max(Some(self.read_until)))
    }

    pub fn is_too_old(&self, time: Option<Timestamp>) -> bool {
        self.noticed(time).steady + CATCH_UP < self.now.steady
    }
}
