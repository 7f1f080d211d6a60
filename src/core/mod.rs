//! Decides everything, and does nothing: inputs and the time go in, and effects come out. There is
//! no file, clock, thread or process here, so `tests/it/core_simulation` can play crashes and outages.
//!
//! A step's work grows with what has changed, and not with what waits. `status`, notifications and
//! delayed runs all go by the conversations here, and never by the history.

mod closed;
mod conversations;
mod effects;
mod failures;
mod input;
mod intake;
mod links;
mod missing_events;
mod notices;
mod run_id;
mod runs;
mod saved;
mod state;
mod step;
mod subagents;
mod timers;

pub use effects::{Action, Effects, Notice, Start, Transaction};
pub use input::{Input, Shown};
pub use run_id::RunId;
pub use saved::{Change, Kept, KeptId, Round, SavedRun, SavedStage, Site, Totals};
pub use state::{Core, Role};
pub use timers::{NextWake, Now};
