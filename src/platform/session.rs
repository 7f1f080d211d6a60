//! The desktop's variables, such as `DISPLAY`, for a service that started before the desktop did.
//!
//! The desktop gives them to systemd's user manager, which tells nobody. So we ask it before we
//! start anything. The connection subscribes to nothing, so it never wakes us.

use std::collections::BTreeSet;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use zbus::connection::Builder;
use zbus::{Connection, OwnedVariant};

use super::places;

/// The remedy for a link that works in a shell and not under the service.
pub const SHARE_SSH_AGENT: &str = "Run `systemctl --user import-environment SSH_AUTH_SOCK`";
/// An answer serves for one burst of runs.
const FRESH: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(2);
/// After a manager has not answered, nothing waits for it for this long.
const AFTER_TIMEOUT: Duration = Duration::from_secs(30);
/// Variables that start so are the session's. The rest, such as `PATH`, stay as the unit has them.
const PREFIXES: [&str; 21] = [
    "BROWSER=",
    "DBUS_SESSION_BUS_ADDRESS=",
    "DESKTOP_",
    "DISPLAY=",
    "GDK_",
    "GNOME_",
    "GTK_",
    "HYPRLAND_",
    "I3SOCK=",
    "KDE_",
    "NIRI_",
    "QT_",
    "SSH_AUTH_SOCK=",
    "SWAYSOCK=",
    "WAYLAND_DISPLAY=",
    "XAUTHORITY=",
    "XCURSOR_",
    "XDG_CURRENT_DESKTOP=",
    "XDG_DATA_DIRS=",
    "XDG_MENU_PREFIX=",
    "XDG_SESSION_",
];

/// Changes to our own environment. An empty value says that the variable is no longer set.
type Variables = Vec<(String, String)>;

/// Gives a command the session's variables, in place of those that we were started with.
pub fn apply(command: &mut Command, variables: Variables) {
    for (name, value) in variables {
        if value.is_empty() {
            command.env_remove(name);
        } else {
            command.env(name, value);
        }
    }
}

/// The default is for a daemon that is no service, and has the session's variables already.
#[derive(Clone, Default)]
pub struct Session(Option<Arc<Mutex<Manager>>>);

struct Manager {
    /// To the thread that has the connection. Each question says where its answer goes.
    questions: Sender<Sender<Result<Variables>>>,
    variables: Variables,
    fresh_until: Instant,
    /// The answer to a question that is on its way, and when that was asked.
    pending: Option<(Receiver<Result<Variables>>, Instant)>,
}

impl Session {
    pub fn of_service() -> io::Result<Self> {
        let Some(runtime_dir) = places::xdg_variable("XDG_RUNTIME_DIR") else {
            return Ok(Self::default());
        };
        let (questions, asked) = crossbeam_channel::bounded(16);
        let answer = move || answer_all(runtime_dir.join("bus"), &asked);
        thread::Builder::new()
            .name("session".into())
            .spawn(answer)?;
        Ok(Self(Some(Arc::new(Mutex::new(Manager {
            questions,
            variables: Vec::new(),
            fresh_until: Instant::now(),
            pending: None,
        })))))
    }

    /// Asks now, so that the answer is there when a hook needs it. It never blocks.
    pub fn ask_ahead(&self) {
        if let Some(Ok(mut manager)) = self.0.as_ref().map(|manager| manager.try_lock()) {
            manager.ask();
        }
    }

    /// For [`apply`]. It can block for [`TIMEOUT`].
    pub fn variables(&self) -> Variables {
        let Some(manager) = &self.0 else {
            return Vec::new();
        };
        let mut manager = manager.lock().unwrap_or_else(PoisonError::into_inner);
        manager.ask();
        manager.await_answer();
        manager.variables.clone()
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let mut variables = self.variables().into_iter();
        match variables.find(|(known, _)| known == name) {
            Some((_, value)) => Some(value).filter(|value| !value.is_empty()),
            None => env::var(name).ok(),
        }
    }
}

impl Manager {
    fn ask(&mut self) {
        let now = Instant::now();
        let is_asked = self
            .pending
            .as_ref()
            .is_some_and(|&(_, asked)| now < asked + FRESH);
        if is_asked || now < self.fresh_until {
            return;
        }
        let (reply, answer) = crossbeam_channel::bounded(1);
        // If too many are unanswered, this one is dropped and ends at once.
        drop(self.questions.try_send(reply));
        self.pending = Some((answer, now));
    }

    fn await_answer(&mut self) {
        let Some((answer, _)) = self.pending.take() else {
            return;
        };
        let lasts = match answer.recv_timeout(TIMEOUT) {
            Ok(Ok(variables)) => {
                self.variables = variables;
                FRESH
            }
            Ok(Err(why)) => {
                log::debug!("cannot ask systemd for the desktop's variables: {why:#}");
                FRESH
            }
            Err(_) => AFTER_TIMEOUT,
        };
        self.fresh_until = Instant::now() + lasts;
    }
}

/// Our connection to the manager.
struct Bus {
    socket: PathBuf,
    connection: Option<Connection>,
    /// The variables that we got from the manager at our start. One that the unit sets is not the
    /// manager's to unset.
    inherited: BTreeSet<String>,
}

fn answer_all(socket: PathBuf, questions: &Receiver<Sender<Result<Variables>>>) {
    let mut bus = Bus {
        socket,
        connection: None,
        inherited: BTreeSet::new(),
    };
    // A variable may be unset before the first question comes.
    let _ = bus.variables();
    for reply in questions {
        let _ = reply.send(bus.variables());
    }
}

impl Bus {
    fn variables(&mut self) -> Result<Variables> {
        // The bus may have restarted since the last question.
        let mut variables = match self.connection.as_ref().and_then(|bus| ask(bus).ok()) {
            Some(variables) => variables,
            None => ask(self.connection.insert(connect(&self.socket)?))?,
        };
        for (name, value) in &variables {
            if env::var(name).is_ok_and(|ours| ours == *value) {
                self.inherited.insert(name.clone());
            }
        }
        for name in &self.inherited {
            if !variables.iter().any(|(listed, _)| listed == name) {
                variables.push((name.clone(), String::new()));
            }
        }
        Ok(variables)
    }
}

fn connect(socket: &Path) -> Result<Connection> {
    let builder = Builder::unix_stream(UnixStream::connect(socket)?);
    Ok(zbus::block_on(builder.build())?)
}

fn ask(bus: &Connection) -> Result<Variables> {
    let reply = zbus::block_on(bus.call_method(
        Some("org.freedesktop.systemd1"),
        "/org/freedesktop/systemd1",
        Some("org.freedesktop.DBus.Properties"),
        "Get",
        &("org.freedesktop.systemd1.Manager", "Environment"),
    ))?;
    let all: Vec<String> = reply.body().deserialize::<OwnedVariant>()?.try_into()?;
    let ours = all
        .iter()
        .filter(|entry| PREFIXES.iter().any(|prefix| entry.starts_with(prefix)));
    let pairs = ours.filter_map(|entry| entry.split_once('='));
    Ok(pairs
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect())
}
