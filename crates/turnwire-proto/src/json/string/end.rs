//! Checks a string, and finds where it ends.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x16};

use super::{
    BLOCK, Escapes, block_at, code_unit, common_letters, is_control, needs_escape, padded,
};
use crate::json::scan::Scanned;

/// From just inside a string, finds its closing quote, and whether it has escapes. The bytes in
/// `plain` need no look.
#[inline(always)]
pub(crate) fn find_end(
    bytes: &[u8],
    mut at: usize,
    plain: &Range<usize>,
) -> Scanned<(usize, bool)> {
    // Most strings are short and plain, and not worth a call to wider instructions.
    let long = at + 2 * BLOCK;
    while at < long {
        let lane = padded::<16>(bytes, at);
        let special = dispatch!(Level::baseline(), simd => {
            needs_escape(u8x16::load_array(simd, lane)).to_bitmask()
        });
        if special != 0 {
            at += special.trailing_zeros() as usize;
            if bytes.get(at) == Some(&b'"') {
                return Ok((at, false));
            }
            break;
        }
        at += 16;
    }
    find_far_end(bytes, at, plain)
}

#[inline(never)]
fn find_far_end(bytes: &[u8], at: usize, plain: &Range<usize>) -> Scanned<(usize, bool)> {
    dispatch!(Level::new(), simd => by_blocks(simd, bytes, at, plain))
}

#[inline(always)]
fn by_blocks<S: Simd>(
    simd: S,
    bytes: &[u8],
    mut at: usize,
    plain: &Range<usize>,
) -> Scanned<(usize, bool)> {
    while !needs_escape(block_at(simd, bytes, at)).any_true() {
        at += BLOCK;
        if plain.contains(&at) {
            at = plain.end;
        }
    }
    let (mut escapes, mut all_letters) = (Escapes::default(), 0);
    loop {
        let block = block_at(simd, bytes, at);
        let letters = escapes.letters(block.simd_eq(b'\\').to_bitmask());
        let stops = (block.simd_eq(b'"').to_bitmask() & !letters) | is_control(block).to_bitmask();
        let letters = letters & stops.wrapping_sub(1) & !stops;
        let mut unusual = letters & !common_letters(block);
        while unusual != 0 {
            let letter = at + unusual.trailing_zeros() as usize;
            if code_unit(bytes, letter).is_none() && !matches!(bytes[letter], b'/' | b'b' | b'f') {
                return Err(letter);
            }
            unusual &= unusual - 1;
        }
        all_letters |= letters;
        if stops != 0 {
            at += stops.trailing_zeros() as usize;
            return if bytes.get(at) == Some(&b'"') { Ok((at, all_letters != 0)) } else { Err(at) };
        }
        at += BLOCK;
    }
}
