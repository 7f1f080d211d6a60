//! Black-box tests: the real binary, and a fake agy in another process, in a throwaway HOME.
//!
//! Tests that need more than Rust and a C compiler are `#[ignore]`d, and `.ci/run` runs them.

mod commands;
mod config;
mod core_simulation;
mod delays_and_pauses;
mod dialogs;
mod facts;
mod faults;
mod filters;
mod focus;
mod gaps;
mod hook_folders;
mod hooks;
mod large_stores;
mod layout;
mod manual;
mod missed_changes;
mod news;
mod notifications;
mod quota;
mod recipes;
mod relay;
mod remote;
mod removal;
mod restart;
mod samples;
mod scripts;
mod service;
mod simulation;
mod snapshots;
mod stalls_and_loops;
mod state;
mod status;
#[path = "../support/mod.rs"]
mod support;
mod tmux;
mod trace;
mod tracking;
mod turns;
mod undisturbed;
mod upgrade;
mod workspace_hooks;

const BINARY: &str = env!("CARGO_BIN_EXE_agy-hookd");
const DEADLINE_SECONDS: u64 = 30;
