//! A terminal program that tells nothing but, on X11, its window in `$WINDOWID`.

use anyhow::Result;

use super::Tab;
use crate::desktop::focus::desktops::{Desktop, Window};
use crate::desktop::focus::tty::Tty;
use crate::platform::procfs::Leader;

pub struct PlainTab {
    window_id: Option<String>,
    /// The program draws no other terminal, in a tab or a window.
    is_alone: bool,
}

impl PlainTab {
    pub fn of(tty: &Tty, program: i32, leaders: &[Leader]) -> Self {
        let is_sibling =
            |leader: &Leader| leader.parent == program && leader.terminal != tty.path();
        Self {
            window_id: tty.variable("WINDOWID"),
            is_alone: !leaders.iter().any(is_sibling),
        }
    }
}

impl Tab for PlainTab {
    fn program_name(&self) -> Option<&'static str> {
        None
    }

    fn is_in_front(&self, windows: &[Window]) -> Option<bool> {
        match &self.possible_windows(windows)[..] {
            [window] if !window.is_active => Some(false),
            [_] if self.is_alone => Some(true),
            _ => None,
        }
    }

    fn select(&self, _: &dyn Desktop, _: Option<&str>) -> Result<()> {
        Ok(())
    }

    fn possible_windows(&self, windows: &[Window]) -> Vec<Window> {
        let is_named = |window: &&Window| Some(&window.id) == self.window_id.as_ref();
        match (windows, windows.iter().find(is_named)) {
            ([window], _) | (_, Some(window)) => vec![window.clone()],
            _ => Vec::new(),
        }
    }
}
