//! Collects the events that one observation gives, and the reasons for them.

use super::context::Context;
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

    /// Adds an event, and returns it for the caller to fill in. The caller sets `catch_up.happened`
    /// if agy has recorded a time, whether or not the event is late.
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
        if context.is_silent() {
            events.clear();
        }
        for event in events.iter_mut() {
            event.late = context.is_late(event.catch_up.happened);
            if !event.late {
                event.catch_up.happened = None;
            }
        }
        self.conclusions
    }
}

#[cfg(test)]
mod tests {
    use crate::model::Event;
    use crate::tracker::test_reads::{observation, observe, opened, store, time};

    const WORDS: &str = "prompt reply Denied? prompt reply completed prompt reply Waiting?";

    fn events_after_a_stall_of(ms: i64) -> Vec<Event> {
        observe(&mut opened(), ms, observation("running 8", store(WORDS))).events
    }

    #[test]
    fn after_a_long_stall_all_is_late_and_has_agys_time() {
        let events = events_after_a_stall_of(601_000);
        let marks = events.iter().map(|event| {
            assert!(event.late);
            (event.name(), event.catch_up.happened)
        });
        let expected = [
            ("turn_start", 10),
            ("waiting:permission", 30),
            ("answered:denied", 30),
            ("turn_end:denied", 30),
            ("turn_start", 40),
            ("turn_end:completed", 50),
            ("turn_start", 70),
            ("waiting:permission", 90),
        ]
        .map(|(name, ms)| (name.to_owned(), Some(time(ms))));
        assert_eq!(Vec::from_iter(marks), expected);
    }

    #[test]
    fn after_a_short_stall_nothing_is_late() {
        let events = events_after_a_stall_of(599_000);
        assert_eq!(events.len(), 8);
        for event in events {
            assert!(!event.late);
            assert_eq!(event.catch_up, Default::default());
        }
    }
}
