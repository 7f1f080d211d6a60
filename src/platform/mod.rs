//! What is about Linux: `/proc`, processes, files, clocks and paths.

pub mod checkout;
mod children;
pub mod clock;
pub mod files;
pub mod kernel;
pub mod lasting;
mod output;
pub mod places;
pub mod process;
pub mod procfs;
pub mod service;
pub mod session;
pub mod signals;
pub mod socket;
pub mod stdio;
pub mod supervise;
pub mod threads;
pub mod watch;
