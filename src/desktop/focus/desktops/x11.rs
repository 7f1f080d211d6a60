//! X11, with any window manager that follows EWMH.

use std::{fs, thread};

use anyhow::{Context, Result};
use jiff::Timestamp;
use x11rb::connection::Connection as _;
use x11rb::protocol::Event;
use x11rb::protocol::screensaver::{self, ConnectionExt as _};
use x11rb::protocol::sync::{self, ConnectionExt as _};
use x11rb::protocol::xproto::{
    AtomEnum, ClientMessageEvent, ConnectionExt as _, EventMask, GetPropertyReply, MapState,
    WindowClass,
};
use x11rb::reexports::x11rb_protocol::{parse_display::parse_display, xauth::get_auth};
use x11rb::rust_connection::{DefaultStream, RustConnection};

use super::{ACTIVITY_PAUSE, Desktop, State, Wake, Window, time_of_input};
use crate::desktop::time_limit::TimeLimit;

/// The source of a request that the user made, which a window manager does not second-guess.
const FROM_A_PAGER: u32 = 2;
const ALL_DESKTOPS: u32 = u32::MAX;
/// A lock is among this many windows from the top, under its own dialog or a notification.
const TOP_WINDOWS: usize = 8;

x11rb::atom_manager! {
    Atoms: AtomsCookie {
        _NET_ACTIVE_WINDOW,
        _NET_CLIENT_LIST,
        _NET_CURRENT_DESKTOP,
        _NET_WM_DESKTOP,
        _NET_WM_NAME,
        _NET_WM_PID,
    }
}

pub struct X11 {
    display: String,
    /// The terminal's `$XAUTHORITY`. Ours may be from before this login.
    authority: Option<String>,
}

/// A display's root window, with our connection to it.
struct Root {
    connection: RustConnection,
    id: u32,
    size: (u16, u16),
    atoms: Atoms,
    limit: Option<TimeLimit>,
}

impl X11 {
    pub fn at(display: &str, authority: Option<String>) -> Self {
        Self {
            display: display.to_owned(),
            authority,
        }
    }
}

impl Desktop for X11 {
    fn name(&self) -> &'static str {
        "X11"
    }

    fn address(&self) -> &str {
        &self.display
    }

    fn state(&self, _: &[i32]) -> Result<State> {
        let root = Root::open(self)?;
        let asked = Timestamp::now();
        let saver = root.saver().ok();
        let is_blank = saver.is_some_and(|saver| saver.state == u8::from(screensaver::State::ON));
        Ok(State {
            windows: root.windows()?,
            has_all_windows: true,
            last_input: saver
                .and_then(|saver| time_of_input(asked, saver.ms_since_user_input.into())),
            is_covered: is_blank || root.has_lock_window()?,
        })
    }

    fn raise(&self, window: &Window) -> Result<()> {
        let root = Root::open(self)?;
        let id = window.id.parse()?;
        // Some window managers do not leave their virtual desktop by themselves.
        if let [desktop] = root.numbers(id, root.atoms._NET_WM_DESKTOP)?[..]
            && desktop != ALL_DESKTOPS
        {
            root.request(root.id, root.atoms._NET_CURRENT_DESKTOP, desktop)?;
        }
        root.request(id, root.atoms._NET_ACTIVE_WINDOW, FROM_A_PAGER)
    }

    fn activation_time(&self) -> Option<u32> {
        let root = Root::open(self).ok()?;
        let clock = root.counter("SERVERTIME").ok()?;
        let reply = root.connection.sync_query_counter(clock).ok()?.reply();
        Some(reply.ok()?.counter_value.lo)
    }

    /// The user cannot change windows without input, so an alarm on the idle time tells all.
    fn listen(&self, wake: &Wake) -> Result<()> {
        let mut root = Root::open(self)?;
        let idle_time = root.counter("IDLETIME")?;
        root.limit = None;
        let recently = sync::Int64 {
            hi: 0,
            lo: ACTIVITY_PAUSE.as_millis().try_into()?,
        };
        let settings = sync::CreateAlarmAux::new()
            .counter(idle_time)
            .value_type(sync::VALUETYPE::ABSOLUTE)
            .test_type(sync::TESTTYPE::NEGATIVE_COMPARISON)
            .value(recently)
            .delta(sync::Int64::default())
            .events(1);
        let connection = &root.connection;
        let alarm = connection.generate_id()?;
        loop {
            connection.sync_create_alarm(alarm, &settings)?.check()?;
            loop {
                if let Event::SyncAlarmNotify(event) = connection.wait_for_event()?
                    && event.state != sync::ALARMSTATE::DESTROYED
                {
                    break;
                }
            }
            connection.sync_destroy_alarm(alarm)?.check()?;
            if !wake() {
                return Ok(());
            }
            thread::sleep(ACTIVITY_PAUSE);
        }
    }
}

/// The method and the secret for a display of this host. `get_auth` reads no file but our own.
fn authority_in(file: &[u8], host: &[u8], display: u16) -> Option<(Vec<u8>, Vec<u8>)> {
    const ANY_HOST: [u8; 2] = [0xff; 2];
    let mut rest = file;
    loop {
        let family = rest.split_off(..2)?;
        let mut field = || {
            let length = u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?);
            rest.split_off(..usize::from(length))
        };
        let (address, number, method, secret) = (field()?, field()?, field()?, field()?);
        let is_for_display = number.is_empty() || number == display.to_string().as_bytes();
        if is_for_display && (family == ANY_HOST || address == host) {
            return Some((method.to_vec(), secret.to_vec()));
        }
    }
}

