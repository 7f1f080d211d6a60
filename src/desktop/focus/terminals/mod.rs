//! Terminal programs, each behind [`Tab`]. One process may draw many windows and tabs, so the
//! desktop alone cannot tell which is agy's.

pub mod gnome_terminal;
pub mod konsole;
pub mod plain;

use anyhow::Result;

use super::desktops::{Desktop, Window};

/// One terminal in a terminal program. `windows` are all that the desktop shows of that program.
pub trait Tab {
    fn program_name(&self) -> Option<&'static str>;

    /// Whether it has the keyboard. `None` if we cannot be sure.
    fn is_in_front(&self, windows: &[Window]) -> Option<bool>;

    /// Makes it the current tab of its window. `token` is from a click on a notification.
    fn select(&self, desktop: &dyn Desktop, token: Option<&str>) -> Result<()>;

    /// Whether [`Tab::select`] also raises the window on this desktop.
    fn raises_itself(&self, _: &dyn Desktop) -> bool {
        false
    }

    /// The windows that it may be in once it is selected, the most likely first.
    fn possible_windows(&self, windows: &[Window]) -> Vec<Window>;

    /// The program's desktop entry, if it can raise its own window with a click's token.
    fn desktop_entry(&self) -> Option<&'static str> {
        None
    }
}
