//! The blocks of one journal, and reading its records from them. What cannot be read is given as
//! `missing` records, so damage costs only the blocks that it touches.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    sync::Arc,
};

use turnwire::durable::{Entry, Missing, Record, SessionState};

use super::{
    Block,
    decoder::{Decoded, Decoder},
    delta::Delta,
    frame::{Frame, Kind},
    outline,
};
use crate::journal::{Segment, segment::Gathering};

#[derive(Default)]
pub struct Blocks {
    file: Option<Arc<File>>,
    /// Each by its first offset.
    bodies: BTreeMap<u64, Body>,
    outlines: BTreeMap<u64, Frame>,
    /// Where the last read has ended, since the next most likely goes on from there.
    decoder: Option<Decoder>,
}

enum Body {
    Stored(Frame),
    /// It is in memory, and has yet to be written to the file.
    Loose(Block),
}

impl Body {
    fn last(&self) -> u64 {
        match self {
            Self::Stored(frame) => frame.last,
            Self::Loose(block) => block.last,
        }
    }
}

/// What there is.
impl Blocks {
    pub fn set_file(&mut self, file: Arc<File>) {
        self.file = Some(file);
    }

    /// Takes a frame of its file. It replaces one that starts at the same offset.
    pub fn add_frame(&mut self, frame: Frame) {
        match frame.kind {
            Kind::Block | Kind::OutlinedBlock => {
                self.outlines
                    .extract_if(frame.first..=frame.first, |_, outline| outline.last != frame.last)
                    .for_each(drop);
                self.bodies.insert(frame.first, Body::Stored(frame));
            }
            Kind::Outline => _ = self.outlines.insert(frame.first, frame),
            Kind::Commit | Kind::Mark => {}
        }
    }

    pub fn add_loose(&mut self, block: Block) {
        self.bodies.insert(block.first, Body::Loose(block));
    }

    /// The loose blocks, each with an outline.
    pub fn loose(&mut self) -> Vec<Block> {
        let mut loose = Vec::new();
        for body in self.bodies.values() {
            if let Body::Loose(block) = body {
                loose.push(Block { outline: Vec::new(), ..block.clone() });
            }
        }
        for block in &mut loose {
            self.for_each_landmark(block.first, block.last, |landmark| {
                landmark.lines(0).for_each(|line| _ = outline::add(&line, &mut block.outline));
            });
        }
        loose
    }

    /// The last offset that a block has, or 0.
    pub fn head(&self) -> u64 {
        self.bodies.values().map(Body::last).max().unwrap_or(0)
    }

    pub fn has(&self, offset: u64) -> bool {
        self.body_with(offset).is_some()
    }

    /// How many of the offsets up to `head` no block has.
    pub fn count_missing(&self, head: u64) -> u64 {
        let (mut missing, mut next) = (0, 1);
        for (first, body) in &self.bodies {
            (missing, next) = (missing + first.saturating_sub(next), next.max(body.last() + 1));
        }
        missing + (head + 1).saturating_sub(next)
    }

    fn body_with(&self, offset: u64) -> Option<(u64, &Body)> {
        let (first, body) = self.bodies.range(..=offset).next_back()?;
        (body.last() >= offset).then_some((*first, body))
    }
}

/// Reading.
impl Blocks {
    /// Folds the landmarks up to `head`. A block is read only if its outline cannot be.
    pub fn fold_into(&mut self, state: &mut SessionState, head: u64) {
        let starts: BTreeSet<u64> =
            self.outlines.keys().chain(self.bodies.keys()).copied().collect();
        let mut covered = 0;
        for first in starts.into_iter().filter(|first| *first <= head) {
            note_gap(covered + 1, first - 1, state);
            let outline = self.outlines.get(&first).filter(|outline| outline.last <= head);
            let text =
                outline.zip(self.file.as_ref()).and_then(|(outline, file)| outline.text(file));
            let last = match (outline.zip(text), self.bodies.get(&first)) {
                (Some((frame, text)), _) if outline::apply(&text, frame.last, state) => frame.last,
                (_, Some(Body::Stored(frame))) if frame.kind == Kind::Block => frame.last,
                (_, Some(body)) => {
                    let last = body.last();
                    self.for_each_landmark(first.max(state.next_offset()), last, |landmark| {
                        landmark.apply_to(state)
                    });
                    last
                }
                (_, None) => first - 1,
            };
            covered = covered.max(last);
        }
        note_gap(covered + 1, head, state);
        state.skip_updates_to(head);
    }

