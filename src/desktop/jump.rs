//! Takes the user to the agy of an event.

use anyhow::Result;

use crate::model::Event;
use crate::presence::seat;
use crate::store::StateDir;

pub fn go_to(_state: &StateDir, event: &Event) -> Result<()> {
    seat::go_to(&event.terminal)
}