impl Root {
    /// As `x11rb::connect`, but with a time limit and never over the network.
    fn open(x11: &X11) -> Result<Self> {
        let parsed = parse_display(Some(&x11.display))?;
        let address = parsed.connect_instruction().next().context("no display")?;
        let (stream, (family, peer)) = DefaultStream::connect(&address)?;
        let limit = TimeLimit::on(&stream)?;
        let authority = match x11.authority.as_ref().and_then(|file| fs::read(file).ok()) {
            Some(file) => authority_in(&file, &peer, parsed.display),
            None => get_auth(family, &peer, parsed.display).ok().flatten(),
        };
        let (method, secret) = authority.unwrap_or_default();
        let number = parsed.screen.into();
        let connection =
            RustConnection::connect_to_stream_with_auth_info(stream, number, method, secret)?;
        let screen = connection.setup().roots.get(number).context("no screen")?;
        let id = screen.root;
        let size = (screen.width_in_pixels, screen.height_in_pixels);
        let atoms = Atoms::new(&connection)?.reply()?;
        Ok(Self {
            connection,
            id,
            size,
            atoms,
            limit: Some(limit),
        })
    }

    fn windows(&self) -> Result<Vec<Window>> {
        let active = self.numbers(self.id, self.atoms._NET_ACTIVE_WINDOW)?;
        // A window may close while we ask.
        let window = |id: u32| {
            let pid = self.numbers(id, self.atoms._NET_WM_PID).ok()?;
            let title = self.property(id, self.atoms._NET_WM_NAME).ok()?.value;
            Some(Window {
                id: id.to_string(),
                pid: pid.first()?.cast_signed(),
                title: String::from_utf8_lossy(&title).into_owned(),
                is_active: active.first() == Some(&id),
            })
        };
        let ids = self.numbers(self.id, self.atoms._NET_CLIENT_LIST)?;
        Ok(ids.into_iter().filter_map(window).collect())
    }

    fn saver(&self) -> Result<screensaver::QueryInfoReply> {
        Ok(self.connection.screensaver_query_info(self.id)?.reply()?)
    }

    /// Locks such as i3lock and slock announce nothing. They put a window that bypasses the window
    /// manager over the whole screen, and leave the active window as it was.
    fn has_lock_window(&self) -> Result<bool> {
        let bottom_to_top = self.connection.query_tree(self.id)?.reply()?.children;
        let mut shown = 0;
        for &id in bottom_to_top.iter().rev() {
            let Ok(window) = self.connection.get_window_attributes(id)?.reply() else {
                continue;
            };
            if window.map_state != MapState::VIEWABLE || window.class == WindowClass::INPUT_ONLY {
                continue;
            }
            shown += 1;
            if !window.override_redirect || shown > TOP_WINDOWS {
                return Ok(false);
            }
            if let Ok(place) = self.connection.get_geometry(id)?.reply()
                && (place.x <= 0 && place.y <= 0)
                && (place.width >= self.size.0 && place.height >= self.size.1)
                && !self.is_frame(id)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Some window managers make their own frames bypass them, and one may fill the screen.
    fn is_frame(&self, id: u32) -> Result<bool> {
        let managed = self.numbers(self.id, self.atoms._NET_CLIENT_LIST)?;
        let children = self.connection.query_tree(id)?.reply()?.children;
        Ok(children.iter().any(|child| managed.contains(child)))
    }

    fn counter(&self, name: &str) -> Result<u32> {
        self.connection.sync_initialize(3, 1)?.reply()?;
        let all = self.connection.sync_list_system_counters()?.reply()?;
        let found = all.counters.iter().find(|one| one.name == name.as_bytes());
        Ok(found.with_context(|| format!("X11 has no {name}"))?.counter)
    }

    fn request(&self, about: u32, what: u32, value: u32) -> Result<()> {
        let request = ClientMessageEvent::new(32, about, what, [value, 0, 0, 0, 0]);
        let mask = EventMask::SUBSTRUCTURE_REDIRECT | EventMask::SUBSTRUCTURE_NOTIFY;
        let sent = self.connection.send_event(false, self.id, mask, request)?;
        Ok(sent.check()?)
    }

    fn property(&self, window: u32, name: u32) -> Result<GetPropertyReply> {
        let asked = self
            .connection
            .get_property(false, window, name, AtomEnum::ANY, 0, 4096)?;
        Ok(asked.reply()?)
    }

    fn numbers(&self, window: u32, name: u32) -> Result<Vec<u32>> {
        let reply = self.property(window, name)?;
        Ok(reply.value32().into_iter().flatten().collect())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_secret_is_that_of_this_host_and_display() {
        let entry = |family: &[u8], host: &str, display: &str, secret: &str| {
            let fields = [host, display, "MIT-MAGIC-COOKIE-1", secret];
            let fields = fields.map(|text| [&[0, text.len() as u8], text.as_bytes()].concat());
            [family, &fields.concat()].concat()
        };
        let file = [
            entry(&[1, 0], "other", "0", "a"),
            entry(&[1, 0], "here", "0", "b"),
            entry(&[255, 255], "", "1", "c"),
        ]
        .concat();
        let secret = |file, display| Some(super::authority_in(file, b"here", display)?.1);
        assert_eq!(secret(&file, 0), Some(b"b".to_vec()));
        assert_eq!(secret(&file, 1), Some(b"c".to_vec()));
        assert_eq!(secret(&file, 2), None);
        assert_eq!(secret(&file[..file.len() - 1], 1), None);
    }
}
