//! `notify`: the event on stdin as a desktop notification.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, bail, ensure};

use crate::desktop::note::{Note, Request};
use crate::desktop::{bell, client};
use crate::model::{Event, Kind, MAX_LINE};
use crate::presence::seat;
use crate::store::StateDir;

pub fn run() -> Result<()> {
    const USAGE: &str = "`notify` is a command for a hook, and reads the event's JSON on standard input. Try `agy-hookd test turn_end`";
    ensure!(!io::stdin().is_terminal(), USAGE);
    let mut line = Vec::new();
    io::stdin()
        .lock()
        .take(MAX_LINE as u64)
        .read_to_end(&mut line)?;
    let (event, state): (Event, _) = (
        serde_json::from_slice(&line).context(USAGE)?,
        StateDir::locate()?,
    );
    if event.kind == Kind::Answered {
        // With no desktop there is nothing to take down.
        let _ = client::ask(
            &state,
            &Request::Answered {
                topic: event.topic(),
                time: event.time,
            },
        );
        return Ok(());
    }
    let shown = client::ask(&state, &Request::Show(Box::new(Note::of(&event))));
    // Over SSH this machine's desktop is not the one that the user sees.
    let rings = shown.is_err() || seat::is_over_ssh(&event.terminal);
    let has_rung = rings
        && event
            .terminal
            .tty
            .as_deref()
            .is_some_and(|tty| bell::ring(tty).is_ok());
    match shown {
        Err(why) if !has_rung => bail!(
            "no desktop notification service on D-Bus, and no terminal to ring ({why:#}). Start one, such as dunst, or give the hook another command"
        ),
        _ => Ok(()),
    }
}
