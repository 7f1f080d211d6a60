//! One life: what the user, agy, the network and the clock do to the daemon, until all is at rest.

use std::time::Duration;

use agy_hookd::core::{Input, NextWake, Round};
use agy_hookd::model::{ConversationId, Pause, Pauses};
use jiff::SignedDuration;

use super::checks::Tally;
use super::configs::{self, REMOTES};
use super::dice::Dice;
use super::machine::Machine;

const MOVES: usize = 400;

pub fn play(seed: u64, tally: &mut Tally) {
    let mut dice = Dice::new(seed);
    let is_built_in = dice.one_in(2);
    let setup = configs::random(&mut dice, is_built_in, false);
    let mut machine = Machine::start(dice, setup, tally);
    machine.crash_odds = machine.dice.pick(&[None, Some(200), Some(25)]);
    machine.step();
    for _ in 0..MOVES {
        make_a_move(&mut machine, is_built_in);
        machine.step();
    }
    come_to_rest(&mut machine);
}

fn make_a_move(machine: &mut Machine, is_built_in: bool) {
    match machine.dice.below(100) {
        0..50 => {
            for _ in 0..=machine.dice.below(3) {
                let pause = machine.dice.pick(&[200, 1500, 1500]);
                machine.pass(Duration::from_millis(pause));
                let nth = machine.dice.below(machine.sources.len());
                let has_started = machine.sources[nth].live(&mut machine.dice, machine.now.wall);
                machine.ledger.tally.turns += u64::from(has_started);
            }
            if !machine.dice.one_in(5) {
                machine.read_files();
                machine.read_links();
            }
        }
        50..68 => while machine.finish_a_job() && !machine.dice.one_in(6) {},
        68..78 => {
            settle(machine);
            check_screen(machine, is_built_in);
        }
        78..84 => {
            let seconds = machine.dice.pick(&[1, 6, 25, 70]);
            let_time_pass(machine, Duration::from_secs(seconds));
        }
        84..88 => {
            let watched = machine.watched();
            if !watched.is_empty() && !machine.has_inputs() {
                let id = machine.dice.pick(&watched);
                machine.give(Input::Seen(id));
            }
        }
        88..91 => {
            let name = machine.dice.pick(&REMOTES);
            if !machine.unreachable.remove(name) {
                machine.unreachable.insert(name);
            } else if machine.dice.one_in(4) {
                machine.forget_link(name);
            }
            machine.read_links();
        }
        91..94 => change_pause(machine),
        94..96 if !machine.has_inputs() => {
            let setup = configs::random(&mut machine.dice, is_built_in, false);
            machine.reload(setup);
            machine.read_files();
        }
        // A suspend, or the clock is set.
        96..98 => {
            machine.ledger.note_clock_step();
            machine.now.wall +=
                SignedDuration::from_secs(machine.dice.pick(&[-3600, -5, 5, 900, 3 * 86_400]))
        }
        // A stall.
        98 => machine.pass(Duration::from_secs(700)),
        // An outage, in which agy works on.
        _ if machine.crash_odds.is_some() => {
            for source in &mut machine.sources {
                let has_started = source.live(&mut machine.dice, machine.now.wall);
                machine.ledger.tally.turns += u64::from(has_started);
            }
            let seconds = machine.dice.pick(&[0, 90, 90, 7200]);
            machine.pass(Duration::from_secs(seconds));
            machine.restart();
        }
        _ => {}
    }
}

fn change_pause(machine: &mut Machine) {
    let since = machine.now.wall;
    let pause = Some(Pause {
        since,
        until: machine
            .dice
            .pick(&[None, Some(since + SignedDuration::from_secs(30))]),
    });
    let choices = [
        Pauses::default(),
        Pauses::default(),
        Pauses {
            all: pause,
            notifications: None,
        },
        Pauses {
            all: None,
            notifications: pause,
        },
    ];
    machine.pauses = machine.dice.pick(&choices);
}

/// Until every thread has answered, with hardly any time passing.
fn settle(machine: &mut Machine) {
    loop {
        machine.read_links();
        machine.step();
        let is_due = time_to_next_wake(machine).is_some_and(|left| left.is_zero());
        if !(machine.finish_a_job() || machine.has_inputs() || is_due) {
            return;
        }
        while machine.finish_a_job() {}
    }
}

fn check_screen(machine: &Machine, is_built_in: bool) {
    let links = machine.core().links();
    machine.ledger.check_nothing_stale(&machine.screen, &links);
    if is_built_in && !machine.pauses.at(machine.now.wall).silence_notifications() {
        let is_connecting = |id: &ConversationId| {
            links
                .iter()
                .any(|link| Some(&link.name) == id.remote.as_ref() && !link.is_up)
        };
        // One that the user was looking at follows later.
        let is_held_back = |id: &ConversationId| {
            let mut runs = machine.journal.runs.values();
            runs.any(|run| {
                let is_its_own = run.event.conversation == *id && run.hook_name == "notifications";
                is_its_own && run.round == Round::AfterFocus
            })
        };
        machine
            .ledger
            .check_every_dialog_is_shown(&machine.screen, |id| {
                is_connecting(id) || is_held_back(id)
            });
    }
}

fn time_to_next_wake(machine: &Machine) -> Option<Duration> {
    let NextWake { awake, wall } = machine.core().next_wake();
    let by_awake = awake.map(|at| at.since(machine.now.awake));
    let by_wall = wall.map(|at| {
        at.duration_since(machine.now.wall)
            .try_into()
            .unwrap_or_default()
    });
    by_awake.into_iter().chain(by_wall).min()
}

/// The daemon wakes whenever it has asked to.
fn let_time_pass(machine: &mut Machine, mut left: Duration) {
    while !left.is_zero() {
        // A box sends a heartbeat this often.
        let nap = time_to_next_wake(machine)
            .unwrap_or(left)
            .min(left)
            .min(Duration::from_secs(10));
        machine.pass(nap);
        left -= nap;
        settle(machine);
    }
}

fn come_to_rest(machine: &mut Machine) {
    machine.crash_odds = None;
    settle(machine);
    machine.unreachable.clear();
    machine.pauses = Pauses::default();
    let setup = configs::random(&mut machine.dice, true, true);
    machine.reload(setup.clone());
    for source in &mut machine.sources {
        source.exit_all(machine.now.wall);
    }
    machine.read_files();
    let_time_pass(machine, Duration::from_secs(40));
    check_screen(machine, false);

    // A link's heartbeat is the one timer that never ends.
    machine.reload(configs::without_remotes(&setup));
    machine.read_files();
    settle(machine);
    for _ in 0..2000 {
        let Some(nap) = time_to_next_wake(machine) else {
            break;
        };
        machine.pass(nap);
        settle(machine);
    }
    assert_eq!(
        machine.core().next_wake(),
        NextWake::default(),
        "a timer is left at rest"
    );
    assert!(
        machine.journal.runs.is_empty(),
        "a run is left in the journal"
    );
    machine.ledger.check_all_is_settled();
}
