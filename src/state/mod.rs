//! The state folder. It may be deleted, read-only or full at any time, and no fault in it stops a hook.

mod folder;
pub mod history;
mod history_writer;
mod journal;
mod journal_file;
mod journal_reader;
mod migrate;
mod pause;
mod records;
mod saver;
mod unstarted;
mod visits;

pub use folder::{Claim, StateDir};
pub use records::Saved;
pub use saver::{Saver, read_saved};
pub use unstarted::Unstarted;
