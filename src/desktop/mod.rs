//! Notifications: on the desktop over D-Bus, or else in agy's own terminal.
//!
//! A [`Note`] goes from the [`Notifier`] or a command, through [`client`], to the one [`sender`]
//! process, which keeps the screen in step with the notes that are still true. A desktop can hang,
//! so none of this runs on the daemon's loop.

pub mod app_entry;
pub mod bus;
pub mod client;
mod jump;
pub mod note;
mod notifier;
mod protocol;
mod recent;
mod record;
pub mod sender;
mod terminal;
pub mod wording;

pub use bus::BUS_VARIABLE;
pub use jump::go_to;
pub use note::Note;
pub use notifier::Notifier;
pub use protocol::{Delivery, Request};
pub use record::{OnScreen, on_screen};
