//! The daemon as a user service of systemd.

mod readiness;

pub use readiness::{tell_ready, tell_stopping};
