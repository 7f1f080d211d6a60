//! The soak: 10,000 turns of mixed endings in 50 conversations, over a table of 10,000 rows.
//!
//! `cargo bench --bench soak` fails if one event is lost, doubled, misordered or misnamed, or if
//! descriptors or memory grow. Events are counted where users get them: in a hook.

mod rig;

use std::collections::VecDeque;
use std::fs;
use std::io::{BufRead, BufReader};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use agy_hookd::standin::{Ending, Script, Write};
use anyhow::{Context, Result, ensure};
use rig::Home;

const CONVERSATIONS: usize = 50;
const PROCESSES: usize = 5;
const TURNS_EACH: usize = 200;
const CONFIG: &str = r#"[[hook]]
on = ["conversation_open", "turn_start", "waiting", "answered", "turn_end", "conversation_close"]
shell = 'echo "$AGY_CONVERSATION_ID $AGY_EVENT:$AGY_REASON" > events'"#;

/// Writes, and the events that must come of them before the conversation goes on.
type Beat = (Vec<Write>, Vec<&'static str>);

/// The next turn, by a fixed sequence that differs for each conversation.
fn turn(c: &mut Script, nth: usize) -> Vec<Beat> {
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
            beats.push((c.ask_question("Which?"), vec!["waiting:question"]));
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

fn main() -> Result<()> {
    let home = Home::new(10_000)?;
    let fifo = home.fifo("events")?;
    let (sender, events) = crossbeam_channel::bounded(1024);
    thread::spawn(move || {
        BufReader::new(fifo)
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    let (daemon, _) = home.daemon(CONFIG)?;
    let mut agys = (0..PROCESSES)
        .map(|_| home.agy())
        .collect::<Result<Vec<_>>>()?;
    let mut scripts: Vec<Script> = (0..CONVERSATIONS)
        .map(|nth| Script::new(&nth.to_string()))
        .collect();
    let (start, mut count) = (Instant::now(), 0);

    // Plays each conversation's beats in order, and all conversations side by side.
    let mut play = |mut beats: Vec<VecDeque<Beat>>| -> Result<()> {
        let mut owed = vec![VecDeque::new(); CONVERSATIONS];
        loop {
            for (which, beats) in beats.iter_mut().enumerate() {
                if let Some((writes, names)) = beats.pop_front_if(|_| owed[which].is_empty()) {
                    agys[which % PROCESSES].play(writes)?;
                    owed[which].extend(names);
                }
            }
            if owed.iter().all(VecDeque::is_empty) {
                return Ok(());
            }
            let line = events
                .recv_timeout(Duration::from_secs(10))
                .with_context(|| format!("lost: {owed:?}"))?;
            let (which, name) = line.split_once(' ').context("a garbled line")?;
            let expected = owed[which.parse::<usize>()?].pop_front();
            ensure!(
                expected == Some(name),
                "after {count} events, conversation {which} gave {name} and not {expected:?}"
            );
            count += 1;
        }
    };
    play(
        scripts
            .iter()
            .map(|c| [(c.open().into(), vec!["conversation_open:"])].into())
            .collect(),
    )?;

    println!("| Turns | descriptors | threads | memory MB |\n| --- | --- | --- | --- |");
    let mut figures = Vec::new();
    for fifth in 0..5 {
        let turns = TURNS_EACH / 5 * fifth..TURNS_EACH / 5 * (fifth + 1);
        // A row that is first seen at rest is a fork, so each conversation's first turn has a dialog.
        let plan = |(which, c): (usize, &mut Script)| {
            turns
                .clone()
                .flat_map(|nth| turn(c, nth * (which % 10 + 1)))
                .collect()
        };
        play(scripts.iter_mut().enumerate().map(plan).collect())?;
        sleep(Duration::from_millis(1200));
        let (descriptors, threads, memory) = (
            fs::read_dir(daemon.proc("fd"))?.count(),
            fs::read_dir(daemon.proc("task"))?.count(),
            daemon.memory("VmRSS")?,
        );
        println!(
            "| {} | {descriptors} | {threads} | {memory:.1} |",
            turns.end * CONVERSATIONS
        );
        figures.push((descriptors, memory));
    }
    ensure!(
        figures
            .iter()
            .all(|figure| figure.0 == figures[0].0 && figure.1 < figures[0].1 * 1.1),
        "descriptors or memory grew"
    );

    agys.clear();
    for _ in 0..CONVERSATIONS {
        let line = events
            .recv_timeout(Duration::from_secs(10))
            .context("a close was lost")?;
        ensure!(
            line.ends_with(" conversation_close:exited"),
            "{line} instead of a close"
        );
    }
    ensure!(
        events.recv_timeout(Duration::from_millis(1500)).is_err(),
        "an event came after the last"
    );
    println!(
        "{} events in {} s: none lost, doubled, misordered or misnamed",
        count + CONVERSATIONS,
        start.elapsed().as_secs()
    );
    Ok(())
}
