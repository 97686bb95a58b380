//! A line as pieces of an earlier one, with what is new between them.
//!
//! Agents send a tool's whole output again each time that it grows. A compressor would have to
//! index every copy, while this only compares it with the one before.

use std::io::Write;

use memchr::memmem;

use super::MAX_LINE_BYTES;
use crate::likeness::{common_end, common_start};

const MAX_PIECES: usize = 16;
/// This many bytes of the base are looked for, to find where the two lines agree again.
const ANCHOR_BYTES: usize = 32;

/// Some new bytes, and then a range of the base.
#[derive(Clone, Copy)]
struct Piece {
    new_bytes: usize,
    start: usize,
    length: usize,
}

pub struct Delta(Vec<Piece>);

impl Delta {
    /// Gives `None` unless the line has at least half of the base.
    pub fn between(base: &[u8], line: &[u8]) -> Option<Self> {
        let (mut pieces, mut in_base, mut in_line) = (Vec::new(), 0, 0);
        while pieces.len() < MAX_PIECES {
            let (base_rest, line_rest) = (&base[in_base..], &line[in_line..]);
            let locate = |skip: usize| {
                Some((skip, memmem::find(line_rest, base_rest.get(skip..skip + ANCHOR_BYTES)?)?))
            };
            let skips = [16, 128, 1024, base_rest.len() / 2];
            let Some((skip, found)) = skips.into_iter().find_map(locate) else { break };
            let before = common_end(&base_rest[..skip], &line_rest[..found]);
            let length = before + common_start(&base_rest[skip..], &line_rest[found..]);
            let piece = Piece { new_bytes: found - before, start: in_base + skip - before, length };
            (in_base, in_line) = (piece.start + length, in_line + piece.new_bytes + length);
            pieces.push(piece);
        }
        let kept: usize = pieces.iter().map(|piece| piece.length).sum();
        (kept > 0 && kept >= base.len() / 2).then_some(Self(pieces))
    }

    /// Appends the three numbers of each piece, a bar, and all that is new in `line`.
    pub fn write(&self, mut line: &[u8], out: &mut Vec<u8>) {
        for Piece { new_bytes, start, length } in &self.0 {
            _ = write!(out, "{new_bytes} {start} {length} ");
        }
        out.push(b'|');
        for piece in &self.0 {
            out.extend_from_slice(&line[..piece.new_bytes]);
            line = &line[piece.new_bytes + piece.length..];
        }
        out.extend_from_slice(line);
    }

    /// Turns a base into the line that was written. With `None`, the two do not fit together.
    pub fn apply(written: &[u8], base: &mut Vec<u8>) -> Option<()> {
        let (numbers, new) = written.split_at(memchr::memchr(b'|', written)?);
        let (mut numbers, mut new) = (str::from_utf8(numbers).ok()?.split_whitespace(), &new[1..]);
        let (mut kept_start, mut rest) = (None, Vec::new());
        for index in 0..=MAX_PIECES {
            let Some(first) = numbers.next() else { break };
            let [new_bytes, start, length] =
                [Some(first), numbers.next(), numbers.next()].map(|it| it?.parse::<usize>().ok());
            let (own, copied) =
                (new.split_off(..new_bytes?)?, base.get(start?..start?.checked_add(length?)?)?);
            // Most of a growing line stays where it is, so that part is not copied.
            if index == 0 && Some(own.len()) == start {
                kept_start = Some((own, own.len() + copied.len()));
            } else if rest.len() + copied.len() <= MAX_LINE_BYTES {
                rest.extend_from_slice(own);
                rest.extend_from_slice(copied);
            } else {
                return None;
            }
        }
        let (own, kept_bytes) = kept_start.unwrap_or_default();
        base.truncate(kept_bytes);
        base[..own.len()].copy_from_slice(own);
        base.extend_from_slice(&rest);
        base.extend_from_slice(new);
        (base.len() <= MAX_LINE_BYTES).then_some(())
    }
}
