//! Where the user is: whether they are looking at agy, and how to take them there.
//!
//! agy's terminal may be a pane (`panes`), whose clients are on other terminals. The outermost is
//! drawn by a terminal program (`terminals`) in a window on a desktop (`desktops`). A `route` is
//! one such chain, and a `sight` is what it tells about the user. All of this can hang, so the
//! daemon leaves it to a `helper` process.

pub mod abilities;
mod bus;
mod desktops;
pub mod helper;
mod panes;
mod protocol;
mod route;
pub mod seat;
mod sight;
mod survey;
mod terminals;
mod time_limit;
mod tty;
mod user_watcher;
mod watching;
mod window;

pub use user_watcher::{Report, UserWatcher};
