//! With no desktop in front of the user, agy's terminal is told.

use super::notify;
use crate::desktop::Desktop;
use crate::tmux::Tmux;
use crate::world::*;

#[test]
fn with_no_desktop_and_no_terminal_notify_fails_in_one_clear_line() {
    let world = World::new();
    let file = world.write("not-a-terminal", "");
    for fields in [
        json!({ "tty": file }),
        json!({ "tmux_pane": "%1", "tmux_socket": world.path("none") }),
    ] {
        let ran = world.feed(&["notify"], event("turn_end:completed", fields).to_string());
        assert_eq!((ran.code, ran.err.lines().count()), (1, 1));
        assert_has(&ran.err, &["no desktop", "Start one"]);
    }
    assert_eq!(read(file), "");
    assert_has(&world.feed(&["notify"], "").err, &["agy-hookd test"]);
}

#[test]
#[ignore = "needs dunst, Xvfb, D-Bus and tmux"]
fn over_ssh_the_terminal_rings_although_there_is_a_desktop() {
    let mut world = World::new();
    let (_desktop, tmux) = (Desktop::start(&mut world), Tmux::start(&mut world));
    tmux.ask("pipe-pane -t %0 cat>~/written");
    let tty = tmux.ask("display-message -p -t %0 #{pane_tty}");
    let pane = json!({ "tty": tty.trim(), "tmux_pane": "%0", "tmux_socket": world.path("tmux") });
    for (count, variable, written) in [
        (1, "LOCAL=1", "end\r"),
        (2, "SSH_CONNECTION=x", "\x07end\r"),
    ] {
        tmux.terminal(
            &count.to_string(),
            &format!("{variable} TMUX= tmux -S ~/tmux attach -t work"),
        );
        until_true("the client", || {
            tmux.ask("list-clients").lines().count() == count
        });
        notify(&world, "waiting:permission", pane.clone());
        std::fs::write(tty.trim(), "end\n").unwrap();
        assert_eq!(world.await_lines("written", count)[count - 1], written);
    }
}
