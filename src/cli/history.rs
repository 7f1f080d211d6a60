//! `history`: what fired, and what each hook did about it.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use serde_json::{Value, json};

use crate::event::Kind;
use crate::hooks::{Outcome, Record};
use crate::screen::{Palette, Tone};
use crate::state::StateDir;
use crate::state::recall::{self, Entry};
use crate::text::printable;

#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON list of events, oldest first, each with `hooks`
    ///
    /// Each hook has `hook`, `outcome` (pending, ok, failed, timed_out, skipped or dropped), `why`
    /// (for a skip, the config key or `pause`) and `duration_ms`.
    #[arg(long)]
    json: bool,
    /// How many events to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    limit: u32,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let entries = recall::recent(&StateDir::locate()?, arguments.limit)?;
    let (palette, mut out) = (
        Palette::of(&io::stdout()),
        BufWriter::new(io::stdout().lock()),
    );
    if arguments.json {
        let object = |Entry { event, hooks }: &Entry| {
            let mut object = json!(event);
            object["hooks"] = json!(hooks);
            object
        };
        writeln!(out, "{}", entries.iter().map(object).collect::<Value>())?;
    } else if entries.is_empty() {
        writeln!(
            out,
            "no events yet. They are recorded while the daemon runs, which `agy-hookd doctor` checks"
        )?;
    } else {
        for Entry { event, hooks } in &entries {
            writeln!(
                out,
                "{}  {}",
                palette.clock(event.time, "%b %d %H:%M:%S"),
                palette.event(event)
            )?;
            // Hooks that are for other events get one line, where someone may have expected them.
            let (elsewhere, concerned): (Vec<_>, Vec<_>) = hooks
                .iter()
                .partition(|record| record.why.as_deref() == Some("on"));
            for record in concerned {
                writeln!(out, "    {}", line(palette, record))?;
            }
            if let Some(first) = elsewhere
                .first()
                .filter(|_| matches!(event.kind, Kind::TurnEnd | Kind::Waiting))
            {
                let names: Vec<&str> = elsewhere
                    .iter()
                    .map(|record| record.hook.as_str())
                    .collect();
                writeln!(
                    out,
                    "    {}",
                    line(
                        palette,
                        &Record {
                            hook: names.join(", "),
                            ..(*first).clone()
                        }
                    )
                )?;
            }
        }
    }
    Ok(out.flush()?)
}

pub(super) fn line(palette: Palette, record: &Record) -> String {
    let tone = match record.outcome {
        Outcome::Ok => Tone::Good,
        Outcome::Pending | Outcome::Skipped => Tone::Faint,
        Outcome::Failed | Outcome::TimedOut | Outcome::Dropped => Tone::Bad,
    };
    palette.paint(tone, printable(&format!("{}: {record}", record.hook)))
}
