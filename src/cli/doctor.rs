//! `doctor`: all that can go wrong, each with its remedy. It prints nothing that agy or the user
//! wrote in a conversation.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::Result;
use jiff::Timestamp;

use super::options::Options;
use super::service::{self, Condition};
use crate::agy::{Layout, checkup};
use crate::config::{BUILT_IN, Config, Origin};
use crate::control::{self, About, Request};
use crate::daemon::Settings;
use crate::desktop::bus::Bus;
use crate::desktop::windows::WindowSystem;
use crate::event::{Kind, Reason};
use crate::feed::Feed;
use crate::hooks::find_program;
use crate::memory::Memory;
use crate::os::places::{self, show};
use crate::os::procfs;
use crate::screen::{Palette, Tone};
use crate::sqlite;
use crate::state::StateDir;
use crate::state::history::{Entry, Fault, Query, Reader};
use crate::text::{count, printable};

const RECENT_EVENTS: u32 = 500;
const DESKTOP_TIMEOUT: Duration = Duration::from_secs(3);
const TRACE_IT: &str = "For a wrong event, run `agy-hookd watch --trace FILE`, make it happen again, and report FILE with this output.";
const REPORT_IT: &str = "If agy has just updated itself, upgrade agy-hookd, or report this output";

enum Finding {
    Ok(String),
    Warn(String),
    Fail(String),
}
use Finding::{Fail, Ok as Fine, Warn};

