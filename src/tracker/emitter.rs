//! Collects the events of one observation, and the why of each decision.

use jiff::{SignedDuration, Timestamp};

use crate::event::{Event, Kind, Reason};
use crate::moment::{Moment, ReadTime};
use crate::observation::Call;

/// After a restart, what closed longer ago than this is no news.
const CATCH_UP: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    #[default]
    Live,
    /// All was so before we came, and nothing is told (rule 4).
    FirstLook,
    /// All happened while no daemon ran, and is told as late (rule 12).
    CatchUp,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub events: Vec<Event>,
    pub whys: Vec<&'static str>,
}

pub struct Emitter {
    /// An event with the fields that come from the conversation's row and process.
    pub about: Event,
    pub mode: Mode,
    pub read: ReadTime,
    /// All that happened until then had been read before this observation.
    pub read_until: Timestamp,
    pub outcome: Outcome,
    muted: Option<Event>,
}

impl Emitter {
    pub fn new(id: &str, mode: Mode, read: ReadTime, read_until: Timestamp) -> Self {
        Self {
            about: Event::new(Kind::TurnStart, id, read.ended.wall),
            mode,
            read,
            read_until,
            outcome: Outcome::default(),
            muted: None,
        }
    }

    pub fn add(&mut self, kind: Kind, reason: Option<Reason>, call: &Call) -> &mut Event {
        let event = Event {
            kind,
            reason,
            tool: call.tool.clone(),
            detail: call.detail.clone(),
            late: self.mode == Mode::CatchUp,
            ..self.about.clone()
        };
        if self.mode == Mode::FirstLook {
            return self.muted.insert(event);
        }
        self.outcome.events.push_mut(event)
    }

    pub fn why(&mut self, why: &'static str) {
        self.outcome.whys.push(why);
    }

    /// When a pair began that we see only now: by agy's time if that is credible.
    pub fn began(&self, recorded: Option<Timestamp>) -> Option<Moment> {
        let now = self.read.ended;
        match (self.mode, recorded) {
            (Mode::Live, Some(time)) if time > self.read_until => Some(now.back_to(time)),
            (Mode::Live, _) => Some(now),
            (_, recorded) => recorded.map(|time| now.back_to(time)),
        }
    }

    /// When we would have seen a change that agy dates so, had we been running.
    pub fn noticed(&self, recorded: Option<Timestamp>) -> Moment {
        match (self.mode, recorded) {
            (Mode::CatchUp, Some(time)) => self.read.ended.back_to(time),
            _ => self.read.ended,
        }
    }

    /// The date of an end that left no time of its own. It leaves our downtime out.
    pub fn last_alive(&self, last_sign: Option<Timestamp>) -> Moment {
        self.noticed(last_sign.max(Some(self.read_until)))
    }

    pub fn is_too_old(&self, time: Option<Timestamp>) -> bool {
        self.mode == Mode::CatchUp
            && time.is_some_and(|time| self.read.ended.wall.duration_since(time) > CATCH_UP)
    }
}
