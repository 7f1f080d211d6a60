//! The values that every other part speaks of: a conversation, its snapshot, and its events.
//! There is no I/O here.

mod conversation;
mod event;
mod fields;
mod hook_state;
mod id;
mod line;
mod link;
pub mod moment;
mod names;
pub mod outcome;
mod pause;
mod process;
pub mod saved_state;
mod snapshot;
mod stored;
mod stored_conversation;
mod value;

pub use conversation::{Conversation, LastEnd, Seen};
pub use event::{CatchUp, Event, PrivateFields, Terminal, TurnRecord};
pub use fields::{FIELDS, Field};
pub use hook_state::HookState;
pub use id::ConversationId;
pub use line::MAX_LINE;
pub use link::{LinkBatch, LinkState};
pub use names::{Focus, Kind, Reason};
pub use pause::{Pause, Pauses, Visits};
pub use process::Process;
pub use snapshot::{End, Snapshot, State, Update, opening_event};
pub use stored::Stored;
pub use stored_conversation::StoredConversation;
