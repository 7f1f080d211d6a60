//! The way from a notification, or from `jump`, to agy.

use super::notify;
use crate::support::desktop::Desktop;
use crate::support::tmux::Tmux;
use crate::support::*;

#[test]
#[ignore = "needs dunst, Xvfb, D-Bus and tmux"]
fn a_click_goes_to_agys_pane() {
    let mut world = World::new();
    let (desktop, tmux) = (Desktop::start(&mut world), Tmux::start(&mut world));
    tmux.ask("select-window -t %1");
    tmux.attach("mail");
    notify(
        &world,
        "waiting:question",
        json!({ "tmux_pane": "%0", "tmux_socket": world.path("tmux") }),
    );
    desktop.await_only("has a question");
    desktop.click(&world);
    until_true("the jump", || {
        tmux.ask("list-clients -F #{pane_id}") == "%0\n"
    });
}

#[test]
#[ignore = "needs dunst, Xvfb, D-Bus, openbox, xterm and xdotool"]
fn jump_reaches_a_window_on_another_virtual_desktop() {
    let mut world = World::new();
    let _desktop = Desktop::start(&mut world);
    let _manager = world.spawn(&mut world.program("openbox"));
    let await_answer = |words: &str, answer: &str| {
        until(words, || {
            let output = world
                .program("xdotool")
                .args(words.split(' '))
                .output()
                .unwrap();
            (output.stdout == answer.as_bytes())
                .then_some(())
                .ok_or_else(|| format!("{output:?}"))
        })
    };
    await_answer("get_desktop", "0\n");
    let (mut agy, mut c) = (world.agy_inside("xterm -title agys -e"), Script::new("c"));
    agy.does(c.open());
    agy.does([c.prompt(), c.ask_permission("ls")].concat());
    await_answer(
        "search --name agys windowactivate getactivewindow getwindowname",
        "agys\n",
    );
    await_answer("set_desktop 1 get_desktop", "1\n");
    world.output(&["jump"]);
    await_answer("get_desktop getactivewindow getwindowname", "0\nagys\n");
}
