//! From segments to the text of a block.

use std::{
    collections::VecDeque,
    io::{self, Write},
    ops::Range,
    sync::Arc,
};

use memchr::memmem;
use turnwire::{Json, UpdateKind, durable::Entry};

use super::{
    CHANGED, FIRST_SLOT, FROM_RECORD, LANDMARK, MAX_DECODED_BYTES, REPLACING, SLOTS, WHOLE,
    delta::Delta,
    frame::{self, Frame, Kind},
    outline,
};
use crate::journal::{Segment, segment::Line};

/// A block is full at this size. It is the unit of compression, and so of damage.
const BLOCK_BYTES: usize = 256 << 10;
/// Lines of these lengths are compared with earlier ones.
const BASE_BYTES: Range<usize> = 512..16 << 20;
const MAX_QUEUED_PROMPTS: usize = 64;
const TOOL_CALL_ID: &[u8] = b"\"toolCallId\"";

/// Consecutive records, ready to be compressed. It needs no other block, except for a queued prompt.
#[derive(Clone, Default)]
pub struct Block {
    pub first: u64,
    pub last: u64,
    pub text: Vec<u8>,
    pub outline: Vec<u8>,
}

/// Fills one block after another.
#[derive(Default)]
pub struct Encoder {
    open: Block,
    decoded_bytes: usize,
    /// The latest large update of each of the latest tool calls.
    slots: Vec<Slot>,
    /// The length of the latest line of this block that was a later copy of another.
    growing_bytes: usize,
    /// The prompts that have been queued and have not started, with their keys.
    queued: VecDeque<(String, Segment)>,
}

struct Slot {
    call: Vec<u8>,
    text: Arc<String>,
    line: Range<usize>,
    offset: u64,
    /// See [`shape_of`]. It is only worked out for a line that was a later copy.
    shape: Option<String>,
}

impl Block {
    /// Appends its frames to bytes that will be written at `position` in a file.
    pub fn write(&self, position: u64, out: &mut Vec<u8>) -> io::Result<Vec<Frame>> {
        let mut write =
            |kind, text| frame::write(kind, self.first..=self.last, text, position, out);
        Ok(match self.outline.is_empty() {
            true => vec![write(Kind::Block, &self.text)?],
            false => {
                vec![write(Kind::Outline, &self.outline)?, write(Kind::OutlinedBlock, &self.text)?]
            }
        })
    }
}

impl Encoder {
    /// The block that is being filled, unless it is empty.
    pub fn open_block(&self) -> Option<&Block> {
        (!self.open.text.is_empty()).then_some(&self.open)
    }

    /// Adds segments, and gives the blocks that they have filled. After any, the open one is empty,
    /// so that a commit is written to one place.
    pub fn push(&mut self, segments: &[Segment]) -> Vec<Block> {
        let mut remaining: usize = segments.iter().map(|segment| segment.text.len()).sum();
        let mut full = Vec::new();
        for segment in segments {
            let has_gap = segment.first != self.open.last + 1;
            if has_gap || (self.is_full() && remaining >= BLOCK_BYTES / 2) {
                full.extend(self.seal());
            }
            self.add(segment);
            remaining -= segment.text.len();
        }
        if self.is_full() || !full.is_empty() {
            full.extend(self.seal());
        }
        full
    }

    /// Closes the open block, unless it is empty.
    pub fn seal(&mut self) -> Option<Block> {
        self.open_block()?;
        (self.decoded_bytes, self.growing_bytes) = (0, 0);
        Some(std::mem::take(&mut self.open))
    }

    /// Each block starts with a whole copy of a growing output, so it must last while that doubles.
    fn is_full(&self) -> bool {
        self.open.text.len() >= BLOCK_BYTES.max(2 * self.growing_bytes)
            || self.decoded_bytes >= MAX_DECODED_BYTES / 2
    }

    fn add(&mut self, segment: &Segment) {
        if self.open.text.is_empty() {
            self.open.first = segment.first;
        }
        self.open.last = segment.last;
        self.decoded_bytes += segment.text.len();
        if segment.is_landmark {
            return self.add_landmark(segment);
        }
        let text = segment.text.as_bytes();
        let (mut start, mut copied) = (0, 0);
        for (end, offset) in memchr::memchr_iter(b'\n', text).zip(segment.first..) {
            if BASE_BYTES.contains(&(end - start))
                && let Some(call) = tool_call_of(&text[start..end])
            {
                self.open.text.extend_from_slice(&text[copied..start]);
                let slot = Slot {
                    call: call.into(),
                    text: segment.text.clone(),
                    line: start..end,
                    offset,
                    shape: None,
                };
                self.add_to_slot(slot);
                copied = end;
            }
            start = end + 1;
        }
        self.open.text.extend_from_slice(&text[copied..]);
    }

