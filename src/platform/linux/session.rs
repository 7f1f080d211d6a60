//! The desktop's variables, such as `DISPLAY`, for a service that started before the desktop did.
//!
//! The desktop gives them to systemd's user manager, which tells nobody. So we ask it before we
//! start anything, on a thread of its own. A lasting connection would wake us at each change of any unit.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender, TryRecvError};
use zbus::OwnedVariant;
use zbus::connection::Builder;

use crate::platform::places;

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

type Variables = Vec<(String, String)>;

#[derive(Default)]
pub struct Session {
    /// The socket of the manager's bus, and whom to wake at its answer. `None` if we are no service.
    manager: Option<(PathBuf, Sender<()>)>,
    variables: Variables,
    fresh_until: Option<Instant>,
    question: Option<(Receiver<Result<Variables>>, Instant)>,
}

impl Session {
    pub fn of_service(wakeup: Sender<()>) -> Self {
        let socket = places::xdg_variable("XDG_RUNTIME_DIR").map(|folder| folder.join("bus"));
        Self {
            manager: socket.map(|socket| (socket, wakeup)),
            ..Self::default()
        }
    }

    pub fn variables(&self) -> &[(String, String)] {
        &self.variables
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let found = self.variables.iter().find(|(known, _)| known == name);
        found
            .map(|(_, value)| value.clone())
            .or_else(|| std::env::var(name).ok())
    }

    /// Whether the variables can be used now. If not, they are being asked for.
    pub fn refresh(&mut self, now: Instant) -> bool {
        let Some((socket, wakeup)) = self.manager.clone() else {
            return true;
        };
        if self.question.is_none() && self.fresh_until.is_none_or(|until| until <= now) {
            let (done, answer) = crossbeam_channel::bounded(1);
            let work = move || {
                let _ = done.send(ask(socket));
                wakeup.try_send(())
            };
            let has_thread = thread::Builder::new()
                .name("session".into())
                .spawn(work)
                .is_ok();
            self.question = has_thread.then_some((answer, now + TIMEOUT));
        }
        self.question.is_none()
    }

    pub fn take_answer(&mut self, now: Instant) {
        let Some((answer, limit)) = &self.question else {
            return;
        };
        let lasts = match answer.try_recv() {
            Err(TryRecvError::Empty) if now < *limit => return,
            Err(_) => AFTER_TIMEOUT,
            Ok(Ok(variables)) => {
                self.variables = variables;
                FRESH
            }
            Ok(Err(why)) => {
                log::debug!("cannot ask systemd for the desktop's variables: {why:#}");
                FRESH
            }
        };
        (self.question, self.fresh_until) = (None, Some(now + lasts));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.question.as_ref().map(|&(_, limit)| limit)
    }
}

fn ask(socket: PathBuf) -> Result<Variables> {
    let builder = Builder::unix_stream(UnixStream::connect(socket)?).method_timeout(TIMEOUT);
    let reply = zbus::block_on(async {
        let property = ("org.freedesktop.systemd1.Manager", "Environment");
        let manager = builder.build().await?;
        manager
            .call_method(
                Some("org.freedesktop.systemd1"),
                "/org/freedesktop/systemd1",
                Some("org.freedesktop.DBus.Properties"),
                "Get",
                &property,
            )
            .await
    })?;
    let all: Vec<String> = reply.body().deserialize::<OwnedVariant>()?.try_into()?;
    let ours = all
        .iter()
        .filter(|entry| PREFIXES.iter().any(|prefix| entry.starts_with(prefix)));
    Ok(ours
        .filter_map(|entry| entry.split_once('='))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect())
}
