//! JSON strings, which are nearly all of an agent's bytes. Each routine looks at a block of bytes
//! at once, and visits only those that need work.

use std::borrow::Cow;

use wide::u8x16;

use super::scan::Scanned;

const BLOCK: usize = 64;

/// From just inside a string, finds its closing quote, and whether it has escapes.
#[inline(always)]
pub(crate) fn find_end(bytes: &[u8], mut at: usize) -> Scanned<(usize, bool)> {
    let long = at + 2 * BLOCK;
    loop {
        let special = needs_escape(u8x16::from(padded::<16>(bytes, at))).to_bitmask();
        if special != 0 {
            at += special.trailing_zeros() as usize;
            return match bytes.get(at) {
                Some(b'"') => Ok((at, false)),
                _ => Ok((find_end_past_escapes(bytes, at)?, true)),
            };
        }
        at += 16;
        if at == long {
            at = past_plain_blocks(bytes, at);
        }
    }
}

fn past_plain_blocks(bytes: &[u8], mut at: usize) -> usize {
    loop {
        let [first, second, third, fourth] = Block::at(bytes, at).0.map(needs_escape);
        if (first | second | third | fourth).to_bitmask() != 0 {
            return at;
        }
        at += BLOCK;
    }
}

fn find_end_past_escapes(bytes: &[u8], mut at: usize) -> Scanned<usize> {
    let mut first_is_escaped = 0;
    loop {
        let block = Block::at(bytes, at);
        let (quotes, backslashes) = (block.equal_to(b'"'), block.equal_to(b'\\'));
        let escaped = escaped_bytes(backslashes, &mut first_is_escaped);
        let stop = ((quotes & !escaped) | block.mask(is_control)).trailing_zeros() as usize;
        let mut unusual = escaped & !(quotes | backslashes | block.equal_to(b'n'));
        while (unusual.trailing_zeros() as usize) < stop {
            let code = at + unusual.trailing_zeros() as usize;
            match bytes[code] {
                b't' | b'r' | b'/' | b'b' | b'f' => {}
                b'u' if code_unit(bytes, code - 1).is_some() => {}
                _ => return Err(code),
            }
            unusual &= unusual - 1;
        }
        at += stop;
        if stop < BLOCK {
            return if bytes.get(at) == Some(&b'"') { Ok(at) } else { Err(at) };
        }
    }
}

/// Marks each byte that follows an odd run of backslashes. The subtraction's borrow ripples along
/// each run, and leaves its parity behind.
#[inline(always)]
fn escaped_bytes(backslashes: u64, first_is_escaped: &mut u64) -> u64 {
    const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    let starts = backslashes & !*first_is_escaped;
    let parity = ((starts << 1) | ODD).wrapping_sub(starts) ^ ODD;
    let escaped = parity ^ (backslashes | *first_is_escaped);
    *first_is_escaped = (parity & backslashes) >> 63;
    escaped
}

/// The text for the inside of a valid string. Half of a surrogate pair becomes U+FFFD.
#[inline]
pub(crate) fn unescape(inside: &str) -> Cow<'_, str> {
    match memchr::memchr(b'\\', inside.as_bytes()) {
        None => Cow::Borrowed(inside),
        Some(_) => Cow::Owned(unescape_all(inside)),
    }
}

#[allow(unsafe_code)]
fn unescape_all(inside: &str) -> String {
    let (bytes, mut text) = (inside.as_bytes(), Vec::new());
    let is_backslash = |lane: u8x16| lane.simd_eq(u8x16::splat(b'\\'));
    rewrite(bytes, &mut text, is_backslash, |at, room| {
        room[0] = UNESCAPED[usize::from(bytes[at + 1] & 0x7f)];
        if room[0] != b'u' {
            return (2, 1);
        }
        let (character, length) = escaped_character(bytes, at);
        (length, character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(room).len())
    });
    // SAFETY: the string was checked, so each escape is ASCII, and each became a whole character.
    unsafe { String::from_utf8_unchecked(text) }
}

/// What each letter after a backslash stands for; a table, as the letters are hard to predict.
const UNESCAPED: [u8; 128] = {
    let mut table = [0; 128];
    let mut letter = 0;
    while letter < 128 {
        table[letter as usize] = match letter {
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            b'b' => 0x08,
            b'f' => 0x0c,
            other => other,
        };
        letter += 1;
    }
    table
};

/// Appends `text` as a JSON string.
#[inline]
pub(crate) fn quote(text: &str, json: &mut Vec<u8>) {
    let bytes = text.as_bytes();
    json.push(b'"');
    if bytes.len() <= BLOCK
        && Block::at(bytes, 0).mask(needs_escape).trailing_zeros() as usize >= bytes.len()
    {
        json.extend_from_slice(bytes);
    } else {
        rewrite(bytes, json, needs_escape, |at, room| {
            *room = ESCAPED[usize::from(bytes[at] & 0x7f)];
            (1, usize::from(room[7]))
        });
    }
    json.push(b'"');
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

/// Valid JSON with each half of a surrogate pair replaced, since `serde_json` refuses those.
pub(crate) fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let bytes = json.as_bytes();
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(found) = memchr::memchr(b'\\', &bytes[at..]) {
        at += found;
        if bytes[at + 1] != b'u' {
            at += 2;
            continue;
        }
        let (character, length) = escaped_character(bytes, at);
        if character.is_none() {
            mended.to_mut().replace_range(at..at + length, "\\ufffd");
        }
        at += length;
    }
    mended
}

