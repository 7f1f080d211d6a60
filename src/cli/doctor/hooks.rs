//! Checks of the config and its hooks.

use std::env;

use super::finding::Finding::{Fail, Ok as Fine, Warn};
use super::finding::Findings;
use crate::config::Config;
use crate::control::About;
use crate::hooks::find_program;

pub fn hooks(config: &Config, daemon: Option<&About>) -> Findings {
    let path = daemon
        .map(|about| about.path.clone())
        .or(env::var_os("PATH"))
        .unwrap_or_default();
    let whose = if daemon.is_some() {
        "the daemon's"
    } else {
        "this shell's"
    };

    let programs = config
        .hooks
        .iter()
        .map(|hook| match find_program(hook, &path) {
            Ok(()) => (
                "hook",
                Fine(format!("{}: can start, with {whose} PATH", hook.name)),
            ),
            Err(why) => ("hook", Fail(format!("{}: {why}", hook.name))),
        });
    [("config", Fine(config.summary()))]
        .into_iter()
        .chain(
            config
                .warnings
                .iter()
                .map(|warning| ("config", Warn(warning.clone()))),
        )
        .chain(programs)
        .collect()
}
