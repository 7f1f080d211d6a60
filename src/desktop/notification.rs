//! Puts a conversation's one notification up, replaces it, and takes it down, over D-Bus.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use notify_rust::{Notification, NotificationHandle, Urgency};
use zbus::Connection;

use super::board::{Board, Note};
use super::message::{Message, escape};
use crate::event::{Event, Kind};
use crate::os::places::this_host;
use crate::os::procfs;
use crate::state::StateDir;

/// The action that a click on the notification itself invokes.
pub const CLICK: &str = "default";
const SERVICE: &str = "org.freedesktop.Notifications";
const BUS: &str = "org.freedesktop.DBus";

/// Returns the notification if one went up. `stays` says that this process will wait for its click.
pub fn post(event: &Event, stays: bool) -> Result<Option<NotificationHandle>> {
    // This first call also starts a service that the bus starts on demand.
    let reads_markup = notify_rust::get_capabilities()?
        .iter()
        .any(|capability| capability == "body-markup");
    let bus = zbus::block_on(Connection::session())?;
    let server = format!("{} {}", bus.server_guid(), owner(&bus)?);
    // Without a state folder, notifications still show. They only pile up.
    let board = StateDir::locate()
        .ok()
        .and_then(|state| Board::open(&state.create().ok()?.notifications()).ok());
    let earlier = board
        .as_ref()
        .and_then(|board| board.note(event))
        .filter(|note| note.server == server);
    let takes_down = event.kind == Kind::Answered;
    if earlier
        .as_ref()
        .is_some_and(|note| note.is_newer_than(event) || (takes_down && !note.is_dialog))
    {
        return Ok(None);
    }

    if let Some((pid, _)) = earlier
        .as_ref()
        .and_then(|note| note.listener)
        .filter(|&(pid, ticks)| procfs::start_ticks(pid) == Some(ticks))
    {
        // A notification that is replaced never reports that it closed, so its listener would stay.
        let _ = kill(Pid::from_raw(pid), Signal::SIGTERM);
    }
    let handle = match (takes_down, earlier.and_then(|note| note.id)) {
        (true, Some(id)) => {
            // Some desktops answer with an error if the user has closed it already.
            let _ = zbus::block_on(bus.call_method(
                Some(SERVICE),
                "/org/freedesktop/Notifications",
                Some(SERVICE),
                "CloseNotification",
                &id,
            ));
            None
        }
        (true, None) => None,
        (false, replaces) => Some(show(event, replaces, reads_markup, stays)?),
    };
    let pid = std::process::id().cast_signed();
    let note = Note {
        server,
        id: handle.as_ref().map(NotificationHandle::id),
        is_dialog: event.kind == Kind::Waiting,
        event_time: event.time,
        written: Timestamp::now(),
        listener: procfs::start_ticks(pid)
            .filter(|_| stays)
            .map(|ticks| (pid, ticks)),
    };
    let _ = board.map(|board| board.post(event, note));
    Ok(handle)
}

fn show(
    event: &Event,
    replaces: Option<u32>,
    reads_markup: bool,
    clickable: bool,
) -> Result<NotificationHandle> {
    let Message {
        summary,
        body,
        urgent,
    } = Message::of(event, this_host().as_deref());
    let mut notification = Notification::new();
    notification
        .appname("agy-hookd")
        .icon("utilities-terminal")
        .summary(&summary)
        .id(replaces.unwrap_or(0));
    notification.body(&if reads_markup { escape(&body) } else { body });
    notification.urgency(if urgent {
        Urgency::Critical
    } else {
        Urgency::Normal
    });
    if clickable {
        notification.action(CLICK, "Go to agy");
    }
    Ok(notification.show()?)
}

fn owner(bus: &Connection) -> Result<String> {
    let reply = zbus::block_on(bus.call_method(
        Some(BUS),
        "/org/freedesktop/DBus",
        Some(BUS),
        "GetNameOwner",
        &SERVICE,
    ))?;
    Ok(reply.body().deserialize()?)
}

/// The name of the notification service on a bus, or on this session's.
pub fn service_name(address: Option<String>) -> Result<String> {
    let ask = async move {
        let bus = match address {
            Some(address) => {
                zbus::connection::Builder::address(address.as_str())
                    .build()
                    .await?
            }
            None => Connection::session().await?,
        };
        let reply = bus
            .call_method(
                Some(SERVICE),
                "/org/freedesktop/Notifications",
                Some(SERVICE),
                "GetServerInformation",
                &(),
            )
            .await?;
        anyhow::Ok(
            reply
                .body()
                .deserialize::<(String, String, String, String)>()?
                .0,
        )
    };
    let (done, outcome) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || done.send(zbus::block_on(ask)));
    outcome.recv_timeout(Duration::from_secs(3))?
}
