//! How Claude and Codex take a message in the middle of a turn.

use turnwire::{Json, proto::object};

const PROMPT_REQUIRED: &str = "promptRequired";

/// What has become of such a message.
pub enum Steering {
    Taken,
    /// The agent was idle, and the client has left it to us to start a turn.
    NeedsPrompt,
    NotTaken,
}

impl Steering {
    /// An idle agent would start a turn whose end no response reports, so it is asked not to.
    pub fn without_own_turn(params: &Json) -> Json {
        let meta = params.given("_meta").unwrap_or_else(Json::null);
        let steering = meta.given("steering").unwrap_or_else(Json::null);
        params
            .with("_meta", &meta.with("steering", &steering.with("idleBehavior", PROMPT_REQUIRED)))
    }

    /// From the client's parameters and the agent's result.
    pub fn outcome(params: &Json, result: &Json) -> Self {
        let clients_wish = || params.get("_meta")?.get("steering")?.get_text("idleBehavior");
        match result.get_text("outcome").as_deref() {
            Some(PROMPT_REQUIRED) if clients_wish().as_deref() == Some(PROMPT_REQUIRED) => {
                Self::NotTaken
            }
            Some(PROMPT_REQUIRED) => Self::NeedsPrompt,
            Some("failed") => Self::NotTaken,
            _ => Self::Taken,
        }
    }

    /// The result which says that the message has started a turn.
    pub fn started_turn() -> Json {
        object! { "outcome": "startedNewTurn" }
    }
}
