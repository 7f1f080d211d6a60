//! Processes, threads, files, clocks and paths, as Linux has them.

pub mod checkout;
pub mod children;
pub mod clock;
pub mod files;
pub mod lasting;
mod output;
pub mod paths;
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
