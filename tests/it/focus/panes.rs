//! agy in tmux, screen, zellij and vim, and on a bare terminal. The user's terminals are panes of
//! a tmux server of their own, which we cannot tell from terminals on no desktop.

use std::time::{Duration, SystemTime};

use crate::support::probe::*;
use crate::support::tmux::Tmux;
use crate::support::*;

struct Scene {
    probe: Probe,
    stage: Stage,
    tmux: Tmux,
}

impl Scene {
    /// `start` is given a command that runs agy, and starts that somewhere.
    fn new(start: impl FnOnce(&Tmux, &World, &str)) -> Self {
        let mut world = World::new();
        let tmux = Tmux::start(&mut world);
        world.env.clear();
        install_key_reader(&world);
        let mut holder = world.program("sh");
        holder.args(["-c", "exec sleep 3600"]);
        let agy = Agy::start(holder, &world.data).unwrap();
        let pipes = format!("/proc/{}/fd", agy.pid());
        let script =
            format!("#!/bin/sh\nexec {KEY_READER} agy-hookd fake-agy <{pipes}/0 >{pipes}/1\n");
        world.executable("bin/agy", &script);
        start(&tmux, &world, world.path("bin/agy").to_str().unwrap());
        let mut stage = Stage {
            watch: world.daemon(RECORDER),
            agy,
            c: Script::new("c"),
            world,
        };
        let open = stage.act(|c| c.open(), "conversation_open");
        Self {
            probe: Probe::of(&open, &stage.world),
            stage,
            tmux,
        }
    }

    fn in_tmux() -> Self {
        Self::new(|tmux, _, agy| drop(tmux.ask(&format!("respawn-pane -k -t %0 {agy}"))))
    }

    /// Types in the user's terminal of this name.
    fn press(&self, terminal: &str, keys: &str) {
        self.tmux
            .of_terminals(&format!("send-keys -t {terminal} {keys}"));
    }

    fn await_screen(&self, terminal: &str, text: &str) {
        until(text, || {
            let screen = self
                .tmux
                .of_terminals(&format!("capture-pane -p -t {terminal}"));
            if screen.contains(text) {
                Ok(())
            } else {
                Err(screen)
            }
        });
    }

    fn await_focus_after_key(&mut self, terminal: &str, expected: &str) {
        let tmux = &self.tmux;
        let press = || drop(tmux.of_terminals(&format!("send-keys -t {terminal} x")));
        self.probe.await_focus_after(expected, press);
    }

    fn active_pane(&self) -> String {
        self.tmux
            .ask("display-message -p -t work #{pane_id}")
            .trim()
            .to_owned()
    }

    #[track_caller]
    fn jump(&self) {
        self.stage.world.output(&["jump", "c"]);
    }
}

/// tmux dates a key in whole seconds, and two start times within a second count as one.
fn let_seconds_pass(seconds: u64) {
    let then = SystemTime::now() + Duration::from_secs(seconds);
    until_true("the clock", || SystemTime::now() > then);
}

