//! Events in, processes out.
//!
//! `rules` says which hooks want an event and `scheduler` which starts next. `runner` joins them,
//! and says what to remember of each `job` so that a restart neither loses nor repeats it.

mod job;
mod launch;
mod rules;
mod runner;
mod scheduler;

pub use job::{RUN, Ticket};
pub use launch::find_program;
pub use runner::{Conditions, Report, Runner};
