//! The terminal programs that tell of their tabs, each behind [`Tab`].

pub mod gnome_terminal;
pub mod konsole;

use anyhow::Result;

use super::desktops::{Desktop, Window};

/// One terminal in a terminal program.
pub trait Tab {
    fn program_name(&self) -> &'static str;

    /// Whether it is the one that is shown, if `active` is its window. `None` if we cannot be sure.
    fn is_current(&self, active: &Window) -> Option<bool>;

    /// Makes it the current tab of its window.
    fn select(&self, desktop: &dyn Desktop) -> Result<()>;

    /// Whether [`Tab::select`] also raises the window on this desktop.
    fn raises_itself(&self, _: &dyn Desktop) -> bool {
        false
    }
}
