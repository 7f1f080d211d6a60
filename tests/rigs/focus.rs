//! Whether agy is in front, and the way there, in real terminals on real desktops. The compositor
//! is the judge of which window is active.

use std::env;
use std::time::Duration;

use crate::display::{self, desktop_world, focused_title, session};
use crate::support::probe::*;
use crate::support::*;

const BUILT_IN: &str = include_str!("../../config.example.toml");

/// agy in a terminal whose title starts with `agys`.
struct Scene {
    probe: Probe,
    stage: Stage,
    pid: String,
}

impl Scene {
    /// `terminal` is a command that runs the program which follows it.
    fn new(terminal: &str) -> Self {
        let world = desktop_world();
        install_key_reader(&world);
        // Ptyxis would start its shells through a user manager, and the rig has none.
        world.executable("bin/systemd-run", "#!/bin/sh\nexit 1\n");
        let mut c = Script::new("c");
        c.workspace_uris = r#"["file:///w/shop"]"#.into();
        let mut stage = Stage {
            watch: world.daemon(&format!("{BUILT_IN}{RECORDER}")),
            agy: world.agy_inside(&format!("{terminal} {KEY_READER}")),
            c,
            world,
        };
        let open = stage.act(|c| c.open(), "conversation_open");
        await_active("agys");
        Self {
            probe: Probe::of(&open, &stage.world),
            pid: open["pid"].to_string(),
            stage,
        }
    }

    /// A turn that the user starts in agy's window, which is how that window becomes known.
    fn type_a_prompt(&mut self) {
        // A window that has just opened may not be known to be in front yet.
        until_true("the window to be noted", || {
            date_last_key(self.probe.tty(), Duration::ZERO);
            self.stage.start();
            std::thread::sleep(Duration::from_millis(500));
            self.stage.end(Ending::Esc, "turn_end:interrupted");
            self.stage.world.state("windows.json").exists()
        });
    }

    /// Runs a line with the variables that agy's terminal has given it.
    fn as_agy(&self, line: &str) -> String {
        session(&format!(
            "xargs -0 -a /proc/{}/environ sh -c 'exec env \"$@\" sh -c \"$0\"' '{line}'",
            self.pid
        ))
    }

    /// A window of another program.
    fn open_other_window(&self) -> Agy {
        let window = self.stage.world.agy_inside(&plain_terminal("other"));
        await_active("other");
        window
    }

    #[track_caller]
    fn await_typing_is(&mut self, expected: &str) {
        self.probe.await_focus_after(expected, || press("x"));
    }

    #[track_caller]
    fn assert_typing_is_elsewhere(&mut self) {
        press("x");
        self.probe.await_focus(AWAY);
    }

    /// The user works elsewhere, which is no sign, and then comes to agy with `go`.
    #[track_caller]
    fn assert_going_is_noticed(&mut self, go: impl FnOnce()) {
        self.assert_typing_is_elsewhere();
        let watch = self.probe.watch();
        press("x");
        self.probe.assert_unseen(watch);
        go();
        await_active("agys");
        self.probe.await_seen(watch);
    }

    #[track_caller]
    fn jump(&self) {
        self.stage.world.output(&["jump", "c"]);
    }

    /// A click on a dialog's notification leads to agy.
    #[track_caller]
    fn click_a_dialog(&mut self) {
        self.stage.start();
        self.stage.ask();
        click_until_agy_is_active("permission");
        // For this long after a click, a window that takes the focus may lose it to agy again.
        std::thread::sleep(Duration::from_secs(2));
        await_active("agys");
        self.stage.end(DENY, "answered:denied turn_end:denied");
    }

    /// What `doctor` says in a new terminal of this kind.
    fn doctor_in(&self, terminal: &str) -> String {
        let world = &self.stage.world;
        let line = format!(
            "{terminal} sh -c 'until agy-hookd doctor >~/said; [ -e ~/enough ]; do mv ~/said ~/report; done'"
        );
        let _window = world.spawn(world.program("sh").args(["-c", &line]));
        // The first report can be from before the window is there.
        let report = until("doctor's report", || {
            let report = read(world.path("report"));
            if report.contains("agy's window") {
                Ok(report)
            } else {
                Err(report)
            }
        });
        world.write("enough", "");
        report
    }
}

