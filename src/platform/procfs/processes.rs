//! Plain facts about a process.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use nix::time::{ClockId, clock_gettime};

/// `USER_HZ`, which is 100 wherever agy runs.
const TICK: Duration = Duration::from_millis(10);
const PF_EXITING: u64 = 0x4;

pub(super) struct Stat {
    pub is_exiting: bool,
    pub is_stopped: bool,
    /// Its process group is the one that its terminal's keys go to.
    pub is_in_foreground: bool,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// The device number of its controlling terminal, or 0.
    pub tty: u64,
    pub ticks: u64,
}

pub(super) fn stat(pid: i32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The command's name comes before these, in parentheses, and may hold anything.
    let after_name = bytes.rsplit(|&byte| byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name)
        .ok()?
        .split_whitespace()
        .collect();
    // The fields are numbered as in proc_pid_stat(5).
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    Some(Stat {
        is_exiting: number(9)? & PF_EXITING != 0,
        is_stopped: fields.first() == Some(&"T"),
        is_in_foreground: number(5).is_some() && number(5) == number(8),
        parent: number(4)?.try_into().ok()?,
        group: number(5).unwrap_or(0).try_into().ok()?,
        session: number(6).unwrap_or(0).try_into().ok()?,
        tty: number(7).unwrap_or(0),
        ticks: number(22)?,
    })
}

pub(super) fn all_pids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// When a live process started, in ticks. A process closes its files after it has begun to exit.
pub fn start_ticks(pid: i32) -> Option<u64> {
    stat(pid)
        .filter(|stat| !stat.is_exiting)
        .map(|stat| stat.ticks)
}

/// When a live process started.
pub fn start_time(pid: i32) -> Option<Timestamp> {
    time_of_ticks(start_ticks(pid)?)
}

/// Never later than the truth, or a process's own prompt could seem older than it. So the wall clock
/// is read first: a stall before the next line errs early, as whole ticks do.
pub(super) fn time_of_ticks(ticks: u64) -> Option<Timestamp> {
    let now = Timestamp::now();
    let uptime = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
    let age = uptime.checked_sub(TICK.checked_mul(ticks.try_into().ok()?)?)?;
    now.checked_sub(age).ok()
}

/// A process's parent, that one's parent, and so on.
pub fn ancestors(pid: i32) -> impl Iterator<Item = i32> {
    let parent = |&pid: &i32| {
        stat(pid)
            .map(|stat| stat.parent)
            .filter(|&parent| parent > 1)
    };
    std::iter::successors(Some(pid), parent).skip(1).take(64)
}

/// A path that runs the program of a process, even if an upgrade has replaced its file.
pub fn executable(pid: i32) -> PathBuf {
    format!("/proc/{pid}/exe").into()
}

/// What a process has open. A socket is named like `socket:[1234]`.
pub fn open_files(pid: i32) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd"))?.flatten();
    Ok(entries
        .filter_map(|entry| fs::read_link(entry.path()).ok())
        .collect())
}

/// A process's command line, without the program's name. It can hold a prompt.
pub fn arguments(pid: i32) -> Option<Vec<OsString>> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let words = line.strip_suffix(b"\0")?.split(|&byte| byte == 0).skip(1);
    Some(
        words
            .map(|word| OsString::from_vec(word.to_vec()))
            .collect(),
    )
}

/// These variables of a process's environment, as it was at its start.
pub fn variables<const N: usize>(pid: i32, names: [&str; N]) -> [Option<OsString>; N] {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    names.map(|name| {
        let value = environment
            .split(|&byte| byte == 0)
            .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        value.map(|value| OsString::from_vec(value.to_vec()))
    })
}
