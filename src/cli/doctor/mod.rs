//! `doctor`: all that can go wrong, each with its remedy. It prints nothing that agy or the user
//! wrote in a conversation.

mod conversations;
mod daemon;
mod desktop;
mod files;
mod finding;
mod hooks;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::options::{InForce, Options};
use crate::config::Config;
use crate::console::{Palette, Tone, describe_pauses};
use crate::platform::paths;
use crate::runtime::Settings;
use crate::runtime::control;
use crate::state::StateDir;
use crate::text::printable;
use daemon::{daemon, remotes, service};
use files::{data_dir, history, sysctl, watching};
use finding::Finding::{Fail, Ok as Fine, Warn};
use hooks::hooks;

const TRACE_IT: &str = "For a wrong event, run `agy-hookd watch --trace FILE`, make it happen again, and report FILE with this output.";

pub fn run(options: &Options) -> Result<ExitCode> {
    let state = StateDir::locate()?;
    let about = control::about(&state);
    let mut findings = vec![("daemon", daemon(&state, &about)), ("service", service()?)];
    for pause in describe_pauses(state.pauses()) {
        findings.push(("pause", Warn(pause)));
    }

    let about = about.ok().flatten();
    let InForce {
        origin, data_dirs, ..
    } = options.in_force()?;
    let config = origin.load();
    match &config {
        Ok(config) => findings.extend(hooks(config, about.as_ref())),
        Err(refusal) => findings.push(("config", Fail(refusal.to_string()))),
    }
    if let (Ok(_), Some(why)) = (
        &config,
        about.as_ref().and_then(|about| about.refusal.as_ref()),
    ) {
        findings.push((
            "config",
            Warn(format!(
                "the daemon still has its old hooks, as it found: {why}. Or restart it"
            )),
        ));
    }
    let settings = Settings::new(
        config.or_else(|_| Config::parse("", None))?,
        None,
        data_dirs,
    );
    findings.extend(remotes(settings.config(), about.as_ref()));
    let server = desktop::server(about.as_ref());
    findings.extend(desktop::notifications(settings.config(), server.as_ref()));
    findings.extend(desktop::terminal(server));
    findings.extend(settings.data_dirs().iter().flat_map(|dir| data_dir(dir)));
    findings.extend(watching(&settings));
    findings.extend(history(&state));

    let (mut out, home) = (
        io::stdout().lock(),
        paths::home().ok().filter(|home| home.parent().is_some()),
    );
    let palette = Palette::of(&out);
    writeln!(
        out,
        "agy-hookd {} on Linux {}",
        env!("CARGO_PKG_VERSION"),
        sysctl("kernel/osrelease")
    )?;
    for (subject, finding) in &findings {
        let (mark, words) = match finding {
            Fine(words) => (palette.paint(Tone::Good, "ok  "), words),
            Warn(words) => (palette.paint(Tone::Notice, "warn"), words),
            Fail(words) => (palette.paint(Tone::Bad, "FAIL"), words),
        };
        let words = home.as_ref().map_or(words.clone(), |home| {
            words.replace(&format!("{}/", home.display()), "~/")
        });
        writeln!(out, "{mark}  {subject:9}  {}", printable(&words))?;
    }
    writeln!(out, "{TRACE_IT}")?;
    Ok(
        if findings
            .iter()
            .any(|(_, finding)| matches!(finding, Fail(_)))
        {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        },
    )
}
