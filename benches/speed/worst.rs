//! The worst cases: a turn's end while the daemon has something slow to do, and its largest sizes.

use std::fs::{self, File};
use std::io::{Read, Write as _};
use std::path::Path;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use agy_hookd::agy::fake::{Agy, Ending, Script};
use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

use crate::binary::Binary;
use crate::latency::REST_MS;
use crate::percentile;
use crate::reactors::{Reactor, Stamps};
use crate::rig::{BINARY, Group, Home};
use crate::session::Session;

const HISTORY: &str = ".local/state/agy-hookd/history.db";
const REST: Duration = Duration::from_millis(REST_MS as u64);
/// Short, so that no stall of the daemon falls between two ends.
const SHORT_REST: Duration = Duration::from_millis(5);

/// A conversation whose ends are timed.
struct Probe {
    stamps: Stamps,
    agy: Agy,
    c: Script,
}

impl Probe {
    fn new(home: &Home) -> Result<Self> {
        let mut probe = Self {
            stamps: Stamps::new(home)?,
            agy: home.agy()?,
            c: Script::new("c"),
        };
        probe.agy.play(
            probe
                .c
                .open()
                .into_iter()
                .chain(probe.c.turn(Ending::Reply)),
        )?;
        Ok(probe)
    }

    fn end(
        &mut self,
        rest: Duration,
        just_before: impl FnOnce() -> Result<()>,
    ) -> Result<Duration> {
        let mut writes = self.c.turn(Ending::Reply);
        let end = writes.pop();
        self.agy.play(writes)?;
        sleep(rest);
        just_before()?;
        let commit = self.agy.play(end)?;
        Ok(self.stamps.next(10_000)?.context("the hook did not run")? - commit)
    }

    fn ends_until(&mut self, mut is_over: impl FnMut() -> Result<bool>) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        while times.is_empty() || !is_over()? {
            times.push(self.end(SHORT_REST, || Ok(()))?);
        }
        Ok(times)
    }

    fn at_rest(&mut self) -> Result<Vec<Duration>> {
        (0..50).map(|_| self.end(REST, || Ok(()))).collect()
    }
}

pub fn measure() -> Result<()> {
    Binary::all().iter().try_for_each(measure_one)
}

fn measure_one(binary: &'static Binary) -> Result<()> {
    println!("\n{}, as a service:", binary.name);
    println!(
        "\n| An end | ends | p50 ms | worst ms | p50 / usual | worst / usual |\n| --- | --- | --- | --- | --- | --- |"
    );
    let mut home = Home::new(10_000)?;
    let _session = Session::start(&mut home)?;
    let mut probe = Probe::new(&home)?;
    let start = || Reactor::Service(binary).start(&home, "turn_end:completed");
    let daemon = start()?;
    let mut at_rest = probe.at_rest()?;
    let usual = percentile(&mut at_rest, 50);
    let report = |title: &str, mut times: Vec<Duration>| {
        let (median, worst) = (percentile(&mut times, 50), percentile(&mut times, 100));
        println!(
            "| {title} | {} | {median:.2} | {worst:.2} | {:.1} | {:.1} |",
            times.len(),
            median / usual,
            worst / usual
        );
    };
    report("at rest: the usual", at_rest);
    drop(daemon);

    fill_history(&binary.history(&home), 300_000, 40)?;
    let _daemon = start()?;
    // The file shrinks when the pruning is done.
    let is_pruned = || Ok(fs::metadata(binary.history(&home))?.len() < 10_000_000);
    report(
        "while 300,000 events are pruned",
        probe.ends_until(is_pruned)?,
    );
    report(
        "while another conversation opens, with 10,000 locks",
        among_locks(&home, &mut probe)?,
    );
    report(
        "while another store's 1 GB WAL is first indexed",
        beside_a_long_log(&home, &mut probe)?,
    );
    Ok(())
}

fn among_locks(home: &Home, probe: &mut Probe) -> Result<Vec<Duration>> {
    // Each stays under the usual limit of descriptors.
    let hold = |process: usize| {
        let mut holder = Agy::start(home.command(BINARY), &home.path("elsewhere"))?;
        holder.play((0..1000).flat_map(|nth| Script::new(&format!("{process}-{nth}")).open()))?;
        Ok(holder)
    };
    let (_holders, mut other) = ((0..10).map(hold).collect::<Result<Vec<_>>>()?, home.agy()?);
    let mut open = |nth: u64| {
        other.play(Script::new(&format!("other-{nth}")).open())?;
        // The end falls on each part of the search for the lock in turn.
        sleep(Duration::from_millis(1 + nth % 20));
        Ok(())
    };
    (0..40)
        .map(|nth| probe.end(REST * 5, || open(nth)))
        .collect()
}

