//! `pause` and `resume`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::options::Options;
use crate::config::parse_duration;
use crate::console::describe_pauses;
use crate::model::{Pause, Pauses};
use crate::platform::paths::show;
use crate::state::{self, StateDir};
use crate::text::count;

#[derive(clap::Args)]
pub struct Arguments {
    /// Silence only the notifications, and let your hooks run
    ///
    /// A failed hook, a lost remote and a quota that is back are notified when the pause ends.
    #[arg(long)]
    notifications: bool,
    /// For how long, such as 30m or 2h; without it, until `resume`
    #[arg(value_name = "D", value_parser = parse_duration)]
    duration: Option<Duration>,
}

pub fn pause(options: &Options, arguments: &Arguments) -> Result<()> {
    let state = StateDir::locate()?;
    let now = Timestamp::now();
    let until = arguments
        .duration
        .map(|duration| now.checked_add(duration))
        .transpose()?;
    let mut pauses = state.pauses();
    let chosen = if arguments.notifications {
        &mut pauses.notifications
    } else {
        &mut pauses.all
    };
    let since = chosen.map_or(now, |earlier| earlier.since);
    *chosen = Some(Pause { since, until });
    save(&state, pauses)?;

    let mut out = io::stdout();
    for line in describe_pauses(pauses) {
        writeln!(out, "{line}")?;
    }
    // A pause holds even while the config is wrong.
    if let Ok(config) = options.in_force()?.origin.load()
        && !arguments.notifications
    {
        let skipped = config.hooks.iter().filter(|hook| !hook.ignore_pause);
        let names = Vec::from_iter(skipped.map(|hook| hook.name.as_str()));
        if !names.is_empty() {
            writeln!(out, "these hooks will be skipped: {}", names.join(", "))?;
            writeln!(
                out,
                "for quiet alone, use `agy-hookd resume` and then `agy-hookd pause --notifications`"
            )?;
        }
    }
    Ok(())
}

pub fn resume() -> Result<()> {
    let state = StateDir::locate()?;
    let pauses = state.pauses();
    save(&state, Pauses::default())?;
    let news = match (pauses.all, pauses.notifications) {
        (Some(pause), _) => {
            let (saved, _) = state::read_saved(&state, &[]);
            let skipped = saved
                .totals
                .skipped_by_pause
                .filter(|&(since, _)| since == pause.since);
            match skipped {
                Some((_, runs)) => format!(
                    "hooks run again. The pause skipped {}, which `agy-hookd history` lists",
                    count(runs, "run")
                ),
                None => "hooks run again. The pause skipped 0 runs".to_owned(),
            }
        }
        (None, Some(_)) => "notifications are shown again".to_owned(),
        (None, None) => "hooks were not paused".to_owned(),
    };
    Ok(writeln!(io::stdout(), "{news}")?)
}

fn save(state: &StateDir, pauses: Pauses) -> Result<()> {
    state.set_pauses(pauses).with_context(|| {
        format!(
            "cannot write in {}; check its permissions and the disk's free space",
            show(state.path())
        )
    })
}
