//! Takes the user to the agy of an event.

use anyhow::{Result, bail};

use super::notifications::note::{Note, NoteKind};
use super::notifications::protocol::{Delivery, Request};
use super::{client, wording};
use crate::desktop::focus::seat;
use crate::model::Event;
use crate::store::StateDir;

const TOPIC: &str = "jump";

/// Where only a click can raise agy's window, this shows a notification to click.
pub fn go_to(state: &StateDir, event: &Event) -> Result<()> {
    let went = seat::go_to(&event.terminal);
    if seat::needs_click(&event.terminal).is_none() {
        return went;
    }
    let summary = format!("{}: click to go to agy", wording::place(event));
    let body = "This desktop raises a window only after a click.";
    let note = Note {
        kind: NoteKind::Shortcut,
        // The user has asked for it, so it must pass Do Not Disturb.
        urgent: true,
        terminal: event.terminal.clone(),
        ..Note::news(TOPIC, &summary, body)
    };
    match client::tell(state, &Request::Show(Box::new(note)), &[]) {
        Delivery::Shown => Ok(()),
        Delivery::Nowhere => {
            bail!("only a click on a notification can raise its window, and no desktop shows one")
        }
        Delivery::Failed(why) => {
            bail!("only a click on a notification can raise its window, and {why}")
        }
    }
}
