//! `check`: the config, as it was understood.

use std::env;
use std::io::{self, Write};

use anyhow::Result;

use super::Options;
use crate::hooks::find_program;

pub fn run(options: &Options) -> Result<()> {
    let (config, mut out) = (options.origin()?.load()?, io::stdout());
    writeln!(out, "ok: {}", config.summary())?;
    let path = env::var_os("PATH").unwrap_or_default();
    let mut warnings = config.warnings.clone();
    for hook in &config.hooks {
        let on = hook
            .on
            .iter()
            .map(|(kind, only)| only.map_or(kind.to_string(), |reason| format!("{kind}:{reason}")));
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
            on.collect::<Vec<_>>().join(", ")
        )?;
        warnings.extend(
            find_program(hook, &path)
                .err()
                .map(|why| format!("hook {}: {why}", hook.name)),
        );
    }
    Ok(warnings
        .iter()
        .try_for_each(|warning| writeln!(io::stderr(), "warning: {warning}"))?)
}
