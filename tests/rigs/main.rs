//! Tests that `tests/rigs/run` takes to a real desktop or a real systemd. Plain `cargo test` leaves them out.

mod desktop;
mod focus;
#[allow(dead_code, reason = "the black-box tests use the rest")]
#[path = "../it/focus/probe.rs"]
mod probe;
mod screen;
mod service;
#[allow(
    dead_code,
    unused_imports,
    reason = "the harness is the black-box tests' too"
)]
#[path = "../it/world.rs"]
mod world;

const BINARY: &str = "/job/agy-hookd";
/// The rigs draw and compute in software.
const DEADLINE_SECONDS: u64 = 30;
