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
        mark_old_pairs(events, context);
        self.conclusions
    }
}

/// Marks both events of each pair that closed long ago, but not the last `turn_end`.
fn mark_old_pairs(events: &mut [Event], context: &Context) {
    // Going backwards, a pair's closing event comes first. For each one, whether it is old.
    let mut closings = Vec::new();
    let mut has_later_end = false;
    for event in events.iter_mut().rev() {
        if !event.kind.closes() {
            event.catch_up.is_old = closings.pop().unwrap_or(false) && event.late;
            continue;
        }
        let closed = event.catch_up.happened;
        let closed_long_ago = closed.is_some_and(|time| context.is_old(time));
        closings.push(closed_long_ago);
        let is_last_end = event.kind == Kind::TurnEnd && !has_later_end;
        event.catch_up.is_old = closed_long_ago && !is_last_end;
        has_later_end |= is_last_end;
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
    fn after_a_long_stall_all_is_late_and_only_the_last_end_and_what_is_open_are_not_old() {
        let events = events_after_a_stall_of(601_000);
        let marks = events.iter().map(|event| {
            assert!(event.late);
            let catch_up = &event.catch_up;
            (event.name(), catch_up.happened, catch_up.is_old)
        });
        let expected = [
            ("turn_start", 10, true),
            ("waiting:permission", 30, true),
            ("answered:denied", 30, true),
            ("turn_end:denied", 30, true),
            ("turn_start", 40, true),
            ("turn_end:completed", 50, false),
            ("turn_start", 70, false),
            ("waiting:permission", 90, false),
        ]
        .map(|(name, ms, is_old)| (name.to_owned(), Some(time(ms)), is_old));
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
