//! The built-in notifications on GNOME, Plasma and sway, judged by what is on the screen.

use std::env;

use crate::display::{self, await_gone, await_shown, desktop, desktop_world, session};
use crate::support::*;

/// A world after `service install`, whose .desktop file and icon go where the desktop looks.
/// The X11 sessions go without, as after `cargo install` and `run`.
fn installed_world() -> World {
    let mut world = desktop_world();
    if env::var("XDG_SESSION_TYPE").unwrap() == "x11" {
        return world;
    }
    let data_home = format!("{}/.local/share", env::var("HOME").unwrap());
    world.env.push(("XDG_DATA_HOME".into(), data_home));
    world.executable("bin/systemctl", "#!/bin/sh\necho active");
    world.output(&["service", "install"]);
    if desktop() == "gnome" {
        await_shell(
            "Shell.AppSystem.get_default().lookup_app('agy-hookd.desktop')?.get_name()",
            "agy-hookd",
        );
    }
    world
}

/// Waits until this JavaScript gives `expected` in GNOME's shell.
#[track_caller]
fn await_shell(code: &str, expected: &str) {
    until(&format!("{code} to give {expected}"), || {
        let answer = session(&format!("/job/user gnome \"{code}\""));
        (answer.trim() == expected).then_some(()).ok_or(answer)
    });
}

/// Waits until GNOME's list has this many notifications.
#[track_caller]
fn await_listed(count: usize) {
    let code = "Main.messageTray.getSources().flatMap(source => source.notifications).length";
    await_shell(code, &count.to_string());
}

/// agy runs in a tmux pane that nobody looks at.
fn stage(hooks: &str) -> Stage {
    stage_in(installed_world(), "tmux -S ~/tmux new-session -d", hooks)
}

/// agy runs inside `holder`, which is a terminal or a tmux.
fn stage_in(world: World, holder: &str, hooks: &str) -> Stage {
    let mut c = Script::new("c");
    c.title = "Tidy the checkout".into();
    c.workspace_uris = r#"["file:///w/shop"]"#.into();
    let watch = world.daemon(&format!("{hooks}{RECORDER}ignore_pause = true"));
    let mut stage = Stage {
        agy: world.agy_inside(holder),
        watch,
        c,
        world,
    };
    stage.act(|c| c.open(), "conversation_open");
    stage
}

impl Stage {
    fn reply(&mut self, text: &str) -> Value {
        self.start();
        self.act(
            |c| [vec![c.say(text)], c.end(Ending::Reply)].concat(),
            "turn_end:completed",
        )
    }
}

#[test]
fn a_dialogs_alert_goes_at_its_answer_whatever_has_happened_since() {
    let mut stage = stage("");
    let troubles: [fn(&mut Stage); 3] = [
        |_| {},
        |stage| stage.restart(|_| {}),
        |stage| drop(stage.world.output(&["pause"])),
    ];
    stage.start();
    for trouble in troubles {
        stage.ask();
        await_shown(&["needs permission"]);
        trouble(&mut stage);
        stage.act(Script::approve, "answered:approved");
        await_gone("permission");
    }
    if desktop() == "gnome" {
        await_listed(0);
        await_shell("Main.messageTray._banner === null", "true");
    }
}

/// On X11, GNOME and Plasma draw notifications with the same code, so these are not repeated there.
mod on_wayland {
    use super::*;

    #[test]
    fn each_end_is_shown_with_its_reply_even_after_the_last_has_timed_out() {
        let mut stage = stage("");
        stage.reply("I have rebuilt the **parser** tonight.");
        await_shown(&["rebuilt the parser tonight", "shop: done in"]);
        if desktop() == "plasma" {
            await_gone("parser");
        }
        stage.reply("Now the lexer passes.");
        await_shown(&["lexer passes"]);
        assert!(!display::text().contains("parser"));
        stage.start();
        stage.act(
            |c| c.ask_permission("git push origin main"),
            "waiting:permission",
        );
        await_shown(&["needs permission", "git push origin"]);
        stage.end(DENY, "answered:denied turn_end:denied");
        await_gone("permission");
    }

