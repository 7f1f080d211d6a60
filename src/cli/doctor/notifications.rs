//! The check of the desktop's notification service.

use super::finding::Finding::{Ok as Fine, Warn};
use super::finding::Findings;
use super::time_limit::within_time;
use crate::config::Config;
use crate::control::About;
use crate::desktop::bus::Bus;

pub fn notifications(config: &Config, daemon: Option<About>) -> Findings {
    let address = daemon.and_then(|about| about.bus_address);
    let finding = match within_time(move || Bus::connect(address.as_deref())?.product()) {
        Some(name) => Fine(format!("{name} shows notifications, over D-Bus")),
        None if config.hooks.iter().any(|hook| hook.command.notifies()) => {
            Warn("no notification service on D-Bus, so `notify` rings agy's terminal instead. On a desktop, start one, such as dunst".to_owned())
        }
        None => Fine("no notification service on D-Bus, and no hook uses `agy-hookd notify`".to_owned()),
    };
    vec![("desktop", finding)]
}
