//! The daemon as a user service of systemd.

mod leftovers;
mod manager;
mod readiness;
mod setup;
mod unit;

pub use manager::{Condition, condition};
pub use readiness::{tell_ready, tell_stopping};
pub use setup::{TIPS, enable, is_active, restart, uninstall, write_unit};
pub use unit::text as unit_text;
