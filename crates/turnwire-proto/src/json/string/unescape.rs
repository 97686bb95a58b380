//! From the inside of a valid string to its text.

use std::borrow::Cow;

use fearless_simd::{Level, Simd, dispatch, mask8x64, prelude::*, u8x64};

use super::{BLOCK, Escapes, block_at, code_unit, common_letters};

/// Half of a surrogate pair becomes U+FFFD. An invalid escape may panic, but cannot make the text
/// invalid UTF-8.
#[inline]
pub(crate) fn unescape(inside: &str) -> Cow<'_, str> {
    match memchr::memchr(b'\\', inside.as_bytes()) {
        None => Cow::Borrowed(inside),
        Some(_) => Cow::Owned(unescape_all(inside)),
    }
}

#[allow(unsafe_code)]
fn unescape_all(inside: &str) -> String {
    let text = dispatch!(Level::new(), simd => by_blocks(simd, inside.as_bytes()));
    // SAFETY: `inside` is UTF-8, and `by_blocks` only replaces ASCII with whole characters. That
    // holds for invalid JSON too, since `escaped_character` refuses a letter that is not ASCII.
    unsafe { String::from_utf8_unchecked(text) }
}

/// No character is longer than its escape, so each is written over its own, and what is left of
/// the escapes is squeezed out of the block. Everyday escapes thus cost no branch.
#[inline(always)]
fn by_blocks<S: Simd>(simd: S, bytes: &[u8]) -> Vec<u8> {
    let (mut text, mut escapes) = (Vec::with_capacity(bytes.len() + BLOCK), Escapes::default());
    let mut at = 0;
    while at < bytes.len() {
        let written = block_at(simd, bytes, at);
        let backslashes = written.simd_eq(b'\\').to_bitmask();
        let letters = escapes.letters(backslashes);
        let mut kept = (letters | !backslashes) & first_bits(bytes.len() - at);
        let mut block = mask8x64::from_bitmask(simd, letters).select(meaning(written), written);
        let (mut unusual, mut length) = (letters & !common_letters(written), BLOCK);
        let mut last = None;
        if unusual != 0 {
            let mut patched = [0; BLOCK + 4];
            block.store_slice(&mut patched[..BLOCK]);
            while unusual != 0 {
                let letter = unusual.trailing_zeros() as usize;
                let (character, used) = escaped_character(bytes, at + letter);
                let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
                if letter + used > BLOCK {
                    (kept, length) = (kept & first_bits(letter), letter + used);
                    (last, escapes) = (Some(character), Escapes::default());
                    break;
                }
                let made = character.encode_utf8(&mut patched[letter..letter + 4]).len();
                kept &= first_bits(letter + made) | !first_bits(letter + used);
                unusual &= !first_bits(letter + used);
            }
            block = u8x64::from_slice(simd, &patched[..BLOCK]);
        }
        let end = text.len() + kept.count_ones() as usize;
        text.extend_from_slice(block.compress(mask8x64::from_bitmask(simd, kept)).as_array());
        text.truncate(end);
        if let Some(character) = last {
            text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        at += length;
    }
    text
}

/// What each byte would stand for as the letter of an everyday escape.
#[inline(always)]
fn meaning<S: Simd>(block: u8x64<S>) -> u8x64<S> {
    let mut meaning = block;
    for (letter, control) in [(b'n', b'\n'), (b't', b'\t'), (b'r', b'\r')] {
        meaning = block.simd_eq(letter).select(u8x64::splat(block.simd, control), meaning);
    }
    meaning
}

#[inline(always)]
fn first_bits(count: usize) -> u64 {
    if count < BLOCK { (1 << count) - 1 } else { u64::MAX }
}

/// Reads an escape that is not an everyday one, from its letter on. Gives the character, which half
/// of a surrogate pair lacks, and the bytes used.
#[inline(always)]
fn escaped_character(bytes: &[u8], letter: usize) -> (Option<char>, usize) {
    let Some(first) = code_unit(bytes, letter) else {
        let character = match bytes[letter] {
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            other if other.is_ascii() => other.into(),
            // Replacing this byte would split a character.
            _ => panic!("the letter of an escape is not ASCII"),
        };
        return (Some(character), 1);
    };
    if (0xd800..0xdc00).contains(&first)
        && bytes.get(letter + 5) == Some(&b'\\')
        && let Some(second @ 0xdc00..0xe000) = code_unit(bytes, letter + 6)
    {
        return (char::from_u32(0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00)), 11);
    }
    (char::from_u32(first), 5)
}

/// Valid JSON with each half of a surrogate pair replaced, since `serde_json` refuses those.
pub(crate) fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let bytes = json.as_bytes();
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(found) = memchr::memchr(b'\\', &bytes[at..]) {
        at += found + 1;
        let (character, used) = escaped_character(bytes, at);
        if character.is_none() {
            mended.to_mut().replace_range(at..at + used, "ufffd");
        }
        at += used;
    }
    mended
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::*;

    #[test]
    fn an_escape_never_splits_a_character() {
        for offset in 0..=2 * BLOCK {
            let inside = format!(r"{}\€", "x".repeat(offset));
            assert!(catch_unwind(|| unescape(&inside).len()).is_err(), "{inside}");
        }
    }

    #[test]
    fn other_invalid_escapes_leave_the_text_utf8() {
        for escape in [r"\q", r"\u", r"\u1", r"\u123", r"\ud83d\u", r"\ud83d\ude0", "\\\0"] {
            for offset in 0..=2 * BLOCK {
                let inside = format!("{}{escape}€😀", "x".repeat(offset));
                let bytes = unescape(&inside).into_owned().into_bytes();
                assert!(String::from_utf8(bytes).unwrap().ends_with("€😀"), "{inside}");
            }
        }
    }
}
