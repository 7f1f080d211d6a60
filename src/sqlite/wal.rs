//! An index of the committed frames of one write-ahead log, built with `pread` alone.
//!
//! It promises that each indexed frame had the log's salts and checksum when it was read. It does
//! not promise that the frame is still there: ask [`Wal::is_intact`]. A torn tail means "no more
//! yet". The format is at <https://sqlite.org/fileformat2.html#walformat>.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use crate::platform::files::read_whole;

const HEADER: u64 = 32;
const FRAME_HEADER: usize = 24;
const MAGIC: u32 = 0x377f_0682;
const FORMAT: u32 = 3_007_000;
/// One call indexes whole commits until it has passed this many bytes: about a millisecond of checksums.
const SLICE: usize = 2 << 20;

/// The header of a log. A restarted log keeps its size, so only this tells one from the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header([u32; 8]);

impl Header {
    /// `None` for a log that is empty, torn or not a log: SQLite ignores those too.
    pub fn read(file: &File) -> io::Result<Option<Self>> {
        let mut bytes = [0; HEADER as usize];
        if !read_whole(file, &mut bytes, 0)? {
            return Ok(None);
        }
        let header = Self(words(&bytes));
        let [magic, format, page_size, .., sum_1, sum_2] = header.0;
        let valid = magic & !1 == MAGIC
            && format == FORMAT
            && page_size.is_power_of_two()
            && (512..=65536).contains(&page_size)
            && header.checksum([0, 0], &bytes[..24]) == [sum_1, sum_2];
        Ok(valid.then_some(header))
    }

    pub fn page_size(&self) -> usize {
        self.0[2] as usize
    }

    fn owns(&self, frame: &FrameHeader) -> bool {
        frame.page() != 0 && frame.0[2..4] == self.0[4..6]
    }

    fn checksum(&self, [mut a, mut b]: [u32; 2], bytes: &[u8]) -> [u32; 2] {
        let big_endian = self.0[0] & 1 == 1;
        let word = |bytes| {
            if big_endian {
                u32::from_be_bytes(bytes)
            } else {
                u32::from_le_bytes(bytes)
            }
        };
        for &[x, y] in bytes.as_chunks::<4>().0.as_chunks::<2>().0 {
            a = a.wrapping_add(word(x)).wrapping_add(b);
            b = b.wrapping_add(word(y)).wrapping_add(a);
        }
        [a, b]
    }
}

#[derive(Clone, Copy, PartialEq)]
struct FrameHeader([u32; 6]);

impl FrameHeader {
    fn page(&self) -> u32 {
        self.0[0]
    }

    /// The size of the database in pages on a commit's last frame, and 0 on the others.
    fn pages_after_commit(&self) -> u32 {
        self.0[1]
    }

    fn checksum(&self) -> [u32; 2] {
        [self.0[4], self.0[5]]
    }
}

/// A frame whose checksum holds. It is part of the database once a frame that `commits` follows.
pub struct Frame<'a> {
    pub number: u32,
    pub page: &'a [u8],
    pub commits: bool,
}

pub struct Wal {
    pub header: Header,
    /// The newest committed frame of each page.
    newest: HashMap<u32, u32>,
    frames: u32,
    last: Option<FrameHeader>,
}

impl Wal {
    pub fn new(header: Header) -> Self {
        Self {
            header,
            newest: HashMap::new(),
            frames: 0,
            last: None,
        }
    }

    /// The size of the database in pages, if anything is committed.
    pub fn pages(&self) -> Option<u32> {
        self.last.map(|frame| frame.pages_after_commit())
    }

    pub fn frames(&self) -> u32 {
        self.frames
    }

    /// Where the newest version of a page lies in the log.
    pub fn locate(&self, page: u32) -> Option<u64> {
        Some(self.offset(*self.newest.get(&page)?) + FRAME_HEADER as u64)
    }

    /// Whether the last indexed frame is still in the file. Frames are written in order, so a
    /// writer that overwrites any later one, after a crash or a restart, overwrites this one first.
    pub fn is_intact(&self, file: &File) -> io::Result<bool> {
        match self.frames.checked_sub(1) {
            Some(frame) => Ok(self.frame_header(file, frame)? == self.last),
            None => Ok(true),
        }
    }

    /// Indexes a slice of the commits that are new since the last call, and shows `see` their frames.
    /// Returns whether those were all.
    pub fn advance(&mut self, file: &File, mut see: impl FnMut(Frame<'_>)) -> io::Result<bool> {
        let slice_end = self
            .frames
            .saturating_add((SLICE / self.frame_size()) as u32);
        let end = self.end_of_commits(file, slice_end)?;
        if end == self.frames {
            return Ok(true);
        }
        let mut sum = self
            .last
            .map_or([self.header.0[6], self.header.0[7]], |last| last.checksum());
        let mut bytes = vec![0; self.frame_size()];
        let mut uncommitted = Vec::new();
        for number in self.frames..end {
            if !read_whole(file, &mut bytes, self.offset(number))? {
                break;
            }
            let (head, page) = bytes.split_at(FRAME_HEADER);
            let frame = FrameHeader(words(head));
            sum = self
                .header
                .checksum(self.header.checksum(sum, &head[..8]), page);
            if !self.header.owns(&frame) || sum != frame.checksum() {
                break;
            }
            uncommitted.push((frame.page(), number));
            let commits = frame.pages_after_commit() != 0;
            see(Frame {
                number: frame.page(),
                page,
                commits,
            });
            if commits {
                self.newest.extend(uncommitted.drain(..));
                self.frames = number + 1;
                self.last = Some(frame);
            }
        }
        Ok(self.frames < slice_end)
    }

    /// Finds the last commit, or the first that reaches `enough` frames. It goes by frame headers
    /// alone, so that a transaction in progress costs no checksums however often it wakes us.
    fn end_of_commits(&self, file: &File, enough: u32) -> io::Result<u32> {
        let mut end = self.frames;
        for number in self.frames..u32::MAX {
            match self.frame_header(file, number)? {
                Some(frame) if self.header.owns(&frame) => {
                    if frame.pages_after_commit() != 0 {
                        end = number + 1;
                    }
                }
                _ => break,
            }
            if end >= enough {
                break;
            }
        }
        Ok(end)
    }

    fn frame_header(&self, file: &File, number: u32) -> io::Result<Option<FrameHeader>> {
        let mut bytes = [0; FRAME_HEADER];
        Ok(read_whole(file, &mut bytes, self.offset(number))?.then(|| FrameHeader(words(&bytes))))
    }

    fn frame_size(&self) -> usize {
        FRAME_HEADER + self.header.page_size()
    }

    fn offset(&self, frame: u32) -> u64 {
        HEADER + u64::from(frame) * self.frame_size() as u64
    }
}

fn words<const N: usize>(bytes: &[u8]) -> [u32; N] {
    let mut words = [0; N];
    for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
        *word = u32::from_be_bytes(*bytes);
    }
    words
}
