//! What the daemon does with the user's presence: quiet ends, seen ends, and its helper process.

use super::x11::Office;
use crate::support::clock::set_clock;
use crate::support::probe::*;
use crate::support::tmux::Tmux;
use crate::support::*;

const HELD_BACK: &str =
    "[[hook]]\nname = 'held'\non = 'turn_end'\nunless_focused = true\nshell = 'echo >>~/held'\n";

#[track_caller]
fn await_unseen(world: &World, count: usize) {
    until(&format!("{count} unseen ends"), || {
        let shown = world.output(&["status", "--format", "{unseen}"]);
        if shown.trim() == count.to_string() {
            Ok(())
        } else {
            Err(shown)
        }
    });
}

/// The pids of the daemon's helper processes, and of any that it has not reaped.
fn helpers(daemon: &Running) -> Vec<String> {
    let children: String = daemon
        .tasks()
        .iter()
        .map(|task| read(task.join("children")))
        .collect();
    let is_helper = |pid: &&str| {
        let line = read(format!("/proc/{pid}/cmdline"));
        line.contains("desktop-helper") || read(format!("/proc/{pid}/stat")).contains(") Z ")
    };
    children
        .split_whitespace()
        .filter(is_helper)
        .map(str::to_owned)
        .collect()
}

#[track_caller]
fn await_one_helper(daemon: &Running) -> String {
    until("one helper", || match &helpers(daemon)[..] {
        [pid] if is_alive(pid) => Ok(pid.clone()),
        others => Err(format!("{others:?}")),
    })
}

/// A busy machine can miss the second in which the focus must be known, and then tries again.
fn quiet_end(office: &mut Office) {
    until("an end that is kept quiet", || {
        office.stage.start();
        office.stage.world.write("held", "");
        office.touch_keyboard();
        let end = office.stage.end(Ending::Reply, "turn_end:completed");
        let world = &office.stage.world;
        let outcomes = format!(
            "{:?} {:?}",
            world.notification_of(&end),
            world.outcomes_of(&end)
        );
        if outcomes.matches("skipped unless_focused").count() == 2 {
            Ok(())
        } else {
            Err(outcomes)
        }
    })
}

#[test]
#[ignore = "needs Xvfb, dunst, openbox, xterm, xdotool and faketime"]
fn a_user_who_types_a_prompt_and_walks_away_is_notified_until_they_come_back() {
    let mut office = Office::with_a_false_clock(HELD_BACK);
    quiet_end(&mut office);
    let world = &office.stage.world;
    await_unseen(world, 1);

    // agy's window has had the focus all along, but the last input is now too old.
    set_clock(world, "+31");
    assert_eq!(Probe::of(&office.open, world).focus(), AWAY);
    office.stage.start();
    let end = office.stage.end(Ending::Reply, "turn_end:completed");
    let world = &office.stage.world;
    assert_eq!(world.notification_of(&end).unwrap(), "ok");
    assert_eq!(world.outcomes_of(&end)[0], "held ok");
    office.desktop.await_only("done");

    office.xdotool("mousemove 30 30");
    office.desktop.await_up(&[]);
    await_unseen(world, 0);
}

#[test]
#[ignore = "needs Xvfb, dunst, openbox, xterm and xdotool"]
fn a_key_marks_a_quiet_end_as_seen_and_going_to_the_window_takes_a_notification_down() {
    let mut office = Office::new(HELD_BACK);
    quiet_end(&mut office);
    office.touch_keyboard();
    await_unseen(&office.stage.world, 0);
    until_true("the helper to end", || {
        helpers(&office.stage.watch).is_empty()
    });

    let _other = office.open_other_window();
    office.stage.start();
    office.stage.end(Ending::Reply, "turn_end:completed");
    office.desktop.await_only("done");
    await_unseen(&office.stage.world, 1);
    office.go_to_agy_by_hand();
    office.desktop.await_up(&[]);
    await_unseen(&office.stage.world, 0);
}

#[test]
#[ignore = "needs Xvfb, dunst, openbox, xterm and xdotool"]
fn a_dialog_is_held_back_while_the_user_looks() {
    let mut office = Office::new("");
    office.stage.start();
    // A busy machine can miss the second in which the focus must be known.
    until("a dialog that is held back", || {
        office.touch_keyboard();
        let waiting = office.stage.ask();
        let outcome = office.stage.world.notification_of(&waiting).unwrap();
        if outcome == "skipped unless_focused" {
            return Ok(());
        }
        office.stage.act(Script::approve, "answered:approved");
        Err(outcome)
    });
    office.desktop.await_up(&[]);
}

