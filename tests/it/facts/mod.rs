//! What a turn did: its files, its quota, its answers and its cost.

mod answers;
mod folders;
mod large;
mod quota;
mod totals;

use crate::support::*;

/// A stage whose events have both private fields.
fn stage_with_private_fields() -> Stage {
    let world = World::new();
    let config = format!("{RECORDER}message = true\ntool_input = true\n");
    Stage::with(world.daemon(&config), world)
}
