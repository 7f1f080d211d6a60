//! What every part of the core may use during one step.

use super::effects::Effects;
use super::saved::Totals;
use super::timers::{Now, Timers};

pub struct Step<'a> {
    pub now: Now,
    pub timers: &'a mut Timers,
    pub totals: &'a mut Totals,
    pub effects: Effects,
}
