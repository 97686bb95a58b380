//! A frame says which records it holds, so it can be read whatever has happened to those around it.

use std::{fs::File, io, ops::RangeInclusive, path::Path};

use crate::{
    journal::{JournalError, VERSION},
    unix::files::FileExt,
};

/// No text has the first byte, so no record can pose as a frame.
const MAGIC: [u8; 3] = [0xff, b'T', b'W'];
const HEADER_BYTES: usize = 37;
const MAX_TEXT_BYTES: usize = 192 << 20;
const MAX_OFFSET: u64 = 1 << 48;
const SEARCH_BYTES: usize = 64 << 10;
const COMPRESSION_LEVEL: i32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Compressed records, of which none is a landmark.
    Block = 1,
    /// The same with landmarks. Its outline comes just before it.
    OutlinedBlock = 2,
    Outline = 3,
    /// The part of a block's text that one commit has added, uncompressed.
    Commit = 4,
    /// It has no text, and says that a journal has had its last offset.
    Mark = 5,
}

/// Where a frame is in its file, and what its header says.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub kind: Kind,
    pub first: u64,
    pub last: u64,
    start: u64,
    stored_bytes: u32,
    text_bytes: u32,
    checksum: u32,
}

/// Why a file's frames could not be listed.
pub enum ScanError {
    Io(io::Error),
    /// One has this later version.
    Newer(u32),
}

impl ScanError {
    pub fn at(self, path: &Path) -> JournalError {
        let place = path.display().to_string();
        match self {
            Self::Io(error) => JournalError::Io { place, cause: error.to_string() },
            Self::Newer(version) => JournalError::Newer { place, version },
        }
    }
}

impl Kind {
    fn is_compressed(self) -> bool {
        !matches!(self, Self::Commit | Self::Mark)
    }
}

/// Appends a frame to bytes that will be written at `position` in a file.
pub fn write(
    kind: Kind,
    offsets: RangeInclusive<u64>,
    text: &[u8],
    position: u64,
    out: &mut Vec<u8>,
) -> io::Result<Frame> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(io::Error::other("a record is too large to be stored"));
    }
    let compressed =
        kind.is_compressed().then(|| zstd::bulk::compress(text, COMPRESSION_LEVEL)).transpose()?;
    let stored = compressed.as_deref().unwrap_or(text);
    let frame = Frame {
        kind,
        first: *offsets.start(),
        last: *offsets.end(),
        start: position + (out.len() + HEADER_BYTES) as u64,
        stored_bytes: stored.len() as u32,
        text_bytes: text.len() as u32,
        checksum: crc32fast::hash(stored),
    };
    let header_start = out.len();
    out.extend(MAGIC);
    out.extend([VERSION as u8, kind as u8]);
    out.extend([frame.first, frame.last].map(u64::to_le_bytes).as_flattened());
    out.extend(
        [frame.stored_bytes, frame.text_bytes, frame.checksum].map(u32::to_le_bytes).as_flattened(),
    );
    out.extend(crc32fast::hash(&out[header_start..]).to_le_bytes());
    out.extend_from_slice(stored);
    Ok(frame)
}

/// A whole [`Kind::Mark`].
pub fn mark(last: u64) -> Vec<u8> {
    let mut out = Vec::new();
    write(Kind::Mark, last..=last, &[], 0, &mut out).expect("it is neither large nor compressed");
    out
}

/// The frames of a file that have a sound header and are not cut short, in order.
pub fn scan(file: &File) -> Result<Vec<Frame>, ScanError> {
    let size = file.metadata().map_err(ScanError::Io)?.len();
    let (mut frames, mut position, mut header) = (Vec::new(), 0, [0; HEADER_BYTES]);
    while position + HEADER_BYTES as u64 <= size {
        file.read_exact_at(&mut header, position).map_err(ScanError::Io)?;
        match Frame::parse(&header, position)?.filter(|frame| frame.end() <= size) {
            Some(frame) => {
                position = frame.end();
                frames.push(frame);
            }
            None => position = next_magic(file, position + 1, size).map_err(ScanError::Io)?,
        }
    }
    Ok(frames)
}

fn next_magic(file: &File, mut position: u64, size: u64) -> io::Result<u64> {
    let mut window = vec![0; SEARCH_BYTES];
    while position + HEADER_BYTES as u64 <= size {
        let window = &mut window[..(size - position).min(SEARCH_BYTES as u64) as usize];
        file.read_exact_at(window, position)?;
        if let Some(found) = memchr::memmem::find(window, &MAGIC) {
            return Ok(position + found as u64);
        }
        position += (window.len() - (MAGIC.len() - 1)) as u64;
    }
    Ok(size)
}

impl Frame {
    fn parse(header: &[u8; HEADER_BYTES], position: u64) -> Result<Option<Self>, ScanError> {
        let long = |at: usize| u64::from_le_bytes(std::array::from_fn(|index| header[at + index]));
        let short = |at: usize| u32::from_le_bytes(std::array::from_fn(|index| header[at + index]));
        if !header.starts_with(&MAGIC) || crc32fast::hash(&header[..33]) != short(33) {
            return Ok(None);
        }
        if u32::from(header[3]) > VERSION {
            return Err(ScanError::Newer(header[3].into()));
        }
        let kinds = [Kind::Block, Kind::OutlinedBlock, Kind::Outline, Kind::Commit, Kind::Mark];
        let Some(kind) = kinds.into_iter().find(|kind| *kind as u8 == header[4]) else {
            return Ok(None);
        };
        let frame = Self {
            kind,
            first: long(5),
            last: long(13),
            start: position + HEADER_BYTES as u64,
            stored_bytes: short(21),
            text_bytes: short(25),
            checksum: short(29),
        };
        let is_plausible = (1..=frame.last).contains(&frame.first)
            && frame.last < MAX_OFFSET
            && frame.text_bytes as usize <= MAX_TEXT_BYTES
            && frame.stored_bytes as usize <= 2 * MAX_TEXT_BYTES
            && (kind == Kind::Outline || frame.last - frame.first <= frame.text_bytes.into());
        Ok(is_plausible.then_some(frame))
    }

    /// The position after it in its file.
    pub fn end(&self) -> u64 {
        self.start + u64::from(self.stored_bytes)
    }

    pub fn is_intact(&self, file: &File) -> bool {
        self.stored(file).is_some()
    }

    /// Gives `None` if it is damaged.
    pub fn text(&self, file: &File) -> Option<Vec<u8>> {
        let stored = self.stored(file)?;
        if !self.kind.is_compressed() {
            return Some(stored);
        }
        zstd::bulk::decompress(&stored, self.text_bytes as usize).ok()
    }

    fn stored(&self, file: &File) -> Option<Vec<u8>> {
        let mut stored = vec![0; self.stored_bytes as usize];
        file.read_exact_at(&mut stored, self.start).ok()?;
        (crc32fast::hash(&stored) == self.checksum).then_some(stored)
    }
}
