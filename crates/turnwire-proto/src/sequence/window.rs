use std::{collections::VecDeque, num::NonZeroU64};

use crate::ReassemblyLimits;

/// Keeps a sender within its receiver's limits, so that a carrier that is merely slow on one lane
/// never overflows the [`Reassembly`](crate::Reassembly) at the far end.
#[derive(Debug, Default)]
pub struct SendWindow {
    /// The sizes of the frames sent and not acknowledged, oldest first.
    in_flight: VecDeque<usize>,
    bytes: usize,
    acknowledged: u64,
    /// Unknown until the receiver's first report.
    limits: Option<ReassemblyLimits>,
}

impl SendWindow {
    /// Counts the next frame as sent, if it may go now. With nothing in flight any frame may: the
    /// receiver expects it, and so never holds it.
    pub fn try_send(&mut self, size: usize) -> bool {
        let fits =
            |limits: ReassemblyLimits| limits.has_room(self.in_flight.len(), self.bytes, size);
        let may_go = self.is_idle() || self.limits.is_some_and(fits);
        if may_go {
            self.in_flight.push_back(size);
            self.bytes += size;
        }
        may_go
    }

    /// Takes the receiver's report that it expects `next`. Old and repeated reports are harmless.
    pub fn acknowledge(&mut self, next: NonZeroU64, limits: ReassemblyLimits) {
        self.limits = Some(limits);
        while self.acknowledged + 1 < next.get()
            && let Some(size) = self.in_flight.pop_front()
        {
            self.bytes -= size;
            self.acknowledged += 1;
        }
    }

    /// Whether every frame sent has been acknowledged.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }
}