#[test]
#[ignore = "needs tmux"]
fn a_push_repeats_after_agy_has_died_until_the_user_goes_to_its_pane() {
    const PUSH: &str = "[[hook]]\nname = 'push'\non = 'turn_end:exited'\nafter = '1s'\nrepeat = '1s'\nunless_seen = true\nshell = 'echo >>~/pushed'\n";
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    tmux.ask("select-window -t %1");
    tmux.attach("work");
    let mut stage = Stage::with(world.daemon(&format!("{PUSH}{RECORDER}")), world);
    stage.start();
    stage.kill("turn_end:exited conversation_close:exited");
    stage.world.await_lines("pushed", 2);
    tmux.of_terminals("send-keys -t work x");
    let before = lines(stage.world.path("pushed")).len();
    stage.world.await_lines("pushed", before + 2);
    await_unseen(&stage.world, 1);

    tmux.of_terminals("send-keys -t work C-b p");
    await_unseen(&stage.world, 0);
    // One push may have been under way. Each marker turn takes a second.
    let before = lines(stage.world.path("pushed")).len();
    for _ in 0..3 {
        stage.watch.expect_nothing_for_a_while(&mut stage.agy);
    }
    assert!(lines(stage.world.path("pushed")).len() <= before + 1);
}

#[test]
#[ignore = "needs tmux"]
fn fifty_unseen_ends_share_one_helper_which_is_restarted_and_never_outlives_its_work_or_the_daemon()
{
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    let mut daemon = world.daemon(RECORDER);
    assert_eq!(helpers(&daemon), [""; 0]);
    let mut agy = world.agy();
    for number in 0..50 {
        let mut c = Script::new(&format!("c{number}"));
        agy.does([c.open().to_vec(), c.prompt()].concat());
        daemon.expect("conversation_open turn_start");
        agy.does(c.end(Ending::Reply));
        daemon.expect("turn_end:completed");
    }
    await_unseen(&world, 50);

    let first = await_one_helper(&daemon);
    signal(first.parse().unwrap(), Signal::SIGKILL);
    until_true("the helper's end", || !is_alive(&first));
    let second = await_one_helper(&daemon);
    daemon.signal(Signal::SIGKILL);
    daemon.wait();
    until_true("the helper to follow the daemon", || !is_alive(&second));

    let daemon = world.start(&mut world.command(&["run"]));
    await_one_helper(&daemon);
    tmux.attach("work");
    until_true("the helper to end", || {
        tmux.of_terminals("send-keys -t work x");
        helpers(&daemon).is_empty()
    });
    await_unseen(&world, 0);
}

#[test]
#[ignore = "needs Xvfb, dunst, openbox, xterm and xdotool"]
fn one_helper_does_both_jobs_and_no_input_wakes_it_while_nothing_is_unseen() {
    let mut office = Office::new("");
    let _other = office.open_other_window();
    office.stage.start();
    office.stage.end(Ending::Reply, "turn_end:completed");
    office.desktop.await_only("done");
    await_unseen(&office.stage.world, 1);
    let helper = await_one_helper(&office.stage.watch);
    let threads = || Vec::from_iter(std::fs::read_dir(format!("/proc/{helper}/task")).unwrap());
    let is_listening = || {
        let mut names = threads().into_iter().flatten();
        names.any(|thread| read(thread.path().join("comm")) == "desktop\n")
    };
    until_true("its listener", is_listening);

    // The turn keeps the helper, and leaves nothing unseen.
    office.stage.start();
    office.desktop.await_up(&[]);
    office.go_to_agy_by_hand();
    let wakeups = || -> String {
        let statuses = threads().into_iter().flatten();
        let all: String = statuses.map(|it| read(it.path().join("status"))).collect();
        all.lines().filter(|it| it.contains("ctxt")).collect()
    };
    until_true("three seconds of keys that wake nothing", || {
        let before = wakeups();
        office.xdotool("key x sleep 1.5 key x sleep 1.5");
        wakeups() == before
    });
    assert_eq!(await_one_helper(&office.stage.watch), helper);
}
