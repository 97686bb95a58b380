//! How a turn really ended, where the agent's result would pass for a success.

use super::quirks;
use crate::{Cause, Json, RawUpdate, RpcError, StopReason, UpdateKind};

/// What is known of a running turn, beside its result.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TurnSigns {
    /// Whether the agent was asked to cancel it.
    pub is_cancelled: bool,
    has_failed: bool,
}

impl TurnSigns {
    /// Whether an update is of a kind that can carry a sign.
    #[inline]
    pub(crate) fn may_be_in(update: &RawUpdate) -> bool {
        update.kind() == UpdateKind::SessionInfoUpdate
    }

    /// Takes the next update of the turn's own session.
    #[inline]
    pub fn observe(&mut self, update: &RawUpdate) {
        if Self::may_be_in(update)
            && let Some(has_failed) = quirks::codex_has_failed(&update.json())
        {
            self.has_failed = has_failed;
        }
    }

    /// Why the turn stopped, given the agent's result. A cancelled turn has the reason `cancelled`,
    /// whatever the agent gives, and one whose model failed is an error.
    pub fn stop_reason(&self, result: &Json) -> Result<StopReason, RpcError> {
        if self.is_cancelled {
            return Ok(StopReason::Cancelled);
        }
        if self.has_failed {
            let error = RpcError::internal("The agent's model failed; its last message says why");
            return Err(error.with_cause(Cause::ModelFailed));
        }
        match result.get_text("stopReason") {
            Some(name) => Ok(name.as_str().into()),
            None => Err(RpcError::internal("The agent's response has no stopReason")),
        }
    }
}
