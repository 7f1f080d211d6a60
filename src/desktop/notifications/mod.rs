//! Notifications: on the desktop over D-Bus, or else in agy's own terminal.

pub mod banners;
pub mod connection;
pub mod leftovers;
pub mod note;
pub mod protocol;
pub mod record;
pub mod screen;
pub mod server;
pub mod terminal;
pub mod wanted;
