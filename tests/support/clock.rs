//! A false clock for one process, from libfaketime.

use std::fs;

use super::*;

/// The variables that put a process's clocks ahead of the real ones by what [`set_clock`] says.
pub fn false_clock(world: &World) -> [(&'static str, String); 4] {
    let preload = world
        .program("faketime")
        .args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])
        .output()
        .unwrap();
    assert!(preload.status.success(), "{preload:?}");
    let library = String::from_utf8(preload.stdout).unwrap();
    [
        ("LD_PRELOAD", library.trim().to_owned()),
        (
            "FAKETIME_TIMESTAMP_FILE",
            world.path("offset").display().to_string(),
        ),
        ("FAKETIME_NO_CACHE", "1".to_owned()),
        ("NO_FAKE_STAT", "1".to_owned()),
    ]
}

/// The offset is written like `+2h`.
pub fn set_clock(world: &World, offset: &str) {
    fs::rename(world.write("next", offset), world.path("offset")).unwrap();
}
