//! `watch`: events on stdout.

use std::io::{self, Write};

use anyhow::Result;
use log::info;

use super::Options;
use crate::daemon::feed::Feed;
use crate::screen::{Palette, TIME_OF_DAY};

#[derive(clap::Args)]
pub struct Arguments {
    /// One line of JSON for each event, as a hook reads it
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    let (settings, mut feed) = (options.settings()?, Feed::new(None));
    feed.set_data_dirs(settings.data_dirs(), |_| Vec::new());
    feed.watch(settings.config.poll_interval)?;
    let mut events = feed.first_look();
    info!("watching {}", feed.describe());
    let palette = Palette::of(&io::stdout());
    loop {
        for event in events {
            let line = if arguments.json {
                event.to_json()
            } else {
                format!(
                    "{}  {}",
                    palette.clock(event.time, TIME_OF_DAY),
                    palette.event(&event)
                )
            };
            writeln!(io::stdout(), "{line}")?;
        }
        events = feed.wait(None);
    }
}
