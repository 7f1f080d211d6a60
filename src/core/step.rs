//! What every part of the core may use during one step.

use std::sync::Arc;

use super::effects::Effects;
use super::saved::Totals;
use super::timers::{Now, Timers};
use crate::config::Hook;
use crate::model::Event;
use crate::model::outcome::Record;

pub struct Step<'a> {
    pub now: Now,
    pub timers: &'a mut Timers,
    pub totals: &'a mut Totals,
    pub effects: Effects,
    /// The runs that have had an outcome in this step.
    pub endings: Vec<Ending>,
}

pub struct Ending {
    pub hook: Arc<Hook>,
    pub event: Arc<Event>,
    /// The index of the event's workspace that the run was about.
    pub workspace: usize,
    pub record: Record,
}
