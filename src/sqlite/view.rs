//! The main file with its committed frames laid over it: the bytes that SQLite is shown.

use std::fs::File;
use std::io;

use super::wal::Wal;
use crate::platform::files::read_whole;

/// Open files and their index, for the length of one read.
pub struct View {
    pub main: File,
    pub main_size: u64,
    pub wal: Option<(File, Wal)>,
    /// Differs whenever the content may differ, so that SQLite drops its cached pages.
    pub version: u32,
    /// The pages that came from the main file, which a checkpoint could have been writing.
    pub read_from_main: Vec<u32>,
}

impl View {
    pub fn size(&self) -> u64 {
        let logged = self
            .wal
            .as_ref()
            .and_then(|(_, wal)| Some(u64::from(wal.pages()?) * wal.header.page_size() as u64));
        logged.unwrap_or(self.main_size)
    }

    /// Fills `bytes`, which lie within one page. Returns false where the file is too short.
    pub fn read(&mut self, bytes: &mut [u8], offset: u64) -> io::Result<bool> {
        let (file, at) = match &self.wal {
            None => (&self.main, offset),
            Some((log, wal)) => {
                let page_size = wal.header.page_size() as u64;
                let (page, within) = (offset / page_size + 1, offset % page_size);
                let page = u32::try_from(page)
                    .ok()
                    .filter(|_| within + bytes.len() as u64 <= page_size);
                let page = page
                    .ok_or_else(|| io::Error::other("the log's page size is not the database's"))?;
                match wal.locate(page) {
                    Some(frame) => (log, frame + within),
                    None => {
                        self.read_from_main.push(page);
                        (&self.main, offset)
                    }
                }
            }
        };
        let whole = read_whole(file, bytes, at)?;
        self.patch_header(bytes, offset);
        Ok(whole)
    }

    /// Makes the file header that of a database with no log, whose change counter is our version.
    fn patch_header(&self, bytes: &mut [u8], offset: u64) {
        let version = self.version.to_be_bytes();
        // A size in the header counts only if bytes 92.. repeat the counter. These never do, so
        // SQLite asks for the file's size.
        let stale_size = (!self.version).to_be_bytes();
        for (at, patch) in [(18, &[1, 1][..]), (24, &version), (92, &stale_size)] {
            let start = u64::checked_sub(at, offset).map(|start| start as usize);
            if let Some(target) = start.and_then(|start| bytes.get_mut(start..start + patch.len()))
            {
                target.copy_from_slice(patch);
            }
        }
    }
}
