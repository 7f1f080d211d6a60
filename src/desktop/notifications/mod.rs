//! Notifications: on the desktop over D-Bus, or else in agy's own [`terminal`].
//!
//! A request only changes the notes on the `board`. After each request, and after each word from
//! the desktop, the [`notifier`] sorts them into `banners`, and posts or closes what has changed.

mod banners;
mod board;
mod connection;
pub mod entry;
pub mod note;
pub mod notifier;
pub mod record;
pub mod server;
pub mod terminal;
