//! What the daemon costs: processor time, wake-ups, memory, and its start.

use std::fs;
use std::io::Write as _;
use std::thread::sleep;
use std::time::{Duration, Instant};

use agy_hookd::standin::{Ending, Script, Write};
use anyhow::{Context, Result, ensure};
use nix::time::clock_getcpuclockid;

use crate::percentile;
use crate::reactors::{Reactor, Stamps};
use crate::rig::{BINARY, Group, Home};

const TURNS: u32 = 300;
const SPELL: Duration = Duration::from_secs(5);

/// Processor time of all its threads and none of its children, and how often they have slept.
fn usage(daemon: &Group) -> Result<(Duration, u64)> {
    let mut switches = 0;
    for task in fs::read_dir(daemon.proc("task"))? {
        let status = fs::read_to_string(task?.path().join("status")).unwrap_or_default();
        switches += status
            .lines()
            .filter_map(|line| {
                line.split_once("ctxt_switches:")?
                    .1
                    .trim()
                    .parse::<u64>()
                    .ok()
            })
            .sum::<u64>();
    }
    Ok((clock_getcpuclockid(daemon.pid())?.now()?.into(), switches))
}

/// Milliseconds of processor time, and wake-ups.
fn cost_of(daemon: &Group, work: impl FnOnce() -> Result<()>) -> Result<(f64, u64)> {
    // The looks that follow a new lock or a new watch end within a second or so.
    sleep(Duration::from_millis(1300));
    let before = usage(daemon)?;
    work()?;
    let after = usage(daemon)?;
    Ok((
        (after.0 - before.0).as_secs_f64() * 1e3,
        after.1.saturating_sub(before.1),
    ))
}

/// Does `work` this many times a second for one spell.
fn steadily(per_second: u32, mut work: impl FnMut(u32) -> Result<()>) -> Result<()> {
    let start = Instant::now();
    for nth in 0..per_second * SPELL.as_secs() as u32 {
        work(nth)?;
        sleep(
            (start + Duration::from_secs(1) * (nth + 1) / per_second)
                .saturating_duration_since(Instant::now()),
        );
    }
    Ok(())
}

pub fn measure() -> Result<()> {
    println!(
        "\n| Rows | CPU ms for each turn | if agy closes its databases after each | peak memory MB | of which its own, not the binary's |\n| --- | --- | --- | --- | --- |"
    );
    for rows in [100, 10_000, 100_000] {
        let home = Home::new(rows)?;
        let (mut stamps, daemon) = (
            Stamps::new(&home)?,
            Reactor::Daemon.start(&home, "turn_end:completed")?,
        );
        let (mut agy, mut c) = (home.agy()?, Script::new("c"));
        agy.play(c.open())?;
        let mut per_turn = |closes: bool| {
            let mut turn = |_| {
                agy.play(c.prompt())?;
                sleep(Duration::from_millis(3));
                agy.play(c.end(Ending::Reply))?;
                stamps.next(2000)?.context("the hook did not run")?;
                agy.play(closes.then_some(Write::CloseDatabases))?;
                stamps.settle(if closes { 20 } else { 2 })
            };
            cost_of(&daemon, || (0..TURNS).try_for_each(&mut turn))
                .map(|(ms, _)| ms / f64::from(TURNS))
        };
        println!(
            "| {rows} | {:.2} | {:.2} | {:.1} | {:.1} |",
            per_turn(false)?,
            per_turn(true)?,
            daemon.memory("VmHWM")?,
            daemon.memory("RssAnon")?
        );
    }

    println!(
        "\n| For {} s, at 10,000 rows | wake-ups | CPU ms |\n| --- | --- | --- |",
        SPELL.as_secs()
    );
    let home = Home::new(10_000)?;
    fs::create_dir(home.data.join("log"))?;
    let (daemon, _) = home.daemon("")?;
    let (mut agy, mut c, mut log) = (
        home.agy()?,
        Script::new("c"),
        fs::File::create(home.data.join("log/cli-1.log"))?,
    );
    let report = |title: &str, (ms, wakes): (f64, u64)| println!("| {title} | {wakes} | {ms:.2} |");
    agy.play(c.open().into_iter().chain(c.turn(Ending::Reply)))?;
    report("idle", cost_of(&daemon, || steadily(1, |_| Ok(())))?);
    agy.play(c.prompt().into_iter().chain([c.reply()]))?;
    report(
        "in mid-turn, with nothing written",
        cost_of(&daemon, || steadily(1, |_| Ok(())))?,
    );
    report(
        "agy logs 1,000 lines a second",
        cost_of(&daemon, || {
            steadily(1000, |nth| Ok(writeln!(log, "line {nth}")?))
        })?,
    );
    let chunk = |nth: u32| {
        c.store(format!(
            "UPDATE steps SET step_payload = randomblob({}) WHERE idx = {}",
            40 * nth,
            c.steps - 1
        ))
    };
    report(
        "a reply streams at 100 commits a second",
        cost_of(&daemon, || {
            steadily(100, |nth| agy.play([chunk(nth)]).map(drop))
        })?,
    );
    Ok(())
}

pub fn measure_start() -> Result<()> {
    println!("\n| At 10,000 rows and lock files, 6 open | p50 ms | p95 ms |\n| --- | --- | --- |");
    let home = Home::new(10_000)?;
    for nth in 0..10_000 {
        fs::write(home.data.join(format!("presence/{nth:036}.lock")), "")?;
    }
    let mut agy = home.agy()?;
    for mut open in (0..6).map(|nth| Script::new(&format!("open-{nth}"))) {
        agy.play(open.open().into_iter().chain(open.prompt()))?;
    }
    let (mut starts, mut statuses) = (Vec::new(), Vec::new());
    for _ in 0..20 {
        sleep(Duration::from_millis(100));
        let (_daemon, took) = home.daemon("")?;
        starts.push(took);
        sleep(Duration::from_millis(400));
        let start = Instant::now();
        let output = home
            .command(BINARY)
            .args(["status", "--format", "{running}"])
            .output()?;
        statuses.push(start.elapsed());
        ensure!(output.stdout == b"6\n", "status is wrong: {output:?}");
    }
    for (title, mut times) in [("start to ready", starts), ("`status`", statuses)] {
        println!(
            "| {title} | {:.1} | {:.1} |",
            percentile(&mut times, 50),
            percentile(&mut times, 95)
        );
    }
    Ok(())
}
