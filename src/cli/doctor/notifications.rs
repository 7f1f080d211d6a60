//! The check of which notifications apply, and of the desktop that shows them.

use anyhow::Context;

use super::finding::Finding::{Ok as Fine, Warn};
use super::finding::Findings;
use super::time_limit::within_time;
use crate::config::Config;
use crate::control::About;
use crate::desktop::BUS_VARIABLE;
use crate::desktop::notifications::server::{self as bus, Bus};

pub fn notifications(config: &Config, daemon: Option<About>) -> Findings {
    let daemons_bus = daemon.and_then(|about| about.bus_address);
    let variables = Vec::from_iter(daemons_bus.map(|address| (BUS_VARIABLE.to_owned(), address)));
    let server = within_time(move || {
        let address = bus::find(&variables).context("no bus")?;
        Bus::connect(&address)?.server()
    });
    let has_own_hook = config.hooks.iter().any(|hook| hook.shows_notification());
    let desktop = match server {
        Some(server) => Fine(format!("{} shows notifications, over D-Bus", server.product)),
        None if has_own_hook || config.notifications.enabled => Warn(
            "no notification service on D-Bus, so agy's terminal rings instead. On a desktop, start one, such as dunst".to_owned(),
        ),
        None => Fine("no notification service on D-Bus, and notifications are off".to_owned()),
    };
    let which = Fine(format!(
        "notifications: {}",
        config.describe_notifications()
    ));
    vec![("desktop", which), ("desktop", desktop)]
}
