//! Latency, cost and scale, beside the floor and the peers. `docs/performance.md` has the method.
//!
//! `cargo bench` runs all parts, and `cargo bench --bench speed -- PART...` those that are named.
//! `AGY_HOOKD_BENCH_OTHER=FILE` adds another build of agy-hookd to the comparison.

mod binary;
mod busy;
mod cost;
mod gaps;
mod latency;
mod memory;
mod notification;
mod pane;
mod reactors;
#[path = "../rig/mod.rs"]
mod rig;
mod session;
mod start;
mod worst;

use std::time::Duration;

use anyhow::{Result, ensure};

type Measure = fn() -> Result<()>;

const PARTS: [(&str, Measure); 13] = [
    ("latency", latency::measure),
    ("scale", latency::measure_scale),
    ("turns", latency::measure_turns),
    ("exits", latency::measure_exits),
    ("busy", busy::measure),
    ("worst", worst::measure),
    ("notification", notification::measure),
    ("sizes", worst::measure_sizes),
    ("memory", memory::measure),
    ("gaps", gaps::measure),
    ("cost", cost::measure),
    ("start", start::measure),
    ("status", start::measure_status),
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if let [role, rest @ ..] = &arguments[..]
        && role == reactors::FLOOR
    {
        return reactors::be_the_floor(rest);
    }
    let names = PARTS.map(|(name, _)| name);
    for argument in &arguments {
        ensure!(
            names.contains(&argument.as_str()),
            "no part {argument}. The parts are {}",
            names.join(", ")
        );
    }
    for (part, measure) in PARTS {
        if arguments.is_empty() || arguments.iter().any(|argument| argument == part) {
            measure()?;
        }
    }
    Ok(())
}

/// In milliseconds.
fn percentile(samples: &mut [Duration], percent: usize) -> f64 {
    samples.sort();
    samples[(samples.len() - 1) * percent / 100].as_secs_f64() * 1e3
}
