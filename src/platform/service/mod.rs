//! The daemon as a user service of systemd.

mod control_group;
mod manager;
mod setup;
mod unit;

pub use manager::{Condition, condition};
pub use setup::{enable, is_active, restart, uninstall, write_unit};
pub use unit::text as unit_text;
