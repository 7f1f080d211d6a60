//! The memory of all our processes together.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use agy_hookd::agy::fake::{Ending, Script};
use anyhow::{Context, Result};

use crate::binary::Binary;
use crate::pane::agy_in_a_pane;
use crate::reactors::{Reactor, Stamps};
use crate::rig::Home;
use crate::session::Session;

pub fn measure() -> Result<()> {
    println!("\n| With an end unseen | turns | processes | PSS MB | of which heap and stacks |");
    println!("| --- | --- | --- | --- | --- |");
    for binary in Binary::all() {
        let mut home = Home::new(10_000)?;
        let _session = Session::start(&mut home)?;
        let mut stamps = Stamps::new(&home)?;
        // A copy, so that no pages are shared with the fake agy.
        let binary = Box::leak(Box::new(binary.copy_to(&home.path("copy"))?));
        let _daemon = Reactor::Service(binary).start(&home, "turn_end:completed")?;
        let (mut agy, mut c) = (agy_in_a_pane(&home)?, Script::new("c"));
        agy.play(c.open())?;
        for turns in 1..=2000 {
            agy.play(c.turn(Ending::Reply))?;
            stamps.next(5000)?.context("the hook did not run")?;
            if turns == 1 || turns == 2000 {
                sleep(Duration::from_secs(2));
                report(&binary.name, &home, turns)?;
            }
        }
    }
    Ok(())
}

fn report(name: &str, home: &Home, turns: u32) -> Result<()> {
    let (mut processes, mut all, mut own) = (0, 0.0, 0.0);
    for process in fs::read_dir("/proc")?.flatten().map(|entry| entry.path()) {
        let is_ours = fs::read_link(process.join("exe")).is_ok_and(|it| it == home.path("copy"));
        if is_ours {
            let figures = fs::read_to_string(process.join("smaps_rollup"))?;
            processes += 1;
            all += megabytes(&figures, "Pss:")?;
            own += megabytes(&figures, "Pss_Anon:")?;
        }
    }
    println!("| {name} | {turns} | {processes} | {all:.1} | {own:.1} |");
    Ok(())
}

fn megabytes(figures: &str, key: &str) -> Result<f64> {
    let rest = figures.lines().find_map(|line| line.strip_prefix(key));
    let kilobytes = rest.and_then(|rest| rest.split_whitespace().next());
    Ok(kilobytes.context("no such figure")?.parse::<f64>()? * 1024.0 / 1e6)
}
