use std::fmt;

use crate::Json;

/// Why a turn ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// The agent finished.
    EndTurn,
    /// The model ran out of tokens.
    MaxTokens,
    /// The agent made as many model requests as one turn may.
    MaxTurnRequests,
    /// The agent declined to go on.
    Refusal,
    /// The turn was cancelled.
    Cancelled,
    /// A reason that ACP version 1 does not have, as the agent named it.
    Unknown(String),
}

impl StopReason {
    /// The name on the wire.
    pub fn name(&self) -> &str {
        match self {
            Self::EndTurn => "end_turn",
            Self::MaxTokens => "max_tokens",
            Self::MaxTurnRequests => "max_turn_requests",
            Self::Refusal => "refusal",
            Self::Cancelled => "cancelled",
            Self::Unknown(name) => name,
        }
    }

    /// The result of a prompt that stopped for this reason.
    pub fn to_result(&self) -> Json {
        match self {
            Self::EndTurn => Json::constant(r#"{"stopReason":"end_turn"}"#),
            _ => Json::object([("stopReason", &self.name().into())]),
        }
    }
}

impl From<&str> for StopReason {
    fn from(name: &str) -> Self {
        [Self::EndTurn, Self::MaxTokens, Self::MaxTurnRequests, Self::Refusal, Self::Cancelled]
            .into_iter()
            .find(|known| known.name() == name)
            .unwrap_or_else(|| Self::Unknown(name.to_owned()))
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
