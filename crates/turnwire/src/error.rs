use turnwire_proto::{DeliveryGap, Gate, JsonError, RpcError};

use crate::CloseReason;

/// Why a call or a turn failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The peer answered with an error.
    #[error(transparent)]
    Rpc(#[from] RpcError),
    /// The connection closed first.
    #[error(transparent)]
    Closed(#[from] CloseReason),
    /// Some of the turn's updates did not reach its owner.
    #[error(transparent)]
    DeliveryGap(#[from] DeliveryGap),
    /// The turn's deadline passed, and it was cancelled.
    #[error("the turn's deadline passed")]
    Deadline,
    /// The peer did not advertise what this needs, so nothing was sent.
    #[error("{what} is not available: {}", describe(.gate))]
    NotAdvertised {
        /// The method, update kind or field.
        what: String,
        /// What would have to be advertised.
        gate: Gate,
    },
    /// A value could not be written as JSON, or an answer has the wrong shape.
    #[error("a message has the wrong shape: {0}")]
    Json(#[from] JsonError),
    /// The agent speaks another version of ACP.
    #[error("the agent speaks ACP version {0}, and only version 1 is supported")]
    Version(String),
    /// The agent's program could not be started.
    #[error("could not start `{program}`: {message}")]
    Spawn {
        /// The program.
        program: String,
        /// The kind of the system's error.
        kind: std::io::ErrorKind,
        /// Its text.
        message: String,
    },
    /// The call makes no sense here, such as an update through a turn that has ended.
    #[error("{0}")]
    Misuse(&'static str),
}

fn describe(gate: &Gate) -> String {
    let dotted = |pointer: &str| pointer[1..].replace('/', ".");
    match gate {
        Gate::Open => "it was refused".into(),
        Gate::Client(any_of) => format!("the client did not advertise {}", dotted(any_of[0])),
        Gate::Agent(pointer) => format!("the agent did not advertise {}", dotted(pointer)),
        Gate::Session(member) => format!("the session reported no {member}"),
    }
}

impl Error {
    /// Whether the agent wants a login before it does this.
    pub fn needs_login(&self) -> bool {
        matches!(self, Self::Rpc(error) if error.code == RpcError::AUTH_REQUIRED)
    }
}

/// Lets a handler use `?` on its own calls to the peer.
impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        match error {
            Error::Rpc(error) => error,
            other => Self::internal(other),
        }
    }
}
