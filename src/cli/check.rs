//! `check`: the config, as it was understood.

use std::env;
use std::io::{self, Write};

use anyhow::Result;

use super::options::Options;
use crate::config::{Config, Cwd, Hook, Remote, doubts};
use crate::hooks::find_program;
use crate::platform::paths::show;
use crate::text::printable;

pub fn run(options: &Options) -> Result<()> {
    let config = options.in_force()?.origin.load()?;
    let mut out = io::stdout();
    writeln!(out, "ok: {}", config.summary())?;
    writeln!(out, "  notifications: {}", config.describe_notifications())?;
    for hook in &config.hooks {
        writeln!(out, "  {}: on {}", hook.name, events(hook))?;
        writeln!(out, "    runs in {}", folder(hook))?;
        if hook.is_workspace_hook() {
            writeln!(out, "    {}", workspace_rules(hook))?;
            if hook.filter.hosts.globs.is_empty() && !config.remotes.is_empty() {
                writeln!(
                    out,
                    "    takes only this machine's events. Set `host` to take a remote's"
                )?;
            }
        }
    }
    for remote in &config.remotes {
        writeln!(out, "  remote {}: {}", remote.name, command(remote))?;
    }
    for warning in warnings(&config) {
        writeln!(io::stderr(), "warning: {warning}")?;
    }
    Ok(())
}

fn events(hook: &Hook) -> String {
    let events = Vec::from_iter(hook.filter.triggers()).join(", ");
    let reasons = Vec::from_iter(hook.filter.reasons.iter().map(|reason| reason.name()));
    if reasons.is_empty() {
        return events;
    }
    format!("{events} ({})", reasons.join(", "))
}

fn workspace_rules(hook: &Hook) -> String {
    let what = if hook.takes_files() {
        "is a workspace hook that takes files"
    } else {
        "is a workspace hook"
    };
    if hook.can_be_superseded() {
        format!("{what}, so it does not start once a newer turn has begun")
    } else {
        format!("{what}, and by late = true it also starts after a newer turn has begun")
    }
}

fn folder(hook: &Hook) -> String {
    match &hook.cwd {
        Cwd::ConfigFolder => show(&hook.folder),
        Cwd::Workspace => "the workspace".to_owned(),
        Cwd::Given(cwd) if cwd.starts_with_placeholder() => cwd.to_string(),
        Cwd::Given(cwd) => show(&hook.folder.join(cwd.to_string())),
    }
}

fn command(remote: &Remote) -> String {
    let mut words = vec![remote.program.to_string_lossy()];
    words.extend(remote.arguments.iter().map(|word| word.to_string_lossy()));
    printable(&shell_words::join(words))
}

fn warnings(config: &Config) -> Vec<String> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut warnings = config.warnings.clone();
    warnings.extend(doubts(&config.hooks, &config.remotes));
    for hook in &config.hooks {
        if let Err(why) = find_program(hook, &path) {
            warnings.push(format!("hook {}: {why}", hook.name));
        }
    }
    warnings
}
