//! `unless_focused`, against real tmux.

use crate::support::tmux::Tmux;
use crate::support::*;

const QUIET_HOOK: &str =
    "[[hook]]\nname = 'quiet'\non = 'turn_end'\nunless_focused = true\nrun = 'true'";

fn outcome_of_a_turn(stage: &mut Stage) -> String {
    stage.start();
    let end = stage.end(Ending::Reply, "turn_end:completed");
    stage.world.outcomes_of(&end).remove(0)
}

/// The user types in the terminal `work`. A busy machine can miss the second in which the focus
/// must be known, and then tries again.
#[track_caller]
fn await_skip(stage: &mut Stage, tmux: &Tmux, case: &str) {
    until(case, || {
        tmux.of_terminals("send-keys -t work x");
        let outcome = outcome_of_a_turn(stage);
        if outcome == "quiet skipped unless_focused" {
            Ok(())
        } else {
            Err(outcome)
        }
    });
}

#[test]
#[ignore = "needs tmux"]
fn a_hook_is_skipped_only_while_a_focused_client_shows_agys_pane() {
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    let mut stage = Stage::with(world.daemon(&format!("{QUIET_HOOK}{RECORDER}")), world);
    assert_eq!(outcome_of_a_turn(&mut stage), "quiet ok", "no client");
    tmux.attach("mail");
    assert_eq!(
        outcome_of_a_turn(&mut stage),
        "quiet ok",
        "one client, in another session"
    );
    tmux.attach("work");
    await_skip(&mut stage, &tmux, "two clients, one on the pane");
    tmux.ask("detach-client -s mail");
    await_skip(&mut stage, &tmux, "one client, on the pane");
    tmux.ask("select-window -t %1");
    assert_eq!(outcome_of_a_turn(&mut stage), "quiet ok", "another window");

    // The terminal says that it has lost the focus.
    tmux.ask("select-window -t %0");
    tmux.of_terminals("send-keys -t work -H 1b 5b 4f");
    until_true("the loss of focus", || {
        !tmux
            .ask("list-clients -F #{client_flags}")
            .contains("focused")
    });
    assert_eq!(
        outcome_of_a_turn(&mut stage),
        "quiet ok",
        "another program has the focus"
    );
}

#[test]
#[ignore = "needs tmux"]
fn certain_needs_focus_events_and_an_inherited_pane_counts_for_nothing() {
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    tmux.attach("work");
    let certain = QUIET_HOOK.replace("true\n", "'certain'\n");
    let mut stage = Stage::with(world.daemon(&format!("{certain}{RECORDER}")), world);
    await_skip(&mut stage, &tmux, "with focus events");
    tmux.ask("set -g focus-events off");
    assert_eq!(outcome_of_a_turn(&mut stage), "quiet ok");

    // This agy has the pane's variables, and another terminal.
    tmux.ask("set -g focus-events on");
    let inherits = format!(
        "TMUX= tmux -S ~/terminals new-session -d env PATH=$PATH TMUX={},1,0 TMUX_PANE=%0",
        stage.world.path("tmux").display()
    );
    (stage.agy, stage.c) = (stage.world.agy_inside(&inherits), Script::new("d"));
    stage.watch.expect("conversation_close:exited");
    assert_eq!(
        stage.act(|c| c.open(), "conversation_open")["tmux_pane"],
        "%0"
    );
    assert_eq!(outcome_of_a_turn(&mut stage), "quiet ok");
}

#[test]
#[ignore = "needs tmux"]
fn a_stopped_tmux_server_blocks_nothing_and_the_hook_runs() {
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    tmux.attach("work");
    let mut stage = Stage::with(world.daemon(&format!("{QUIET_HOOK}{RECORDER}")), world);
    let server = tmux
        .ask("display-message -p #{pid}")
        .trim()
        .parse()
        .unwrap();
    signal(server, Signal::SIGSTOP);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        outcome_of_a_turn(&mut stage)
    }));
    signal(server, Signal::SIGCONT);
    assert_eq!(outcome.unwrap(), "quiet ok");
}

#[test]
#[ignore = "needs tmux"]
fn on_a_terminal_events_are_in_colour_and_with_no_desktop_notify_only_rings() {
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    tmux.terminal("watch", &format!("NO_COLOR= exec {BINARY} watch"));
    until_true("the start", || {
        tmux.of_terminals("capture-pane -p -t watch")
            .contains("watching")
    });
    let mut agy = world.agy();
    agy.does(Script::new("c").open());
    until_true("colour", || {
        tmux.of_terminals("capture-pane -pe -t watch")
            .contains("\x1b[2mconversation_open")
    });

    tmux.ask("pipe-pane -t %0 cat>~/written");
    let tty = tmux.ask("display-message -p -t %0 #{pane_tty}");
    let hostile = event(
        "waiting:permission",
        json!({ "tty": tty.trim(), "title": "\x1b]0;pwned\x07" }),
    );
    assert_eq!(world.feed(&["notify"], hostile.to_string()).code, 0);
    std::fs::write(tty.trim(), "end\n").unwrap();
    assert_eq!(world.await_lines("written", 1), ["\x07end\r"]);
}
