//! Where the user is: whether they are looking at agy, and how to take them there.

pub mod helper;
pub mod lookout;
mod protocol;
pub mod seat;
mod tmux;
mod user_watcher;
pub mod windows;

pub use user_watcher::{Report, UserWatcher};
