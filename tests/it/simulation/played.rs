//! Lives through the real binary, and so through its source: real files, file events and locks.

use agy_hookd::model::Reason;
use proptest::prelude::*;

use super::life::{Clock, Happening, Life};
use super::plan::{After, Past, Setting, recorded_plan};
use crate::snapshots::seeded;
use crate::support::*;

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(8) })]

    /// The writes keep their order and their times, and come as fast as they can.
    #[test]
    fn a_watcher_that_is_frozen_now_and_then_tells_each_turn_and_dialog(mut plan in recorded_plan(), bursts in prop::collection::vec(1..12_usize, 200)) {
        // Played at this speed, a lag would put the store many turns behind the row.
        for turn in &mut plan.turns {
            turn.lag_ms = 0;
            if matches!(turn.after, After::Exit | After::Switch) {
                turn.after = After::Nothing;
            }
        }
        (plan.setting, plan.past) = (Setting::Plain, Past::Nothing);
        let clock = Clock { step_at: 0, step_ms: jiff::Timestamp::now().as_millisecond() - Clock::default().wall(0).as_millisecond() };
        let (life, world) = (Life::of(&plan, 1, clock), World::new());
        let mut stage = Stage { watch: world.watch(), agy: world.agy(), c: Script::new(&life.id), world };
        stage.act(|c| c.open(), "conversation_open");
        let mut writes = life.timeline.iter().filter_map(|(_, happening)| match happening {
            Happening::Write(_, write) => Some(write.clone()),
            _ => None,
        });
        // The life's times are soon ahead of the clock, so the store's first read must come before them.
        stage.act(|_| writes.by_ref().take(3).collect::<Vec<_>>(), "turn_start");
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
        prop_assert_eq!(answers, Vec::from_iter(life.answers.into_iter().map(|(line, answer, _)| (line, answer))));
        stage.quietly(|_| []);
    }
}
