//! `test`: the hooks on a sample event.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use clap::error::ErrorKind;
use jiff::Timestamp;

use super::history;
use super::options::Options;
use crate::agy::Layout;
use crate::config::{Config, suggest, trigger};
use crate::console::Palette;
use crate::hooks::{self, Launch};
use crate::model::outcome::{NO_DESKTOP, Outcome, Record};
use crate::model::{Event, Kind, Reason, Stored, Terminal};
use crate::platform::checkout::branch_of;
use crate::platform::paths::{absolute, show, this_host};
use crate::platform::session::Session;
use crate::platform::{procfs, signals};
use crate::runtime::control::{self, Hooks, Sample};
use crate::runtime::sample;
use crate::state::StateDir;
use crate::text::{clean_lines, clean_some, printable};

const SAMPLE_ID: &str = "00000000-0000-4000-8000-000000000000";

#[derive(clap::Args)]
pub struct Arguments {
    /// The event, such as waiting or turn_end:denied; without it, only a sample notification
    #[arg(value_parser = trigger)]
    event: Option<(Kind, Option<Reason>)>,
    /// Run nothing, and show what would run, with its arguments and its folder
    #[arg(long)]
    dry_run: bool,
    /// Run only this hook, and for real: the sample's workspace is then the current folder
    #[arg(long, value_name = "NAME")]
    hook: Option<String>,
    /// The sample's reason; the default is the most usual one
    #[arg(long, value_name = "R", value_parser = reason)]
    reason: Option<Reason>,
    /// The sample's tool, such as run_command
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// The sample's detail, such as 'git push'
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    detail: Option<String>,
    /// A file that the sample turn has changed; repeat it for several
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,
}

