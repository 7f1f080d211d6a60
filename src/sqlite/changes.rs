//! Which rows may have changed, told from the pages that commits wrote.
//!
//! A table's leaf page lists the rowids on it, so a reader can ask for those few rows instead of
//! scanning. A page does not say which table it belongs to: some rowids will be other tables'.

use std::collections::BTreeSet;

use super::wal::Frame;

/// Past this many rows a scan is as cheap as the look-ups.
const MAX_ROWS: usize = 4096;
const TABLE_LEAF: u8 = 13;
const OTHER_TREE_PAGES: [u8; 3] = [2, 5, 10];

#[derive(Debug, Default)]
pub struct Changes {
    pub rowids: BTreeSet<i64>,
    /// Rows outside `rowids` may have changed too. Only a scan can tell.
    pub incomplete: bool,
    commit_has_leaf: bool,
    commit_has_overflow: bool,
}

impl Changes {
    pub(super) fn note(&mut self, frame: Frame<'_>) {
        match frame.page.first() {
            // Page 1 holds the file header and the schema, and never a table's rows.
            _ if frame.number == 1 => {}
            Some(&TABLE_LEAF) => {
                self.commit_has_leaf = true;
                self.incomplete |=
                    self.rowids.len() >= MAX_ROWS || self.note_leaf(frame.page).is_none();
            }
            Some(kind) if OTHER_TREE_PAGES.contains(kind) => {}
            _ => self.commit_has_overflow = true,
        }
        if frame.commits {
            // An update of the same size inside an overflow page names no row.
            self.incomplete |= self.commit_has_overflow && !self.commit_has_leaf;
            (self.commit_has_leaf, self.commit_has_overflow) = (false, false);
        }
    }

    fn note_leaf(&mut self, page: &[u8]) -> Option<()> {
        let cells = usize::from(u16::from_be_bytes(*page.get(3..)?.first_chunk()?));
        for pointer in page.get(8..8 + 2 * cells)?.as_chunks().0 {
            let mut cell = page.get(usize::from(u16::from_be_bytes(*pointer))..)?;
            let _payload_size = varint(&mut cell)?;
            self.rowids.insert(varint(&mut cell)?);
        }
        Some(())
    }
}

fn varint(bytes: &mut &[u8]) -> Option<i64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        value = value << 7 | i64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
    }
    Some(value << 8 | i64::from(*bytes.split_off_first()?))
}
