//! The loop around the core: it waits, gives the core its inputs, and carries out the effects. It
//! has no rule of its own, and leaves all that can block to other threads.

mod clients;
pub mod control;
mod daemon;
mod files;
mod instance;
mod lookups;
mod notes;
pub mod sample;
mod settings;
mod wakeups;
mod workers;

pub use daemon::Daemon;
pub use notes::bad_config;
pub use settings::Settings;
