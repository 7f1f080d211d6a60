//! The turns that the soak plays.

use agy_hookd::agy::fake::{Ending, Script, Write};

/// What the delayed hook reports. It runs after a question, if that stays unanswered.
pub const NAG: &str = "nag:";

/// Writes, and what the hooks must report of them.
pub type Beat = (Vec<Write>, Vec<&'static str>);

/// The next turn, by a fixed sequence that differs for each conversation.
pub fn turn(c: &mut Script, nth: usize) -> Vec<Beat> {
    const START: &str = "turn_start:";
    let before = c.clone();
    let mut beats = vec![(c.prompt(), vec![START])];
    match nth % 11 {
        0 => {
            beats.push((c.ask_permission("rm -rf build"), vec!["waiting:permission"]));
            beats.push((
                c.end(Ending::Deny {
                    run: [None, Some(2), Some(4)][nth % 3],
                }),
                vec!["answered:denied", "turn_end:denied"],
            ));
        }
        1 => {
            beats.push((c.ask_question("Which?"), vec!["waiting:question", NAG]));
            beats.push((
                [c.resume(), c.end(Ending::Esc)].concat(),
                vec!["answered:dismissed", "turn_end:interrupted"],
            ));
        }
        2 => {
            beats.push((
                c.ask_permission("make")
                    .into_iter()
                    .chain([before.idle()])
                    .collect(),
                vec!["waiting:permission"],
            ));
            beats.push((
                c.end(Ending::Reply),
                vec!["answered:approved", "turn_end:completed"],
            ));
        }
        3 => beats.push((c.end(Ending::Error), vec!["turn_end:error"])),
        4 => beats.push((
            [c.run_command("ls"), c.end(Ending::Limit)].concat(),
            vec!["turn_end:limit"],
        )),
        5 => beats.push((
            [c.stop_hook_continues(), c.end(Ending::Reply)].concat(),
            vec!["turn_end:completed"],
        )),
        6 => {
            // The row comes before the store.
            let mut writes = c.end(Ending::Reply);
            writes.rotate_right(1);
            beats.push((writes, vec!["turn_end:completed"]));
        }
        // These come faster than they can be read one by one.
        7 | 8 => {
            beats[0].0.extend(c.end(Ending::Esc));
            beats[0].1.push("turn_end:interrupted");
        }
        _ => beats.push((c.end(Ending::Reply), vec!["turn_end:completed"])),
    }
    let checkpoint = format!(
        "PRAGMA wal_checkpoint({})",
        ["PASSIVE", "RESTART", "TRUNCATE"][nth % 3]
    );
    beats[0]
        .0
        .extend([Write::Summaries(checkpoint.clone()), c.store(checkpoint)]);
    beats
}
