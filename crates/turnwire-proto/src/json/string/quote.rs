//! From text to a string.

use fearless_simd::{Level, Simd, dispatch, prelude::*};

use super::{BLOCK, block_at, needs_escape};

/// Appends `text` as a JSON string.
#[inline]
pub(crate) fn quote(text: &str, json: &mut Vec<u8>) {
    let bytes = text.as_bytes();
    let first_special = || {
        dispatch!(Level::baseline(), simd => needs_escape(block_at(simd, bytes, 0)).to_bitmask())
            .trailing_zeros()
    };
    json.push(b'"');
    if bytes.len() <= BLOCK && first_special() as usize >= bytes.len() {
        json.extend_from_slice(bytes);
    } else {
        escape(bytes, json);
    }
    json.push(b'"');
}

fn escape(text: &[u8], json: &mut Vec<u8>) {
    dispatch!(Level::new(), simd => by_blocks(simd, text, json));
}

/// Every copy is of one whole block, and the next overwrites what was too much. That is several
/// times cheaper than copies of exact lengths.
#[inline(always)]
fn by_blocks<S: Simd>(simd: S, text: &[u8], json: &mut Vec<u8>) {
    const ROOM: usize = 8 * BLOCK;
    let (mut written, mut last_blocks) = (json.len(), [0; 2 * BLOCK]);
    json.reserve(text.len() + ROOM);
    for start in (0..text.len()).step_by(BLOCK) {
        let rest = &text[start..];
        let (window, length) = match rest.first_chunk::<{ 2 * BLOCK }>() {
            Some(window) => (window, BLOCK),
            None => {
                last_blocks[..rest.len()].copy_from_slice(rest);
                (&last_blocks, rest.len().min(BLOCK))
            }
        };
        if json.len() < written + ROOM {
            json.resize(written + ROOM + rest.len().min(8 << 10), 0);
        }
        let room = json[written..].first_chunk_mut::<ROOM>().expect("it was just made");
        let mut marked = needs_escape(block_at(simd, window, 0)).to_bitmask();
        marked &= u64::MAX >> (BLOCK - length);
        let (mut read, mut filled) = (0, 0);
        loop {
            let at = (marked.trailing_zeros() as usize).min(length);
            room[filled..filled + BLOCK].copy_from_slice(&window[read..read + BLOCK]);
            filled += at - read;
            if marked == 0 {
                break;
            }
            let escape = &ESCAPED[usize::from(window[at] & 0x7f)];
            room[filled..filled + escape.len()].copy_from_slice(escape);
            (read, filled) = (at + 1, filled + usize::from(escape[7]));
            marked &= marked - 1;
        }
        written += filled;
    }
    json.truncate(written);
}

/// The escape for each byte that needs one, with its length last.
const ESCAPED: [[u8; 8]; 128] = {
    let mut table = [[0; 8]; 128];
    let mut byte = 0;
    while byte < 128 {
        let (high, low) = (b'0' + (byte >> 4), b"0123456789abcdef"[byte as usize & 15]);
        table[byte as usize] = match byte {
            b'\n' => *b"\\n     \x02",
            b'\t' => *b"\\t     \x02",
            b'\r' => *b"\\r     \x02",
            b'"' | b'\\' => [b'\\', byte, 0, 0, 0, 0, 0, 2],
            _ => [b'\\', b'u', b'0', b'0', high, low, 0, 6],
        };
        byte += 1;
    }
    table
};
