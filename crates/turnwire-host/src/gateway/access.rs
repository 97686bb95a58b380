//! What a client may do. Every call passes here, and what is not listed is refused.

use turnwire::{
    Json, RpcError,
    durable::{Call, Right, wire},
};

/// A client's rights.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// Whether it may prompt and answer, and not only read. Such a client can run any command on the host.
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

    /// The only notification that a restricted client may send withdraws its own request.
    pub(crate) fn may_notify(&self, call: &Call) -> bool {
        *call == Call::Withdraw || !self.is_restricted()
    }

    /// Checks a request. A forbidden session looks like an unknown one.
    pub(crate) fn check(&self, call: &Call, params: &Json) -> Result<(), RpcError> {
        if self.is_restricted() {
            self.check_restricted(call, params)?;
        }
        call.check_target(params)
    }

    fn check_restricted(&self, call: &Call, params: &Json) -> Result<(), RpcError> {
        let right = if self.may_drive { Right::Drive } else { Right::Read };
        if call.right() > right {
            return Err(not_allowed());
        }
        match wire::session_of(params) {
            Some(session) if !self.reaches(&session) => Err(RpcError::unknown_session(&session)),
            None if !call.is_for_whole_host() => {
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
