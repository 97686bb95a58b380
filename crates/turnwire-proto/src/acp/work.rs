//! What an agent's updates tell of work that goes on outside a turn.

use std::collections::HashSet;

use super::{
    quirks,
    tool_calls::{MAX_ID_BYTES, MAX_OPEN_CALLS},
};
use crate::{RawUpdate, UpdateKind};

/// What one update tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkSign {
    /// The agent is doing something just now.
    Activity,
    /// It has finished what it was doing without a prompt.
    Rest,
    /// It has started a command that goes on, though its tool call is shown as ended.
    HiddenCommand,
}

/// Follows the tool calls that are in progress, across turns.
#[derive(Debug, Default)]
pub struct WorkWatch {
    /// Each is a session's id and a call's.
    in_progress: HashSet<(String, String)>,
    /// Those among them that an earlier turn has left running.
    left_running: HashSet<(String, String)>,
}

impl WorkWatch {
    /// Takes any update of a session or its subagents.
    #[inline]
    pub fn observe(&mut self, update: &RawUpdate) -> Option<WorkSign> {
        match update.kind() {
            UpdateKind::AgentMessageChunk | UpdateKind::AgentThoughtChunk | UpdateKind::Plan => {
                Some(WorkSign::Activity)
            }
            UpdateKind::ToolCall | UpdateKind::ToolCallUpdate => Some(self.observe_call(update)),
            UpdateKind::SessionInfoUpdate | UpdateKind::UsageUpdate => {
                let is_active = quirks::is_active(&update.json())?;
                Some(if is_active { WorkSign::Activity } else { WorkSign::Rest })
            }
            _ => None,
        }
    }

    fn observe_call(&mut self, update: &RawUpdate) -> WorkSign {
        if let Some((id, facts)) = update.tool_call() {
            let key = (update.session_id().into_owned(), id.into_owned());
            let has_room = self.in_progress.len() < MAX_OPEN_CALLS
                && key.0.len() + key.1.len() <= MAX_ID_BYTES;
            if facts.has_ended {
                self.in_progress.remove(&key);
                self.left_running.remove(&key);
            } else if facts.is_in_progress && has_room {
                self.in_progress.insert(key);
            }
        }
        if quirks::claude_starts_background_command(update) {
            return WorkSign::HiddenCommand;
        }
        WorkSign::Activity
    }

    /// A turn has ended. Unless that was its normal end, its tool calls have ended with it.
    pub fn end_turn(&mut self, is_normal: bool) {
        if is_normal {
            self.left_running.clone_from(&self.in_progress);
        } else {
            self.in_progress.clone_from(&self.left_running);
        }
    }

    /// Whether any tool call is in progress.
    pub fn has_running_call(&self) -> bool {
        !self.in_progress.is_empty()
    }
}
