use serde::{Deserialize, Serialize};

use super::{PermissionChoice, PermissionRequest};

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

impl Policy {
    /// Whether it allows a tool call of this kind.
    pub fn allows(self, tool_kind: &str) -> bool {
        self == Self::All || (self == Self::Reads && matches!(tool_kind, "read" | "search"))
    }

    /// Answers a request by the kind that it states. One that leaves the kind to earlier updates
    /// does not count as a read; if you track those, use [`choose`](Self::choose).
    pub fn answer(self, request: PermissionRequest) {
        let kind = request.tool_call_json().get_text("kind").unwrap_or_default();
        if self.allows(&kind) { request.allow() } else { request.reject() }
    }

    /// The option to choose: `allow_once` or `reject_once`, and never one that lasts. With `None`,
    /// answer `cancelled`.
    pub fn choose<'a>(
        self,
        tool_kind: &str,
        options: &'a [PermissionChoice],
    ) -> Option<&'a PermissionChoice> {
        let of_kind = |kind| options.iter().find(|option| option.kind == kind);
        of_kind("allow_once").filter(|_| self.allows(tool_kind)).or_else(|| of_kind("reject_once"))
    }
}
