//! The windows on the user's screen, where the window system lets us see them: on X11 and sway.

use std::env;
use std::ffi::OsString;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use x11rb::connection::Connection as _;
use x11rb::protocol::xproto::{AtomEnum, ClientMessageEvent, ConnectionExt as _, EventMask};
use x11rb::rust_connection::RustConnection;

use crate::platform::procfs;

/// The source of a request that the user made, which a window manager does not second-guess.
const FROM_A_PAGER: u32 = 2;
const ALL_DESKTOPS: u32 = u32::MAX;

pub enum WindowSystem {
    Sway(swayipc::Connection),
    X11 {
        connection: Box<RustConnection>,
        root: u32,
    },
}

pub struct Window {
    pub id: i64,
    pub pid: i32,
    pub focused: bool,
}

impl WindowSystem {
    /// The one that a process was started under, or else ours.
    pub fn of(pid: i32) -> Result<Self> {
        const NAMES: [&str; 2] = ["SWAYSOCK", "DISPLAY"];
        Self::at(procfs::variables(pid, NAMES)).or_else(|_| Self::at(NAMES.map(env::var_os)))
    }

    fn at([sway, display]: [Option<OsString>; 2]) -> Result<Self> {
        if let Some(stream) = sway.and_then(|socket| UnixStream::connect(socket).ok()) {
            return Ok(Self::Sway(stream.into()));
        }
        // The pids on another machine's display, as with `ssh -X`, are not this one's.
        let display = display
            .and_then(|display| display.into_string().ok())
            .filter(|display| display.starts_with(':'));
        let (connection, screen) =
            x11rb::connect(Some(&display.context("no X11 display and no sway")?))?;
        let root = connection
            .setup()
            .roots
            .get(screen)
            .context("no screen")?
            .root;
        Ok(Self::X11 {
            connection: Box::new(connection),
            root,
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Sway(_) => "sway",
            Self::X11 { .. } => "X11",
        }
    }

    pub fn windows(&mut self) -> Result<Vec<Window>> {
        match self {
            Self::Sway(sway) => {
                let (mut nodes, mut windows) = (vec![sway.get_tree()?], Vec::new());
                while let Some(node) = nodes.pop() {
                    windows.extend(node.pid.map(|pid| Window {
                        id: node.id,
                        pid,
                        focused: node.focused,
                    }));
                    nodes.extend(node.nodes.into_iter().chain(node.floating_nodes));
                }
                Ok(windows)
            }
            Self::X11 { connection, root } => {
                let (active, pid) = (
                    numbers(connection, *root, atom(connection, "_NET_ACTIVE_WINDOW")?)?,
                    atom(connection, "_NET_WM_PID")?,
                );
                let window = |id: u32| {
                    let pid = numbers(connection, id, pid).ok()?.first()?.cast_signed();
                    Some(Window {
                        id: id.into(),
                        pid,
                        focused: active.first() == Some(&id),
                    })
                };
                Ok(
                    numbers(connection, *root, atom(connection, "_NET_CLIENT_LIST")?)?
                        .into_iter()
                        .filter_map(window)
                        .collect(),
                )
            }
        }
    }

    pub fn raise(&mut self, window: &Window) -> Result<()> {
        match self {
            Self::Sway(sway) => sway
                .run_command(format!("[con_id={}] focus", window.id))?
                .into_iter()
                .try_for_each(|outcome| outcome)?,
            Self::X11 { connection, root } => {
                let id = window.id.try_into()?;
                let ask = |about: u32, name: &str, value: u32| -> Result<()> {
                    let request = ClientMessageEvent::new(
                        32,
                        about,
                        atom(connection, name)?,
                        [value, 0, 0, 0, 0],
                    );
                    let mask = EventMask::SUBSTRUCTURE_REDIRECT | EventMask::SUBSTRUCTURE_NOTIFY;
                    Ok(connection
                        .send_event(false, *root, mask, request)?
                        .check()?)
                };
                // Some window managers do not leave their virtual desktop by themselves.
                if let [desktop] =
                    numbers(connection, id, atom(connection, "_NET_WM_DESKTOP")?)?[..]
                    && desktop != ALL_DESKTOPS
                {
                    ask(*root, "_NET_CURRENT_DESKTOP", desktop)?;
                }
                ask(id, "_NET_ACTIVE_WINDOW", FROM_A_PAGER)?;
            }
        }
        Ok(())
    }
}

fn atom(connection: &RustConnection, name: &str) -> Result<u32> {
    Ok(connection
        .intern_atom(false, name.as_bytes())?
        .reply()?
        .atom)
}

fn numbers(connection: &RustConnection, window: u32, property: u32) -> Result<Vec<u32>> {
    let reply = connection
        .get_property(false, window, property, AtomEnum::ANY, 0, 4096)?
        .reply()?;
    Ok(reply.value32().into_iter().flatten().collect())
}
