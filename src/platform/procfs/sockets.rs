//! Who is at the other end of a process's Unix sockets, as `ss -xp` finds out.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
};

use super::locks::identity;
use super::processes::{all_pids, executable, open_files};

// The numbers and the layouts are those of sock_diag(7).
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const UDIAG_SHOW_PEER: u32 = 4;
const UNIX_DIAG_PEER: u16 = 2;
const REQUEST_LENGTH: u32 = 40;
const FIRST_ATTRIBUTE: usize = 32;

/// The processes that run the same program as a server, and are connected to it.
pub fn connected_to(server: i32) -> io::Result<Vec<i32>> {
    let kernel = socket(
        AddressFamily::Netlink,
        SockType::Datagram,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkSockDiag,
    )?;
    let peers: HashSet<u32> = sockets(server)?
        .filter_map(|inode| peer(&kernel, inode))
        .collect();
    let program = |pid| std::fs::metadata(executable(pid)).map(|file| identity(&file));
    let servers_program = program(server)?;
    let is_connected =
        |pid| sockets(pid).is_ok_and(|mut open| open.any(|inode| peers.contains(&inode)));
    Ok(all_pids()
        .filter(|&pid| pid != server && program(pid).ok() == Some(servers_program))
        .filter(|&pid| is_connected(pid))
        .collect())
}

fn sockets(pid: i32) -> io::Result<impl Iterator<Item = u32>> {
    let inode = |name: &Path| {
        let number = name.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?;
        number.parse().ok()
    };
    Ok(open_files(pid)?
        .into_iter()
        .filter_map(move |name| inode(&name)))
}

fn peer(kernel: &OwnedFd, inode: u32) -> Option<u32> {
    let sequence_and_sender = [0; 8];
    let family_and_padding = [AddressFamily::Unix as u8, 0, 0, 0];
    let any_state = [0xff; 4];
    let no_cookie = [0xff; 8];
    let request = [
        &REQUEST_LENGTH.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_sender,
        &family_and_padding,
        &any_state,
        &inode.to_ne_bytes(),
        &UDIAG_SHOW_PEER.to_ne_bytes(),
        &no_cookie,
    ];
    send(kernel.as_raw_fd(), &request.concat(), MsgFlags::empty()).ok()?;
    // The kernel has answered by the time that `send` returns.
    let mut reply = [0; 256];
    let length = recv(kernel.as_raw_fd(), &mut reply, MsgFlags::MSG_DONTWAIT).ok()?;
    let reply = reply.get(..length)?;
    let attribute = reply.get(FIRST_ATTRIBUTE..FIRST_ATTRIBUTE + 8)?;
    let is_answer = reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes();
    if !is_answer || attribute[2..4] != UNIX_DIAG_PEER.to_ne_bytes() {
        return None;
    }
    Some(u32::from_ne_bytes(attribute[4..].try_into().ok()?))
}
