//! Answering permission requests without a person.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::{Json, PermissionChoice, RawUpdate, UpdateKind};

/// Past this many open calls, a further one must state its kind in its request.
const MAX_OPEN_CALLS: usize = 10_000;
/// The same holds for a call whose ids are longer than this.
const MAX_ID_BYTES: usize = 1024;

/// A standing answer to permission requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// Reject everything.
    None,
    /// Allow tool calls of kind `read` or `search`.
    Reads,
    /// Allow everything, each time once.
    All,
}

/// A permission request that a [`Policy`] can [answer](Policy::answer).
pub trait Answerable {
    /// Shows `choose` the session, the tool call and the options, and answers with the option that
    /// it gives, or with `cancelled`.
    fn answer_with(
        self,
        choose: impl for<'a> FnOnce(&str, &Json, &'a [PermissionChoice]) -> Option<&'a PermissionChoice>,
    );
}

impl Policy {
    /// Answers a request by the kind that it states. One that leaves the kind to earlier updates
    /// does not count as a read; a [`Judge`] follows those.
    pub fn answer(self, request: impl Answerable) {
        request
            .answer_with(|session, call, options| Judge::new(self).choose(session, call, options));
    }
}

/// Applies a [`Policy`] to the requests of one turn.
#[derive(Debug)]
pub struct Judge {
    policy: Policy,
    /// The tool calls that have begun and not ended, with whether each only reads. The key is the
    /// session's id and the call's.
    open_calls: HashMap<(String, String), bool>,
}

impl Judge {
    /// For a turn that is about to start.
    pub fn new(policy: Policy) -> Self {
        Self { policy, open_calls: HashMap::new() }
    }

    /// Its policy.
    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// Takes the turn's next update, since a request may leave its kind to earlier updates.
    #[inline]
    pub fn observe(&mut self, update: &RawUpdate) {
        let kind = update.kind();
        if self.policy == Policy::Reads
            && matches!(kind, UpdateKind::ToolCall | UpdateKind::ToolCallUpdate)
        {
            self.merge(&update.session_id(), &update.json(), kind == UpdateKind::ToolCall);
        }
    }

    /// The option to choose, which is never one that lasts. With `None`, answer `cancelled`.
    pub fn choose<'a>(
        &mut self,
        session: &str,
        tool_call: &Json,
        options: &'a [PermissionChoice],
    ) -> Option<&'a PermissionChoice> {
        let is_allowed = match self.policy {
            Policy::None => false,
            Policy::Reads => self.merge(session, tool_call, false),
            Policy::All => true,
        };
        match PermissionChoice::allowing(options) {
            Ok(option) if is_allowed => Some(option),
            _ => PermissionChoice::rejecting(options),
        }
    }

    /// Takes in what is said of a tool call, and tells whether the call only reads.
    fn merge(&mut self, session: &str, call: &Json, is_new: bool) -> bool {
        let stated = call.get_text("kind").map(|kind| matches!(kind.as_str(), "read" | "search"));
        let Some(id) = call.get_text("toolCallId") else { return stated.unwrap_or(false) };
        let key = (session.to_owned(), id);
        // Agents use an id again, so a new call inherits nothing from an earlier one.
        let earlier = self.open_calls.remove(&key).filter(|_| !is_new);
        let is_read = stated.or(earlier).unwrap_or(false);
        let has_ended = matches!(call.get_text("status").as_deref(), Some("completed" | "failed"));
        let has_room =
            self.open_calls.len() < MAX_OPEN_CALLS && key.0.len() + key.1.len() <= MAX_ID_BYTES;
        if (is_new || earlier.is_some()) && !has_ended && has_room {
            self.open_calls.insert(key, is_read);
        }
        is_read
    }
}
