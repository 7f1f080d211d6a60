//! A desktop for tests: a real dunst on a private bus and display, and a record of what it is sent.
//!
//! Start it before the daemon, as it adds its addresses to the world's environment.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use futures_lite::StreamExt;
use zbus::connection::Builder;
use zbus::{Message, MessageStream, OwnedVariant, block_on};

use crate::support::*;

/// One call of `Notify`.
#[derive(Clone, Debug)]
pub struct Banner {
    pub summary: String,
    /// With markup escaped.
    pub body: String,
    pub is_urgent: bool,
    pub sound: Option<String>,
    pub desktop_entry: Option<String>,
    pub icon: String,
    /// The id of the one that it changes in place, or 0.
    pub replaces: u32,
    /// In milliseconds: 0 for never, and -1 for the desktop's default.
    pub timeout: i32,
    /// The caller and its serial number, by which the reply is known.
    call: (String, u32),
    /// dunst's id for it, while it is up.
    id: Option<u32>,
}

pub struct Desktop {
    /// Stop it with [`Running::frozen`] for a desktop that hangs.
    pub dunst: Running,
    bus: Running,
    display: Running,
    home: PathBuf,
    banners: Arc<Mutex<Vec<Banner>>>,
}

impl Desktop {
    pub fn start(world: &mut World) -> Self {
        Self::start_with(world, &[])
    }

    /// With these variables for the display.
    pub fn start_with(world: &mut World, variables: &[(&str, String)]) -> Self {
        let arguments = ["-displayfd", "1", "-nolisten", "tcp", "-noreset"];
        let display = world.spawn(
            world
                .program("Xvfb")
                .args(arguments)
                .envs(variables.to_vec()),
        );
        let bus = start_bus(world);
        world.env.extend([
            ("DISPLAY".into(), format!(":{}", first_line(&display))),
            ("DBUS_SESSION_BUS_ADDRESS".into(), first_line(&bus)),
        ]);
        let banners = Arc::default();
        record(&first_line(&bus), Arc::clone(&banners));
        Self {
            dunst: start_dunst(world, &first_line(&bus)),
            bus,
            display,
            home: world.home.clone(),
            banners,
        }
    }

    /// All that it has been sent so far, in order.
    pub fn sent(&self) -> Vec<Banner> {
        self.banners.lock().unwrap().clone()
    }

    /// What is on the screen, the oldest first.
    pub fn up(&self) -> Vec<Banner> {
        let mut banners = self.sent();
        banners.retain(|banner| banner.id.is_some());
        banners
    }

    /// Waits until the screen has one notification for each of these parts of a summary, and no
    /// other. Returns them in the order of the parts.
    #[track_caller]
    pub fn await_up(&self, parts: &[&str]) -> Vec<Banner> {
        until(&format!("the notifications {parts:?}"), || {
            let mut others = self.up();
            let seen = format!("{others:#?}");
            let mut found = Vec::new();
            for part in parts {
                match others.iter().position(|up| up.summary.contains(part)) {
                    Some(index) => found.push(others.remove(index)),
                    None => return Err(seen),
                }
            }
            others.is_empty().then_some(found).ok_or(seen)
        })
    }

    /// The same for one notification.
    #[track_caller]
    pub fn await_only(&self, part: &str) -> Banner {
        self.await_up(&[part]).remove(0)
    }

    /// Clicks the notification at the top.
    pub fn click(&self, world: &World) {
        self.await_drawn(world);
        dunstctl(world, &["action"]);
    }

    /// Closes all notifications, as the user would.
    pub fn dismiss(&self, world: &World) {
        self.await_drawn(world);
        dunstctl(world, &["close-all"]);
        self.await_up(&[]);
    }

    fn await_drawn(&self, world: &World) {
        until_true("dunst to draw", || {
            dunstctl(world, &["count", "displayed"]).trim() == self.up().len().to_string()
        });
    }

    /// Kills dunst, and starts another after `meanwhile`.
    pub fn restart_dunst(&mut self, world: &World, meanwhile: impl FnOnce()) {
        self.dunst.signal(Signal::SIGKILL);
        self.dunst.wait();
        self.clear_screen();
        meanwhile();
        self.dunst = start_dunst(world, &first_line(&self.bus));
    }

    /// Kills the bus and dunst, and starts both again. The bus has the same path and another GUID.
    pub fn restart_bus(&mut self, world: &World) {
        for server in [&mut self.bus, &mut self.dunst] {
            server.signal(Signal::SIGKILL);
            server.wait();
        }
        self.clear_screen();
        fs::remove_file(world.path("bus")).unwrap();
        self.bus = start_bus(world);
        let address = first_line(&self.bus);
        record(&address, Arc::clone(&self.banners));
        self.dunst = start_dunst(world, &address);
    }

    fn clear_screen(&self) {
        for banner in self.banners.lock().unwrap().iter_mut() {
            banner.id = None;
        }
    }

