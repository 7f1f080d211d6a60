//! `watch`: events on stdout.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use log::info;

use super::options::Options;
use crate::console::{Palette, TIME_OF_DAY};
use crate::model::PrivateFields;
use crate::model::saved_state::SavedState;
use crate::platform::paths::show;
use crate::platform::stdio;
use crate::sources::local::Feed;
use crate::sources::local::trace::Trace;
use crate::sources::remote::serve::Laptop;
use crate::text::{printable, shorten};

#[derive(clap::Args)]
pub struct Arguments {
    /// One line of JSON for each event, as a hook reads it
    #[arg(long)]
    json: bool,
    /// Include the private field `message`
    #[arg(long)]
    message: bool,
    /// Include the private field `tool_input`
    #[arg(long)]
    tool_input: bool,
    /// Also record what was read and decided in this file, for a bug report
    ///
    /// It has ids, times, numbers and tools' names, and no title, prompt, command or path.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Be a [[remote]] of another daemon, which sets this flag
    #[arg(long, requires = "json")]
    link: bool,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    stdio::exit_with_reader()?;
    let settings = if arguments.link {
        options.without_daemon()?.settings()?
    } else {
        options.in_force()?.reader_settings()?
    };
    let mut feed = Feed::default();
    if let Some(path) = &arguments.trace {
        let trace = Trace::create(path)
            .with_context(|| format!("cannot write the trace {}; name another file", show(path)))?;
        feed.write_trace(trace);
    }
    let laptop = arguments.link.then(Laptop::greet).transpose()?;
    feed.read_private_fields(PrivateFields {
        message: arguments.message,
        tool_input: arguments.tool_input,
    });
    feed.set_data_dirs(
        settings.data_dirs(),
        laptop.as_ref().map_or(&SavedState::new(), Laptop::saved),
    );
    feed.watch(settings.config().poll_interval)?;
    if let Some(laptop) = laptop {
        return laptop.serve(feed);
    }
    let mut news = feed.first_look();
    info!("watching {}", feed.describe());
    let palette = Palette::of(&io::stdout());
    loop {
        for event in news.into_events() {
            let line = if arguments.json {
                event.to_json()
            } else {
                let said = event
                    .message
                    .as_deref()
                    .map(|message| format!("  {}", shorten(&printable(message), 200)))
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
