//! A read-only SQLite VFS with one file: the [`View`] that this thread has lent to it.
//!
//! It opens nothing, locks nothing and writes nothing. This is the only unsafe code.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Once;
use std::{ptr, slice};

use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};
use rusqlite::{Connection, OpenFlags};

use super::view::View;

const NAME: &CStr = c"agy-hookd-view";

thread_local! {
    static LENT: RefCell<Option<View>> = const { RefCell::new(None) };
}

/// Runs `work`, during which connections made by [`connect`] read `view`.
pub fn lend<T>(view: View, work: impl FnOnce() -> T) -> (T, Option<View>) {
    let outer = LENT.replace(Some(view));
    let result = work();
    (result, LENT.replace(outer))
}

/// A connection to whatever is lent at the time of each read.
pub fn connect() -> rusqlite::Result<Connection> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(register);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Connection::open_with_flags_and_vfs("view", flags, NAME)
}

fn register() {
    // SAFETY: a null name asks for the default VFS, which is null or lives as long as the process.
    let Some(&default) = (unsafe { ffi::sqlite3_vfs_find(ptr::null()).as_ref() }) else {
        return;
    };
    // The clock and the source of randomness stay the default's. All that touches a file is ours.
    let vfs = Box::leak(Box::new(sqlite3_vfs {
        szOsFile: size_of::<sqlite3_file>() as c_int,
        pNext: ptr::null_mut(),
        zName: NAME.as_ptr(),
        xOpen: Some(open),
        xDelete: Some(delete),
        xAccess: Some(access),
        xFullPathname: Some(full_pathname),
        ..default
    }));
    // SAFETY: `vfs` is leaked and its name is static, so both outlive every connection.
    unsafe { ffi::sqlite3_vfs_register(vfs, 0) };
}

static METHODS: sqlite3_io_methods = sqlite3_io_methods {
    iVersion: 1,
    xClose: Some(nothing),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(nothing_at_level),
    xFileSize: Some(file_size),
    xLock: Some(nothing_at_level),
    xUnlock: Some(nothing_at_level),
    xCheckReservedLock: Some(check_reserved_lock),
    xFileControl: Some(file_control),
    xSectorSize: Some(nothing),
    xDeviceCharacteristics: Some(nothing),
    xShmMap: None,
    xShmLock: None,
    xShmBarrier: None,
    xShmUnmap: None,
    xFetch: None,
    xUnfetch: None,
};

unsafe extern "C" fn open(
    _: *mut sqlite3_vfs,
    _: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    _: *mut c_int,
) -> c_int {
    let is_main = flags & ffi::SQLITE_OPEN_MAIN_DB != 0;
    let methods = if is_main {
        &raw const METHODS
    } else {
        ptr::null()
    };
    // SAFETY: SQLite passes `szOsFile` writable bytes, which is the size of this struct.
    unsafe { file.write(sqlite3_file { pMethods: methods }) };
    if is_main {
        ffi::SQLITE_OK
    } else {
        ffi::SQLITE_CANTOPEN
    }
}

unsafe extern "C" fn access(
    _: *mut sqlite3_vfs,
    _: *const c_char,
    _: c_int,
    exists: *mut c_int,
) -> c_int {
    // SAFETY: SQLite passes a place for the answer. No journal and no log ever exists.
    unsafe { exists.write(0) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn full_pathname(
    _: *mut sqlite3_vfs,
    _: *const c_char,
    size: c_int,
    out: *mut c_char,
) -> c_int {
    let name = NAME.to_bytes_with_nul();
    if usize::try_from(size).unwrap_or(0) < name.len() {
        return ffi::SQLITE_CANTOPEN;
    }
    // SAFETY: `out` has `size` bytes of SQLite's own, and the name fits in them.
    unsafe { ptr::copy_nonoverlapping(NAME.as_ptr(), out, name.len()) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn read(
    _: *mut sqlite3_file,
    out: *mut c_void,
    size: c_int,
    offset: i64,
) -> c_int {
    let (Ok(size), Ok(offset)) = (usize::try_from(size), u64::try_from(offset)) else {
        return ffi::SQLITE_IOERR_READ;
    };
    // SAFETY: SQLite passes `size` writable bytes that nothing else uses during this call. They
    // are zeroed first, as a slice must be initialised and as SQLite requires of a short read.
    let bytes = unsafe {
        out.write_bytes(0, size);
        slice::from_raw_parts_mut(out.cast::<u8>(), size)
    };
    match LENT.with_borrow_mut(|view| view.as_mut().map(|view| view.read(bytes, offset))) {
        Some(Ok(true)) => ffi::SQLITE_OK,
        Some(Ok(false)) | None => ffi::SQLITE_IOERR_SHORT_READ,
        Some(Err(_)) => ffi::SQLITE_IOERR_READ,
    }
}

unsafe extern "C" fn file_size(_: *mut sqlite3_file, out: *mut i64) -> c_int {
    let size = LENT.with_borrow(|view| view.as_ref().map_or(0, View::size));
    let Ok(size) = i64::try_from(size) else {
        return ffi::SQLITE_IOERR_FSTAT;
    };
    // SAFETY: SQLite passes a place for the answer.
    unsafe { out.write(size) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn check_reserved_lock(_: *mut sqlite3_file, reserved: *mut c_int) -> c_int {
    // SAFETY: SQLite passes a place for the answer.
    unsafe { reserved.write(0) };
    ffi::SQLITE_OK
}

extern "C" fn delete(_: *mut sqlite3_vfs, _: *const c_char, _: c_int) -> c_int {
    ffi::SQLITE_READONLY
}

extern "C" fn write(_: *mut sqlite3_file, _: *const c_void, _: c_int, _: i64) -> c_int {
    ffi::SQLITE_READONLY
}

extern "C" fn truncate(_: *mut sqlite3_file, _: i64) -> c_int {
    ffi::SQLITE_READONLY
}

extern "C" fn file_control(_: *mut sqlite3_file, _: c_int, _: *mut c_void) -> c_int {
    ffi::SQLITE_NOTFOUND
}

extern "C" fn nothing(_: *mut sqlite3_file) -> c_int {
    ffi::SQLITE_OK
}

extern "C" fn nothing_at_level(_: *mut sqlite3_file, _: c_int) -> c_int {
    ffi::SQLITE_OK
}
