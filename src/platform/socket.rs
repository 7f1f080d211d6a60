//! Unix sockets with a name and no file, which no deleted, read-only or full folder can take away.
//!
//! Any user can bind or reach such a name, so each end checks who the other is.

use std::io;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::thread;
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};

const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub fn bind(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// It never waits, even for a listener that has stopped accepting.
pub fn connect(name: &str) -> io::Result<UnixStream> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let stream = UnixStream::from(socket::socket(
        AddressFamily::Unix,
        SockType::Stream,
        flags,
        None,
    )?);
    socket::connect(
        stream.as_raw_fd(),
        &UnixAddr::new_abstract(name.as_bytes())?,
    )?;
    stream.set_nonblocking(false)?;
    match own_peer(&stream) {
        Some(_) => Ok(stream),
        None => Err(io::Error::other("another user has taken the socket's name")),
    }
}

/// This user's connections, until [`hang_up`].
pub fn own_callers(listener: &UnixListener) -> impl Iterator<Item = UnixStream> {
    std::iter::from_fn(|| {
        loop {
            match listener.accept() {
                Ok((stream, _)) if own_peer(&stream).is_some() => return Some(stream),
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => return None,
                // Out of descriptors, most likely. The caller stays queued.
                Err(_) => thread::sleep(AFTER_FAILED_ACCEPT),
            }
        }
    })
}

/// The pid at the other end, if that process is this user's.
pub fn own_peer(stream: &UnixStream) -> Option<i32> {
    let peer = socket::getsockopt(stream, sockopt::PeerCredentials).ok()?;
    (peer.uid() == nix::unistd::geteuid().as_raw()).then_some(peer.pid())
}

/// Makes a thread that waits in `accept` return.
pub fn hang_up(listener: &UnixListener) {
    let _ = socket::shutdown(listener.as_raw_fd(), socket::Shutdown::Both);
}
