//! Whether the user is there, and the way to agy's terminal.

mod containers;
mod daemon;
mod panes;
mod x11;