    fn for_each_landmark(&mut self, mut from: u64, last: u64, mut visit: impl FnMut(&Segment)) {
        while from <= last {
            for segment in self.read(from..=last, 1 << 20, last, None) {
                from = segment.last + 1;
                if segment.is_landmark {
                    visit(&segment);
                }
            }
        }
    }

    /// The first records of a range, until they have `max_bytes`. Up to `skims_until`, an update that
    /// a later one replaces may be left empty. `open` is a further block, which is still being filled.
    pub fn read(
        &mut self,
        offsets: std::ops::RangeInclusive<u64>,
        max_bytes: usize,
        skims_until: u64,
        open: Option<&Block>,
    ) -> Vec<Segment> {
        let mut lines = Gathering::new(*offsets.start());
        let wants_more =
            |lines: &Gathering| offsets.contains(&lines.next()) && lines.bytes() < max_bytes.max(1);
        while wants_more(&lines) {
            let mut decoder = match self.decoder_at(lines.next(), open) {
                Ok(decoder) => decoder,
                Err(gap) => {
                    let gap = Missing { last: gap.last.min(*offsets.end()), ..gap };
                    while lines.next() <= gap.last && wants_more(&lines) {
                        lines.push_missing(gap);
                    }
                    continue;
                }
            };
            while decoder.next <= decoder.last && wants_more(&lines) {
                let offset = decoder.next;
                match decoder.next_line(offset <= skims_until) {
                    Decoded::Update(line) => lines.push(line, false),
                    Decoded::Landmark(line) => lines.push(line, true),
                    Decoded::Superseded => lines.push_superseded(),
                    Decoded::FromRecord(base, delta) => match self.rebuilt(base, delta, open) {
                        Some(line) => lines.push(&line, true),
                        None => lines.push_missing(Missing::only(offset)),
                    },
                    Decoded::Lost => lines.push_missing(Missing::only(offset)),
                }
            }
            self.decoder = (decoder.next <= decoder.last).then_some(decoder);
        }
        lines.finish()
    }

    /// A decoder whose next line has this offset, or else the gap that has it.
    fn decoder_at(&mut self, offset: u64, open: Option<&Block>) -> Result<Decoder, Missing> {
        let earlier = self.decoder.take().filter(|it| (it.next..=it.last).contains(&offset));
        let mut decoder = earlier.map_or_else(|| self.new_decoder(offset, open), Ok)?;
        while decoder.next < offset {
            decoder.next_line(false);
        }
        Ok(decoder)
    }

    fn new_decoder(&self, offset: u64, open: Option<&Block>) -> Result<Decoder, Missing> {
        let of_block = |block: &Block| Decoder::new(block.first, block.last, block.text.clone());
        match (
            self.body_with(offset),
            open.filter(|open| (open.first..=open.last).contains(&offset)),
        ) {
            (_, Some(block)) | (Some((_, Body::Loose(block))), _) => Ok(of_block(block)),
            (Some((first, Body::Stored(frame))), None) => {
                let text = self.file.as_ref().and_then(|file| frame.text(file));
                text.map(|text| Decoder::new(first, frame.last, text))
                    .ok_or(Missing { first, last: frame.last })
            }
            (None, None) => {
                let before =
                    self.bodies.range(..offset).next_back().map_or(0, |(_, body)| body.last());
                let after = self.bodies.range(offset..).next().map(|(first, _)| *first);
                let after = after.or(open.map(|open| open.first).filter(|first| *first > offset));
                Err(Missing { first: before + 1, last: after.map_or(u64::MAX, |first| first - 1) })
            }
        }
    }

    fn rebuilt(&mut self, base: u64, delta: &[u8], open: Option<&Block>) -> Option<Vec<u8>> {
        let mut decoder = self.decoder_at(base, open).ok()?;
        let Decoded::Landmark(line) = decoder.next_line(false) else { return None };
        let mut line = line.to_vec();
        Delta::apply(delta, &mut line).map(|()| line)
    }
}

fn note_gap(first: u64, last: u64, state: &mut SessionState) {
    if first <= last && last > state.last_offset() {
        let entry = Entry::Missing(Missing { first, last });
        state.apply(&Record { offset: last, ts: state.updated_at(), entry });
    }
}
