//! The one loop. Its thread owns all state and never waits for anything slow: other threads and
//! processes do that, and pass it messages.

mod clients;
mod core;
mod keeper;
mod links;
mod notices;
mod pending_tests;
mod settings;
pub use crate::platform::signals;
mod tenancy;

pub use core::{Daemon, Input};
pub use keeper::{Keeper, read_memory};
pub use notices::tell_of_bad_config;
pub use settings::Settings;
pub use tenancy::Tenancy;