    fn add_to_slot(&mut self, mut new: Slot) {
        let own = self.slots.iter().position(|slot| slot.call == new.call);
        let oldest = || (0..self.slots.len()).min_by_key(|index| self.slots[*index].offset);
        let index = own
            .or_else(|| oldest().filter(|_| self.slots.len() == SLOTS))
            .unwrap_or(self.slots.len());
        let (line, out) = (&new.text[new.line.clone()], &mut self.open.text);
        let base = own.map(|index| &self.slots[index]);
        let delta = base.and_then(|base| {
            Delta::between(base.text[base.line.clone()].as_bytes(), line.as_bytes())
        });
        if delta.is_some() {
            (self.growing_bytes, new.shape) = (line.len(), shape_of(line));
        }
        out.push(FIRST_SLOT + index as u8);
        match base.filter(|base| base.offset >= self.open.first).zip(delta) {
            Some((base, delta)) => {
                out.push(if new.shape.is_some() && new.shape == base.shape {
                    REPLACING
                } else {
                    CHANGED
                });
                delta.write(line.as_bytes(), out);
            }
            None => {
                out.push(WHOLE);
                out.extend_from_slice(line.as_bytes());
            }
        }
        match self.slots.get_mut(index) {
            Some(slot) => *slot = new,
            None => self.slots.push(new),
        }
    }

    fn add_landmark(&mut self, segment: &Segment) {
        let line = segment.text.trim_end_matches('\n');
        let entry = outline::add(&Line::parse(segment.first, line), &mut self.open.outline);
        if let Some(Entry::TurnStarted(_)) = entry {
            // A call of this turn may have an earlier one's id, and must not replace it.
            self.slots.iter_mut().for_each(|slot| slot.shape = None);
        }
        let key = match &entry {
            Some(Entry::TurnStarted(started)) => Some(&started.key),
            Some(Entry::PromptDropped(dropped)) => Some(&dropped.key),
            _ => None,
        };
        let index = self.queued.iter().position(|(queued, _)| Some(queued) == key);
        let base = index.and_then(|index| self.queued.remove(index)).map(|(_, base)| base);
        let delta = base.as_ref().and_then(|base| {
            Delta::between(base.text.trim_end_matches('\n').as_bytes(), line.as_bytes())
        });
        let out = &mut self.open.text;
        match base.zip(delta) {
            Some((base, delta)) => {
                _ = write!(out, "{}{} ", FROM_RECORD as char, base.first);
                delta.write(line.as_bytes(), out);
            }
            None => {
                out.push(LANDMARK);
                out.extend_from_slice(line.as_bytes());
            }
        }
        out.push(b'\n');
        if let Some(Entry::PromptQueued(queued)) = entry
            && line.len() >= BASE_BYTES.start
        {
            self.queued.truncate(MAX_QUEUED_PROMPTS - 1);
            self.queued.push_front((queued.key, segment.clone()));
        }
    }
}

/// Some bytes that stand for the tool call that a line is about. A mistake costs only space.
fn tool_call_of(line: &[u8]) -> Option<&[u8]> {
    let rest = &line[memmem::find(line, TOOL_CALL_ID)? + TOOL_CALL_ID.len()..];
    Some(&rest[..memchr::memchr2(b',', b'}', rest)?.min(256)])
}

/// What a tool call's update sets, without the values. It replaces an earlier one of the same shape.
fn shape_of(line: &str) -> Option<String> {
    let line = Line::parse(0, line);
    let (mut shape, mut is_update) = (line.child.to_owned(), false);
    for (name, value) in line.payload().ok()?.members() {
        // A null leaves the earlier value, and a terminal's output in `_meta` is added to the earlier.
        if value.is_null() || (name == "_meta" && value.as_str().contains("terminal_")) {
            return None;
        }
        is_update |=
            name == "sessionUpdate" && value == Json::from(UpdateKind::ToolCallUpdate.name());
        let kept_value = if name == "toolCallId" || name == "_meta" { value.as_str() } else { "" };
        shape.extend(["\n", &name, "\n", kept_value]);
    }
    is_update.then_some(shape)
}