fn beside_a_long_log(home: &Home, probe: &mut Probe) -> Result<Vec<Duration>> {
    let (mut agy, mut big) = (home.agy()?, Script::new("big"));
    agy.play([big.store("PRAGMA wal_autocheckpoint = 0; CREATE TABLE filler (bytes)".into())])?;
    agy.play((0..100).map(|_| big.store("INSERT INTO filler VALUES (zeroblob(10000000))".into())))?;
    // Or the kernel's writing of it would be what is measured.
    File::open(home.data.join("conversations/big.db-wal"))?.sync_all()?;
    agy.play([big.open().to_vec(), big.prompt(), big.ask_permission("ls")].concat())?;
    probe.ends_until(|| Ok(fs::read_to_string(home.path("log"))?.contains("waiting permission")))
}

/// Copies the newest event and its runs, to this many days ago.
fn fill_history(file: &Path, events: u32, days: u32) -> Result<()> {
    let history = Connection::open(file)?;
    let copies = format!(
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {events}), last(id) AS (SELECT max(event_id) FROM runs)"
    );
    let id = format!("last.id - {days} * 86400000000 - i");
    history.execute_batch(&format!(
        "{copies} INSERT INTO events SELECT {id}, event FROM n, last JOIN events USING (id);
         {copies} INSERT INTO runs SELECT {id}, hook, record FROM n, last JOIN runs ON event_id = last.id;
         PRAGMA wal_checkpoint(TRUNCATE)"
    ))?;
    Ok(())
}

pub fn measure_sizes() -> Result<()> {
    println!("\n| Size | |\n| --- | --- |");
    let binary = Binary::ours();
    let mut home = Home::new(10_000)?;
    let _session = Session::start(&mut home)?;
    let (mut probe, daemon) = (
        Probe::new(&home)?,
        Reactor::Service(binary).start(&home, "turn_end:completed")?,
    );
    probe.at_rest()?;
    println!(
        "| memory at rest, with one conversation | {:.1} MB, of which {:.1} its own |",
        daemon.memory("VmRSS")?,
        daemon.memory("RssAnon")?
    );

    let mut agys = (0..5).map(|_| home.agy()).collect::<Result<Vec<_>>>()?;
    for nth in 0..499 {
        let (agy, mut c) = (&mut agys[nth % 5], Script::new(&format!("open-{nth}")));
        agy.play(c.open().into_iter().chain(c.prompt()))?;
        agy.play(c.end(Ending::Reply))?;
        probe.stamps.next(5000)?.context("the hook did not run")?;
        agy.play(c.prompt())?;
    }
    println!(
        "| peak memory with 500 open conversations, in mid-turn | {:.1} MB |",
        daemon.memory("VmHWM")?
    );
    drop(daemon);

    fill_history(&binary.history(&home), 100_000, 1)?;
    let mut history = Group::spawn(
        binary
            .command(&home)
            .args(["history", "-n", "100000", "--json"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null()),
    )?;
    let (mut output, mut peak, start) = (
        history.child.stdout.take().context("no output")?,
        0.0,
        Instant::now(),
    );
    while output.read(&mut [0; 1 << 16])? > 0 {
        peak = history.memory("VmHWM").unwrap_or(peak);
    }
    println!(
        "| peak memory of `history -n 100000 --json` | {peak:.1} MB, in {:.1} s |",
        start.elapsed().as_secs_f64()
    );
    println!(
        "| history for an event that 256 hooks skip | {} bytes |",
        bytes_for_skips()?
    );
    Ok(())
}

fn bytes_for_skips() -> Result<u64> {
    const EVENTS: u64 = 1000;
    let (home, hook) = (Home::new(1)?, |nth| {
        format!(
            "[[hook]]\nname = 'hook-{nth}'\non = 'turn_end'\ndetail = 'make {nth}'\nrun = 'true'\n"
        )
    });
    fs::write(
        home.path("config.toml"),
        String::from_iter((0..256).map(hook)),
    )?;
    let mut input = File::create(home.path("input"))?;
    for nth in 0..EVENTS {
        writeln!(
            input,
            r#"{{"v":1,"event":"turn_end","reason":"denied","conversation_id":"c","detail":"rm {nth}"}}"#
        )?;
    }
    let mut relay = home.command(BINARY);
    relay
        .args(["run", "--events", "-", "--config", "config.toml"])
        .stdin(File::open(home.path("input"))?);
    ensure!(relay.output()?.status.success(), "the relay failed");
    let log = fs::metadata(home.path(&format!("{HISTORY}-wal"))).map_or(0, |log| log.len());
    Ok((fs::metadata(home.path(HISTORY))?.len() + log) / EVENTS)
}
