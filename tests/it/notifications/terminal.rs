//! With no desktop in front of the user, agy's terminal is told.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};

use super::notify;
use crate::support::desktop::Desktop;
use crate::support::tmux::Tmux;
use crate::support::*;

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

/// What `notify` writes to a terminal whose program has these variables.
fn written_to_terminal(world: &World, variables: &[(&str, &str)], fields: &Value) -> String {
    let pty = nix::pty::openpty(None, None).unwrap();
    let tty = nix::unistd::ttyname(&pty.slave).unwrap();
    let mut agy = world.program("setsid");
    agy.args(["--ctty", "sh", "-c", "echo ready; read line"])
        .envs(variables.iter().copied())
        .stdin(pty.slave.try_clone().unwrap());
    let agy = world.spawn(&mut agy);
    until_true("its start", || !lines(&agy.out).is_empty());
    let mut fields = fields.clone();
    fields["pid"] = json!(agy.child.id());
    fields["tty"] = json!(tty);
    notify(world, "waiting:permission", fields);
    let mut slave = File::from(pty.slave);
    writeln!(slave).unwrap();
    let mut written = String::new();
    let mut master = BufReader::new(File::from(pty.master));
    master.read_line(&mut written).unwrap();
    written.trim_end().to_owned()
}

#[test]
fn a_terminal_with_notifications_of_its_own_gets_the_text_and_nothing_that_could_steer_it() {
    let fields = json!({ "workspace": "/w/4;1", "detail": "a;\u{1b}\\\u{7}\u{9c}b", "title": "T" });
    let (title, body) = ("4；1: agy needs permission", "a； \\  b — T");
    let osc_777 = format!("\x1b]777;notify;{title};{body}\x1b\\\x07");
    let osc_9 = format!("\x1b]9;[agy] {title}: {body}\x1b\\\x07");
    let xterm = ("TERM", "xterm-256color");
    for (variables, expected) in [
        (&[xterm][..], "\x07"),
        (
            &[("TERM", "alacritty"), ("KONSOLE_VERSION", "250400")],
            "\x07",
        ),
        (&[("TERM", "foot")], &osc_777),
        (&[xterm, ("TERM_PROGRAM", "WezTerm")], &osc_777),
        (&[xterm, ("LC_TERMINAL", "iTerm2")], &osc_9),
    ] {
        assert_eq!(
            written_to_terminal(&World::new(), variables, &fields),
            expected
        );
    }

    let kitty = written_to_terminal(&World::new(), &[("TERM", "xterm-kitty")], &fields);
    let (start, _) = kitty.split_once(':').unwrap();
    assert!(start.starts_with("\x1b]99;i=agy"), "{kitty:?}");
    assert_eq!(
        kitty,
        format!("{start}:d=0;{title}\x1b\\{start}:d=1:p=body;{body}\x1b\\\x07")
    );
}

#[test]
fn a_terminals_notification_is_cut_by_bytes_at_a_characters_edge() {
    let fields =
        json!({ "workspace": format!("/w/{}", "語".repeat(30)), "detail": "é;".repeat(100) });
    let written = written_to_terminal(&World::new(), &[("TERM", "xterm-ghostty")], &fields);
    let (title, body) = ("語".repeat(20), "é；".repeat(50));
    assert_eq!(
        written,
        format!("\x1b]777;notify;{title}…;{body}é…\x1b\\\x07")
    );
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn over_ssh_the_bell_does_not_wait_for_a_desktop_that_hangs() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let pty = nix::pty::openpty(None, None).unwrap();
    let mut agy = world.program("setsid");
    agy.args(["--ctty", "sh", "-c", "echo ready; read line"])
        .env("SSH_CONNECTION", "x")
        .stdin(pty.slave.try_clone().unwrap());
    let agy = world.spawn(&mut agy);
    until_true("its start", || !lines(&agy.out).is_empty());
    let tty = nix::unistd::ttyname(&pty.slave).unwrap();
    let waiting = event(
        "waiting:permission",
        json!({ "pid": agy.child.id(), "tty": tty }),
    );
    let input = world.write("event", waiting.to_string());
    desktop.dunst.frozen(|| {
        // It would wait 5 s for the desktop, and is not given them.
        let mut notify = world.program("timeout");
        notify.args(["4.9", BINARY, "notify"]);
        let status = notify.stdin(File::open(input).unwrap()).status();
        assert!(status.unwrap().success());
    });
    let mut bell = [0];
    File::from(pty.master).read_exact(&mut bell).unwrap();
    assert_eq!(&bell, b"\x07");
    desktop.await_only("needs permission");
}

#[test]
#[ignore = "needs kitty, Mesa, dunst, Xvfb, D-Bus and tmux"]
fn a_real_kitty_shows_it_also_through_tmux_and_types_nothing() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    // As over SSH, `notify` runs where no desktop is.
    world.executable(
        "bin/agy",
        r#"#!/bin/sh
printf '{"event":"waiting","reason":"permission","conversation_id":"c","workspace":"/w/%s","detail":"ls",' "$1" > "$1.json"
printf '"pid":%s,"tty":"%s","tmux_pane":"%s","tmux_socket":"%s"}' $$ "$(tty)" "$TMUX_PANE" "${TMUX%%,*}" >> "$1.json"
stty raw -echo
DBUS_SESSION_BUS_ADDRESS=unix:path=/none agy-hookd notify < "$1.json"
# The answer to this question comes after anything that the notification has made the terminal type.
printf '\033[5n'
head -c 4 > "$1.typed"
echo >> "$1.typed"
read line
"#,
    );
    let tmux = "tmux -f /dev/null -S tmux set -g allow-passthrough on ; set -g exit-unattached on ; new-session agy inner";
    let mut shown = Vec::new();
    let mut terminals = Vec::new();
    for (name, command) in [("plain", "agy plain"), ("inner", tmux)] {
        let mut kitty = world.program("kitty");
        kitty.args(["-o", "enable_audio_bell=no"]);
        terminals.push(world.spawn(kitty.args(command.split(' '))));
        assert_eq!(world.await_lines(&format!("{name}.typed"), 1), ["\x1b[0n"]);
        shown.push(name);
        let banner = desktop.await_up(&shown).pop().unwrap();
        assert_eq!(banner.summary, format!("{name}: agy needs permission"));
        assert_eq!(banner.body, "ls");
    }
    assert_eq!(desktop.helper(), None);
}
