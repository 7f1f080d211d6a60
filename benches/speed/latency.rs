//! From just before agy's commit to the first instruction of the user's command.

use std::time::Duration;

use agy_hookd::standin::{Agy, Ending, Script, Write};
use anyhow::{Context, Result};
use nix::time::{ClockId, clock_gettime};

use crate::percentile;
use crate::reactors::{Reactor, Stamps};
use crate::rig::Home;

/// The reactors take turns, so that a drift in the machine's speed falls on all alike.
const ROUNDS: usize = 5;
/// Long enough for every reactor to go back to sleep.
const REST_MS: u16 = 30;

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Plain,
    LargeStore,
    FullLogs,
    Reopened,
}

pub fn measure() -> Result<()> {
    use Reactor::*;
    println!(
        "\n| Commit to command | Reactor | p50 ms | p95 ms | p50 / floor | missed |\n| --- | --- | --- | --- | --- | --- |"
    );
    for (title, rows, case) in [
        ("100 rows", 100, Case::Plain),
        ("10,000 rows", 10_000, Case::Plain),
        ("100,000 rows", 100_000, Case::Plain),
        ("10,000 rows, 200 MB store", 10_000, Case::LargeStore),
        ("10,000 rows, both WALs full", 10_000, Case::FullLogs),
        (
            "100,000 rows, first commit after a reopen",
            100_000,
            Case::Reopened,
        ),
    ] {
        compare(
            title,
            rows,
            case,
            if case == Case::Plain {
                &[Floor, Daemon, Inotifywait, Watchexec, Poll]
            } else {
                &[Floor, Daemon]
            },
        )?;
    }
    exits()
}

fn compare(title: &str, rows: u32, case: Case, reactors: &[Reactor]) -> Result<()> {
    let home = Home::new(rows)?;
    let (mut stamps, mut agy, mut c) = (Stamps::new(&home)?, home.agy()?, Script::new("c"));
    agy.play(c.open().into_iter().chain(c.turn(Ending::Reply)))?;
    prepare(case, &mut agy, &mut c)?;

    let mut samples = vec![Vec::new(); reactors.len()];
    for _ in 0..ROUNDS {
        for (reactor, samples) in reactors
            .iter()
            .zip(&mut samples)
            .filter(|(reactor, _)| reactor.lacks().is_none())
        {
            let _running = reactor.start(
                &home,
                if case == Case::Reopened {
                    "turn_start"
                } else {
                    "turn_end:completed"
                },
            )?;
            stamps.settle(if *reactor == Reactor::Poll { 800 } else { 300 })?;
            for turn in 0..if *reactor == Reactor::Poll { 3 } else { 20 } {
                // A poll must not fall into step with the turns.
                let rest = if *reactor == Reactor::Poll {
                    50 + (samples.len() + turn) as u16 * 131 % 500
                } else {
                    REST_MS
                };
                samples.push(one_turn(case, &mut agy, &mut c, &mut stamps, rest)?);
            }
        }
    }

    let mut floor = None;
    for (reactor, samples) in reactors.iter().zip(samples) {
        let mut times: Vec<Duration> = samples.iter().flatten().copied().collect();
        if times.is_empty() {
            let why = reactor
                .lacks()
                .map_or("it never fired".to_owned(), |program| {
                    format!("skipped: no {program}")
                });
            println!("| {title} | {} | {why} | | | |", reactor.name());
            continue;
        }
        let (median, slow) = (percentile(&mut times, 50), percentile(&mut times, 95));
        let ratio = median / *floor.get_or_insert(median);
        println!(
            "| {title} | {} | {median:.2} | {slow:.2} | {ratio:.2} | {} of {} |",
            reactor.name(),
            samples.len() - times.len(),
            samples.len()
        );
    }
    Ok(())
}

fn prepare(case: Case, agy: &mut Agy, c: &mut Script) -> Result<()> {
    if case == Case::LargeStore {
        let (first, last) = (c.steps, c.steps + 19_999);
        c.steps = last + 1;
        let steps = format!(
            "WITH n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {last}) INSERT INTO steps SELECT i, iif(i % 20, 15, 14), 3, NULL, NULL, zeroblob(10000) FROM n"
        );
        agy.play(
            [
                c.store(steps),
                c.store("PRAGMA wal_checkpoint(TRUNCATE)".into()),
            ]
            .into_iter()
            .chain(c.turn(Ending::Reply)),
        )?;
    } else if case == Case::FullLogs {
        // SQLite checkpoints at 1,000 frames. These logs start there, and grow.
        let never = "PRAGMA wal_autocheckpoint = 0";
        agy.play([Write::Summaries(never.into()), c.store(never.into())])?;
        agy.play((0..400).flat_map(|_| c.turn(Ending::Reply)))?;
    }
    Ok(())
}

/// `None` if the command never started.
fn one_turn(
    case: Case,
    agy: &mut Agy,
    c: &mut Script,
    stamps: &mut Stamps,
    rest_ms: u16,
) -> Result<Option<Duration>> {
    let mut writes = c.turn(Ending::Reply);
    let (timed, after) = if case == Case::Reopened {
        agy.play([Write::CloseDatabases])?;
        stamps.settle(rest_ms)?;
        agy.play([Write::Summaries(
            "SELECT count(*) FROM sqlite_schema".into(),
        )])?;
        (writes.remove(0), writes)
    } else {
        let end = writes.pop().context("no writes")?;
        agy.play(writes)?;
        (end, Vec::new())
    };
    stamps.settle(rest_ms)?;
    let commit = agy.play([timed])?;
    let started = stamps.next(2000)?;
    agy.play(after)?;
    stamps.settle(rest_ms / 3)?;
    Ok(started.and_then(|started| started.checked_sub(commit)))
}

fn exits() -> Result<()> {
    println!("\n| agy's exit to command | p50 ms | p95 ms |\n| --- | --- | --- |");
    let home = Home::new(10_000)?;
    let mut stamps = Stamps::new(&home)?;
    let _daemon = Reactor::Daemon.start(&home, "conversation_close:exited")?;
    for (title, is_clean) in [
        ("kill -9 in mid-turn", false),
        ("a clean exit, which closes the databases", true),
    ] {
        let mut times = Vec::new();
        for nth in 0..40 {
            let (mut agy, mut c) = (home.agy()?, Script::new(&format!("{is_clean}-{nth}")));
            agy.play(c.open().into_iter().chain(c.prompt()))?;
            stamps.settle(REST_MS)?;
            if is_clean {
                agy.play(c.end(Ending::Reply))?;
            }
            stamps.settle(REST_MS)?;
            let began = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC)?);
            if is_clean {
                agy.exit()?
            } else {
                drop(agy)
            }
            times.push(stamps.next(2000)?.context("the hook did not run")? - began);
        }
        println!(
            "| {title} | {:.2} | {:.2} |",
            percentile(&mut times, 50),
            percentile(&mut times, 95)
        );
    }
    Ok(())
}
