//! agy in an xterm under openbox: the active window, the idle time and the ways to lock a screen.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use futures_lite::StreamExt;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{AtomEnum, ConnectionExt, CreateWindowAux, PropMode, WindowClass};
use x11rb::wrapper::ConnectionExt as _;
use zbus::{MessageStream, Variant, block_on};

use crate::support::clock::{false_clock, set_clock};
use crate::support::desktop::Desktop;
use crate::support::probe::*;
use crate::support::*;

const XTERM: &str = "xterm -title agys -e";
/// A window whose child, `script`, makes the terminal for a command. Keys reach it through a pipe.
const EDITOR: &str = r#"#!/bin/bash
mkfifo keys
SHELL=/bin/bash script -qc "exec $(printf '%q ' "$@")" /dev/null <>keys &
exec xterm -title agys -e 'stty -icanon; exec cat >keys'
"#;

/// A desktop with a window manager, on which agy's window is called `agys`.
pub struct Office {
    pub stage: Stage,
    pub desktop: Desktop,
    /// The `conversation_open`.
    pub open: Value,
    _openbox: Running,
}

impl Office {
    pub fn new(config: &str) -> Self {
        Self::inside(config, XTERM)
    }

    /// Its display counts the time without input by the clock of [`set_clock`].
    pub fn with_a_false_clock(config: &str) -> Self {
        let mut world = World::new();
        set_clock(&world, "+0");
        let clock = false_clock(&world);
        let desktop = Desktop::start_with(&mut world, &clock);
        Self::on(desktop, world, config, XTERM)
    }

    fn inside(config: &str, terminal: &str) -> Self {
        let mut world = World::new();
        Self::on(Desktop::start(&mut world), world, config, terminal)
    }

    fn on(desktop: Desktop, mut world: World, config: &str, terminal: &str) -> Self {
        install_key_reader(&world);
        world.executable("bin/editor", EDITOR);
        // One private bus plays the system's too.
        let bus = variable(&world, "DBUS_SESSION_BUS_ADDRESS");
        world.env.push(("DBUS_SYSTEM_BUS_ADDRESS".into(), bus));
        let openbox = world.spawn(
            world
                .program("openbox")
                .args(["--startup", "touch managed"]),
        );
        until_true("openbox", || world.path("managed").exists());
        let mut stage = Stage {
            watch: world.daemon(&format!("{config}{RECORDER}")),
            agy: world.agy_inside(terminal),
            c: Script::new("c"),
            world,
        };
        let office = Self {
            open: stage.act(|c| c.open(), "conversation_open"),
            stage,
            desktop,
            _openbox: openbox,
        };
        office.await_active("agys");
        office
    }

    pub fn xdotool(&self, words: &str) -> String {
        xdotool(&self.stage.world, words)
    }

    pub fn await_active(&self, title: &str) {
        until_true(title, || {
            self.xdotool("getactivewindow getwindowname").trim() == title
        });
    }

    pub fn open_other_window(&self) -> Running {
        let world = &self.stage.world;
        let window = world.spawn(
            world
                .program("xterm")
                .args(["-title", "other", "-e", "cat"]),
        );
        self.await_active("other");
        window
    }

    pub fn touch_keyboard(&self) {
        self.xdotool("key shift");
    }

    pub fn go_to_agy_by_hand(&self) {
        self.xdotool("search --name ^agys$ windowactivate");
        self.await_active("agys");
        self.touch_keyboard();
    }

    /// Makes it seem that one process owns both windows.
    fn give_active_window_to_agys_terminal(&self) {
        let number = |words| self.xdotool(words).trim().parse::<u32>().unwrap();
        let (window, pid) = (
            number("getactivewindow"),
            number("search --name ^agys$ getwindowpid"),
        );
        let (x11, _) = x11rb::connect(Some(&variable(&self.stage.world, "DISPLAY"))).unwrap();
        let name = x11
            .intern_atom(false, b"_NET_WM_PID")
            .unwrap()
            .reply()
            .unwrap()
            .atom;
        let change =
            x11.change_property32(PropMode::REPLACE, window, name, AtomEnum::CARDINAL, &[pid]);
        change.unwrap().check().unwrap();
    }

    fn probe(&self) -> Probe {
        let mut probe = Probe::of(&self.open, &self.stage.world);
        probe.await_focus_after(LOOKING, || self.touch_keyboard());
        probe
    }
}

fn variable(world: &World, name: &str) -> String {
    let (_, value) = world.env.iter().find(|(known, _)| known == name).unwrap();
    value.clone()
}

