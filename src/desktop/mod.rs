//! The user's screen: notifications, the terminal's bell, and tmux.

pub mod bell;
mod board;
mod message;
pub mod notification;
pub mod tmux;
