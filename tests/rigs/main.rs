//! Tests that `tests/rigs/run` takes to a real desktop or a real systemd. Plain `cargo test` leaves them out.

mod desktop;
mod display;
mod focus;
mod service;
#[allow(
    dead_code,
    unused_imports,
    reason = "the harness is the black-box tests' too"
)]
#[path = "../support/mod.rs"]
mod support;

const BINARY: &str = "/job/agy-hookd";
/// The rigs draw and compute in software.
const DEADLINE_SECONDS: u64 = 30;
