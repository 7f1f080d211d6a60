//! `pause` and `resume`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::config::parse_duration;
use crate::platform::places::show;
use crate::store::StateDir;
use crate::store::pause::Pause;

#[derive(clap::Args)]
pub struct Arguments {
    /// For how long, such as 30m or 2h; without it, until `resume`
    #[arg(value_name = "D", value_parser = parse_duration)]
    duration: Option<Duration>,
}

pub fn pause(arguments: &Arguments) -> Result<()> {
    let state = StateDir::locate()?;
    let pause = Pause {
        until: arguments
            .duration
            .map(|duration| Timestamp::now().checked_add(duration))
            .transpose()?,
    };
    state
        .set_pause(&pause)
        .with_context(|| cannot_write(&state))?;
    Ok(writeln!(io::stdout(), "{pause}")?)
}

pub fn resume() -> Result<()> {
    let state = StateDir::locate()?;
    let news = if state.pause().is_some() {
        "hooks run again"
    } else {
        "hooks were not paused"
    };
    state.end_pause().with_context(|| cannot_write(&state))?;
    Ok(writeln!(io::stdout(), "{news}")?)
}

fn cannot_write(state: &StateDir) -> String {
    format!(
        "cannot write in {}; check its permissions and the disk's free space",
        show(state.path())
    )
}
