//! `notify`: the event on stdin as a notification.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, bail, ensure};

use crate::desktop::{Delivery, Note, Notifier, Request, client};
use crate::model::{Event, Kind, MAX_LINE};
use crate::store::StateDir;

const USAGE: &str = "`notify` is a command for a hook, and reads the event's JSON on standard input. Try `agy-hookd test turn_end`";

pub fn run() -> Result<()> {
    let event = read_event()?;
    let state = StateDir::locate()?;
    if event.kind == Kind::Answered {
        let answered = Request::Answered {
            topic: event.topic(),
            time: event.time,
        };
        client::tell(&state, &answered, &[]);
        return Ok(());
    }
    let mut note = Note::of(&event);
    note.may_repeat = true;
    let (done, delivery) = crossbeam_channel::bounded(1);
    let notifier = Notifier::start(state, Vec::new);
    notifier.show(note, move |delivery| drop(done.send(delivery)));
    match delivery.recv()? {
        Delivery::Shown => Ok(()),
        Delivery::Nowhere => bail!(
            "no desktop notification service on D-Bus, and no terminal to ring. Start one, such as dunst, or give the hook another command"
        ),
        Delivery::Failed(why) => bail!("{why}, and there is no terminal to ring"),
    }
}

fn read_event() -> Result<Event> {
    ensure!(!io::stdin().is_terminal(), USAGE);
    let mut line = Vec::new();
    let mut input = io::stdin().lock().take(MAX_LINE as u64);
    input.read_to_end(&mut line)?;
    serde_json::from_slice(&line).context(USAGE)
}
