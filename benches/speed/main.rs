//! Latency, cost and scale, beside the floor and the peers. `docs/performance.md` has the method.
//!
//! `cargo bench` runs all parts, and `cargo bench --bench speed -- PART` one: latency, worst, notification, sizes, cost or start.

mod cost;
mod latency;
mod notification;
mod reactors;
#[path = "../rig/mod.rs"]
mod rig;
mod worst;

use std::time::Duration;

use anyhow::Result;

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
    for (part, measure) in [
        ("latency", latency::measure as fn() -> Result<()>),
        ("worst", worst::measure),
        ("notification", notification::measure),
        ("sizes", worst::measure_sizes),
        ("cost", cost::measure),
        ("start", cost::measure_start),
    ] {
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
