//! The built-in config on GNOME, Plasma and sway, judged by what is on the screen.

use std::env;
use std::sync::Once;

use crate::screen::{self, await_gone, await_shown, desktop, session};
use crate::world::*;

const BUILT_IN: &str = include_str!("../../config.example.toml");

/// The shell takes a while to draw after it has come onto the bus, and GNOME starts in its overview.
fn log_in() {
    greet();
    if desktop() == "gnome" {
        session("xdotool key Escape");
        await_gone("to search");
        greet();
    }
}

/// Just after its start GNOME may hold a banner back until another comes, so this sends until one shows.
fn greet() {
    let mut ids = Vec::new();
    until("a first notification", || {
        ids.push(session(
            "notify-send --print-id --urgency critical 'Welcome aboard'",
        ));
        let text = screen::text();
        text.contains("Welcome aboard").then_some(()).ok_or(text)
    });
    for id in ids {
        session(&format!(
            "gdbus call --session -d org.freedesktop.Notifications -o /org/freedesktop/Notifications -m org.freedesktop.Notifications.CloseNotification {id}"
        ));
    }
    await_gone("Welcome");
}

fn world() -> World {
    static LOGIN: Once = Once::new();
    LOGIN.call_once(log_in);
    let mut world = World::new();
    let is_the_sessions = |(name, _): &(String, String)| {
        [
            "DBUS_SESSION_BUS_ADDRESS",
            "DISPLAY",
            "SWAYSOCK",
            "WAYLAND_DISPLAY",
        ]
        .contains(&name.as_str())
    };
    world.env.extend(env::vars().filter(is_the_sessions));
    world
}

/// The command of a terminal window with this title, for a program to follow.
fn terminal(title: &str) -> String {
    match desktop().as_str() {
        "sway" => format!("foot --title {title}"),
        _ => format!("xterm -title {title} -geometry 30x4+20+400 -e"),
    }
}

/// agy runs inside `holder`, which is a terminal or a tmux.
fn stage_inside(holder: &str, hooks: &str) -> Stage {
    let world = world();
    let mut c = Script::new("c");
    (c.title, c.workspace_uris) = ("Tidy the checkout".into(), r#"["file:///w/shop"]"#.into());
    let watch = world.daemon(&format!("{BUILT_IN}{hooks}{RECORDER}ignore_pause = true"));
    let mut stage = Stage {
        agy: world.agy_inside(holder),
        watch,
        c,
        world,
    };
    stage.act(|c| c.open(), "conversation_open");
    stage
}

fn stage(hooks: &str) -> Stage {
    stage_inside("tmux -S ~/tmux new-session -d", hooks)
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
fn each_end_is_shown_with_its_reply_even_after_the_last_has_timed_out() {
    let mut stage = stage("");
    stage.reply("I have rebuilt the **parser** tonight.");
    await_shown(&["rebuilt the parser tonight", "shop: done in"]);
    if desktop() == "plasma" {
        await_gone("parser");
    }
    stage.reply("Now the lexer passes.");
    await_shown(&["lexer passes"]);
    assert!(!screen::text().contains("parser"));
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
fn a_dialogs_alert_goes_at_its_answer_whatever_has_happened_since_and_blocks_no_other() {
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
    log_in();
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
    assert_has(&screen::text(), &["model is overloaded"]);
    stage.start();
    await_gone("overloaded");
}

#[test]
fn a_bad_config_and_a_failed_hook_are_heard_until_they_are_mended() {
    let mut stage = stage(
        "[[hook]]\nname = 'tests'\non = 'turn_end:interrupted'\nnotify_failure = true\nshell = 'test -e ~/good || { echo one; echo seven cases broke; exit 1; }'\n",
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

/// agy's terminal is called `agys`, and has just come to the front.
fn is_quiet_while_looked_at_and_can_be_gone_to(mut stage: Stage) {
    let await_focus = |title: &str| {
        until("the focus", || {
            Some(screen::focused_title())
                .filter(|it| it == title)
                .ok_or_else(screen::focused_title)
        })
    };
    await_focus("agys");
    let end = stage.reply("Nobody needs this.");
    assert_eq!(
        stage.world.outcomes_of(&end)[0],
        "notify skipped unless_focused"
    );
    assert_eq!(
        stage.world.output(&["status", "--format", "{unseen}"]),
        "0\n"
    );

    let other = |stage: &Stage| {
        let window = stage.world.agy_inside(&terminal("other"));
        await_focus("other");
        window
    };
    let _first = other(&stage);
    stage.reply("Come and look.");
    await_shown(&["Come and look"]);
    assert_has(&stage.world.output(&["jump"]), &["shop"]);
    await_focus("agys");
    await_gone("Come and look");

    let _second = other(&stage);
    stage.start();
    stage.ask();
    until_true("the click's effect", || {
        screen::click_if_shown("permission");
        screen::focused_title() == "agys"
    });
    assert_has(&stage.world.run(&["doctor"]).out, &["raise agy's window"]);
    stage.end(DENY, "answered:denied turn_end:denied");
    await_gone("permission");
}

#[test]
fn a_plain_terminal_is_quiet_in_front_and_is_raised_by_a_click_and_by_jump() {
    is_quiet_while_looked_at_and_can_be_gone_to(stage_inside(&terminal("agys"), ""));
}

#[test]
fn so_is_one_with_tmux_in_it() {
    is_quiet_while_looked_at_and_can_be_gone_to(stage_inside(
        &format!("{} tmux -S ~/tmux new-session", terminal("agys")),
        "",
    ));
}
