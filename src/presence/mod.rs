//! Where the user is: whether they are looking at agy, and how to take them there.

pub mod lookout;
pub mod seat;
mod tmux;
pub mod windows;
