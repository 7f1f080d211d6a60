//! `check`: the config, as it was understood.

use std::env;
use std::io::{self, Write};

use anyhow::Result;

use super::options::Options;
use crate::hooks::find_program;
use crate::platform::places::show;
use crate::text::printable;

pub fn run(options: &Options) -> Result<()> {
    let (config, mut out) = (options.origin()?.load()?, io::stdout());
    writeln!(out, "ok: {}", config.summary())?;
    let path = env::var_os("PATH").unwrap_or_default();
    let mut warnings = config.warnings.clone();
    for hook in &config.hooks {
        let reasons = hook
            .reasons
            .iter()
            .map(|reason| reason.name())
            .collect::<Vec<_>>()
            .join(", ");
        let reasons = if reasons.is_empty() {
            reasons
        } else {
            format!(" ({reasons})")
        };
        writeln!(
            out,
            "  {}: on {}{reasons}",
            hook.name,
            hook.triggers().collect::<Vec<_>>().join(", ")
        )?;
        let place = match &hook.cwd {
            None => show(&hook.folder),
            Some(cwd) if cwd.starts_with_placeholder() => cwd.to_string(),
            Some(cwd) => show(&hook.folder.join(cwd.to_string())),
        };
        let trap = if hook.cwd.is_none() && !hook.workspaces.is_empty() {
            ", not in its workspace. For that, add cwd = \"{workspace}\""
        } else {
            ""
        };
        writeln!(out, "    runs in {place}{trap}")?;
        for workspace in hook
            .workspaces
            .iter()
            .filter(|workspace| workspace.is_missing())
        {
            let unless = if config.remotes.is_empty() {
                "Check its spelling"
            } else {
                "That is right only if it is a remote's"
            };
            warnings.push(format!(
                "hook {}: the workspace {workspace} does not exist. {unless}",
                hook.name
            ));
        }
        warnings.extend(
            find_program(hook, &path)
                .err()
                .map(|why| format!("hook {}: {why}", hook.name)),
        );
    }
    for remote in &config.remotes {
        let words = [&remote.program]
            .into_iter()
            .chain(&remote.arguments)
            .map(|word| word.to_string_lossy());
        writeln!(
            out,
            "  remote {}: {}",
            remote.name,
            printable(&shell_words::join(words))
        )?;
        let is_carrier = ["ssh", "docker", "podman"]
            .iter()
            .any(|name| remote.program == **name);
        if is_carrier
            && !remote
                .arguments
                .iter()
                .any(|word| word.to_string_lossy().contains("agy"))
        {
            warnings.push(format!("remote {}: its `run` does not name agy-hookd. End it with the program, as in \"ssh box agy-hookd\"", remote.name));
        }
    }
    if !config.hooks.is_empty() && !config.hooks.iter().any(|hook| hook.command.notifies()) {
        warnings.push("no hook shows a notification, and this config replaces the built-in one. For those, add a hook with run = \"agy-hookd notify\", as `agy-hookd init --config NEW_FILE` writes it".to_owned());
    }
    Ok(warnings
        .iter()
        .try_for_each(|warning| writeln!(io::stderr(), "warning: {warning}"))?)
}
