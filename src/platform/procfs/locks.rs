//! Who holds which `flock`. Nothing here opens a lock file.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;

/// A lock table shorter than this came in one piece.
const ONE_PAGE: usize = 3900;
const HALF_A_PAGE: u64 = 2048;

/// A granted `flock`. The device is as the kernel's lock table has it, which is not always `stat`'s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flock {
    pub inode: u64,
    pub device: u64,
    pub pid: i32,
}

/// Every granted `flock` in sight. It takes milliseconds, as the kernel waits for other CPUs.
pub fn flocks() -> io::Result<BTreeSet<Flock>> {
    read_flocks(|| File::open("/proc/locks"))
}

/// The kernel gives the table a page at a time and goes on by line number, so a lock that is dropped
/// meanwhile makes it skip a line at the break. A second pass, with its breaks elsewhere, has that line.
fn read_flocks<R: Read>(open: impl Fn() -> io::Result<R>) -> io::Result<BTreeSet<Flock>> {
    let mut text = String::with_capacity(64 * 1024);
    open()?.read_to_string(&mut text)?;
    if text.len() > ONE_PAGE {
        let mut again = open()?;
        again.by_ref().take(HALF_A_PAGE).read_to_string(&mut text)?;
        again.read_to_string(&mut text)?;
    }
    Ok(text.lines().filter_map(flock).collect())
}

/// `1: FLOCK  ADVISORY  WRITE 4242 fe:01:1234 0 EOF`. A waiter's line has `->` before the kind.
fn flock(line: &str) -> Option<Flock> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let [_, "FLOCK", _, "WRITE", pid, file, ..] = words[..] else {
        return None;
    };
    let mut parts = file.split(':');
    let mut part = |radix| u64::from_str_radix(parts.next()?, radix).ok();
    let device = nix::sys::stat::makedev(part(16)?, part(16)?);
    Some(Flock {
        inode: part(10)?,
        device,
        pid: pid.parse().ok()?,
    })
}

pub fn descriptor(pid: i32, fd: u32) -> PathBuf {
    format!("/proc/{pid}/fd/{fd}").into()
}

/// Whether this descriptor is on that file, as device and inode, and holds its lock.
pub fn holds(pid: i32, fd: u32, file: (u64, u64)) -> io::Result<bool> {
    if !fs::metadata(descriptor(pid, fd)).is_ok_and(|open| identity(&open) == file) {
        return Ok(false);
    }
    // A file in /proc claims to be empty, and would be read in many small pieces.
    let mut info = String::with_capacity(512);
    File::open(format!("/proc/{pid}/fdinfo/{fd}"))?.read_to_string(&mut info)?;
    Ok(info
        .lines()
        .any(|line| line.strip_prefix("lock:").and_then(flock).is_some()))
}

/// The descriptor through which a process holds a file's lock.
pub fn locking_descriptor(pid: i32, file: (u64, u64)) -> io::Result<Option<u32>> {
    Descriptors::of(pid)?.locking(file)
}

/// A process's descriptors, each with the device and the inode of its file.
pub struct Descriptors(i32, Vec<(u32, (u64, u64))>);

impl Descriptors {
    pub fn of(pid: i32) -> io::Result<Self> {
        // From another user namespace the list can be read, and no link in it followed.
        fs::read_link(format!("/proc/{pid}/cwd"))?;
        let open = |entry: fs::DirEntry| {
            Some((
                entry.file_name().to_str()?.parse().ok()?,
                identity(&fs::metadata(entry.path()).ok()?),
            ))
        };
        Ok(Self(
            pid,
            fs::read_dir(format!("/proc/{pid}/fd"))?
                .flatten()
                .filter_map(open)
                .collect(),
        ))
    }

    pub fn locking(&self, file: (u64, u64)) -> io::Result<Option<u32>> {
        for &(fd, open) in &self.1 {
            if open == file && holds(self.0, fd, file)? {
                return Ok(Some(fd));
            }
        }
        Ok(None)
    }
}

/// The device that the lock table names for the files of a folder. On btrfs and overlayfs `stat`
/// gives another, and only the table of mounts has this one.
pub fn mount_device(folder: &Path) -> Option<u64> {
    // Opening only the path raises no file event.
    let place = File::options()
        .read(true)
        .custom_flags(OFlag::O_PATH.bits())
        .open(folder)
        .ok()?;
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", place.as_raw_fd())).ok()?;
    let id = info
        .lines()
        .find_map(|line| line.strip_prefix("mnt_id:"))?
        .trim();
    let mounts = fs::read("/proc/self/mountinfo").ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mount = mounts
        .lines()
        .find(|line| line.split(' ').next() == Some(id))?;
    let (major, minor) = mount.split(' ').nth(2)?.split_once(':')?;
    Some(nix::sys::stat::makedev(
        major.parse().ok()?,
        minor.parse().ok()?,
    ))
}

pub fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// A table of 300 locks that skips 8 lines after each page, as when 8 earlier locks are dropped.
    #[derive(Default)]
    struct ShrinkingTable {
        next: u64,
        unread: VecDeque<u8>,
    }

    impl Read for ShrinkingTable {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            if self.unread.is_empty() {
                while self.next < 300 && self.unread.len() < buffer.len().min(4050) {
                    let line = format!("1: FLOCK  ADVISORY  WRITE 42 fe:01:{} 0 EOF\n", self.next);
                    self.unread.extend(line.bytes());
                    self.next += 1;
                }
                self.next += 8;
            }
            self.unread.read(buffer)
        }
    }

    #[test]
    fn no_lock_is_lost_between_two_pages() {
        let locks = read_flocks(|| Ok(ShrinkingTable::default())).unwrap();
        assert_eq!(locks.len(), 300);
    }

    #[test]
    fn only_granted_exclusive_flocks_count() {
        let held = flock("2: FLOCK  ADVISORY  WRITE 4242 fe:01:1234 0 EOF");
        assert_eq!(
            held,
            Some(Flock {
                inode: 1234,
                device: nix::sys::stat::makedev(0xfe, 1),
                pid: 4242
            })
        );
        assert_eq!(
            flock("2: -> FLOCK  ADVISORY  WRITE 4243 fe:01:1234 0 EOF"),
            None
        );
        assert_eq!(
            flock("3: POSIX  ADVISORY  WRITE 4242 fe:01:1234 0 EOF"),
            None
        );
    }
}
