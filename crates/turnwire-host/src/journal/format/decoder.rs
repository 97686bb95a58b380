//! From the text of a block to its records' lines. Nothing in that text is trusted.

use memchr::memmem;

use super::{
    CHANGED, FIRST_SLOT, FROM_RECORD, LANDMARK, MAX_DECODED_BYTES, REPLACING, SLOTS, WHOLE,
    delta::Delta,
};

/// A position in one block.
pub struct Decoder {
    text: Vec<u8>,
    position: usize,
    /// The offset of the line at that position.
    pub next: u64,
    pub last: u64,
    slots: [Option<Vec<u8>>; SLOTS],
    decoded_bytes: usize,
}

/// One line, without its line feed.
pub enum Decoded<'a> {
    Update(&'a [u8]),
    Landmark(&'a [u8]),
    /// A landmark that is this delta from the record with this offset.
    FromRecord(u64, &'a [u8]),
    /// An update that a later one of this block replaces.
    Superseded,
    Lost,
}

impl Decoder {
    pub fn new(first: u64, last: u64, text: Vec<u8>) -> Self {
        Self { text, position: 0, next: first, last, slots: Default::default(), decoded_bytes: 0 }
    }

    /// Gives the next line. Only with `skims` may that be [`Decoded::Superseded`].
    #[inline]
    pub fn next_line(&mut self, skims: bool) -> Decoded<'_> {
        self.next += 1;
        let rest = &self.text[self.position..];
        let Some(length) = memchr::memchr(b'\n', rest) else { return Decoded::Lost };
        self.position += length + 1;
        let (letter, form, written) = match &rest[..length] {
            line @ [b'0'..=b'9', ..] => return Decoded::Update(line),
            [LANDMARK, line @ ..] => return Decoded::Landmark(line),
            [FROM_RECORD, reference @ ..] => {
                return from_record(reference).unwrap_or(Decoded::Lost);
            }
            [letter, form, written @ ..] => (*letter, *form, written),
            _ => return Decoded::Lost,
        };
        let Some(slot) = self.slots.get_mut(usize::from(letter.wrapping_sub(FIRST_SLOT))) else {
            return Decoded::Lost;
        };
        *slot = match (form, slot.take()) {
            _ if self.decoded_bytes > MAX_DECODED_BYTES => None,
            (WHOLE, _) => Some(written.into()),
            (CHANGED | REPLACING, Some(mut base)) => {
                Delta::apply(written, &mut base).map(|()| base)
            }
            _ => None,
        };
        let Some(line) = slot else { return Decoded::Lost };
        self.decoded_bytes += line.len();
        let later = &rest[length..];
        let next_form = || later.get(memmem::find(later, &[b'\n', letter])? + 2);
        if skims && next_form() == Some(&REPLACING) {
            Decoded::Superseded
        } else {
            Decoded::Update(line)
        }
    }
}

fn from_record(reference: &[u8]) -> Option<Decoded<'_>> {
    let (offset, delta) = reference.split_at(memchr::memchr(b' ', reference)?);
    Some(Decoded::FromRecord(str::from_utf8(offset).ok()?.parse().ok()?, &delta[1..]))
}