/// Reads a `\u` escape, or a pair of them; gives the character and the bytes used.
fn escaped_character(bytes: &[u8], at: usize) -> (Option<char>, usize) {
    let first = code_unit(bytes, at).expect("the text was checked");
    if (0xd800..0xdc00).contains(&first)
        && let Some(second @ 0xdc00..0xe000) = code_unit(bytes, at + 6)
    {
        return (char::from_u32(0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00)), 12);
    }
    (char::from_u32(first), 6)
}

#[inline]
fn code_unit(bytes: &[u8], at: usize) -> Option<u32> {
    let [b'\\', b'u', digits @ ..] = bytes.get(at..)?.first_chunk::<6>()? else { return None };
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
}

/// Appends `source` to `target`, except that `replace` writes for each byte that `select` marks,
/// and says how many bytes it read and wrote (six at most).
///
/// Every copy is of one whole block, and the next overwrites what was too much. That is several
/// times cheaper than copies of exact lengths.
#[inline(always)]
fn rewrite(
    source: &[u8],
    target: &mut Vec<u8>,
    select: impl Fn(u8x16) -> u8x16,
    mut replace: impl FnMut(usize, &mut [u8; 8]) -> (usize, usize),
) {
    const ROOM: usize = 8 * BLOCK;
    let (mut start, mut written, mut last_blocks) = (0, target.len(), [0; 2 * BLOCK]);
    target.reserve(source.len() + ROOM);
    while start < source.len() {
        let rest = &source[start..];
        let (window, length) = match rest.first_chunk::<{ 2 * BLOCK }>() {
            Some(window) => (window, BLOCK),
            None => {
                last_blocks[..rest.len()].copy_from_slice(rest);
                (&last_blocks, rest.len().min(BLOCK))
            }
        };
        if target.len() < written + ROOM {
            target.resize(written + ROOM + rest.len().min(8 << 10), 0);
        }
        let room = target[written..].first_chunk_mut::<ROOM>().expect("it was just made");
        let mut marked = Block::at(window, 0).mask(&select) & (u64::MAX >> (BLOCK - length));
        let (mut read, mut filled) = (0, 0);
        while marked != 0 {
            let at = marked.trailing_zeros() as usize;
            marked &= marked - 1;
            if at >= read {
                room[filled..filled + BLOCK].copy_from_slice(&window[read..read + BLOCK]);
                filled += at - read;
                let place =
                    room[filled..].first_chunk_mut().expect("a block grows six times at most");
                let (consumed, produced) = replace(start + at, place);
                (read, filled) = (at + consumed, filled + produced);
            }
        }
        if read < length {
            room[filled..filled + BLOCK].copy_from_slice(&window[read..read + BLOCK]);
            (read, filled) = (length, filled + length - read);
        }
        (start, written) = (start + read, written + filled);
    }
    target.truncate(written);
}

struct Block([u8x16; 4]);

impl Block {
    #[inline(always)]
    fn at(bytes: &[u8], at: usize) -> Self {
        let block: [u8; BLOCK] = padded(bytes, at);
        Self(std::array::from_fn(|lane| u8x16::from(block.as_chunks::<16>().0[lane])))
    }

    /// One bit for each byte that `select` marks.
    #[inline(always)]
    fn mask(&self, select: impl Fn(u8x16) -> u8x16) -> u64 {
        let bits = |lane: usize| u64::from(select(self.0[lane]).to_bitmask()) << (16 * lane);
        bits(0) | bits(1) | bits(2) | bits(3)
    }

    #[inline(always)]
    fn equal_to(&self, byte: u8) -> u64 {
        self.mask(|lane| lane.simd_eq(u8x16::splat(byte)))
    }
}

/// `N` bytes from `at`. Past the end they are zero, a control character, which ends any search.
#[inline(always)]
fn padded<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let rest = &bytes[at..];
    rest.first_chunk().copied().unwrap_or_else(|| {
        let mut block = [0; N];
        block[..rest.len()].copy_from_slice(rest);
        block
    })
}

#[inline(always)]
fn is_control(lane: u8x16) -> u8x16 {
    lane.min(u8x16::splat(0x1f)).simd_eq(lane)
}

#[inline(always)]
fn needs_escape(lane: u8x16) -> u8x16 {
    lane.simd_eq(u8x16::splat(b'"')) | lane.simd_eq(u8x16::splat(b'\\')) | is_control(lane)
}
