//! Events in, processes out.
//!
//! `rules` and `scheduler` decide, with no I/O and no clock. `process` is the only place that
//! spawns, kills and reaps a hook. `runner` joins them.

mod launch;
mod outcome;
mod rules;
mod runner;
mod scheduler;

pub use launch::{OWN_PATH, find_program};
pub use outcome::{Outcome, Record};
pub use runner::{Runner, Ticket};
