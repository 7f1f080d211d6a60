//! Collects the events that one observation gives, and the reasons for them.

use super::context::{Context, Mode};
use crate::model::{Event, Kind, Reason};

/// What the tracker has made of one observation.
#[derive(Debug, Default)]
pub struct Conclusions {
    pub events: Vec<Event>,
    /// A sentence for each decision, for the debug log and the trace.
    pub whys: Vec<&'static str>,
}

pub struct Outbox {
    /// Every event starts as a copy of this one.
    template: Event,
    conclusions: Conclusions,
}

impl Outbox {
    pub fn new(id: &str, context: &Context) -> Self {
        Self {
            template: Event::new(Kind::TurnStart, id, context.now().wall),
            conclusions: Conclusions::default(),
        }
    }

    /// The fields that are set on this go to every later event.
    pub fn template(&mut self) -> &mut Event {
        &mut self.template
    }

    /// Adds an event, and returns it for the caller to fill in.
    pub fn push(&mut self, kind: Kind, reason: Option<Reason>) -> &mut Event {
        let event = self.conclusions.events.push_mut(self.template.clone());
        event.kind = kind;
        event.reason = reason;
        event
    }

    pub fn explain(&mut self, why: &'static str) {
        self.conclusions.whys.push(why);
    }

    pub fn finish(mut self, context: &Context) -> Conclusions {
        let events = &mut self.conclusions.events;
        match context.mode() {
            Mode::Silent => events.clear(),
            Mode::CatchUp => events.iter_mut().for_each(|event| event.late = true),
            Mode::Live => {}
        }
        self.conclusions
    }
}
