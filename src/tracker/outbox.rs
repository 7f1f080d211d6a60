//! Collects the events that one observation gives, and the reasons for them.

use super::context::Context;
use crate::model::moment::Moment;
use crate::model::{Event, Kind, Reason};

/// What the tracker has made of one observation.
#[derive(Debug, Default)]
pub struct Conclusions {
    pub events: Vec<Event>,
    /// A sentence for each decision, for the debug log and the trace.
    pub whys: Vec<&'static str>,
}

pub struct Outbox<'a> {
    context: &'a Context<'a>,
    /// Every event starts as a copy of this one.
    template: Event,
    conclusions: Conclusions,
}

impl<'a> Outbox<'a> {
    pub fn new(id: &str, context: &'a Context<'a>) -> Self {
        Self {
            context,
            template: Event::new(Kind::TurnStart, id, context.now().wall),
            conclusions: Conclusions::default(),
        }
    }

    /// The fields that are set on this go to every later event.
    pub fn template(&mut self) -> &mut Event {
        &mut self.template
    }

    /// Adds an event, and returns it for the caller to fill in. A late one has the time at which it
    /// happened, but none before that of the last event.
    pub fn push(&mut self, kind: Kind, reason: Option<Reason>, happened: Moment) -> &mut Event {
        let mut event = self.template.clone();
        event.kind = kind;
        event.reason = reason;
        event.late = self.context.is_late(happened);
        if event.late {
            let last = self.conclusions.events.last().filter(|last| last.late);
            event.time = last.map_or(happened.wall, |last| last.time.max(happened.wall));
            event.catch_up.happened = Some(event.time);
        }
        self.conclusions.events.push_mut(event)
    }

    pub fn explain(&mut self, why: &'static str) {
        self.conclusions.whys.push(why);
    }

    pub fn finish(self) -> Conclusions {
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
        let events = events_after_a_stall_of(61_000);
        assert!(events.iter().all(|event| event.late));
        let times = events.iter().map(|event| (event.name(), event.time));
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
        .map(|(name, ms)| (name.to_owned(), time(ms)));
        assert_eq!(Vec::from_iter(times), expected);
    }

    #[test]
    fn after_a_short_stall_nothing_is_late() {
        let events = events_after_a_stall_of(59_000);
        assert_eq!(events.len(), 8);
        for event in events {
            assert_eq!((event.late, event.time), (false, time(59_000)));
        }
    }
}
