//! Runs a hook's command for one event, and says how it ended. Which hooks run, and when, is
//! decided elsewhere.

mod folder;
mod invocation;
mod job;
mod program;
mod run;
mod runner;
mod scheduler;

pub use invocation::{Environment, Launch, Preview, preview};
pub use job::{RUN, Ticket};
pub use program::find_program;
pub use run::{Running, start};
pub use runner::{Conditions, Report, Runner};
