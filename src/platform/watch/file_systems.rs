//! Which file systems raise no event for what another machine writes.

use std::path::Path;

use nix::sys::statfs::statfs;

/// Their magic numbers, as `statfs` gives them.
const SILENT: [(u32, &str); 9] = [
    (0x6969, "NFS"),
    (0x517b, "SMB"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "SMB2"),
    (0x0102_1997, "9P, as for WSL's Windows drives"),
    (0x5346_4846, "WSL 1"),
    (0x6573_5546, "FUSE, as for sshfs and virtiofs"),
    (0x00c3_6400, "Ceph"),
    (0x786f_4256, "VirtualBox's shared folders"),
];

/// For a path that is not there yet, its nearest ancestor answers.
pub fn raises_events(path: &Path) -> bool {
    let Some(file_system) = path.ancestors().find_map(|folder| statfs(folder).ok()) else {
        return true;
    };
    // The type's width and sign differ between processors.
    let magic = file_system.filesystem_type().0 as u32;
    !SILENT.iter().any(|&(silent, _)| silent == magic)
}
