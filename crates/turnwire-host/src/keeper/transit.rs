//! The sessions whose journals are being locked or released, and the calls that wait for that.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use super::ClientCall;

/// A call can cross the release of its session only for a moment.
const MAX_REMEMBERED: usize = 1024;

#[derive(Default)]
pub(super) struct Transit {
    waiting: HashMap<Arc<str>, Waiting>,
    /// The latest sessions that were released because an editor had closed them.
    closed: VecDeque<Arc<str>>,
}

#[derive(Default)]
pub(super) struct Waiting {
    pub calls: Vec<ClientCall>,
    /// Whether a client has had the journal deleted, which answers any call to delete it.
    pub is_deletion: bool,
}

impl Transit {
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn begin(&mut self, session: &Arc<str>) -> &mut Waiting {
        self.waiting.entry(session.clone()).or_default()
    }

    /// Keeps the call if its session is in transit, and says whether it did.
    pub fn hold(&mut self, session: &str, call: &ClientCall) -> bool {
        let Some(waiting) = self.waiting.get_mut(session) else { return false };
        waiting.calls.push(call.clone());
        true
    }

    pub fn note_closed(&mut self, session: &Arc<str>) {
        self.closed.truncate(MAX_REMEMBERED - 1);
        self.closed.push_front(session.clone());
    }

    pub fn was_closed(&self, session: &Arc<str>) -> bool {
        self.closed.contains(session)
    }

    pub fn end(&mut self, session: &str) -> Waiting {
        self.waiting.remove(session).unwrap_or_default()
    }
}
