//! The tool calls of a turn that have begun and not ended.

use std::collections::HashMap;

use crate::{Json, RawUpdate, UpdateKind};

/// Past this many open calls, a further one must state its kind in its request.
pub(super) const MAX_OPEN_CALLS: usize = 10_000;
/// The same holds for a call whose ids are longer than this.
pub(super) const MAX_ID_BYTES: usize = 1024;

/// What one message says about a tool call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ToolCallFacts {
    /// Whether its kind is one that only reads, if a kind is stated.
    only_reads: Option<bool>,
    pub has_ended: bool,
    pub is_in_progress: bool,
}

impl ToolCallFacts {
    pub fn new(kind: Option<&str>, status: Option<&str>) -> Self {
        Self {
            only_reads: kind.map(|kind| matches!(kind, "read" | "search")),
            has_ended: matches!(status, Some("completed" | "failed")),
            is_in_progress: status == Some("in_progress"),
        }
    }

    fn of(call: &Json) -> Self {
        Self::new(call.get_text("kind").as_deref(), call.get_text("status").as_deref())
    }
}

/// Remembers for each open call whether it only reads, since a permission request may leave its
/// call's kind to earlier updates.
#[derive(Clone, Debug, Default)]
pub(crate) struct OpenToolCalls {
    /// The key is the session's id and the call's.
    only_reads: HashMap<(String, String), bool>,
}

impl OpenToolCalls {
    pub fn len(&self) -> usize {
        self.only_reads.len()
    }

    /// Takes any update of this session.
    #[inline]
    pub fn apply_update(&mut self, session: &str, update: &RawUpdate) {
        if let Some((id, facts)) = update.tool_call() {
            let is_new = update.kind() == UpdateKind::ToolCall;
            self.merge((session.into(), id.into_owned()), facts, is_new);
        }
    }

    /// Takes the `toolCall` of a permission request.
    pub fn apply_request(&mut self, session: &str, call: &Json) {
        if let Some(id) = call.get_text("toolCallId") {
            self.merge((session.into(), id), ToolCallFacts::of(call), false);
        }
    }

    /// Whether the `toolCall` of a permission request only reads.
    pub fn only_reads(&self, session: &str, call: &Json) -> bool {
        if let Some(stated) = ToolCallFacts::of(call).only_reads {
            return stated;
        }
        let Some(id) = call.get_text("toolCallId") else { return false };
        self.only_reads.get(&(session.into(), id)) == Some(&true)
    }

    fn merge(&mut self, key: (String, String), facts: ToolCallFacts, is_new: bool) {
        let earlier = self.only_reads.remove(&key);
        // Agents use an id again, so a new call inherits nothing from an earlier one.
        let Some(inherited) = (if is_new { Some(false) } else { earlier }) else { return };
        let has_room = self.len() < MAX_OPEN_CALLS && key.0.len() + key.1.len() <= MAX_ID_BYTES;
        if has_room && !facts.has_ended {
            self.only_reads.insert(key, facts.only_reads.unwrap_or(inherited));
        }
    }
}