    /// The README's picture is of this.
    #[test]
    fn several_conversations_have_a_notification_each() {
        let mut stage = stage("");
        let mut api = Script::new("api");
        (api.title, api.workspace_uris) = (
            "Fix the flaky login test".into(),
            r#"["file:///w/api"]"#.into(),
        );
        stage.start();
        stage.act(
            |c| c.ask_permission("git push origin main"),
            "waiting:permission",
        );
        await_shown(&["git push origin"]);
        stage.act(
            |_| [api.open().to_vec(), api.prompt()].concat(),
            "conversation_open turn_start",
        );
        let reply = "The test raced the **session cache**. It now waits for `ready()`, and passes 200 times running.";
        stage.act(
            |_| [vec![api.say(reply)], api.end(Ending::Reply)].concat(),
            "turn_end:completed",
        );
        // GNOME shows one at a time.
        if desktop() != "gnome" {
            await_shown(&["session cache", "git push origin"]);
        }
        stage.end(DENY, "answered:denied turn_end:denied");
        await_gone("git push");
        if desktop() == "gnome" {
            await_shown(&["session cache"]);
        }
        stage.act(|_| api.prompt(), "turn_start");
        await_gone("session cache");
    }

    #[test]
    fn an_error_stays_when_agy_exits_and_goes_at_the_next_turn() {
        let mut stage = stage("");
        stage.start();
        stage.end(Ending::Error, "turn_end:error");
        await_shown(&["model is overloaded"]);
        stage.kill("conversation_close:exited");
        stage.act(|c| c.open(), "conversation_open");
        stage.world.outcomes("conversation_open");
        assert_has(&display::text(), &["model is overloaded"]);
        stage.start();
        await_gone("overloaded");
    }

    #[test]
    fn a_bad_config_and_a_failed_hook_are_heard_until_they_are_mended() {
        let mut stage = stage(
            "[[hook]]\nname = 'tests'\non = 'turn_end:interrupted'\nshell = 'test -e ~/good || { echo one; echo seven cases broke; exit 1; }'\n",
        );
        let good = read(stage.world.path(".config/agy-hookd/config.toml"));
        stage.world.config(format!("\n\nhistory_dais = 1\n{good}"));
        await_shown(&["cannot load its config", "toml:3"]);
        stage.world.config(good);
        await_gone("cannot load");

        stage.start();
        stage.end(Ending::Esc, "turn_end:interrupted");
        await_shown(&["hook tests failed", "seven cases broke"]);
        stage.world.write("good", "");
        stage.start();
        stage.end(Ending::Esc, "turn_end:interrupted");
        await_gone("tests failed");
    }
}

mod on_sway {
    use super::*;

    #[test]
    fn a_dialog_outlasts_makos_default_timeout() {
        let mut stage = stage("");
        stage.start();
        stage.ask();
        await_shown(&["needs permission"]);
        session("notify-send --wait --urgency critical 'This one expires'");
        await_shown(&["needs permission"]);
        stage.end(DENY, "answered:denied turn_end:denied");
        await_gone("permission");
    }

    #[test]
    fn with_no_desktop_of_its_own_the_daemon_has_foot_show_it() {
        let mut world = desktop_world();
        world
            .env
            .retain(|(name, _)| name != "DBUS_SESSION_BUS_ADDRESS");
        let bus = env::var("DBUS_SESSION_BUS_ADDRESS").unwrap();
        let foot = format!(
            "DBUS_SESSION_BUS_ADDRESS={bus} foot -o desktop-notifications.inhibit-when-focused=no"
        );
        let mut stage = stage_in(world, &foot, "");
        stage.start();
        stage.ask();
        until("foot's notification", || {
            let list = session("makoctl list");
            let has_all = ["shop: agy needs permission", "foot"]
                .iter()
                .all(|part| list.contains(part));
            has_all.then_some(()).ok_or(list)
        });
        session("makoctl dismiss --all");
    }
}

mod on_plasma {
    mod on_wayland {
        use super::super::*;

        /// Plasma refuses the same text twice within a second.
        #[test]
        fn the_same_dialog_again_at_once_is_shown() {
            let mut stage = stage("");
            stage.start();
            let first = stage.ask();
            assert_eq!(stage.world.notification_of(&first).unwrap(), "ok");
            stage.act(Script::approve, "answered:approved");
            stage.ask();
            await_shown(&["needs permission"]);
            stage.end(DENY, "answered:denied turn_end:denied");
            await_gone("permission");
        }

