//! From just before agy's commit until the notification server has the `Notify` call. agy runs in
//! tmux, so that takes in the question whether the user is looking at it.

use std::thread::sleep;
use std::time::Duration;

use agy_hookd::agy::fake::{Ending, Script};
use anyhow::{Result, ensure};

use crate::binary::Binary;
use crate::pane::agy_in_a_pane;
use crate::percentile;
use crate::reactors::Reactor;
use crate::rig::Home;
use crate::session::Session;

/// Longer than the desktop's helper stays with nothing up, as a real turn is.
const TURN: Duration = Duration::from_millis(400);
const ROUNDS: usize = 4;
const TURNS_IN_A_ROUND: usize = 10;

pub fn measure() -> Result<()> {
    println!(
        "\n| Commit to a notification | p50 ms | p95 ms | missed |\n| --- | --- | --- | --- |"
    );
    let mut home = Home::new(10_000)?;
    let session = Session::start(&mut home)?;
    let mut reactors = Vec::from_iter(Binary::all().iter().map(Reactor::Service));
    let has_notify_send = home
        .command("notify-send")
        .arg("--version")
        .output()
        .is_ok();
    match Reactor::Inotifywait.lacks() {
        None if has_notify_send => reactors.push(Reactor::Inotifywait),
        program => println!(
            "| the peer is skipped: no {} | | | |",
            program.unwrap_or("notify-send")
        ),
    }

    let mut agy = agy_in_a_pane(&home)?;
    let mut c = Script::new("c");
    agy.play(c.open())?;
    home.fill_log(&mut agy, &mut c)?;
    let mut samples = vec![Vec::new(); reactors.len()];
    for _ in 0..ROUNDS {
        for (reactor, samples) in reactors.iter().zip(&mut samples) {
            let _running = match reactor {
                Reactor::Service(binary) => binary.service(&home, "")?.0,
                peer => peer.start_peer(&home, "notify-send done")?,
            };
            for _ in 0..TURNS_IN_A_ROUND {
                let mut writes = c.prompt();
                writes.push(c.say("It is **done**."));
                writes.extend(c.end(Ending::Reply));
                let end = writes.pop();
                agy.play(writes)?;
                sleep(TURN);
                session.notifications.try_iter().for_each(drop);
                let commit = agy.play(end)?;
                // The peer can miss a commit, as it may read before that shows.
                let call = session.notifications.recv_timeout(Duration::from_secs(1));
                samples.extend(call.ok().and_then(|call| call.checked_sub(commit)));
                sleep(TURN / 8);
            }
        }
    }
    for (reactor, mut times) in reactors.iter().zip(samples) {
        let name = match reactor {
            Reactor::Service(_) => reactor.name(),
            peer => peer.name() + " + notify-send",
        };
        ensure!(!times.is_empty(), "{name} showed no notification");
        let turns = ROUNDS * TURNS_IN_A_ROUND;
        println!(
            "| {name} | {:.2} | {:.2} | {} of {turns} |",
            percentile(&mut times, 50),
            percentile(&mut times, 95),
            turns - times.len()
        );
    }
    Ok(())
}
