//! JSON strings, which are nearly all of an agent's bytes. Each routine looks at a block of bytes
//! at once, with the widest instructions that the processor has.

mod end;
mod quote;
mod unescape;

use fearless_simd::{Simd, prelude::*, u8x64};

pub(crate) use end::find_end;
pub(crate) use quote::quote;
pub(crate) use unescape::{mend_surrogates, unescape};

const BLOCK: usize = 64;

/// Whether the bytes are all ASCII that a string holds as it is.
pub(crate) fn is_plain(bytes: &[u8]) -> bool {
    let is_plain = |byte: &u8| matches!(byte, b' '..=0x7f) & !matches!(byte, b'"' | b'\\');
    // No branch within a chunk, so that the compiler takes many bytes at once.
    bytes.chunks(1024).all(|chunk| chunk.iter().fold(true, |all, byte| all & is_plain(byte)))
}

#[inline(always)]
fn block_at<S: Simd>(simd: S, bytes: &[u8], at: usize) -> u8x64<S> {
    u8x64::load_array(simd, padded(bytes, at))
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
fn is_control<S: Simd, V: SimdBase<S, Element = u8>>(bytes: V) -> V::Mask {
    bytes.simd_le(0x1f)
}

#[inline(always)]
fn needs_escape<S: Simd, V: SimdBase<S, Element = u8>>(bytes: V) -> V::Mask {
    bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | is_control(bytes)
}

/// Finds the escapes in one block after another.
#[derive(Default)]
struct Escapes {
    first_is_escaped: u64,
}

impl Escapes {
    /// Marks each byte that follows an odd run of backslashes. The subtraction's borrow ripples
    /// along each run, and leaves its parity behind.
    #[inline(always)]
    fn letters(&mut self, backslashes: u64) -> u64 {
        const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
        let starts = backslashes & !self.first_is_escaped;
        let parity = ((starts << 1) | ODD).wrapping_sub(starts) ^ ODD;
        let letters = parity ^ (backslashes | self.first_is_escaped);
        self.first_is_escaped = (parity & backslashes) >> 63;
        letters
    }
}

/// One bit for each byte that makes an everyday escape after a backslash.
#[inline(always)]
fn common_letters<S: Simd>(block: u8x64<S>) -> u64 {
    let itself = block.simd_eq(b'"') | block.simd_eq(b'\\');
    (itself | block.simd_eq(b'n') | block.simd_eq(b't') | block.simd_eq(b'r')).to_bitmask()
}

/// Reads the `uXXXX` of an escape.
#[inline(always)]
fn code_unit(bytes: &[u8], letter: usize) -> Option<u32> {
    let [b'u', digits @ ..] = bytes.get(letter..)?.first_chunk::<5>()? else { return None };
    let unit = digits.iter().fold(0, |unit, &digit| unit << 4 | HEX[usize::from(digit)] as i32);
    u32::try_from(unit).ok()
}

/// Each hexadecimal digit's value, and -1 for any other byte.
const HEX: [i8; 256] = {
    let (mut table, mut byte) = ([-1; 256], 0);
    while byte < 128 {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            table[byte] = value as i8;
        }
        byte += 1;
    }
    table
};
