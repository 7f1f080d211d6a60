//! The state folder. It may be deleted, read-only or full at any time, and no fault in it stops a hook.

mod folder;
pub mod history;
mod history_writer;
pub mod journal;
pub mod pause;
pub mod visits;

pub use folder::{Claim, JOURNAL, StateDir};
pub use history_writer::{Batch, HistoryWriter, Recorded};
