//! The user's screen: notifications, the terminal's bell, tmux and windows.
//!
//! Anything here can hang, so the daemon leaves it to other processes: the one `sender` of
//! notifications, and a short-lived one for each question about the focus.

pub mod bell;
pub mod bus;
pub mod client;
pub mod note;
pub mod sender;
mod shown;
pub mod wording;
