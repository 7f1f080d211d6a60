//! The user's screen: notifications, the terminal's bell, tmux and windows.
//!
//! Anything here can hang, so the daemon leaves it to other processes: the one `sender` of
//! notifications, and a short-lived one for each question about the focus.

pub mod bell;
pub mod bus;
pub mod client;
pub mod lookout;
pub mod note;
pub mod seat;
pub mod sender;
pub mod session;
mod shown;
mod tmux;
pub mod windows;
pub mod wording;
