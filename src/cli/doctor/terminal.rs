//! What we can know and do in the terminal that `doctor` runs in.

use std::env;

use super::finding::Finding::Ok as Fine;
use super::finding::Findings;
use super::time_limit::within_time;
use crate::presence::windows::WindowSystem;

pub fn terminal() -> Findings {
    const TMUX_ONLY: &str = "a click and `jump` only select agy's tmux pane, and `unless_focused` needs tmux with `set -g focus-events on`";
    let system = within_time(|| {
        let mut system = WindowSystem::of(std::process::id().cast_signed())?;
        system.windows().map(|_| system.name())
    });
    let is_wayland = env::var_os("WAYLAND_DISPLAY").is_some_and(|name| !name.is_empty());
    let finding = Fine(match system {
        Some(name) if name == "sway" || !is_wayland => format!(
            "{name}: a click and `jump` raise agy's window, and `unless_focused` knows the focused one"
        ),
        _ if is_wayland => format!(
            "this Wayland desktop lets no program see or raise another's window, so {TMUX_ONLY}"
        ),
        _ => format!("no X11 and no sway in this shell, so {TMUX_ONLY}"),
    });
    vec![("windows", finding)]
}
