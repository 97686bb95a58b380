//! One client's position in one journal. A stalled client holds back nobody.

use std::collections::{HashSet, VecDeque};

use turnwire::{durable::wire::Attendance, proto::Batch};

use super::{FEED_BYTES, condenser::Condenser};
use crate::{journal::Segment, keeper::recorder::Recorder};

/// About what a notification adds to its record.
const WRAPPING_BYTES: usize = 150;
/// How far a reader may lag and still share what was just committed, in place of reading the disk.
const MAX_BACKLOG_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Attachment {
    /// The next offset to send.
    next: u64,
    /// The committed records from `next` on.
    backlog: VecDeque<Segment>,
    backlog_bytes: usize,
    is_reading: bool,
    /// It is there while a condensed history is being sent.
    condenser: Option<Box<Condenser>>,
    /// Whether there may be something to send or to read.
    is_due: bool,
    /// Each of these goes once the record with its offset has.
    deferred: VecDeque<(u64, Batch)>,
    deferred_bytes: usize,
    /// The open questions that this client will not answer.
    pub declined: HashSet<u64>,
    pub attendance: Attendance,
    /// The offset at which this client's latest turn started, or 0.
    pub prompted_at: u64,
}

impl Attachment {
    pub fn next_offset(&self) -> u64 {
        self.next
    }

    pub fn is_due(&self) -> bool {
        self.is_due
    }

    pub fn move_to(&mut self, offset: u64) {
        if self.next != offset {
            (self.next, self.backlog, self.backlog_bytes) = (offset, VecDeque::new(), 0);
        }
    }

    /// Condenses the records from its position up to this offset.
    pub fn condense_until(&mut self, until: u64) {
        self.condenser = (self.next <= until).then(|| Box::new(Condenser::new(self.next, until)));
    }

    /// The last offset that is being condensed, or 0.
    pub fn skims_until(&self) -> u64 {
        self.condenser.as_ref().map_or(0, |condenser| condenser.until)
    }

    /// Sends the part of a condensed history that waits, and leaves the rest raw.
    pub fn stop_condensing(&mut self, session: &str, out: &mut Batch) {
        if let Some(condenser) = self.condenser.take() {
            if self.next <= condenser.until {
                (self.backlog, self.backlog_bytes) = Default::default();
            }
            condenser.finish(self.next - 1, session, out);
        }
    }

    /// Takes the segments that continue its backlog, as far as it has room.
    pub fn offer(&mut self, segments: &[Segment]) {
        self.is_due = true;
        for segment in segments {
            let wanted = self.backlog.back().map_or(self.next, |last| last.last + 1);
            if (segment.first..=segment.last).contains(&wanted)
                && self.backlog_bytes < MAX_BACKLOG_BYTES
            {
                self.backlog_bytes += segment.text.len();
                self.backlog.push_back(segment.clone());
            }
        }
    }

    pub fn feed(&mut self, recorder: &Recorder, out: &mut Batch) {
        let (committed, session) = (recorder.committed(), recorder.quoted_id());
        self.release_deferred(committed, out);
        while out.len() < FEED_BYTES
            && let Some(segment) = self.backlog.pop_front()
        {
            self.backlog_bytes -= segment.text.len();
            let records = (segment.last + 1 - segment.first) as usize;
            if self.condenser.is_none() {
                out.reserve(segment.text.len() + records * WRAPPING_BYTES);
            }
            for line in segment.lines(self.next) {
                self.next += 1;
                match &mut self.condenser {
                    None => line.notify(session, out),
                    Some(condenser) => {
                        condenser.take(&line, session, out);
                        if line.offset < condenser.until {
                            continue;
                        }
                        self.stop_condensing(session, out);
                    }
                }
                self.release_deferred(committed, out);
            }
        }
        self.is_due = !self.backlog.is_empty();
    }

    /// Gives the offset to read from, if it is behind and no read is under way.
    pub fn start_read(&mut self, committed: u64) -> Option<u64> {
        if self.next > committed || !self.backlog.is_empty() || self.is_reading {
            return None;
        }
        self.is_reading = true;
        Some(self.next)
    }

    pub fn finish_read(&mut self, segments: &[Segment], skimmed_until: u64) {
        self.is_reading = false;
        // What was skimmed is of no use to a client that has since asked for every record.
        let is_usable = skimmed_until <= self.skims_until();
        self.offer(if is_usable { segments } else { &[] });
    }

    pub fn defer(&mut self, after: u64, frames: Batch) {
        self.is_due = true;
        self.deferred_bytes += frames.len();
        let index = self.deferred.partition_point(|(other, _)| *other <= after);
        self.deferred.insert(index, (after, frames));
    }

    pub fn deferred_bytes(&self) -> usize {
        self.deferred_bytes
    }

    pub fn deferred(&self) -> impl Iterator<Item = &Batch> {
        self.deferred.iter().map(|(_, frames)| frames)
    }

    #[inline]
    fn release_deferred(&mut self, committed: u64, out: &mut Batch) {
        if self.condenser.is_some() {
            return;
        }
        // A reader that skips history may start ahead of the disk.
        let reached = committed.min(self.next - 1);
        while let Some((_, frames)) = self.deferred.pop_front_if(|(after, _)| *after <= reached) {
            self.deferred_bytes -= frames.len();
            out.append(&frames);
        }
    }
}
