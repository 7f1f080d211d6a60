//! An agy in a pane of a real tmux server, to which no client is attached.

use agy_hookd::agy::fake::Agy;
use anyhow::Result;

use crate::rig::{BINARY, Home};

/// The server ends with the agy.
pub fn agy_in_a_pane(home: &Home) -> Result<Agy> {
    let agy = format!("exec {BINARY} fake-agy </proc/$$/fd/0 >/proc/$$/fd/1");
    let tmux = format!("tmux -f /dev/null -S \"$HOME/tmux\" new-session -d sh -c \"{agy}\"");
    let mut holder = home.command("sh");
    holder.args(["-c", &format!("{tmux} >/dev/null & exec sleep 3600")]);
    Agy::start(holder, &home.data)
}
