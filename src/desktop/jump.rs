//! Takes the user to the agy of an event.

use anyhow::{Result, bail};

use super::focus::seat;
use super::handle::call;
use super::notifications::note::{Delivery, Note, NoteKind};
use super::notifications::server::Server;
use super::protocol::Request;
use super::{bus, wording};
use crate::model::Event;
use crate::state::StateDir;

const TOPIC: &str = "jump";

/// Where only a click can raise agy's window, this shows a notification to click.
pub fn go_to(state: &StateDir, event: &Event) -> Result<()> {
    let went = seat::go_to(&event.terminal);
    if seat::raised_only_by_click(&event.terminal).is_none() {
        return went;
    }
    let server = bus::find(&[]).and_then(|address| Server::at(&address).ok());
    if server.is_some_and(|server| !server.lets_named_program_raise()) {
        return went;
    }
    let summary = format!("{}: click to go to agy", wording::place(event));
    let body = "This desktop raises a window only after a click.";
    let note = Note {
        kind: NoteKind::Shortcut,
        // The user has asked for it, so it must pass Do Not Disturb.
        is_critical: true,
        is_lasting: true,
        terminal: event.terminal.clone(),
        ..Note::news(TOPIC, &summary, body)
    };
    match call(state, Request::Show(Box::new(note))) {
        Delivery::Shown => Ok(()),
        Delivery::Nowhere => {
            bail!("only a click on a notification can raise its window, and no desktop shows one")
        }
        Delivery::Failed(why) => {
            bail!("only a click on a notification can raise its window, and {why}")
        }
    }
}
