//! Checks of the notifications, of the desktop that shows them, and of this terminal.

use std::time::Duration;

use super::finding::Finding::{Ok as Fine, Warn};
use super::finding::Findings;
use crate::config::Config;
use crate::desktop::abilities;
use crate::desktop::bus;
use crate::desktop::notifications::server::Server;
use crate::platform::threads;
use crate::runtime::control::About;

/// A desktop can hang, and we must not.
const DESKTOP_TIMEOUT: Duration = Duration::from_secs(3);

/// The one on the daemon's bus, or with no daemon on ours.
pub fn server(daemon: Option<&About>) -> Option<Server> {
    let address = daemon.map(|about| about.bus_address.clone());
    let ask = move || Server::at(&address.unwrap_or_else(|| bus::find(&[]))?).ok();
    threads::within(DESKTOP_TIMEOUT, ask)
}

pub fn notifications(config: &Config, server: Option<&Server>) -> Findings {
    let which = format!("notifications: {}", config.describe_notifications());
    let mut findings = vec![("desktop", Fine(which))];
    let Some(server) = server else {
        let finding = if config.all_hooks().any(|hook| hook.shows_notification()) {
            Warn("no notification service on D-Bus, so agy's terminal rings instead. On a desktop, start one, such as dunst".to_owned())
        } else {
            Fine("no notification service on D-Bus, and notifications are off".to_owned())
        };
        findings.push(("desktop", finding));
        return findings;
    };
    let product = &server.product;
    let mut text = format!("{product} shows notifications, over D-Bus");
    if server.ignores_clicks() {
        text += ". A click on one only dismisses it: bind a key to `agy-hookd jump`";
    }
    findings.push(("desktop", Fine(text)));
    if config.notifications.sound && !server.can("sound") {
        let text = format!(
            "this {product} plays no sounds, so `sound = true` has no effect. Plasma does from 6.4. A hook can play one instead"
        );
        findings.push(("desktop", Warn(text)));
    }
    findings
}

pub fn terminal(server: Option<Server>) -> Findings {
    let describe = move || abilities::describe(std::process::id().cast_signed(), server.as_ref());
    let Some((panes, window)) = threads::within(DESKTOP_TIMEOUT, describe) else {
        let text = "nothing is known of this terminal. Run `agy-hookd doctor` in the one where you use agy";
        return vec![("windows", Fine(text.to_owned()))];
    };
    let panes = panes.iter().map(|pane| ("panes", Fine(pane.to_string())));
    panes.chain([("windows", Fine(window))]).collect()
}
