//! Rings agy's own terminal, for a user with no desktop.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::OFlag;

/// Writes the one byte BEL. An escape sequence could land inside one of agy's and spoil its screen.
pub fn ring(tty: &Path) -> io::Result<()> {
    let is_named_like_one = tty.to_str().is_some_and(|name| {
        let number = name
            .strip_prefix("/dev/pts/")
            .or(name.strip_prefix("/dev/tty"));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    });
    let flags = OFlag::O_NOCTTY | OFlag::O_NONBLOCK;
    match is_named_like_one
        .then(|| {
            File::options()
                .write(true)
                .custom_flags(flags.bits())
                .open(tty)
        })
        .transpose()?
    {
        Some(mut terminal) if terminal.is_terminal() => terminal.write_all(b"\x07"),
        _ => Err(io::Error::other("not a terminal")),
    }
}
