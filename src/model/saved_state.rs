//! What a source must remember over a restart, as keys and values that only it understands. The
//! journal keeps them, for a remote box too.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Bound;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

/// A key is words with spaces between them, the first of which says what it is for.
pub type SavedState = BTreeMap<String, String>;
/// A key with its new value, or `None` to forget it.
pub type StateChange = (String, Option<String>);

/// `folder PATH` has how far the conversations with no key of their own have been read.
pub const FOLDER: &str = "folder";
/// `pairs PATH ID` has how far a conversation has been read, and what is open in it.
pub const PAIRS: &str = "pairs";
/// `link NAME KEY` has what a box has asked us to remember.
pub const LINK: &str = "link";

const NOT_IN_A_WORD: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// Any bytes as one word of a key.
pub fn word(bytes: impl AsRef<[u8]>) -> String {
    percent_encode(bytes.as_ref(), NOT_IN_A_WORD).to_string()
}

pub fn path_word(path: &Path) -> String {
    word(path.as_os_str().as_bytes())
}

pub fn path_of(word: &str) -> PathBuf {
    OsString::from_vec(percent_decode_str(word).collect()).into()
}

/// The entries whose keys start with these words, each with the rest of its key.
pub fn under<'a>(
    saved: &'a SavedState,
    words: &str,
) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let prefix = format!("{words} ");
    let from = saved.range((Bound::Included(prefix.clone()), Bound::Unbounded));
    from.map_while(move |(key, value)| Some((key.strip_prefix(&prefix)?, value.as_str())))
}
