//! `notify`: the event on stdin as a desktop notification.

use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::desktop::{bell, notification, tmux};
use crate::event::{Event, Kind, MAX_LINE};
use crate::hooks::OWN_PATH;

/// A desktop that has not shown it by then counts as absent.
const DESKTOP_PATIENCE: Duration = Duration::from_secs(5);
/// Some desktops keep a notification for ever and never say that it closed.
const CLICK_PATIENCE: Duration = Duration::from_secs(12 * 3600);
const SHOWN: &str = "shown";

fn read_event() -> Result<Event> {
    const USAGE: &str = "`notify` is a command for a hook, and reads the event's JSON on standard input. Try `agy-hookd test turn_end`";
    ensure!(!io::stdin().is_terminal(), USAGE);
    let mut line = Vec::new();
    io::stdin()
        .lock()
        .take(MAX_LINE as u64)
        .read_to_end(&mut line)?;
    serde_json::from_slice(&line).context(USAGE)
}

pub fn run() -> Result<()> {
    let event = read_event()?;
    let has_click = tmux::pane(&event.terminal).is_some() && event.kind != Kind::Answered;
    let (copy, (done, outcome)) = (event.clone(), crossbeam_channel::bounded(1));
    thread::spawn(move || {
        done.send(if has_click {
            delegate(&copy)
        } else {
            notification::post(&copy, false).map(drop)
        })
    });
    let Err(why) = outcome
        .recv_timeout(DESKTOP_PATIENCE)
        .unwrap_or_else(|_| Err(anyhow!("the desktop does not answer")))
    else {
        return Ok(());
    };
    // With no desktop there is nothing to take down.
    if event.kind == Kind::Answered
        || event
            .terminal
            .tty
            .as_deref()
            .is_some_and(|tty| bell::ring(tty).is_ok())
    {
        return Ok(());
    }
    bail!(
        "no desktop notification service on D-Bus, and no terminal to ring ({why:#}). Start one, such as dunst, or give the hook another command"
    )
}

/// A desktop tells only a notification's sender of a click. So a process that outlives this hook
/// sends it, and the next hook is not held up.
fn delegate(event: &Event) -> Result<()> {
    let mut command = Command::new(&*OWN_PATH);
    let mut child = command
        .arg("notify-and-stay")
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    child
        .stdin
        .take()
        .context("no stdin")?
        .write_all(event.to_json().as_bytes())?;
    let mut answer = String::new();
    BufReader::new(child.stdout.take().context("no stdout")?).read_line(&mut answer)?;
    ensure!(answer.trim_end() == SHOWN, "{}", answer.trim_end());
    Ok(())
}

/// Shows it, says so on stdout, and stays for the click.
pub fn stay() -> Result<()> {
    let event = read_event()?;
    let (shown, was_shown) = crossbeam_channel::bounded(1);
    thread::spawn(move || {
        if was_shown.recv_timeout(DESKTOP_PATIENCE).is_ok() {
            thread::sleep(CLICK_PATIENCE);
        }
        process::exit(0)
    });
    let handle = notification::post(&event, true);
    writeln!(
        io::stdout(),
        "{}",
        handle
            .as_ref()
            .map_or_else(|why| format!("{why:#}"), |_| SHOWN.to_owned())
    )?;
    if let Some(handle) = handle? {
        shown.send(())?;
        handle.wait_for_action(|action| {
            if action == notification::CLICK {
                tmux::go_to(&event.terminal);
            }
        });
    }
    Ok(())
}
