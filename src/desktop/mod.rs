//! Notifications: on the desktop over D-Bus, or else in agy's own terminal.
//!
//! A [`Note`] goes from the [`Notifier`] or a command, through [`client`], to the one [`sender`]
//! process, which keeps the screen in step with the notes that are still true. A desktop can hang,
//! so none of this runs on the daemon's loop.

pub mod app_entry;
mod callers;
pub mod client;
pub mod focus;
mod jump;
pub mod notifications;
mod notifier;
mod recent;
pub mod sender;
pub mod wording;

pub use jump::go_to;
pub use notifications::note::Note;
pub use notifications::protocol::{Delivery, Request};
pub use notifications::record::{OnScreen, on_screen};
pub use notifications::server::BUS_VARIABLE;
pub use notifier::Notifier;
