//! What a client may do. Every call passes here, and what is not listed is refused.

use turnwire::{Json, RpcError, durable::wire, proto::CANCEL_REQUEST};

/// The methods that only read.
const READING: [&str; 8] = [
    "session/load",
    "session/resume",
    "session/close",
    "session/list",
    wire::LIST,
    wire::FIND,
    wire::READ,
    wire::RENDER,
];
/// What a client that drives one session may do besides.
const DRIVING: [&str; 5] =
    [wire::PROMPT, wire::CANCEL, wire::ANSWER, "session/set_mode", "session/set_config_option"];

/// A client's rights.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// Whether it may prompt and answer, and not only read. That is as strong as a shell.
    pub may_drive: bool,
    /// The only session that it may reach.
    pub session: Option<String>,
}

impl Access {
    /// No limits.
    pub const FULL: Self = Self { may_drive: true, session: None };

    /// Whether it has any limit. It then starts no session, and nothing passes through to agents.
    pub fn is_restricted(&self) -> bool {
        *self != Self::FULL
    }

    /// Whether it may know that this session exists.
    pub fn reaches(&self, session: &str) -> bool {
        self.session.as_deref().is_none_or(|own| own == session)
    }

    pub(crate) fn may_notify(&self, method: &str) -> bool {
        method == CANCEL_REQUEST || !self.is_restricted()
    }

    /// A forbidden session looks like an unknown one.
    pub(crate) fn check(&self, method: &str, params: &Json) -> Result<(), RpcError> {
        if !self.is_restricted() {
            return Ok(());
        }
        if !(READING.contains(&method) || (self.may_drive && DRIVING.contains(&method))) {
            return Err(not_allowed());
        }
        match wire::session_of(params) {
            Some(session) if !self.reaches(&session) => Err(RpcError::unknown_session(&session)),
            None if !["session/list", wire::LIST, wire::FIND, wire::RENDER].contains(&method) => {
                Err(RpcError::invalid_params("sessionId must be a string"))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn not_allowed() -> RpcError {
    RpcError::new(
        RpcError::METHOD_NOT_FOUND,
        "This token does not allow that; `turnwire token create` on the host makes one that does",
    )
}