fn xdotool(world: &World, words: &str) -> String {
    let output = world.program("xdotool").args(words.split(' ')).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs Xvfb, dunst, openbox, xterm and xdotool"]
fn the_mouse_over_agy_is_a_sign_and_so_is_going_there_but_not_input_elsewhere() {
    let office = Office::new("");
    let mut probe = office.probe();
    let watch = probe.watch();
    office.xdotool("mousemove 30 30");
    probe.await_seen(watch);

    let _other = office.open_other_window();
    let watch = probe.watch();
    office.xdotool("key x");
    assert_eq!(probe.focus(), AWAY);
    probe.assert_unseen(watch);
    office.go_to_agy_by_hand();
    probe.await_seen(watch);
}

#[test]
#[ignore = "needs Xvfb, dunst, openbox, xterm and xdotool"]
fn a_window_that_closes_by_itself_above_agy_is_no_sign() {
    let office = Office::new("");
    let mut probe = office.probe();
    let other = office.open_other_window();
    let watch = probe.watch();
    drop(other);
    office.await_active("agys");
    probe.assert_unseen(watch);
}

#[test]
#[ignore = "needs Xvfb, dunst, openbox, xterm and xdotool"]
fn nobody_looks_through_a_window_that_covers_the_screen_as_i3lock_does() {
    let office = Office::new("");
    let mut probe = office.probe();
    let display = variable(&office.stage.world, "DISPLAY");
    let (locker, number) = x11rb::connect(Some(&display)).unwrap();
    let screen = &locker.setup().roots[number];
    let (width, height) = (screen.width_in_pixels, screen.height_in_pixels);
    let id = locker.generate_id().unwrap();
    let settings = CreateWindowAux::new().override_redirect(1);
    let class = WindowClass::INPUT_OUTPUT;
    let created = locker.create_window(
        0,
        id,
        screen.root,
        0,
        0,
        width,
        height,
        0,
        class,
        0,
        &settings,
    );
    created.unwrap().check().unwrap();
    locker.map_window(id).unwrap().check().unwrap();

    let watch = probe.watch();
    office.touch_keyboard();
    office.await_active("agys");
    assert_eq!(probe.focus(), AWAY);
    probe.assert_unseen(watch);
    drop(locker);
    probe.await_seen_after(watch, || office.touch_keyboard());
}

/// Takes a name on the test's bus, and answers `GetActive` and `Get` with the flag that it returns.
fn pretend_lock_service(world: &World, name: &str) -> Arc<AtomicBool> {
    let address = variable(world, "DBUS_SESSION_BUS_ADDRESS");
    let bus = block_on(zbus::connection::Builder::address(&*address).build()).unwrap();
    let mut messages = MessageStream::from(&bus);
    let driver = Some("org.freedesktop.DBus");
    block_on(bus.call_method(driver, "/", driver, "RequestName", &(name, 0_u32))).unwrap();
    let flag = Arc::new(AtomicBool::new(false));
    let is_locked = flag.clone();
    thread::spawn(move || {
        while let Some(Ok(message)) = futures_lite::future::block_on(messages.next()) {
            let is_locked = is_locked.load(Ordering::SeqCst);
            let call = message.header();
            let _ = match call.member().map(|member| member.as_str()) {
                Some("GetActive") => block_on(bus.reply(&call, &is_locked)),
                Some("Get") => block_on(bus.reply(&call, &Variant::from(is_locked))),
                _ => Ok(()),
            };
        }
    });
    flag
}

#[test]
#[ignore = "needs Xvfb, dunst, openbox, xterm and xdotool"]
fn nobody_looks_while_gnome_another_screen_saver_or_logind_says_locked() {
    let office = Office::new("");
    let mut probe = office.probe();
    for name in [
        "org.gnome.Shell.ScreenShield",
        "org.freedesktop.ScreenSaver",
        "org.freedesktop.login1",
    ] {
        let is_locked = pretend_lock_service(&office.stage.world, name);
        is_locked.store(true, Ordering::SeqCst);
        office.touch_keyboard();
        assert_eq!(probe.focus(), AWAY, "{name}");
        is_locked.store(false, Ordering::SeqCst);
        probe.await_focus(LOOKING);
    }
}

#[test]
#[ignore = "needs Xvfb, dunst, openbox, xterm and xdotool"]
fn under_a_helper_process_as_in_vs_code_the_window_is_found_and_only_keys_in_the_terminal_count() {
    let office = Office::inside("", "setsid ~/bin/editor ~/bin/read-keys");
    let world = &office.stage.world;
    let mut probe = Probe::of(&office.open, world);
    probe.await_focus_after(LOOKING, || drop(office.xdotool("key x")));
    // The same window may show an editor.
    let tty = probe.tty().to_owned();
    probe.await_focus_after(AWAY, || {
        forget_keys(&tty);
        office.touch_keyboard();
    });

    let _other = office.open_other_window();
    world.output(&["jump", "c"]);
    office.await_active("agys");
}

#[test]
#[ignore = "needs Xvfb, dunst, openbox, xterm and xdotool"]
fn of_two_windows_of_one_process_agys_is_the_one_that_was_in_front_at_the_prompt() {
    let mut office = Office::inside("", "xterm -title agys -e env -u WINDOWID");
    let _other = office.open_other_window();
    office.give_active_window_to_agys_terminal();
    let ran = office.stage.world.run(&["jump", "c"]);
    assert_has(&ran.err, &["several windows"]);

    office.go_to_agy_by_hand();
    let tty = office.open["tty"].as_str().unwrap().to_owned();
    date_last_key(&tty, Duration::ZERO);
    office.stage.start();
    let remembered = office.stage.world.state("windows.json");
    until_true("the window to be noted", || remembered.exists());
    let mut probe = office.probe();

    office.xdotool("search --name ^other$ windowactivate");
    office.await_active("other");
    office.touch_keyboard();
    assert_eq!(probe.focus(), AWAY);
    // A turn that no key has started says nothing of the window.
    office.stage.end(Ending::Esc, "turn_end:interrupted");
    forget_keys(&tty);
    office.stage.start();
    office.stage.end(Ending::Esc, "turn_end:interrupted");
    office.stage.watch.stop();
    until_true("the helper's exit", || office.desktop.helper().is_none());
    office.stage.world.output(&["jump", "c"]);
    office.await_active("agys");
}
