//! Lives through the real binary, and so through its source: real files, file events and locks.

use agy_hookd::model::Reason;
use proptest::prelude::*;

use super::life::{Happening, Life};
use super::plan::recorded_plan;
use crate::snapshots::seeded;
use crate::world::*;

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(8) })]

    /// The writes keep their order and their times, and come as fast as they can.
    #[test]
    fn a_watcher_that_is_frozen_now_and_then_tells_each_turn_and_dialog(mut plan in recorded_plan(), bursts in prop::collection::vec(1..12_usize, 200)) {
        // Played at this speed, a lag would put the store many turns behind the row.
        plan.turns.iter_mut().for_each(|turn| turn.lag_ms = 0);
        let (life, world) = (Life::of(&plan, 1), World::new());
        let mut stage = Stage { watch: world.watch(), agy: world.agy(), c: Script::new("c"), world };
        stage.act(|c| c.open(), "conversation_open");
        let mut writes = life.timeline.iter().filter_map(|(_, happening)| match happening {
            Happening::Write(write) => Some(write.clone()),
            _ => None,
        });
        // A new row that is first seen at rest is like a fork's.
        stage.act(|_| writes.by_ref().take(2).collect::<Vec<_>>(), "turn_start");
        for (nth, length) in bursts.into_iter().enumerate() {
            let burst: Vec<Write> = writes.by_ref().take(length).collect();
            match nth % 2 {
                0 if !burst.is_empty() => stage.watch.frozen(|| stage.agy.does(burst)),
                _ => stage.agy.does(burst),
            }
        }
        stage.agy.does(writes);

        let (mut reasons, mut answers) = (Vec::new(), Vec::new());
        while reasons.len() < life.truth.len() {
            let event = stage.watch.next();
            match (event["event"].as_str().unwrap(), event["reason"].as_str().and_then(Reason::parse)) {
                ("turn_end", Some(reason)) => reasons.push(reason),
                ("answered", Some(reason)) => answers.push((event["detail"].as_str().unwrap().to_owned(), reason)),
                _ => {}
            }
        }
        prop_assert_eq!(reasons, Vec::from_iter(life.truth.iter().map(|turn| turn.reason)));
        prop_assert_eq!(answers, life.answers);
        stage.quietly(|_| []);
    }
}
