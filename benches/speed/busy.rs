//! Commit to command for one conversation, while 50 others are hard at work.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, sleep};
use std::time::Duration;

use agy_hookd::agy::fake::{Agy, Ending, Script, Write};
use anyhow::{Context, Result, anyhow};

use crate::binary::Binary;
use crate::latency::REST_MS;
use crate::percentile;
use crate::reactors::{Reactor, Stamps};
use crate::rig::Home;
use crate::session::Session;

const CONVERSATIONS: usize = 50;
/// So each conversation calls a tool twice a second.
const BETWEEN_CALLS: Duration = Duration::from_millis(10);
const CALLS_IN_A_TURN: usize = 20;

/// One process writes for all, as two would refuse each other's commits.
struct Writer(Mutex<Agy>);

impl Writer {
    fn play(&self, writes: impl IntoIterator<Item = Write>) -> Result<Duration> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .play(writes)
    }
}

pub fn measure() -> Result<()> {
    println!(
        "\n| With 50 busy conversations | p50 ms at rest | p50 ms | p99 ms | p99 / p50 | p99 / at rest |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    Binary::all().iter().try_for_each(measure_one)
}

fn measure_one(binary: &'static Binary) -> Result<()> {
    let mut home = Home::new(10_000)?;
    let _session = Session::start(&mut home)?;
    let mut stamps = Stamps::new(&home)?;
    let _daemon = Reactor::Service(binary).start(&home, "turn_end:completed")?;
    let agy = Writer(Mutex::new(home.agy()?));
    let mut c = Script::new("c");
    agy.play(c.open())?;
    let mut timed_ends = |count: u64| -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        for nth in 0..count {
            let mut writes = c.turn(Ending::Reply);
            let end = writes.pop();
            agy.play(writes)?;
            // The ends must not fall into step with the others' calls.
            sleep(
                Duration::from_millis(REST_MS.into()) + Duration::from_micros(nth * 731 % 10_000),
            );
            let commit = agy.play(end)?;
            times.push(stamps.next(10_000)?.context("the hook did not run")? - commit);
        }
        Ok(times)
    };
    let at_rest = percentile(&mut timed_ends(50)?, 50);

    let mut others =
        Vec::from_iter((0..CONVERSATIONS).map(|nth| Script::new(&format!("busy-{nth}"))));
    for other in &mut others {
        agy.play(other.open().into_iter().chain(other.prompt()))?;
    }
    sleep(Duration::from_secs(1));
    let is_over = AtomicBool::new(false);
    let mut times = thread::scope(|scope| {
        let work = scope.spawn(|| keep_busy(&agy, others, &is_over));
        let times = timed_ends(400);
        is_over.store(true, Ordering::Relaxed);
        work.join()
            .map_err(|_| anyhow!("the busy conversations failed"))??;
        times
    })?;
    let median = percentile(&mut times, 50);
    let slow = percentile(&mut times, 99);
    println!(
        "| {} | {at_rest:.2} | {median:.2} | {slow:.2} | {:.1} | {:.1} |",
        binary.name,
        slow / median,
        slow / at_rest
    );
    Ok(())
}

/// Their turns end at a limit, which shows a notification and does not start the timed command.
fn keep_busy(agy: &Writer, mut others: Vec<Script>, is_over: &AtomicBool) -> Result<()> {
    let mut round = 0;
    while !is_over.load(Ordering::Relaxed) {
        for (nth, other) in others.iter_mut().enumerate() {
            agy.play(other.approve())?;
            if (round + nth) % CALLS_IN_A_TURN == 0 {
                agy.play([other.end(Ending::Limit), other.prompt()].concat())?;
            }
            agy.play(other.run_command("cargo test"))?;
            sleep(BETWEEN_CALLS);
        }
        round += 1;
    }
    Ok(())
}