        /// Plasma's settings list the programs that it has noted there.
        #[test]
        fn plasma_knows_us_as_an_application() {
            let mut stage = stage("");
            // A full session has a service that does this when a .desktop file comes.
            session("kbuildsycoca6");
            stage.reply("Now the lexer passes.");
            await_shown(&["lexer passes"]);
            until("Plasma to note us", || {
                let settings = session("cat ~/.config/plasmanotifyrc");
                let is_noted = settings.contains("[Applications][agy-hookd]");
                is_noted.then_some(()).ok_or(settings)
            });
        }
    }
}

mod on_gnome {
    use super::*;

    #[test]
    fn with_more_dialogs_than_gnome_keeps_none_is_lost_from_view() {
        let mut stage = stage("");
        let mut scripts = Vec::from_iter((0..11).map(|number| Script::new(&format!("c{number}"))));
        for c in &mut scripts {
            stage.act(
                |_| [c.open().to_vec(), c.prompt()].concat(),
                "conversation_open turn_start",
            );
            stage.act(|_| c.ask_permission("ls"), "waiting:permission");
        }
        await_shell(
            "Main.messageTray.getSources().flatMap(source => source.notifications).map(it => it.title).join()",
            "11 conversations wait for you",
        );
        await_shown(&["conversations wait for you"]);
        while let Some(mut c) = scripts.pop() {
            stage.act(|_| c.end(DENY), "answered:denied turn_end:denied");
            await_listed(scripts.len());
        }
        await_gone("permission");
    }

    mod on_wayland {
        use super::*;

        #[test]
        fn a_dialog_waits_in_the_list_and_neither_passes_do_not_disturb_nor_holds_others_back() {
            let show_banners = |is_on: bool| {
                session(&format!(
                    "gsettings set org.gnome.desktop.notifications show-banners {is_on}"
                ));
                await_shell(
                    "Main.panel.statusArea.dateMenu._indicator._settings.get_boolean('show-banners')",
                    &is_on.to_string(),
                );
            };
            let mut stage = stage("");
            stage.start();
            show_banners(false);
            stage.ask();
            await_listed(1);
            await_shell("Main.messageTray._banner === null", "true");
            show_banners(true);
            stage.act(Script::approve, "answered:approved");

            stage.ask();
            await_shown(&["needs permission"]);
            session("notify-send 'Lunch is ready'");
            session("/job/user key shift");
            // When a banner goes with no animation, GNOME may not go on to the next banner by itself.
            await_shell(
                "Main.messageTray._updateState(), Main.messageTray._notification?.title",
                "Lunch is ready",
            );
            await_listed(2);
            stage.end(DENY, "answered:denied turn_end:denied");
            await_listed(1);
            await_shell(
                "Main.messageTray.getSources().forEach(it => it.destroy()), true",
                "true",
            );
            // A banner stays until the next input only if there has been none for a second.
            await_shell(
                "global.backend.get_core_idle_monitor().get_idletime() > 1000",
                "true",
            );
        }

        #[test]
        fn a_dialog_that_gnome_drops_with_its_helper_goes_up_again() {
            let mut stage = stage("");
            stage.start();
            stage.ask();
            let sources = "Main.messageTray.getSources()";
            await_shell(
                &format!("{sources}.map(it => it.app?.id).join()"),
                "agy-hookd.desktop",
            );
            let daemon = stage.watch.child.id();
            let children = session(&format!("cat /proc/{daemon}/task/*/children"));
            let is_helper =
                |pid: &&str| read(format!("/proc/{pid}/cmdline")).contains("desktop-helper");
            let helper = children.split_whitespace().find(is_helper).unwrap();

            let mark = format!("{sources}[0].notifications[0].isOld = true");
            let are_new =
                format!("{sources}.flatMap(it => it.notifications).map(it => !it.isOld).join()");
            await_shell(&mark, "true");
            signal(helper.parse().unwrap(), Signal::SIGKILL);
            await_shell(&are_new, "true");
            await_shown(&["needs permission"]);
            stage.end(DENY, "answered:denied turn_end:denied");
            await_listed(0);
        }
    }
}
