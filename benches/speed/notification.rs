//! From just before agy's commit until a notification service on a private bus has the `Notify` call.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread::{self, sleep};
use std::time::Duration;

use agy_hookd::standin::{Ending, Script};
use anyhow::{Context, Result};
use crossbeam_channel::Receiver;
use futures_lite::StreamExt;
use nix::time::{ClockId, clock_gettime};
use zbus::connection::Builder;
use zbus::{MessageStream, block_on};

use crate::percentile;
use crate::reactors::Reactor;
use crate::rig::{Group, Home};

const BUILT_IN: &str = include_str!("../../config.example.toml");
/// Longer than the sender of notifications stays with nothing up, as a real turn is.
const TURN: Duration = Duration::from_millis(400);

pub fn measure() -> Result<()> {
    println!("\n| Commit to a notification | p50 ms | p95 ms |\n| --- | --- | --- |");
    let mut home = Home::new(10_000)?;
    let programs = ["dbus-daemon", "notify-send"]
        .into_iter()
        .find(|program| home.command(program).arg("--version").output().is_err());
    if let Some(program) = programs.or(Reactor::Inotifywait.lacks()) {
        println!("| skipped: no {program} | | |");
        return Ok(());
    }
    let address = format!("unix:path={}", home.path("bus").display());
    let mut bus = Group::spawn(
        home.command("dbus-daemon")
            .args(["--session", "--print-address", "--address", &address])
            .stdout(Stdio::piped())
            .stderr(Stdio::null()),
    )?;
    BufReader::new(bus.child.stdout.take().context("no output")?).read_line(&mut String::new())?;
    let calls = serve(&address)?;
    home.bus = Some(address);

    let (mut agy, mut c) = (home.agy()?, Script::new("c"));
    agy.play(c.open().into_iter().chain(c.turn(Ending::Reply)))?;
    let mut samples = [Vec::new(), Vec::new()];
    for round in 0..10 {
        let _reactor = match round % 2 {
            0 => home.daemon(BUILT_IN)?.0,
            _ => Reactor::Inotifywait.start_peer(&home, "notify-send done")?,
        };
        for _ in 0..12 {
            let mut writes = [
                c.prompt(),
                vec![c.say("It is **done**.")],
                c.end(Ending::Reply),
            ]
            .concat();
            let end = writes.pop();
            agy.play(writes)?;
            sleep(TURN);
            calls.try_iter().for_each(drop);
            let commit = agy.play(end)?;
            // The peer can miss a commit, as it may read before that shows.
            samples[round % 2].extend(
                calls
                    .recv_timeout(Duration::from_secs(1))
                    .map(|time| time - commit),
            );
            sleep(TURN / 8);
        }
    }
    for (name, mut times) in [
        "agy-hookd, with the built-in config",
        "inotifywait + sqlite3 + notify-send",
    ]
    .into_iter()
    .zip(samples)
    {
        println!(
            "| {name}: {} of 60 | {:.2} | {:.2} |",
            times.len(),
            percentile(&mut times, 50),
            percentile(&mut times, 95)
        );
    }
    Ok(())
}

/// Answers as a notification service does, and passes on the time of each `Notify`.
fn serve(address: &str) -> Result<Receiver<Duration>> {
    let connection = block_on(Builder::address(address).build())?;
    let (mut messages, (times, calls)) = (
        MessageStream::from(&connection),
        crossbeam_channel::unbounded(),
    );
    block_on(connection.request_name("org.freedesktop.Notifications"))?;
    thread::spawn(move || -> Result<()> {
        while let Some(message) = block_on(messages.next()) {
            let (message, now) = (message?, clock_gettime(ClockId::CLOCK_MONOTONIC)?);
            let header = message.header();
            match header.member().map(|member| member.as_str()) {
                Some("Notify") => {
                    times.send(now.into())?;
                    block_on(connection.reply(&header, &1_u32))?
                }
                Some("GetCapabilities") => {
                    block_on(connection.reply(&header, &vec!["body", "actions"]))?
                }
                Some("GetServerInformation") => {
                    block_on(connection.reply(&header, &("bench", "", "1", "1.2")))?
                }
                Some("CloseNotification") => block_on(connection.reply(&header, &()))?,
                _ => {}
            }
        }
        Ok(())
    });
    Ok(calls)
}
