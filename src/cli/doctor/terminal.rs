//! What we can know and do in the terminal that `doctor` runs in, and what would make more work.

use super::finding::Finding::Ok as Fine;
use super::finding::Findings;
use super::notifications::DESKTOP_TIMEOUT;
use crate::desktop::focus::abilities::{Abilities, PaneKind, RaisedBy, WindowKind};
use crate::desktop::notifications::server::Server;
use crate::platform::threads;

pub fn terminal(server: Option<&Server>) -> Findings {
    let abilities = threads::within(DESKTOP_TIMEOUT, || {
        Abilities::of(std::process::id().cast_signed())
    });
    let Some(Abilities { panes, window }) = abilities else {
        let text = "nothing is known of this terminal. Run `agy-hookd doctor` in the one where you use agy";
        return vec![("windows", Fine(text.to_owned()))];
    };
    let sees_window = matches!(window, WindowKind::Listed { .. });
    let mut findings = Findings::new();
    for &pane in &panes {
        findings.push(("panes", Fine(describe_pane(pane, sees_window).to_owned())));
    }
    let mut text = describe_window(&window, server);
    if !sees_window && panes.is_empty() {
        text += ". Only keys typed here show that you are looking, and `unless_focused = \"certain\"` never holds. \
            In tmux with `set -g focus-events on` it does, and a click and `jump` select agy's pane";
    }
    findings.push(("windows", Fine(text)));
    findings
}

fn describe_pane(pane: PaneKind, sees_window: bool) -> &'static str {
    match pane {
        PaneKind::Tmux { has_focus_events } if has_focus_events || sees_window => {
            "tmux: we know whether you are looking at agy's pane, and a click and `jump` select it"
        }
        PaneKind::Tmux { .. } => {
            "tmux: a click and `jump` select agy's pane. Add `set -g focus-events on` to your tmux.conf, \
            and attach again, to let us know when you turn to another window"
        }
        PaneKind::Screen => {
            "screen: a click and `jump` select agy's window, and we know the current one while one terminal is attached"
        }
        PaneKind::Zellij => {
            "zellij: while one terminal is attached, we know the focused pane, and a click and `jump` go to agy's unless it floats"
        }
        PaneKind::Editor => {
            "inside an editor or a like program: a click and `jump` go as far as that program, and only keys typed here show that you are looking"
        }
    }
}

fn describe_window(window: &WindowKind, server: Option<&Server>) -> String {
    match *window {
        WindowKind::OverSsh => "over SSH we cannot see or raise your terminal's window".to_owned(),
        WindowKind::NoDesktop => "this terminal is on no desktop of this machine".to_owned(),
        WindowKind::Hidden {
            is_gnome_on_wayland: true,
            ..
        } => "GNOME on Wayland does not let us see or raise this terminal's window, as it does gnome-terminal's and Ptyxis's".to_owned(),
        WindowKind::Hidden {
            is_wayland: true, ..
        } => "this Wayland desktop does not show us this terminal's window, so we notify and cannot raise it. Plasma 6 and sway show that of most terminals".to_owned(),
        WindowKind::Hidden { .. } => {
            "X11 does not answer, or shows no window of the program that draws this terminal".to_owned()
        }
        WindowKind::Listed {
            desktop,
            program,
            raised_by,
            knows_idle_time,
        } => {
            let raising = match raised_by {
                RaisedBy::ClickAndJump if server.is_none_or(Server::ignores_clicks) => "`jump` raises agy's window",
                RaisedBy::ClickAndJump => "a click and `jump` raise agy's window",
                RaisedBy::Click if server.is_some_and(Server::lets_named_program_raise) => "a click raises agy's window, and `jump` shows a notification to click",
                RaisedBy::Click | RaisedBy::Nothing => "nothing can raise agy's window. From GNOME 46 a click raises that of gnome-terminal or Ptyxis",
            };
            let tabs = match program {
                Some(program) => format!("We know which window and tab of {program} is in front"),
                None => "We know whether it is in front, but its tab only by where you type".to_owned(),
            };
            let input = if knows_idle_time { "Keys and the mouse" } else { "Keys, but not the mouse," };
            format!("{desktop}: {raising}. {tabs}. {input} show that you are there")
        }
    }
}
