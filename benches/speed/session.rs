//! A user's session as the service meets it: a real bus of its own, on which mocks answer for
//! the user manager and for the notification server.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender};
use futures_lite::StreamExt;
use nix::time::{ClockId, clock_gettime};
use zbus::connection::Builder;
use zbus::{Connection, Message, MessageStream, Variant, block_on};

use crate::rig::{Group, Home};

/// It names no folder of services, so a call to a missing name starts no program of this machine's.
const BUS_CONFIG: &str = r#"<busconfig>
  <type>session</type>
  <listen>ADDRESS</listen>
  <policy context="default">
    <allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>"#;

pub struct Session {
    _bus: Group,
    /// `CLOCK_MONOTONIC` at each `Notify` call.
    pub notifications: Receiver<Duration>,
    /// One message for each time that the user manager was asked for its environment.
    pub questions: Receiver<()>,
}

impl Session {
    /// From now on every command of this home has the bus, at `$XDG_RUNTIME_DIR/bus`.
    pub fn start(home: &mut Home) -> Result<Self> {
        let address = format!("unix:path={}", home.path("bus").display());
        fs::write(
            home.path("bus.conf"),
            BUS_CONFIG.replace("ADDRESS", &address),
        )?;
        let mut command = home.command("dbus-daemon");
        command.args(["--config-file=bus.conf", "--print-address"]);
        command.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut bus = Group::spawn(&mut command).context("the benchmark needs dbus-daemon")?;
        let output = bus.child.stdout.take().context("no output")?;
        BufReader::new(output).read_line(&mut String::new())?;

        let (notified, notifications) = crossbeam_channel::unbounded();
        let mut last_id = 0;
        serve(
            &address,
            "org.freedesktop.Notifications",
            move |bus, call| be_the_server(bus, call, &notified, &mut last_id),
        )?;
        let (asked, questions) = crossbeam_channel::unbounded();
        serve(&address, "org.freedesktop.systemd1", move |bus, call| {
            be_the_manager(bus, call, &asked)
        })?;
        home.bus = Some(address);
        Ok(Self {
            _bus: bus,
            notifications,
            questions,
        })
    }
}

/// Answers for one name, on a thread that ends with the bus.
fn serve(
    address: &str,
    name: &'static str,
    mut answer: impl FnMut(&Connection, &Message) -> Result<()> + Send + 'static,
) -> Result<()> {
    let connection = block_on(Builder::address(address).build())?;
    let mut messages = MessageStream::from(&connection);
    block_on(connection.request_name(name))?;
    thread::spawn(move || {
        while let Some(Ok(message)) = block_on(messages.next()) {
            // The caller may have been killed meanwhile.
            let _ = answer(&connection, &message);
        }
    });
    Ok(())
}

fn be_the_server(
    bus: &Connection,
    call: &Message,
    notified: &Sender<Duration>,
    last_id: &mut u32,
) -> Result<()> {
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC)?;
    let header = call.header();
    match header.member().map(|member| member.as_str()) {
        Some("Notify") => {
            notified.send(now.into())?;
            *last_id += 1;
            block_on(bus.reply(&header, last_id))?
        }
        Some("GetCapabilities") => block_on(bus.reply(&header, &vec!["body", "actions"]))?,
        Some("GetServerInformation") => block_on(bus.reply(&header, &("bench", "", "1", "1.2")))?,
        Some("CloseNotification") => block_on(bus.reply(&header, &()))?,
        _ => {}
    }
    Ok(())
}

fn be_the_manager(bus: &Connection, call: &Message, asked: &Sender<()>) -> Result<()> {
    let header = call.header();
    if header.member().is_some_and(|member| member == "Get") {
        asked.send(())?;
        // A desktop's manager has about this many.
        let mut environment = Vec::from_iter((0..40).map(|nth| format!("VARIABLE_{nth}=a value")));
        environment.push("XDG_SESSION_TYPE=wayland".to_owned());
        block_on(bus.reply(&header, &Variant::from(environment)))?;
    }
    Ok(())
}
