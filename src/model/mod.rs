//! The values that every other part speaks of: a conversation, its snapshot, and its events.
//! There is no I/O here.

mod event;
mod fields;
mod id;
mod line;
pub mod memory;
pub mod moment;
mod names;
pub mod outcome;
mod process;
mod snapshot;
mod stored;
mod value;

pub use event::{CatchUp, Event, PrivateFields, Terminal, TurnRecord};
pub use fields::{FIELDS, Field};
pub use id::ConversationId;
pub use line::MAX_LINE;
pub use names::{Focus, Kind, Reason};
pub use process::Process;
pub use snapshot::{End, Snapshot, Update};
pub use stored::{Rest, Stored};
