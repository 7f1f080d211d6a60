//! `watch`: events on stdout.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use log::info;

use super::options::Options;
use crate::model::memory::Memory;
use crate::platform::places::show;
use crate::platform::stdio;
use crate::screen::{Palette, TIME_OF_DAY};
use crate::sources::local::Feed;
use crate::sources::local::trace::Trace;
use crate::sources::remote::serve;
use crate::text::shorten;

#[derive(clap::Args)]
pub struct Arguments {
    /// One line of JSON for each event, as a hook reads it
    #[arg(long)]
    json: bool,
    /// Include the field `message`, the start of agy's last reply
    #[arg(long)]
    message: bool,
    /// Also write all that is seen and decided to this file, for a bug report
    ///
    /// It is lines of JSON with ids, times, numbers and the names of tools, and with no title,
    /// prompt, command or path.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Be the far end of a [[remote]], whose daemon gives this flag
    #[arg(long, requires = "json")]
    link: bool,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    stdio::exit_with_reader()?;
    let (settings, mut feed) = (options.settings()?, Feed::default());
    if let Some(path) = &arguments.trace {
        feed.trace = Some(Trace::create(path).with_context(|| {
            format!("cannot write the trace {}; name another file", show(path))
        })?);
    }
    let memory = if arguments.link {
        serve::greet()?
    } else {
        Memory::new()
    };
    feed.reads_messages = arguments.message;
    feed.set_data_dirs(settings.data_dirs(), &memory);
    feed.watch(settings.config.poll_interval)?;
    let mut news = feed.first_look();
    if arguments.link {
        return serve::serve(feed, memory, news);
    }
    info!("watching {}", feed.describe());
    let palette = Palette::of(&io::stdout());
    loop {
        for event in news.events {
            let line = if arguments.json {
                event.to_json()
            } else {
                let said = event
                    .message
                    .as_deref()
                    .map(|message| format!("  {}", shorten(message, 200)))
                    .unwrap_or_default();
                format!(
                    "{}  {}{said}",
                    palette.clock(event.time, TIME_OF_DAY),
                    palette.event(&event)
                )
            };
            writeln!(io::stdout(), "{line}")?;
        }
        news = feed.wait(None);
    }
}