impl Drop for Scene {
    /// The daemon goes first, or it would leave a notification of agy's death for the next test.
    fn drop(&mut self) {
        let _ = self.stage.watch.child.kill();
        session("/job/user close-all");
    }
}

fn is_wayland() -> bool {
    env::var("XDG_SESSION_TYPE").unwrap() == "wayland"
}

fn plain_terminal(title: &str) -> String {
    if is_wayland() {
        format!("foot --title {title} --window-size-chars 30x4")
    } else {
        format!("xterm -title {title} -geometry 30x4+20+400 -e")
    }
}

fn press(key: &str) {
    session(&format!("/job/user key {key}"));
}

fn go_by_hand(title: &str) {
    session(&format!("/job/user activate {title}"));
}

#[track_caller]
fn await_active(title: &str) {
    until(&format!("the window {title}"), || {
        let active = focused_title();
        if active.starts_with(title) {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(100));
        Err(active)
    });
}

#[track_caller]
fn click_until_agy_is_active(word: &str) {
    until("the click's effect", || {
        display::click_if_shown(word);
        let active = focused_title();
        if active.starts_with("agys") {
            Ok(())
        } else {
            Err(active)
        }
    });
}

mod except_gnome_wayland {
    use super::*;

    fn is_known_in_front_and_can_be_gone_to(scene: &mut Scene) {
        scene.await_typing_is(LOOKING);
        let _other = scene.open_other_window();
        scene.assert_going_is_noticed(|| go_by_hand("agys"));
        go_by_hand("other");
        await_active("other");
        scene.jump();
        await_active("agys");
    }

    #[test]
    fn a_plain_terminal_is_known_in_front_and_raised_by_jump_and_by_a_click() {
        let mut scene = Scene::new(&plain_terminal("agys"));
        is_known_in_front_and_can_be_gone_to(&mut scene);
        let _other = scene.open_other_window();
        scene.click_a_dialog();
        let report = scene.doctor_in(&plain_terminal("doctor"));
        assert_has(&report, &["a click and `jump` raise agy's window"]);
    }

    #[test]
    fn so_is_one_with_tmux_in_it() {
        let mut scene = Scene::new(&format!(
            "{} tmux -S ~/tmux new-session",
            plain_terminal("agys")
        ));
        scene.await_typing_is(LOOKING);
        let _other = scene.open_other_window();
        scene.assert_typing_is_elsewhere();
        scene.jump();
        await_active("agys");
    }

    #[test]
    fn so_is_one_with_screen_in_it() {
        // On this kind of terminal screen leaves the title alone.
        let screen = "env TERM=vt100 SCREENDIR=$HOME/s screen -c /dev/null";
        let mut scene = Scene::new(&format!("{} {screen}", plain_terminal("agys")));
        is_known_in_front_and_can_be_gone_to(&mut scene);
    }

    #[test]
    fn a_window_that_closes_by_itself_above_agy_is_no_sign() {
        let mut scene = Scene::new(&plain_terminal("agys"));
        let other = scene.open_other_window();
        let watch = scene.probe.watch();
        drop(other);
        await_active("agys");
        scene.probe.assert_unseen(watch);
        scene.probe.await_seen_after(watch, || press("x"));
    }
}

mod on_plasma {
    use super::*;

    const KONSOLE: &str = "konsole -p tabtitle=agys -e";

    fn call(scene: &Scene, path: &str, method: &str) -> String {
        scene.as_agy(&format!(
            "gdbus call --session -d $KONSOLE_DBUS_SERVICE -o {path} -m {method}"
        ))
    }

    /// Opens a tab or a window as the user would, and gives its session this title.
    fn open(scene: &Scene, action: &str, session: u32, title: &str) {
        let activate = format!("org.kde.KMainWindow.activateAction {action}");
        call(scene, "/konsole/MainWindow_1", &activate);
        for context in [0, 1] {
            let rename = format!("org.kde.konsole.Session.setTabTitleFormat {context} {title}");
            call(scene, &format!("/Sessions/{session}"), &rename);
        }
        // Konsole works a title out again after a key.
        until_true(title, || {
            press("x");
            focused_title().starts_with(title)
        });
    }

