//! Checks of the config and its hooks.

use std::env;

use super::finding::Finding::{Fail, Ok as Fine, Warn};
use super::finding::Findings;
use crate::config::{Config, doubts};
use crate::hooks::find_program;
use crate::runtime::control::About;

pub fn hooks(config: &Config, daemon: Option<&About>) -> Findings {
    let mut findings = vec![("config", Fine(config.summary()))];
    for warning in &config.warnings {
        findings.push(("config", Warn(warning.clone())));
    }
    for doubt in doubts(&config.hooks, &config.remotes) {
        findings.push(("config", Warn(doubt)));
    }

    let (path, whose) = match daemon {
        Some(about) => (about.path.clone(), "the daemon's"),
        None => (env::var_os("PATH").unwrap_or_default(), "this shell's"),
    };
    for hook in &config.hooks {
        let finding = match find_program(hook, &path) {
            Ok(()) => Fine(format!("{}: can start, with {whose} PATH", hook.name)),
            Err(why) => Fail(format!("{}: {why}", hook.name)),
        };
        findings.push(("hook", finding));
    }
    findings
}