#[test]
#[ignore = "needs tmux"]
fn on_a_bare_terminal_only_keys_show_the_user_even_after_agy_has_exited() {
    let mut scene = Scene::new(|tmux, _, agy| {
        tmux.terminal("bare", &format!("unset TMUX TMUX_PANE; {agy}; exec cat"));
    });
    forget_keys(scene.probe.tty());
    assert_eq!(scene.probe.focus(), AWAY);
    scene.await_focus_after_key("bare", LIKELY);

    let watch = scene.probe.watch();
    std::fs::write(scene.probe.tty(), "output is no sign\n").unwrap();
    scene.stage.kill("conversation_close:exited");
    scene.probe.assert_unseen(watch);
    scene
        .probe
        .await_seen_after(watch, || scene.press("bare", "x"));

    let watch = scene.probe.watch();
    scene.tmux.of_terminals("kill-session -t bare");
    scene.probe.await_terminal_gone(watch);
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_the_sign_is_a_persons_key_that_goes_or_leads_to_agys_pane() {
    let mut scene = Scene::in_tmux();
    scene.tmux.attach("work");
    scene.await_focus_after_key("work", LOOKING);
    scene.tmux.ask("select-window -t %1");

    let watch = scene.probe.watch();
    let_seconds_pass(2);
    scene.tmux.ask("send-keys -t %0 from-a-script");
    scene.press("work", "x");
    scene.probe.assert_unseen(watch);
    scene.press("work", "C-b p");
    scene.probe.await_seen(watch);
}

#[test]
#[ignore = "needs tmux"]
fn attaching_is_a_sign_while_another_client_is_attached_too() {
    let mut scene = Scene::in_tmux();
    scene.tmux.attach("mail");
    let watch = scene.probe.watch();
    let_seconds_pass(2);
    scene.probe.assert_unseen(watch);
    scene.tmux.attach("work");
    scene.probe.await_seen(watch);
}

#[test]
#[ignore = "needs tmux"]
fn a_program_that_is_attached_to_tmux_is_no_person() {
    let mut scene = Scene::in_tmux();
    let watch = scene.probe.watch();
    let_seconds_pass(2);
    scene.tmux.attach("mail");
    scene
        .tmux
        .terminal("robot", "TMUX= tmux -S ~/tmux -C attach -t work");
    let clients = |tmux: &Tmux| tmux.ask("list-clients -F #{client_control_mode}:#{pane_id}");
    until_true("the program", || clients(&scene.tmux).contains("1:%0"));
    assert_eq!(scene.probe.focus(), AWAY);
    scene.probe.assert_unseen(watch);
    scene.jump();
    assert_has(&clients(&scene.tmux), &["0:%0"]);
}

#[test]
#[ignore = "needs tmux"]
fn jump_never_lands_on_a_strangers_pane_with_the_same_id() {
    let mut world = World::new();
    let first = Tmux::start(&mut world);
    // With no terminal to compare, only the server's age can tell.
    let mut stage = Stage::with(world.daemon(RECORDER), world);
    first.ask("select-window -t %1");
    stage.world.output(&["jump", "c"]);
    assert_eq!(first.ask("display-message -p -t work #{pane_id}"), "%0\n");

    let server = first.ask("display-message -p #{pid}");
    drop(first);
    until_true("the server's end", || !is_alive(server.trim()));
    let_seconds_pass(2);
    let second = Tmux::start(&mut stage.world);
    second.ask("select-window -t %1");
    let ran = stage.world.run(&["jump", "c"]);
    assert_has(&ran.err, &["no terminal that is still open"]);
    assert_eq!(second.ask("display-message -p -t work #{pane_id}"), "%1\n");
}

#[test]
#[ignore = "needs tmux and vim"]
fn jump_reaches_an_agy_in_vims_terminal_inside_tmux() {
    let mut scene = Scene::new(|tmux, world, agy| {
        world.write("vimrc", format!("autocmd VimEnter * terminal {agy}\n"));
        tmux.ask("respawn-pane -k -t %0 vim -N -u vimrc");
    });
    let pane_tty = scene.tmux.ask("display-message -p -t %0 #{pane_tty}");
    assert_ne!(scene.probe.tty(), pane_tty.trim());
    scene.tmux.ask("select-window -t %1");
    scene.jump();
    assert_eq!(scene.active_pane(), "%0", "with nobody attached");

    scene.tmux.attach("work");
    scene.tmux.ask("select-window -t %1");
    assert_eq!(scene.probe.focus(), AWAY);
    scene.jump();
    assert_eq!(scene.active_pane(), "%0");
    // vim may be showing another buffer, so only keys that reach agy count.
    forget_keys(scene.probe.tty());
    assert_eq!(scene.probe.focus(), AWAY);
    scene.await_focus_after_key("work", LIKELY);
}

#[test]
#[ignore = "needs tmux and screen"]
fn in_screen_the_current_window_is_known_and_jump_selects_agys() {
    let mut scene = Scene::new(|tmux, world, agy| {
        let windows = format!("screen {agy}\nscreen sh -c 'echo elsewhere; exec cat'\n");
        world.write(
            "screenrc",
            format!("startup_message off\nautodetach off\n{windows}"),
        );
        let start = "unset TMUX TMUX_PANE; mkdir -m 700 s; SCREENDIR=~/s exec screen -c screenrc";
        tmux.terminal("user", start);
    });
    scene.await_screen("user", "elsewhere");
    std::fs::write(scene.probe.tty(), "here is agy\n").unwrap();
    scene.await_focus_after_key("user", AWAY);
    let watch = scene.probe.watch();
    scene.press("user", "x");
    scene.probe.assert_unseen(watch);
    scene.await_screen("user", "elsewhere");

    scene.jump();
    scene.await_screen("user", "here is agy");
    scene.await_focus_after_key("user", LIKELY);
    scene
        .probe
        .await_seen_after(watch, || scene.press("user", "x"));
    let screen = scene.tmux.of_terminals("capture-pane -p -t user");
    assert!(!screen.contains("(agy)"), "our question shows:\n{screen}");
}

/// Ends a zellij server, which outlives its terminal.
struct Zellij(std::process::Command);

impl Drop for Zellij {
    fn drop(&mut self) {
        let _ = self.0.args(["kill-session", "z"]).output();
    }
}

#[test]
#[ignore = "needs tmux and zellij"]
fn in_zellij_the_focused_pane_is_known_and_jump_finds_agys_in_another_tab() {
    let mut server = None;
    let mut scene = Scene::new(|tmux, world, agy| {
        let config =
            "show_startup_tips false\nshow_release_notes false\nsession_serialization false\n";
        world.write(".config/zellij/config.kdl", config);
        let other = |text| {
            format!(r#"pane command="sh" focus=true {{ args "-c" "echo {text}; exec cat"; }}"#)
        };
        let layout = format!(
            "layout {{\n tab {{\n pane command=\"{agy}\"\n {}\n }}\n tab focus=true {{\n {}\n }}\n }}\n",
            other("beside"),
            other("elsewhere"),
        );
        world.write("layout.kdl", layout);
        let mut zellij = world.program("zellij");
        zellij.env("ZELLIJ_SOCKET_DIR", world.path("z"));
        server = Some(Zellij(zellij));
        let start =
            "unset TMUX TMUX_PANE; TMPDIR=~ ZELLIJ_SOCKET_DIR=~/z exec zellij -s z -n ~/layout.kdl";
        tmux.terminal("user", start);
    });
    let _server = server;
    scene.await_screen("user", "elsewhere");
    scene.await_focus_after_key("user", AWAY);
    let watch = scene.probe.watch();
    scene.press("user", "x");
    scene.probe.assert_unseen(watch);

    scene.jump();
    scene.await_screen("user", "beside");
    // Only agy's pane echoes this before a line that we write after it.
    scene.press("user", "typed");
    scene.await_screen("user", "typed");
    std::fs::write(scene.probe.tty(), "-to-agy").unwrap();
    scene.await_screen("user", "typed-to-agy");
    scene.await_focus_after_key("user", LIKELY);
    scene
        .probe
        .await_seen_after(watch, || scene.press("user", "x"));
}

#[test]
#[ignore = "needs tmux"]
fn doctor_says_what_would_make_more_work_in_its_terminal() {
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    tmux.ask("set -g focus-events off");
    tmux.attach("work");
    world.executable("bin/check", "#!/bin/sh\nagy-hookd doctor >~/$1; exec cat\n");
    let await_advice = |file: &str, text: &str| {
        until(text, || {
            let said = read(world.path(file));
            if said.contains(text) {
                Ok(())
            } else {
                Err(said)
            }
        });
    };
    tmux.ask("respawn-pane -k -t %0 check in-tmux");
    await_advice("in-tmux", "Add `set -g focus-events on`");
    tmux.terminal("ssh", "TMUX= SSH_TTY=/dev/pts/9 check over-ssh");
    await_advice("over-ssh", "over SSH we cannot see");
    await_advice("over-ssh", "In tmux with");
}

#[test]
#[ignore = "needs tmux"]
fn going_to_the_pane_and_typing_in_the_second_of_the_end_is_a_sign() {
    let mut scene = Scene::in_tmux();
    scene.tmux.attach("work");
    let this_second = || jiff::Timestamp::now().as_second();
    // On a busy machine the key can fall into the next second, which proves nothing.
    until_true("a key in the second of the end", || {
        scene.tmux.ask("select-window -t %1");
        let last = this_second();
        until_true("a new second", || this_second() > last);
        let watch = scene.probe.watch();
        scene.tmux.ask("select-window -t %0");
        scene.press("work", "x");
        scene.probe.await_seen(watch);
        let key = scene.tmux.ask("list-clients -F #{client_activity}");
        key.trim() == (last + 1).to_string()
    });
}

#[test]
#[ignore = "needs tmux"]
fn a_locked_tmux_client_is_not_looking() {
    let mut scene = Scene::in_tmux();
    scene.tmux.attach("work");
    scene.await_focus_after_key("work", LOOKING);
    scene.tmux.ask("set -g lock-command cat ; lock-server");
    let flags = scene.tmux.ask("list-clients -F #{client_flags}");
    assert_has(&flags, &["focused", "suspended"]);
    assert_eq!(scene.probe.focus(), AWAY);
}

#[test]
#[ignore = "needs tmux"]
fn the_tmux_that_is_run_is_the_servers_own_and_not_another_on_the_path() {
    let scene = Scene::in_tmux();
    scene.tmux.ask("select-window -t %1");
    let world = &scene.stage.world;
    world.executable(
        "bin/tmux",
        "#!/bin/sh\necho protocol version mismatch; exit 1\n",
    );
    scene.jump();
    std::fs::remove_file(world.path("bin/tmux")).unwrap();
    assert_eq!(scene.active_pane(), "%0");
}
