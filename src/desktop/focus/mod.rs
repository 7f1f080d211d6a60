//! Where the user is: whether they are looking at agy, and how to take them there.
//!
//! agy's terminal may be a pane (`panes`), whose clients are on other terminals. The outermost is
//! drawn by a terminal program (`terminals`) in a window on a desktop (`desktops`). A `route` is
//! one such chain, and a `sight` is what it tells about the user. Each question can take seconds.

pub mod desktops;
pub mod panes;
mod prompts;
pub mod route;
pub mod seat;
mod sight;
pub mod survey;
mod terminals;
pub mod tty;
pub mod watching;
pub mod window;
