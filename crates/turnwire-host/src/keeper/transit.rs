//! The sessions whose journals are being locked or released, and the calls that wait for that.

use std::{collections::HashMap, sync::Arc};

use super::ClientCall;

#[derive(Default)]
pub(super) struct Transit(HashMap<Arc<str>, Waiting>);

#[derive(Default)]
pub(super) struct Waiting {
    pub calls: Vec<ClientCall>,
    /// Whether a client has had the journal deleted, which answers any call to delete it.
    pub is_deletion: bool,
}

impl Transit {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn begin(&mut self, session: &Arc<str>) -> &mut Waiting {
        self.0.entry(session.clone()).or_default()
    }

    /// Keeps the call if its session is in transit, and says whether it did.
    pub fn hold(&mut self, session: &str, call: &ClientCall) -> bool {
        let Some(waiting) = self.0.get_mut(session) else { return false };
        waiting.calls.push(call.clone());
        true
    }

    pub fn end(&mut self, session: &str) -> Waiting {
        self.0.remove(session).unwrap_or_default()
    }
}
