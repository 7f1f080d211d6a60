//! What the daemon costs: processor time, wake-ups and memory.

use std::fs;
use std::io::Write as _;
use std::thread::sleep;
use std::time::{Duration, Instant};

use agy_hookd::agy::fake::{Ending, Script, Write};
use anyhow::{Context, Result};
use nix::time::clock_getcpuclockid;

use crate::binary::Binary;
use crate::reactors::{Reactor, Stamps};
use crate::rig::{Group, Home};
use crate::session::Session;

const TURNS: u32 = 150;
const SPELL: Duration = Duration::from_secs(3);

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
    for binary in Binary::all() {
        println!("\n{}, as a service:", binary.name);
        measure_turns(binary)?;
        measure_long_turns(binary)?;
        measure_spells(binary)?;
    }
    Ok(())
}

fn measure_turns(binary: &'static Binary) -> Result<()> {
    println!(
        "\n| Rows | CPU ms for each turn | if agy closes its databases after each | peak memory MB | of which its own, not the binary's |\n| --- | --- | --- | --- | --- |"
    );
    for rows in [100, 10_000, 100_000] {
        let mut home = Home::new(rows)?;
        let _session = Session::start(&mut home)?;
        let mut stamps = Stamps::new(&home)?;
        let daemon = Reactor::Service(binary).start(&home, "turn_end:completed")?;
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
    Ok(())
}

/// What the engine writes for a turn's commands, 2 ms apart.
fn measure_long_turns(binary: &'static Binary) -> Result<()> {
    println!("\n| Commands in a turn | MiB written | CPU ms | ms for each MiB |");
    println!("| --- | --- | --- | --- |");
    let mut home = Home::new(10_000)?;
    let _session = Session::start(&mut home)?;
    let mut stamps = Stamps::new(&home)?;
    let daemon = Reactor::Service(binary).start(&home, "turn_end:completed")?;
    let (mut agy, mut c) = (home.agy()?, Script::new("c"));
    agy.play(c.open())?;
    home.fill_log(&mut agy, &mut c)?;
    let io = format!("/proc/{}/io", agy.pid());
    let written = || -> Result<f64> {
        let io = fs::read_to_string(&io)?;
        let bytes = io.lines().find_map(|line| line.strip_prefix("wchar: "));
        Ok(bytes.context("no count")?.parse::<f64>()? / f64::from(1 << 20))
    };
    for (commands, turns) in [(3, 20), (30, 3), (300, 1)] {
        let before = written()?;
        let mut turn = |_| {
            agy.play(c.prompt())?;
            for _ in 0..commands {
                for write in [c.run_command("true"), c.approve()].concat() {
                    agy.play([write])?;
                    sleep(Duration::from_millis(2));
                }
            }
            agy.play(c.end(Ending::Reply))?;
            stamps.settle(30)
        };
        let (ms, _) = cost_of(&daemon, || (0..turns).try_for_each(&mut turn))?;
        let (ms, mebibytes) = (
            ms / f64::from(turns),
            (written()? - before) / f64::from(turns),
        );
        println!(
            "| {commands} | {mebibytes:.1} | {ms:.1} | {:.2} |",
            ms / mebibytes
        );
    }
    Ok(())
}

fn measure_spells(binary: &Binary) -> Result<()> {
    println!(
        "\n| For {} s, at 10,000 rows | wake-ups | CPU ms |\n| --- | --- | --- |",
        SPELL.as_secs()
    );
    let mut home = Home::new(10_000)?;
    let _session = Session::start(&mut home)?;
    fs::create_dir(home.data.join("log"))?;
    let (daemon, _) = binary.service(&home, "")?;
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
