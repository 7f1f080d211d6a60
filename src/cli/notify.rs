//! `notify`: the event on stdin as a notification.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, bail, ensure};

use super::options::Options;
use crate::desktop::{self, Delivery, Desktop, Note};
use crate::model::{Event, Kind, MAX_LINE};
use crate::platform::session::Session;
use crate::state::StateDir;

const USAGE: &str = "`notify` is a command for a hook, and reads the event's JSON on standard input. Try `agy-hookd test turn_end`";

pub fn run(options: &Options) -> Result<()> {
    let event = read_event()?;
    let state = StateDir::locate()?;
    if event.kind == Kind::Answered {
        desktop::take_down_if(&state, &event.topic(), |up| {
            up.is_dialog && up.event_time < event.time
        });
        return Ok(());
    }
    // A notification comes even while the config is wrong.
    let config = options.in_force()?.origin.load();
    let settings = config.map(|config| config.notifications);
    let mut note = Note::of(event, &settings.unwrap_or_default());
    note.may_repeat = true;
    let (done, delivery) = crossbeam_channel::bounded(1);
    let desktop = Desktop::start(state, Session::default());
    desktop.show(note, move |delivery| drop(done.send(delivery)));
    let delivery = delivery.recv()?;
    desktop.finish();
    match delivery {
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
