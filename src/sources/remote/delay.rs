//! Tells a line that was held up, as by a suspend, from a box whose clock is merely wrong.

use jiff::{SignedDuration, Timestamp};

/// A line that took this much longer than the quickest is late.
const LATE: SignedDuration = SignedDuration::from_secs(2);

pub struct Delay {
    connected: Timestamp,
    /// What our clock shows less what the box's does, with the least travel time.
    skew: SignedDuration,
    /// The last line's arrival, and its own such difference.
    last: Option<(Timestamp, SignedDuration)>,
}

impl Delay {
    pub fn new(connected: Timestamp) -> Self {
        Self {
            connected,
            skew: SignedDuration::ZERO,
            last: None,
        }
    }

    /// For a line that is known to be fresh.
    pub fn calibrate(&mut self, sent: Timestamp, now: Timestamp) {
        self.skew = now.duration_since(sent);
    }

    pub fn by_our_clock(&self, time: Timestamp) -> Timestamp {
        time.checked_add(self.skew).unwrap_or(time)
    }

    /// Whether a line that the box dated `sent` is late.
    pub fn note(&mut self, sent: Timestamp, now: Timestamp) -> bool {
        let difference = now.duration_since(sent);
        let predates_link = sent.duration_since(self.connected) + self.skew < -LATE;
        // Lines that were held up come all at once. Two that come apart with one delay show a clock's step.
        let is_steady = self.last.is_some_and(|(then, before)| {
            now.duration_since(then) > LATE * 2 && (difference - before).abs() < LATE / 2
        });
        if difference < self.skew || predates_link || is_steady {
            self.skew = difference;
        }
        self.last = Some((now, difference));
        difference - self.skew > LATE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_held_up_line_is_late() {
        let at = |second: i64| Timestamp::from_second(100_000 + second).unwrap();
        for (case, lines) in [
            ("prompt", vec![(1, 1, false), (9, 10, false)]),
            (
                "a suspend",
                vec![
                    (1, 1, false),
                    (5, 60, true),
                    (30, 60, true),
                    (61, 61, false),
                ],
            ),
            (
                "a slow clock",
                vec![(-3599, 1, false), (-3590, 60, true), (-3539, 61, false)],
            ),
            ("a fast clock", vec![(3601, 1, false), (3605, 60, true)]),
            (
                "a clock set back",
                vec![(50, 50, false), (40, 60, true), (50, 70, false)],
            ),
        ] {
            let mut delay = Delay::new(at(0));
            for (sent, now, is_late) in lines {
                assert_eq!(delay.note(at(sent), at(now)), is_late, "{case}: {sent}");
            }
        }
    }
}
