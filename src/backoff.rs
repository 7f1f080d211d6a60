//! A few more looks, further and further apart, and then rest.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    next: Option<Instant>,
    pauses_ms: &'static [u64],
}

impl Backoff {
    pub fn start(pauses_ms: &'static [u64], now: Instant) -> Self {
        let mut backoff = Self {
            next: None,
            pauses_ms,
        };
        backoff.step(now);
        backoff
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next
    }

    /// Whether it is time for a look. If so, the next one is planned.
    pub fn take_due(&mut self, now: Instant) -> bool {
        let due = self.next.is_some_and(|next| next <= now);
        if due {
            self.step(now);
        }
        due
    }

    fn step(&mut self, now: Instant) {
        self.next = self
            .pauses_ms
            .split_off_first()
            .map(|&ms| now + Duration::from_millis(ms));
    }
}
