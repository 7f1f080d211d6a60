//! How long the daemon takes to start, and `status --format` to answer.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use agy_hookd::agy::fake::{Agy, Script};
use anyhow::{Result, ensure};

use crate::binary::Binary;
use crate::percentile;
use crate::rig::Home;
use crate::session::Session;

/// A home with 10,000 old lock files, and an agy that has six turns running.
fn well_used(rows: u32) -> Result<(Home, Session, Agy)> {
    let mut home = Home::new(rows)?;
    let session = Session::start(&mut home)?;
    for nth in 0..10_000 {
        fs::write(home.data.join(format!("presence/{nth:036}.lock")), "")?;
    }
    let mut agy = home.agy()?;
    for mut open in (0..6).map(|nth| Script::new(&format!("open-{nth}"))) {
        agy.play(open.open().into_iter().chain(open.prompt()))?;
    }
    Ok((home, session, agy))
}

pub fn measure() -> Result<()> {
    println!("\n| Start to ready, at 10,000 rows | p50 ms | p95 ms |\n| --- | --- | --- |");
    let (home, _session, _agy) = well_used(10_000)?;
    for binary in Binary::all() {
        let mut times = Vec::new();
        for _ in 0..20 {
            sleep(Duration::from_millis(100));
            times.push(binary.service(&home, "")?.1);
        }
        let median = percentile(&mut times, 50);
        println!(
            "| {} | {median:.1} | {:.1} |",
            binary.name,
            percentile(&mut times, 95)
        );
    }
    Ok(())
}

pub fn measure_status() -> Result<()> {
    println!(
        "\n| `status --format` at 100,000 rows | p50 ms | p95 ms | `--version` p50 ms | p50 / `--version` |"
    );
    println!("| --- | --- | --- | --- | --- |");
    let (home, _session, _agy) = well_used(100_000)?;
    for binary in Binary::all() {
        compare_with_version(binary, &home, "with no daemon", 5)?;
        let _daemon = binary.service(&home, "")?;
        sleep(Duration::from_secs(1));
        compare_with_version(binary, &home, "beside the service", 30)?;
    }
    Ok(())
}

fn compare_with_version(binary: &Binary, home: &Home, title: &str, samples: usize) -> Result<()> {
    let timed = |arguments: &[&str]| {
        sleep(Duration::from_millis(20));
        let start = Instant::now();
        let output = binary.command(home).args(arguments).output()?;
        anyhow::Ok((start.elapsed(), output))
    };
    let mut statuses = Vec::new();
    let mut versions = Vec::new();
    for _ in 0..samples {
        let (took, output) = timed(&["status", "--format", "{running}"])?;
        ensure!(output.stdout == b"6\n", "status is wrong: {output:?}");
        statuses.push(took);
        versions.push(timed(&["--version"])?.0);
    }
    let status = percentile(&mut statuses, 50);
    let version = percentile(&mut versions, 50);
    println!(
        "| {}, {title} | {status:.2} | {:.2} | {version:.2} | {:.1} |",
        binary.name,
        percentile(&mut statuses, 95),
        status / version
    );
    Ok(())
}