pub fn run(options: &Options) -> Result<ExitCode> {
    let state = StateDir::locate()?;
    let about = control::ask::<About>(&state, &Request::About);
    let mut findings = vec![("daemon", daemon(&state, &about)), ("service", service()?)];
    findings.extend(
        state
            .pause()
            .map(|pause| ("pause", Warn(pause.to_string()))),
    );

    // What the daemon uses is what matters, unless the user names something else.
    let (about, mut origin, mut data_dirs) = (
        about.ok().flatten(),
        options.origin()?,
        options.data_dirs()?,
    );
    if let Some(about) = &about {
        origin = if origin.is_explicit {
            origin
        } else {
            Origin {
                path: about.config_file.clone().into(),
                ..origin
            }
        };
        data_dirs = if data_dirs.is_empty() {
            about.data_dirs.iter().map(PathBuf::from).collect()
        } else {
            data_dirs
        };
    }
    let config = origin.load();
    match &config {
        Ok(config) => findings.extend(hooks(config, about.as_ref())),
        Err(refusal) => findings.push(("config", Fail(refusal.to_string()))),
    }
    let settings = Settings::new(
        config.or_else(|_| Config::parse(BUILT_IN, None))?,
        None,
        data_dirs,
    );
    findings.extend(remotes(&settings.config, about.as_ref()));
    findings.push(("desktop", desktop(&settings.config, about)));
    findings.push(("windows", windows()));
    findings.extend(settings.data_dirs().iter().flat_map(|dir| data_dir(dir)));
    findings.extend(watching(&settings));
    findings.extend(history(&state));

    let (mut out, home) = (
        io::stdout().lock(),
        places::home().ok().filter(|home| home.parent().is_some()),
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

type Findings = Vec<(&'static str, Finding)>;

fn daemon(state: &StateDir, about: &Result<Option<About>>) -> Finding {
    match (control::daemon_pid(state), about) {
        (None, _) => Warn(
            "not running, so no hook fires. Run `agy-hookd service install`, or `agy-hookd run`"
                .to_owned(),
        ),
        (Some(pid), Ok(Some(about))) if about.dropped_log_lines > 0 => Warn(format!(
            "running, with pid {pid}. It has dropped {} lines of its log, as nothing read its standard error",
            about.dropped_log_lines
        )),
        (Some(pid), Ok(Some(about))) if about.version == env!("CARGO_PKG_VERSION") => {
            Fine(format!("running, with pid {pid}"))
        }
        (Some(pid), Ok(Some(about))) => Warn(format!(
            "pid {pid} is version {}. Restart it with `agy-hookd service install`",
            about.version
        )),
        (Some(pid), _) => Fail(format!("pid {pid} does not answer. Restart it")),
    }
}

fn service() -> Result<Finding> {
    let condition = service::condition()?;
    Ok(match condition {
        Condition::Running => Fine(condition.describe()),
        Condition::NotInstalled | Condition::NoManager => Warn(condition.describe()),
        Condition::Stopped(_) => Fail(condition.describe()),
    })
}

fn hooks(config: &Config, daemon: Option<&About>) -> Findings {
    let path = daemon
        .map(|about| about.path.clone())
        .or(env::var_os("PATH"))
        .unwrap_or_default();
    let whose = if daemon.is_some() {
        "the daemon's"
    } else {
        "this shell's"
    };

    let programs = config
        .hooks
        .iter()
        .map(|hook| match find_program(hook, &path) {
            Ok(()) => (
                "hook",
                Fine(format!("{}: can start, with {whose} PATH", hook.name)),
            ),
            Err(why) => ("hook", Fail(format!("{}: {why}", hook.name))),
        });
    [("config", Fine(config.summary()))]
        .into_iter()
        .chain(
            config
                .warnings
                .iter()
                .map(|warning| ("config", Warn(warning.clone()))),
        )
        .chain(programs)
        .collect()
}

fn remotes(config: &Config, daemon: Option<&About>) -> Findings {
    let finding = |name: &String| match daemon
        .and_then(|about| about.links.iter().find(|link| link.name == *name))
    {
        None => Warn(format!("{name}: only a running daemon keeps a link to it")),
        Some(link) if link.is_up && !link.is_plain => Fine(link.describe(Timestamp::now())),
        Some(link) if link.is_up || link.last_error.is_none() => {
            Warn(link.describe(Timestamp::now()))
        }
        Some(link) => Fail(format!(
            "{}. Its `run` with `--version` added must work with no password",
            link.describe(Timestamp::now()).trim_end_matches('.')
        )),
    };
    config
        .remotes
        .iter()
        .map(|remote| ("remote", finding(&remote.name)))
        .collect()
}

/// A desktop can hang, and we must not.
fn within_time<T: Send + 'static>(ask: impl FnOnce() -> Result<T> + Send + 'static) -> Option<T> {
    let (done, answer) = crossbeam_channel::bounded(1);
    thread::spawn(move || done.send(ask()).is_ok());
    answer.recv_timeout(DESKTOP_TIMEOUT).ok()?.ok()
}

fn desktop(config: &Config, daemon: Option<About>) -> Finding {
    let address = daemon.and_then(|about| about.bus_address);
    match within_time(move || Bus::connect(address.as_deref())?.product()) {
        Some(name) => Fine(format!("{name} shows notifications, over D-Bus")),
        None if config.hooks.iter().any(|hook| hook.command.notifies()) => {
            Warn("no notification service on D-Bus, so `notify` rings agy's terminal instead. On a desktop, start one, such as dunst".to_owned())
        }
        None => Fine("no notification service on D-Bus, and no hook uses `agy-hookd notify`".to_owned()),
    }
}

fn windows() -> Finding {
    const TMUX_ONLY: &str = "a click and `jump` only select agy's tmux pane, and `unless_focused` needs tmux with `set -g focus-events on`";
    let system = within_time(|| {
        let mut system = WindowSystem::of(std::process::id().cast_signed())?;
        system.windows().map(|_| system.name())
    });
    let is_wayland = env::var_os("WAYLAND_DISPLAY").is_some_and(|name| !name.is_empty());
    Fine(match system {
        Some(name) if name == "sway" || !is_wayland => format!(
            "{name}: a click and `jump` raise agy's window, and `unless_focused` knows the focused one"
        ),
        _ if is_wayland => format!(
            "this Wayland desktop lets no program see or raise another's window, so {TMUX_ONLY}"
        ),
        _ => format!("no X11 and no sway in this shell, so {TMUX_ONLY}"),
    })
}

fn data_dir(dir: &Path) -> Findings {
    if let Err(error) = fs::read_dir(dir) {
        return vec![(
            "data dir",
            Fail(format!(
                "{}: {error}. Run agy once, or set `data_dir` to where it keeps its files",
                show(dir)
            )),
        )];
    }
    let layout = Layout(dir.to_owned());
    let summaries = match checkup::summaries(&layout) {
        Ok(facts) if facts.missing_columns.is_empty() => Fine(format!(
            "{}, in a known schema",
            count(facts.rows, "conversation")
        )),
        Ok(facts) => Warn(format!(
            "{}, but no column {}, so events have less detail. Upgrade agy",
            count(facts.rows, "conversation"),
            facts.missing_columns.join(", ")
        )),
        Err(sqlite::Error::Missing) => Warn(
            "no conversation_summaries.db yet. Send agy a prompt; it must be 1.2 or newer"
                .to_owned(),
        ),
        Err(why) => Fail(format!(
            "conversation_summaries.db cannot be read: {why}. {REPORT_IT}"
        )),
    };
    let stores = checkup::stores(&layout);
    let (tried, faults): (_, Vec<_>) = (
        stores.len(),
        stores.into_iter().filter_map(Result::err).collect(),
    );
    let stores = match faults.first() {
        None if tried == 0 => Warn(
            "none yet. Without them dialogs go unseen, and reasons are unknown. Send agy a prompt"
                .to_owned(),
        ),
        None => Fine(format!("the newest {tried} can be read")),
        Some(why) => {
            let words = format!(
                "{} of the newest {tried} cannot be read: {why}. {REPORT_IT}",
                faults.len()
            );
            if faults.len() == tried {
                Fail(words)
            } else {
                Warn(words)
            }
        }
    };
    vec![
        ("data dir", Fine(show(dir))),
        ("summaries", summaries),
        ("stores", stores),
    ]
}

fn watching(settings: &Settings) -> Findings {
    let mut feed = Feed::default();
    feed.set_data_dirs(settings.data_dirs(), &Memory::new());
    let limits = format!(
        "max_user_watches is {}, max_user_instances is {}",
        sysctl("fs/inotify/max_user_watches"),
        sysctl("fs/inotify/max_user_instances")
    );
    let inotify = match (feed.watch(None), settings.config.poll_interval) {
        (Ok(()), _) => Fine(format!("watches can be set; {limits}")),
        (Err(_), Some(_)) => Warn(format!(
            "no watches can be set, so only `poll_interval` finds changes; {limits}"
        )),
        (Err(error), None) => Fail(format!("{error}; {limits}")),
    };
    feed.first_look();
    let open: Vec<_> = feed
        .all_open()
        .into_iter()
        .filter_map(|(_, mut open)| open.pairs.pop())
        .collect();
    let summaries = settings
        .data_dirs()
        .iter()
        .filter_map(|dir| checkup::summaries(&Layout(dir.clone())).ok());
    let has_owner = |id: &String| {
        open.iter()
            .any(|pair| pair.conversation_id == *id && pair.terminal.pid.is_some())
    };
    let unowned = summaries
        .flat_map(|facts| facts.running)
        .filter(|id| !has_owner(id))
        .count();
    let locks = match procfs::flocks() {
        Err(error) => Fail(format!(
            "cannot read /proc/locks: {error}. Without it no exit is seen; mount /proc whole"
        )),
        Ok(_) if unowned > 0 => Warn(format!(
            "{unowned} running with no lock in sight, so their exits go unseen. Unless agy has crashed, it runs outside our container: run agy-hookd on the host, or beside agy"
        )),
        Ok(_) => Fine(format!("{} open", count(open.len(), "conversation"))),
    };
    vec![("inotify", inotify), ("locks", locks)]
}

fn recent(state: &StateDir) -> Result<Vec<Entry>, Fault> {
    let mut reader = Reader::new(state);
    let ids = reader.find(&Query {
        limit: Some(RECENT_EVENTS),
        ..Query::default()
    })?;
    Ok(reader
        .pages(&ids)
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .flatten()
        .collect())
}

fn history(state: &StateDir) -> Findings {
    let entries = match recent(state) {
        Ok(entries) => entries,
        Err(fault) => return vec![("history", Warn(fault.to_string()))],
    };
    let ends: Vec<_> = entries
        .iter()
        .filter(|entry| entry.event.kind == Kind::TurnEnd)
        .collect();
    let unknown = ends
        .iter()
        .filter(|entry| entry.event.reason == Some(Reason::Unknown))
        .count();
    let reasons = format!(
        "{unknown} of the last {} ended with the reason unknown",
        count(ends.len(), "turn")
    );
    // Why a hook failed is its own output, which may quote a title.
    let failed = entries
        .iter()
        .flat_map(|entry| &entry.hooks)
        .filter(|record| record.has_failed())
        .count();
    let runs = format!(
        "{} failed over the last {}",
        count(failed, "hook run"),
        count(entries.len(), "event")
    );
    vec![
        (
            "reasons",
            if unknown * 10 > ends.len() {
                Warn(format!("{reasons}. {REPORT_IT}"))
            } else {
                Fine(reasons)
            },
        ),
        (
            "history",
            if failed > 0 {
                Warn(format!("{runs}. `agy-hookd history` says why"))
            } else {
                Fine(runs)
            },
        ),
    ]
}

fn sysctl(name: &str) -> String {
    fs::read_to_string(Path::new("/proc/sys").join(name))
        .map_or_else(|_| "unknown".to_owned(), |value| value.trim().to_owned())
}
