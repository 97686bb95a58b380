//! Updates for a session that the agent has not opened. They go to no journal by a guess.

use std::collections::VecDeque;

use turnwire::proto::RawUpdate;

const MAX_KEPT: usize = 1024;
const MAX_KEPT_BYTES: usize = 16 << 20;

/// The latest such updates, in case the agent goes on to announce their session.
#[derive(Default)]
pub struct Strays {
    kept: VecDeque<RawUpdate>,
    bytes: usize,
    /// How many of the last ones nobody has been told of.
    unreported: usize,
}

impl Strays {
    /// Gives the updates that must be reported now, since the oldest have had to make room.
    pub fn keep(&mut self, mut update: RawUpdate) -> Vec<RawUpdate> {
        update.compact();
        self.push(update, false);
        let to_report = if self.is_overfull() { self.take_unreported() } else { Vec::new() };
        while self.is_overfull()
            && let Some(oldest) = self.kept.pop_front()
        {
            self.bytes -= oldest.frame().len();
        }
        to_report
    }

    /// Takes out what came for a session before the agent named it.
    pub fn adopt(&mut self, agent_id: &str) -> Vec<RawUpdate> {
        let Self { kept, unreported, .. } = std::mem::take(self);
        let (reported, mut adopted) = (kept.len() - unreported, Vec::new());
        for (index, update) in kept.into_iter().enumerate() {
            if update.session_id() == agent_id {
                adopted.push(update);
            } else {
                self.push(update, index < reported);
            }
        }
        adopted
    }

    pub fn has_unreported(&self) -> bool {
        self.unreported > 0
    }

    pub fn take_unreported(&mut self) -> Vec<RawUpdate> {
        let first = self.kept.len() - std::mem::take(&mut self.unreported);
        self.kept.range(first..).cloned().collect()
    }

    fn push(&mut self, update: RawUpdate, is_reported: bool) {
        self.bytes += update.frame().len();
        self.unreported += usize::from(!is_reported);
        self.kept.push_back(update);
    }

    fn is_overfull(&self) -> bool {
        self.kept.len() > MAX_KEPT || self.bytes > MAX_KEPT_BYTES
    }
}
