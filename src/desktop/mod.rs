//! The user's screen: notifications, the terminal's bell, tmux and windows.
//!
//! Anything here can hang, so the daemon leaves it to other processes: the one `sender` of
//! notifications, and a short-lived one for each question about the focus.

pub mod bell;
pub mod bus;
pub mod client;
mod jump;
pub mod note;
mod notifier;
pub mod sender;
mod shown;
pub mod wording;

pub use jump::go_to;
pub use note::{BUS_VARIABLE, Delivery, Note, Request};
pub use notifier::Notifier;
pub use shown::{OnScreen, on_screen};
