//! `test`: the hooks on a sample event.

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::error::ErrorKind;
use jiff::Timestamp;

use super::history;
use super::options::Options;
use crate::agy::Layout;
use crate::config::{Origin, suggest, trigger};
use crate::control::{self, About, Request, Response};
use crate::daemon::{Daemon, Input, Settings, signals};
use crate::model::outcome::{Outcome, Record};
use crate::model::{Event, Kind, Reason, Terminal};
use crate::platform::places::this_host;
use crate::platform::procfs;
use crate::screen::Palette;
use crate::store::StateDir;
use crate::text::clean_some;

const SAMPLE_ID: &str = "00000000-0000-4000-8000-000000000000";

#[derive(clap::Args)]
pub struct Arguments {
    /// The event, such as waiting or turn_end:denied
    #[arg(value_parser = trigger)]
    event: (Kind, Option<Reason>),
    /// Its reason; the default is the most usual one
    #[arg(long, value_name = "R", value_parser = reason)]
    reason: Option<Reason>,
    /// Its tool, such as run_command
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Its detail, such as 'git push'
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    detail: Option<String>,
}

fn reason(name: &str) -> Result<Reason, String> {
    Reason::parse(name)
        .ok_or_else(|| suggest("reason", name, Reason::ALL.into_iter().map(Reason::name)))
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<ExitCode> {
    ensure!(
        env::var_os("AGY_EVENT").is_none(),
        "`test` cannot be called from a hook, which it would run again and again. If this is no hook, unset AGY_EVENT"
    );
    let ((kind, only), mut out) = (arguments.event, io::stdout());
    let possible = only.as_ref().map_or(kind.reasons(), std::slice::from_ref);
    if let Some(reason) = arguments.reason.filter(|reason| !possible.contains(reason)) {
        let names = Vec::from_iter(possible.iter().map(|reason| reason.name())).join(", ");
        let why = match (only, possible) {
            (Some(only), _) => format!("{kind}:{only} has its reason already. Leave out --reason"),
            (None, []) => format!("{kind} never has the reason `{reason}`. Leave out --reason"),
            (None, _) => format!("{kind} never has the reason `{reason}`. Use one of: {names}"),
        };
        clap::Error::raw(ErrorKind::InvalidValue, why + "\n").print()?;
        return Ok(ExitCode::from(2));
    }

    // The daemon's config is the one to test, unless the user names another.
    let (state, mut origin) = (StateDir::locate()?, options.origin()?);
    let daemon = control::ask::<About>(&state, &Request::About)?
        .filter(|about| !origin.is_explicit || origin.path == Path::new(&about.config_file));
    if let Some(about) = &daemon {
        origin = Origin {
            path: about.config_file.clone().into(),
            ..origin
        };
    }
    let settings = Settings::new(origin.load()?, None, options.data_dirs()?);
    let data_dir = daemon
        .as_ref()
        .and_then(|about| about.data_dirs.first())
        .map(Path::new)
        .or(settings.data_dirs().first().map(AsRef::as_ref));
    let mut event = sample(
        kind,
        arguments.reason.or(possible.first().copied()),
        data_dir,
    );
    event.tool = arguments.tool.as_deref().map_or(event.tool, clean_some);
    event.detail = arguments.detail.as_deref().map_or(event.detail, clean_some);

    let (palette, place) = (
        Palette::of(&out),
        if daemon.is_some() {
            "in the daemon"
        } else {
            "here, outside any daemon"
        },
    );
    writeln!(
        out,
        "{}\n{}, run {place}",
        palette.event(&event),
        settings.config.summary()
    )?;
    let request = Request::Test(Box::new(event));
    let order: Vec<String> = settings
        .config
        .hooks
        .iter()
        .map(|hook| hook.name.clone())
        .collect();
    let mut records: Vec<Record> = match daemon
        .map(|_| control::ask(&state, &request))
        .transpose()?
        .flatten()
    {
        Some(records) => records,
        None => run_here(settings, request)?,
    };
    records.sort_by_key(|record| order.iter().position(|name| *name == record.hook));
    for record in &records {
        writeln!(out, "{}", history::line(palette, record))?;
        record
            .output
            .lines()
            .try_for_each(|line| writeln!(out, "    {line}"))?;
    }
    if records
        .iter()
        .all(|record| record.outcome == Outcome::Skipped)
    {
        writeln!(out, "no hook matches this event")?;
    }
    Ok(if records.iter().any(Record::has_failed) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn run_here(settings: Settings, request: Request) -> Result<Vec<Record>> {
    let mut daemon = Daemon::start(settings, Input::None, None, signals::listen()?)?;
    let (reply, response) = crossbeam_channel::bounded(1);
    daemon.answer((request, reply));
    daemon.finish();
    daemon.run()?;
    let Ok(Response::Test(records)) = response.try_recv() else {
        bail!("the test was interrupted")
    };
    Ok(records)
}

/// An event as if agy ran in this terminal, so that a click or a bell comes here.
fn sample(kind: Kind, reason: Option<Reason>, data_dir: Option<&Path>) -> Event {
    let (tool, detail) = match reason {
        Some(Reason::Question) => (
            Some("ask_question"),
            Some("Which database should the sample use?"),
        ),
        Some(Reason::Permission | Reason::Approved | Reason::Denied | Reason::Dismissed) => {
            (Some("run_command"), Some("echo sample"))
        }
        Some(Reason::Error) => (None, Some("A sample error")),
        _ => (None, None),
    };
    Event {
        reason,
        title: Some("A sample event from agy-hookd test".to_owned()),
        step_count: Some(12),
        workspaces: env::current_dir().into_iter().collect(),
        duration: kind.closes().then_some(Duration::from_secs(72)),
        background: (kind == Kind::TurnEnd).then_some(false),
        needs_review: (kind == Kind::TurnEnd).then_some(false),
        message: (reason == Some(Reason::Completed))
            .then(|| "This is **a sample** of what agy said last.".to_owned()),
        tool: tool.map(str::to_owned),
        detail: detail.map(str::to_owned),
        terminal: procfs::process(std::process::id().cast_signed())
            .map(|process| Terminal::of(&process))
            .unwrap_or_default(),
        host: this_host(),
        transcript: data_dir.and_then(|dir| Layout(dir.to_owned()).full_transcript(SAMPLE_ID)),
        data_dir: data_dir.map(Path::to_owned),
        ..Event::new(kind, SAMPLE_ID, Timestamp::now())
    }
}
