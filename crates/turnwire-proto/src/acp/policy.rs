//! Answering permission requests without a person.

use serde::{Deserialize, Serialize};

use super::OpenToolCalls;
use crate::{Json, PermissionChoice, RawUpdate};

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

    /// The option to choose, which is never one that lasts. With `None`, answer `cancelled`.
    pub(crate) fn choose(
        self,
        only_reads: bool,
        options: &[PermissionChoice],
    ) -> Option<&PermissionChoice> {
        let is_allowed = match self {
            Self::None => false,
            Self::Reads => only_reads,
            Self::All => true,
        };
        match PermissionChoice::allowing(options) {
            Ok(option) if is_allowed => Some(option),
            _ => PermissionChoice::rejecting(options),
        }
    }
}

/// Applies a [`Policy`] to the requests of one turn.
#[derive(Debug)]
pub struct Judge {
    policy: Policy,
    open_calls: OpenToolCalls,
}

impl Judge {
    /// Makes one for a turn that is about to start.
    pub fn new(policy: Policy) -> Self {
        Self { policy, open_calls: OpenToolCalls::default() }
    }

    /// Its policy.
    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// Takes the turn's next update, since a request may leave its kind to earlier updates.
    #[inline]
    pub fn observe(&mut self, update: &RawUpdate) {
        if self.policy == Policy::Reads {
            self.open_calls.apply_update(&update.session_id(), update);
        }
    }

    /// The option to choose, which is never one that lasts. With `None`, answer `cancelled`.
    pub fn choose<'a>(
        &mut self,
        session: &str,
        tool_call: &Json,
        options: &'a [PermissionChoice],
    ) -> Option<&'a PermissionChoice> {
        let only_reads = self.open_calls.only_reads(session, tool_call);
        self.open_calls.apply_request(session, tool_call);
        self.policy.choose(only_reads, options)
    }
}
