use std::fmt;

use super::CannotAllow;

/// Something odd from the agent, after which the connection goes on. Any text in it is the agent's
/// own, cut to 1,024 characters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Diagnostic {
    /// A line that is not JSON-RPC, such as a log message. It was not answered.
    Noise(String),
    /// A response to no open request.
    StrayResponse(String),
    /// A `session/update` that names no session or has no update.
    StrayUpdate(String),
    /// A permission request that came outside any turn, and so was rejected; its tool call.
    UnattendedPermission(String),
    /// A request with this method had no handler, and so was refused.
    Refused(String),
    /// [`allow`](super::PermissionRequest::allow) was called on a request that cannot just be
    /// allowed, so it was rejected.
    CouldNotAllow {
        /// Why none of its options means just "allow".
        reason: CannotAllow,
        /// The request's tool call.
        tool_call: String,
    },
    /// This many diagnostics and notifications were dropped, as their handlers were too far behind.
    Missed(u64),
}

pub(super) fn excerpt(text: impl fmt::Display) -> String {
    format!("{text:.1024}")
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Noise(line) => write!(formatter, "the agent printed: {line}"),
            Self::StrayResponse(text) => write!(formatter, "a response to no request: {text}"),
            Self::StrayUpdate(text) => write!(formatter, "an update for no session: {text}"),
            Self::UnattendedPermission(call) => {
                write!(formatter, "rejected a permission request outside the turn: {call}")
            }
            Self::Refused(method) => {
                write!(
                    formatter,
                    "refused the agent's request `{method}`, which nothing here serves"
                )
            }
            Self::CouldNotAllow { reason, tool_call } => {
                write!(formatter, "rejected a permission request, as {reason}: {tool_call}")
            }
            Self::Missed(count) => {
                write!(formatter, "{count} more notes from the agent were dropped")
            }
        }
    }
}
