//! Notifications, against a real dunst on a private bus and display.

mod built_in;
mod clicks;
mod groups;
mod recovery;
mod terminal;
mod wording;

use crate::support::desktop::Desktop;
use crate::support::*;

/// A config that shows notifications by a hook of its own.
const NOTIFY_HOOK: &str = "[[hook]]\nname = 'notify'\non = ['waiting', 'answered', 'turn_end:completed']\nrun = 'agy-hookd notify'\nunless_focused = true";

#[track_caller]
fn notify(world: &World, name: &str, fields: Value) {
    let ran = world.feed(&["notify"], event(name, fields).to_string());
    assert_eq!(ran.code, 0, "{}", ran.err);
}

/// A daemon with this config, and a conversation in mid-turn with nothing on the screen.
fn in_a_turn(config: &str) -> (Stage, Desktop) {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let mut stage = Stage::with(world.daemon(&format!("{config}{RECORDER}")), world);
    stage.world.outcomes("turn_end:completed");
    stage.start();
    desktop.await_up(&[]);
    (stage, desktop)
}