    #[test]
    fn konsoles_tab_is_known_and_selected_by_jump_and_by_a_click() {
        let mut scene = Scene::new(KONSOLE);
        scene.await_typing_is(LOOKING);
        open(&scene, "new-tab", 2, "second");
        scene.assert_going_is_noticed(|| press("shift+Left"));

        press("shift+Right");
        await_active("second");
        let other = scene.open_other_window();
        scene.jump();
        await_active("agys");
        drop(other);

        press("shift+Right");
        await_active("second");
        let _other = scene.open_other_window();
        scene.click_a_dialog();
        assert_has(&scene.doctor_in("konsole -e"), &["tab of Konsole"]);
        if is_wayland() {
            until_true("KWin to have no script of ours", || {
                !session("/job/user scripts").contains("Script")
            });
        }
    }

    #[test]
    fn of_two_konsole_windows_with_one_title_the_right_one_is_known_and_raised() {
        let mut scene = Scene::new(KONSOLE);
        scene.await_typing_is(LOOKING);
        scene.type_a_prompt();
        let active_id = || session("/job/user kwin workspace.activeWindow.internalId");
        let agys = active_id();
        open(&scene, "new-window", 2, "agys");
        until_true("the second window", || {
            press("x");
            active_id() != agys && focused_title().starts_with("agys")
        });
        scene.assert_typing_is_elsewhere();
        scene.jump();
        until_true("agy's own window", || active_id() == agys);
        scene.await_typing_is(LOOKING);
    }
}

mod on_gnome {
    use super::*;

    const GNOME_TERMINAL: &str = "gnome-terminal --title agys --geometry 40x5 --";

    fn open(scene: &Scene, kind: &str, title: &str) {
        scene.as_agy(&format!(
            "gnome-terminal --{kind} --active --title {title} -- cat"
        ));
    }

    /// On Wayland GNOME allows no more than a notification to click.
    fn jump(scene: &Scene) {
        scene.jump();
        if is_wayland() {
            click_until_agy_is_active("click");
        }
    }

    #[test]
    fn gnome_terminals_window_and_tab_are_known_and_raised_by_jump_and_by_a_click() {
        let mut scene = Scene::new(GNOME_TERMINAL);
        scene.await_typing_is(LOOKING);
        scene.type_a_prompt();
        open(&scene, "tab", "second");
        await_active("second");
        scene.assert_going_is_noticed(|| press("alt+1"));

        press("alt+2");
        await_active("second");
        open(&scene, "window", "third");
        go_by_hand_once_open("third");
        scene.assert_typing_is_elsewhere();
        let _other = scene.open_other_window();
        jump(&scene);
        await_active("agys");
        scene.await_typing_is(LOOKING);

        press("alt+2");
        await_active("second");
        go_by_hand_once_open("third");
        go_by_hand_once_open("other");
        scene.click_a_dialog();
        assert_has(
            &scene.doctor_in("gnome-terminal --"),
            &["tab of gnome-terminal"],
        );
    }

    #[test]
    fn of_two_gnome_terminal_windows_with_one_title_the_right_one_is_known_and_raised() {
        let mut scene = Scene::new(GNOME_TERMINAL);
        scene.await_typing_is(LOOKING);
        scene.type_a_prompt();
        let active_id = || session("/job/user gnome 'global.display.focus_window?.get_id()'");
        let agys = active_id();
        open(&scene, "window", "agys");
        until_true("the second window", || {
            active_id() != agys && focused_title() == "agys"
        });
        scene.assert_typing_is_elsewhere();
        let _other = scene.open_other_window();
        jump(&scene);
        until_true("agy's own window", || active_id() == agys);
        scene.await_typing_is(LOOKING);
    }

    /// The shell's parent is Ptyxis's agent, which has no window.
    #[test]
    fn ptyxis_is_known_in_front_and_raised_by_jump_and_by_a_click() {
        let mut scene = in_ptyxis();
        scene.await_typing_is(LOOKING);
        let _other = scene.open_other_window();
        scene.assert_typing_is_elsewhere();
        let watch = scene.probe.watch();
        jump(&scene);
        await_active("agys");
        scene.probe.await_seen_after(watch, || press("x"));

        go_by_hand_once_open("other");
        scene.click_a_dialog();
    }