fn reason(name: &str) -> Result<Reason, String> {
    Reason::parse(name).ok_or_else(|| {
        suggest(
            "reason",
            name,
            Reason::ALL.iter().copied().map(Reason::name),
        )
    })
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<ExitCode> {
    let process = procfs::process(std::process::id().cast_signed()).unwrap_or_default();
    ensure!(
        !process.nested,
        "`test` cannot be called from a hook, which it would run again and again. If this is no hook, unset AGY_EVENT"
    );
    let (kind, only) = arguments.event.unwrap_or((Kind::TurnEnd, None));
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

    let state = StateDir::locate()?;
    let in_force = options.in_force()?;
    let settings = in_force.settings()?;
    let daemon = in_force.daemon?;
    let config = settings.config();
    let hooks = chosen_hooks(arguments, config)?;

    let data_dir = settings.data_dirs().first().map(AsRef::as_ref);
    let reason = arguments.reason.or(possible.first().copied());
    let mut event = sample_event(kind, reason, data_dir);
    // A click or a bell comes to this terminal.
    event.terminal = Terminal::of(&process);
    event.tool = arguments.tool.as_deref().map_or(event.tool, clean_some);
    event.detail = arguments
        .detail
        .as_deref()
        .map_or(event.detail, clean_lines);
    if !arguments.file.is_empty() {
        event.files = Some(
            arguments
                .file
                .iter()
                .map(|file| absolute(file))
                .collect::<Result<_>>()?,
        );
    }

    let mut out = io::stdout();
    writeln!(out, "{}", Palette::of(&out).event(&event))?;
    if arguments.dry_run {
        writeln!(out, "{}, and nothing is run", config.summary())?;
        return show_plan(sample::plan(
            config,
            &hooks,
            |_| true,
            &event,
            &Session::default(),
        ));
    }
    let place = if daemon.is_some() {
        "in the daemon"
    } else {
        "here, outside any daemon"
    };
    match hooks {
        Hooks::NotificationOnly => writeln!(
            out,
            "a sample notification and none of your hooks, run {place}"
        )?,
        Hooks::All | Hooks::Named(_) => writeln!(out, "{}, run {place}", config.summary())?,
    }
    let mut only_shown = Vec::new();
    let scratch = matches!(hooks, Hooks::All)
        .then(tempfile::tempdir)
        .transpose();
    let scratch = scratch
        .context("cannot make the sample's workspace. Set TMPDIR to a folder that you can write")?;
    if let Some(scratch) = &scratch {
        only_shown = sample::plan(
            config,
            &hooks,
            sample::touches_checkout,
            &event,
            &Session::default(),
        );
        move_into(scratch.path(), &mut event)?;
    }
    let mut records = None;
    if daemon.is_some() {
        let sample = Sample {
            event: Stored::from(&event),
            hooks: hooks.clone(),
        };
        records = control::try_sample(&state, sample)?;
    }
    let records = match records {
        Some(records) => records,
        None => sample::run(
            config,
            &hooks,
            &event,
            state,
            &Session::default(),
            &signals::listen()?,
        ),
    };
    report(config, &records, only_shown, &hooks)
}

/// Gives the sample an empty workspace in this folder, so that no script can reach a checkout by it.
fn move_into(folder: &Path, event: &mut Event) -> Result<()> {
    let workspace = folder.join("sample");
    fs::create_dir(&workspace)?;
    for file in event.files.iter_mut().flatten() {
        *file = workspace.join(file.file_name().unwrap_or_default());
    }
    event.workspaces = vec![workspace];
    event.branch = None;
    Ok(())
}

fn chosen_hooks(arguments: &Arguments, config: &Config) -> Result<Hooks> {
    let names = || config.all_hooks().map(|hook| hook.name.as_str());
    match (&arguments.hook, arguments.event) {
        (Some(name), _) if names().any(|known| known == name) => Ok(Hooks::Named(name.clone())),
        (Some(name), _) => Err(anyhow!(suggest("hook", name, names()))),
        (None, Some(_)) => Ok(Hooks::All),
        (None, None) => Ok(Hooks::NotificationOnly),
    }
}

fn show_plan(plan: Vec<Result<Launch, Box<Record>>>) -> Result<ExitCode> {
    let mut out = io::stdout();
    let mut code = ExitCode::SUCCESS;
    for planned in plan {
        match planned {
            Err(skip) => writeln!(out, "{}", history::line(Palette::of(&out), &skip))?,
            Ok(launch) if launch.hook.shows_notification() => {
                writeln!(out, "{}: would show a notification", launch.name)?
            }
            Ok(launch) => match hooks::preview(&launch) {
                Ok(preview) => {
                    let words =
                        shell_words::join(preview.words.iter().map(|word| word.to_string_lossy()));
                    writeln!(
                        out,
                        "{}: would run in {}",
                        launch.name,
                        show(&preview.folder)
                    )?;
                    for line in words.lines() {
                        writeln!(out, "    {}", printable(line))?;
                    }
                }
                Err(why) => {
                    code = ExitCode::FAILURE;
                    writeln!(out, "{}: would fail: {}", launch.name, printable(&why))?;
                }
            },
        }
    }
    Ok(code)
}

fn report(
    config: &Config,
    records: &[Record],
    only_shown: Vec<Result<Launch, Box<Record>>>,
    which: &Hooks,
) -> Result<ExitCode> {
    let mut out = io::stdout();
    for record in records {
        writeln!(out, "{}", history::line(Palette::of(&out), record))?;
        for line in record.output.lines() {
            writeln!(out, "    {line}")?;
        }
        if let Some(advice) = history::advice(config, record) {
            writeln!(out, "  {advice}")?;
        }
    }
    let mut skips = only_shown.iter().filter_map(|it| it.as_ref().err());
    let lacks_files = |record: &Record| record.why.as_deref() == Some("files");
    let needs_files = records.iter().any(lacks_files) || skips.any(|it| lacks_files(it));
    let would_run = Vec::from_iter(only_shown.iter().flatten().map(|it| it.name.clone()));
    let shown = show_plan(only_shown)?;
    if let Some(name) = would_run.first() {
        let name = shell_words::quote(name);
        writeln!(
            out,
            "hooks that act on a checkout are only shown. To run one, add --hook {name}"
        )?;
    }
    let has_none_run = records
        .iter()
        .all(|record| record.outcome == Outcome::Skipped);
    let has_nowhere = records
        .iter()
        .any(|record| record.why.as_deref() == Some(NO_DESKTOP));
    if matches!(which, Hooks::NotificationOnly) && has_nowhere {
        writeln!(out, "nothing was shown. `agy-hookd doctor` says more")?;
        return Ok(ExitCode::FAILURE);
    }
    if has_none_run && would_run.is_empty() {
        writeln!(out, "no hook matches this event")?;
    }
    if needs_files {
        writeln!(out, "to give the sample a changed file, add --file FILE")?;
    }
    let has_failed = records.iter().any(Record::has_failed);
    Ok(if has_failed { ExitCode::FAILURE } else { shown })
}

/// An event as if agy ran in the current folder.
fn sample_event(kind: Kind, reason: Option<Reason>, data_dir: Option<&Path>) -> Event {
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
    let workspace = env::current_dir().ok();
    let is_error = reason == Some(Reason::Error);
    Event {
        reason,
        files: (kind == Kind::TurnEnd).then(Vec::new),
        quota: is_error.then_some(false),
        headless: Some(false),
        tool_input: detail
            .filter(|_| tool.is_some())
            .map(|text| serde_json::json!({ "Sample": text })),
        title: Some("A sample event from agy-hookd test".to_owned()),
        step_count: Some(12),
        branch: workspace.as_deref().and_then(branch_of),
        workspaces: Vec::from_iter(workspace),
        duration: kind.closes().then_some(Duration::from_secs(72)),
        background: (kind == Kind::TurnEnd).then_some(false),
        needs_review: (kind == Kind::TurnEnd).then_some(false),
        message: (reason == Some(Reason::Completed))
            .then(|| "This is **a sample** of what agy said last.".to_owned()),
        tool: tool.map(str::to_owned),
        detail: detail.map(str::to_owned),
        host: this_host(),
        transcript: data_dir.and_then(|dir| Layout(dir.to_owned()).full_transcript(SAMPLE_ID)),
        data_dir: data_dir.map(Path::to_owned),
        ..Event::new(kind, SAMPLE_ID, Timestamp::now())
    }
}