    /// The pid of this world's helper, if one runs.
    pub fn helper(&self) -> Option<u32> {
        let home = format!("HOME={}", self.home.display());
        let has = |file: String, word: &str| read(file).split('\0').any(|it| it == word);
        fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(|pid| has(format!("/proc/{pid}/cmdline"), "desktop-helper"))
            .find(|pid| has(format!("/proc/{pid}/environ"), &home))
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        for server in [&mut self.dunst, &mut self.bus] {
            let _ = server.child.kill();
            let _ = server.child.wait();
        }
        // Xvfb removes its socket only if it is asked to end.
        self.display.signal(Signal::SIGTERM);
        let _ = self.display.child.wait();
        // With something lasting to show, it would wait for the bus to come back.
        if let Some(pid) = self.helper() {
            let pid = nix::unistd::Pid::from_raw(pid.cast_signed());
            let _ = nix::sys::signal::kill(pid, Signal::SIGKILL);
        }
    }
}

fn first_line(server: &Running) -> String {
    until("its address", || {
        lines(&server.out).pop().ok_or_else(|| server.log())
    })
}

/// This bus starts no service on demand.
fn start_bus(world: &World) -> Running {
    let policy = "<policy context='default'><allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/></policy>";
    let socket = world.path("bus");
    let listen = format!("<listen>unix:path={}</listen>", socket.display());
    let config = world.write(
        "bus.conf",
        format!("<busconfig>{listen}{policy}</busconfig>"),
    );
    let arguments = ["--nofork", "--print-address", "--config-file"];
    world.spawn(world.program("dbus-daemon").args(arguments).arg(config))
}

fn start_dunst(world: &World, bus: &str) -> Running {
    let config = world.write(
        "dunstrc",
        "[global]\nmarkup = full\n[urgency_normal]\ntimeout = 0\n",
    );
    let mut dunst = world.program("dunst");
    dunst.env("DBUS_SESSION_BUS_ADDRESS", bus);
    let dunst = world.spawn(dunst.arg("-conf").arg(config));
    until_true("dunst", || {
        let mut count = world.program("dunstctl");
        count.env("DBUS_SESSION_BUS_ADDRESS", bus).arg("count");
        count.output().unwrap().status.success()
    });
    dunst
}

pub fn dunstctl(world: &World, arguments: &[&str]) -> String {
    let output = world.program("dunstctl").args(arguments).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// Follows the bus from a thread, which ends with the bus.
fn record(address: &str, banners: Arc<Mutex<Vec<Banner>>>) {
    let connection = block_on(Builder::address(address).build()).unwrap();
    let mut messages = MessageStream::from(&connection);
    let rules = vec![
        "interface='org.freedesktop.Notifications'",
        "type='method_return'",
    ];
    block_on(connection.call_method(
        Some("org.freedesktop.DBus"),
        "/org/freedesktop/DBus",
        Some("org.freedesktop.DBus.Monitoring"),
        "BecomeMonitor",
        &(rules, 0_u32),
    ))
    .unwrap();
    thread::spawn(move || {
        let _connection = connection;
        while let Some(Ok(message)) = futures_lite::future::block_on(messages.next()) {
            follow(&message, &mut banners.lock().unwrap());
        }
    });
}

fn follow(message: &Message, banners: &mut Vec<Banner>) -> Option<()> {
    let header = message.header();
    let take_down = |banners: &mut Vec<Banner>, id| {
        for banner in banners {
            banner.id.take_if(|own| *own == id);
        }
    };
    match header.member().map(|member| member.as_str()) {
        Some("Notify") => banners.push(banner(message)),
        Some("NotificationClosed") => {
            let (id, _reason): (u32, u32) = message.body().deserialize().ok()?;
            take_down(banners, id);
        }
        Some(_) => {}
        None => {
            let call = (
                header.destination()?.to_string(),
                header.reply_serial()?.get(),
            );
            let index = banners.iter().rposition(|banner| banner.call == call)?;
            let id = message.body().deserialize().ok()?;
            // One that replaces another has that one's id.
            take_down(banners, id);
            banners[index].id = Some(id);
            banners[index].call = Default::default();
        }
    }
    Some(())
}

fn banner(call: &Message) -> Banner {
    type Hints = HashMap<String, OwnedVariant>;
    type Arguments = (String, u32, String, String, String, Vec<String>, Hints, i32);
    let (_, replaces, icon, summary, body, _, mut hints, timeout): Arguments =
        call.body().deserialize().unwrap();
    let urgency = hints.remove("urgency").and_then(|it| u8::try_from(it).ok());
    let mut text = |name| hints.remove(name).map(|hint| hint.try_into().unwrap());
    Banner {
        summary,
        body,
        is_urgent: urgency == Some(2),
        sound: text("sound-name"),
        desktop_entry: text("desktop-entry"),
        icon,
        replaces,
        timeout,
        call: (
            call.header().sender().unwrap().to_string(),
            call.primary_header().serial_num().get(),
        ),
        id: None,
    }
}