    #[test]
    fn of_two_ptyxis_windows_agys_is_the_one_of_the_prompt() {
        let mut scene = in_ptyxis();
        scene.as_agy("timeout 30 ptyxis --new-window --title second -- cat");
        go_by_hand_once_open("second");
        scene.assert_typing_is_elsewhere();
        // On Wayland a click brings back the window that was used last, whichever that is.
        if is_wayland() {
            go_by_hand("agys");
        } else {
            scene.jump();
        }
        await_active("agys");
        scene.await_typing_is(LOOKING);
    }

    fn in_ptyxis() -> Scene {
        let mut scene = Scene::new("ptyxis --new-window --title agys --");
        let parent =
            |pid: &str| session(&format!("awk '/^PPid/ {{ printf $2 }}' /proc/{pid}/status"));
        assert_eq!(
            read(format!("/proc/{}/comm", parent(&scene.pid))),
            "ptyxis-agent\n"
        );
        scene.type_a_prompt();
        scene
    }

    fn go_by_hand_once_open(title: &str) {
        until_true(title, || {
            go_by_hand(title);
            focused_title().starts_with(title)
        });
    }

    mod on_wayland {
        use super::*;

        /// The shell is still 48, and only says that it is older.
        #[test]
        fn before_gnome_46_nothing_is_posted_under_terminals_name_and_jump_says_why() {
            let method = "Main.notificationDaemon._fdoNotificationDaemon.GetServerInformation";
            session(&format!(
                r#"/job/user gnome "{method} = () => ['gnome-shell', 'GNOME', '42.9', '1.2']""#
            ));
            let mut scene = Scene::new(GNOME_TERMINAL);
            let report = scene.doctor_in("gnome-terminal --");
            let _other = scene.open_other_window();
            scene.stage.start();
            let waiting = scene.stage.ask();
            scene.stage.world.notification_of(&waiting);
            let sources = session(
                "/job/user gnome 'Main.messageTray.getSources().find(it => it.notifications.some(it => /permission/.test(it.title)))?.title'",
            );
            let jump = scene.stage.world.run(&["jump", "c"]);
            scene.stage.end(DENY, "answered:denied turn_end:denied");
            scene.stage.watch.stop();
            session(&format!("/job/user gnome 'delete {method}'"));

            assert_eq!(sources.trim(), "agy-hookd");
            assert_has(&jump.err, &["GNOME lets no program raise"]);
            assert_has(&report, &["nothing can raise agy's window. From GNOME 46"]);
        }

        #[test]
        fn in_a_terminal_that_gnome_hides_only_keys_count_and_jump_says_so() {
            let mut scene = Scene::new(&plain_terminal("agys"));
            scene.await_typing_is(LIKELY);
            let ran = scene.stage.world.run(&["jump", "c"]);
            assert_has(&ran.err, &["GNOME lets no program raise"]);
            let watch = scene.probe.watch();
            scene.probe.await_seen_after(watch, || press("x"));
        }
    }
}

mod on_sway {
    use super::*;

    #[test]
    fn nobody_looks_through_swaylock() {
        let mut scene = Scene::new(&plain_terminal("agys"));
        scene.await_typing_is(LOOKING);
        let world = &scene.stage.world;
        let mut lock = world.spawn(world.program("swaylock").args(["--ready-fd", "1"]));
        until_true("the lock", || !lines(&lock.out).is_empty());
        assert_eq!(scene.probe.focus(), AWAY);
        let watch = scene.probe.watch();
        // This unlocks it.
        lock.signal(Signal::SIGUSR1);
        lock.wait();
        scene.probe.await_seen(watch);
    }
}

/// The tests run in the order of their names, and nobody here can unlock Plasma.
mod very_last {
    mod on_plasma {
        mod on_wayland {
            use crate::focus::*;

            #[test]
            fn nobody_looks_through_the_lock_screen() {
                let mut scene = Scene::new(&plain_terminal("agys"));
                scene.await_typing_is(LOOKING);
                let saver = "gdbus call --session -d org.freedesktop.ScreenSaver -o /ScreenSaver -m org.freedesktop.ScreenSaver";
                session(&format!("{saver}.Lock"));
                until_true("the lock", || {
                    session(&format!("{saver}.GetActive")).contains("true")
                });
                let watch = scene.probe.watch();
                press("x");
                assert_eq!(scene.probe.focus(), AWAY);
                scene.probe.assert_unseen(watch);
                // Its windows end with the session. The lock screen's is KWin's own, and must stay.
                std::mem::forget(scene);
            }
        }
    }
}
