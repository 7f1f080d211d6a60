//! Black-box tests: the real binary, and a stand-in agy in another process, in a throwaway HOME.
//!
//! Tests that need more than Rust and a C compiler are `#[ignore]`d, and `.ci/run` runs them.

mod commands;
mod config;
mod desktop;
mod dialogs;
mod faults;
mod guest;
mod hooks;
mod manual;
mod quiet;
mod recipes;
mod relay;
mod restart;
mod service;
mod simulation;
mod snapshots;
mod tmux;
mod tracking;
mod turns;
mod world;
