//! Updates that come before the response that names their session.

use super::{DeliveryLimits, stamp::Tally, subscribers::Inbox};
use crate::Update;

#[derive(Debug, Default)]
pub(super) struct EarlyUpdates {
    /// How many `session/new` requests are open.
    expected: usize,
    held: Vec<Update>,
    bytes: usize,
    missed: Tally,
    /// Dropped when even `missed` was full, so any new session may have lost them.
    missed_by_anyone: u64,
}

impl EarlyUpdates {
    pub fn expect(&mut self) {
        self.expected += 1;
    }

    pub fn is_expecting(&self) -> bool {
        self.expected > 0
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }

    /// Holds the update, or counts it as missed and says so with `false`.
    pub fn hold(&mut self, session: &str, update: &Update, limits: &DeliveryLimits) -> bool {
        // After one miss a session holds no more, so that its gap has one place.
        let fits = limits.can_hold(self.held.len(), self.bytes, update)
            && !self.missed.has(session)
            && self.missed_by_anyone == 0;
        if fits {
            self.bytes += update.weight();
            self.held.push(update.compacted());
        } else if self.missed.add(session).is_none() {
            self.missed_by_anyone += 1;
        }
        fits
    }

    pub fn claim(&mut self, session: &str) -> Inbox {
        let mut backlog = Inbox::default();
        for update in self.held.extract_if(.., |update| update.session_id() == session) {
            self.bytes -= update.weight();
            backlog.push(update);
        }
        let missed = self.missed.take(session).unwrap_or(self.missed_by_anyone);
        if missed > 0 {
            backlog.miss(missed);
        }
        backlog
    }

    pub fn settle(&mut self) {
        self.expected = self.expected.saturating_sub(1);
        if self.expected == 0 {
            *self = Self::default();
        }
    }
}
