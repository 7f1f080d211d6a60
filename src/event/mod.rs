//! What happened, as hooks and people are told it.

mod edge;
mod fields;
mod line;
mod names;
mod stored;

pub use edge::{End, Event, Key, Open, Origin, Terminal, TurnRecord};
pub use fields::{FIELDS, Field};
pub use line::MAX_LINE;
pub use names::{Focus, Kind, Reason};
pub use stored::Stored;
