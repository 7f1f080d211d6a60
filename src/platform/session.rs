//! The desktop's variables, such as `DISPLAY`, for a service that started before the desktop did.
//!
//! The desktop gives them to systemd's user manager, which tells nobody. So we ask it before we
//! start anything. The connection subscribes to nothing, so it never wakes us.

use std::collections::BTreeSet;
use std::env;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::{Condvar, Mutex};
use zbus::connection::Builder;
use zbus::{Connection, OwnedVariant};

use super::paths;
use super::threads::Worker;

/// An answer serves for one burst of runs.
const FRESH: Duration = Duration::from_millis(50);
/// Nothing waits for a question that is older than this.
const TIMEOUT: Duration = Duration::from_secs(2);
/// After this long a question is given up, so that the next can be asked.
const GIVE_UP: Duration = Duration::from_secs(30);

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

/// The default is for a daemon that is no service, and has the session's variables already.
#[derive(Clone, Default)]
pub struct Session(Option<Arc<(Mutex<Manager>, Condvar)>>);

struct Manager {
    /// `None` while another thread asks on it.
    bus: Option<Bus>,
    asked: Instant,
    variables: Variables,
    fresh_until: Instant,
}

impl Session {
    pub fn of_service() -> Self {
        let Some(runtime_dir) = paths::xdg_variable("XDG_RUNTIME_DIR") else {
            return Self::default();
        };
        let manager = Manager {
            bus: Some(Bus {
                socket: runtime_dir.join("bus"),
                connection: None,
                inherited: BTreeSet::new(),
            }),
            asked: Instant::now(),
            variables: Vec::new(),
            fresh_until: Instant::now(),
        };
        let session = Self(Some(Arc::new((Mutex::new(manager), Condvar::new()))));
        // A variable may be unset before the first hook runs.
        session.ask_ahead();
        session
    }

    /// Asks now, so that the answer is there when a hook needs it. It never blocks.
    pub fn ask_ahead(&self) {
        let Some(shared) = &self.0 else { return };
        let mut manager = shared.0.lock();
        if manager.bus.is_some()
            && Instant::now() >= manager.fresh_until
            && let Ok(worker) = Worker::take()
            && let Some(bus) = manager.bus.take()
        {
            manager.asked = Instant::now();
            let shared = Arc::clone(shared);
            worker.run(move || refresh(bus, &shared));
        }
    }

    /// It can block for [`TIMEOUT`].
    pub fn variables(&self) -> Variables {
        let Some((manager, answered)) = self.0.as_deref() else {
            return Vec::new();
        };
        self.ask_ahead();
        let mut manager = manager.lock();
        let limit = manager.asked + TIMEOUT;
        answered.wait_while_until(&mut manager, |it| it.bus.is_none(), limit);
        manager.variables.clone()
    }

    /// Gives a command the session's variables, in place of those that we were started with.
    pub fn apply(&self, command: &mut Command) {
        for (name, value) in self.variables() {
            if value.is_empty() {
                command.env_remove(name);
            } else {
                command.env(name, value);
            }
        }
    }
}

fn refresh(mut bus: Bus, (manager, answered): &(Mutex<Manager>, Condvar)) {
    let answer = bus.variables();
    let mut manager = manager.lock();
    match answer {
        Ok(variables) => manager.variables = variables,
        Err(why) => log::debug!("cannot ask systemd for the desktop's variables: {why:#}"),
    }
    manager.bus = Some(bus);
    manager.fresh_until = Instant::now() + FRESH;
    answered.notify_all();
}

/// Our connection to the manager.
struct Bus {
    socket: PathBuf,
    connection: Option<Connection>,
    /// The variables for which the manager has had our own value. Any other is the unit's, and not
    /// the manager's to unset.
    inherited: BTreeSet<String>,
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
    Ok(zbus::block_on(builder.method_timeout(GIVE_UP).build())?)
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
