//! Runs a hook's command for one event, and says how it ended. Which hooks run, and when, is
//! decided elsewhere.

mod complaint;
mod folder;
mod foreign;
mod invocation;
mod program;
mod run;

pub use invocation::{Launch, preview};
pub use program::find_program;
pub use run::start;
