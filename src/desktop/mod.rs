//! The user's desktop: [`notifications`], and whether agy has the [`focus`].
//!
//! A desktop can hang, so the daemon leaves all of this to one [`helper`] process. It asks through
//! a [`Desktop`], whose supervisor starts the helper and repeats what a dead one left undone.

pub mod abilities;
pub mod app_entry;
pub mod bus;
mod callers;
mod errands;
mod focus;
mod handle;
pub mod helper;
mod jump;
pub mod notifications;
mod protocol;
mod supervisor;
mod time_limit;
pub mod wording;

pub use handle::{Desktop, call, take_down_if};
pub use jump::go_to;
pub use notifications::note::{Delivery, Note};
pub use notifications::record;
pub use protocol::Request;
