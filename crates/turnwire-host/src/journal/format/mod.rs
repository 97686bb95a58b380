//! Format 2: how records become bytes, and back. `docs/journal.md` describes it.
//!
//! | Part | Does |
//! |---|---|
//! | `frame` | wraps a text with its offsets and checksums, and finds frames again after damage |
//! | `delta` | writes a line as its difference from an earlier one |
//! | `encoder`, `decoder` | turn segments into the text of a block, and back |
//! | `outline` | keeps the little of a block that opening a journal needs |
//! | `blocks` | knows where each offset is, and reads it |

mod blocks;
mod decoder;
mod delta;
mod encoder;
pub(super) mod frame;
mod outline;

pub(super) use blocks::Blocks;
pub(super) use encoder::{Block, Encoder};

/// How many earlier lines a block keeps as bases for later ones. Each is named by a letter.
const SLOTS: usize = 8;
const FIRST_SLOT: u8 = b'a';

// A plain line starts with a digit, and every other with one of these or with a slot's letter.
const LANDMARK: u8 = b'!';
const FROM_RECORD: u8 = b'@';

// One of these follows a slot's letter.
const WHOLE: u8 = b'=';
const CHANGED: u8 = b'+';
const REPLACING: u8 = b'*';

/// A block stands for this much text at most, however small its deltas are.
const MAX_DECODED_BYTES: usize = 1 << 30;
/// No record is longer, with its line's other fields.
const MAX_LINE_BYTES: usize = 96 << 20;
