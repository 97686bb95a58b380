//! The agent's requests that wait for a person, and their answers.

use serde::{Deserialize, Serialize};

use crate::{Gate, Handshake, Json, JsonError, Method, PermissionChoice, method, object};

/// A request of the agent's that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The offset of its record, which names it.
    pub request: u64,
    /// The agent's method, which asks either for permission or for input.
    pub method: String,
    /// The agent's parameters.
    pub params: Json,
}

impl Question {
    /// Whether it asks for permission. Otherwise it is an elicitation.
    pub fn is_permission(&self) -> bool {
        self.method == method::SESSION_REQUEST_PERMISSION
    }

    /// The session that asks, which may be a subagent's.
    pub fn session(&self) -> String {
        self.params.get_text("sessionId").unwrap_or_default()
    }

    /// The tool call that permission is asked for, or `null`.
    pub fn tool_call(&self) -> Json {
        self.params.given("toolCall").unwrap_or_else(Json::null)
    }

    /// The answers that a permission request offers. An elicitation has none.
    pub fn options(&self) -> Result<Vec<PermissionChoice>, JsonError> {
        if self.is_permission() { self.params.field("options") } else { Ok(Vec::new()) }
    }

    /// Whether the client of this handshake can take it.
    pub fn suits(&self, handshake: &Handshake) -> bool {
        let fields = Gate::of_fields(&self.method, &self.params);
        handshake.allows(Method::gate_of(&self.method), None)
            && fields.iter().all(|(_, gate)| handshake.allows(*gate, None))
    }

    /// The result that chooses this option of a permission request.
    pub fn selecting(option: &PermissionChoice) -> Json {
        object! { "outcome": object! { "outcome": "selected", "optionId": option.option_id } }
    }

    /// The result which says that nobody has answered.
    pub fn cancellation(&self) -> Json {
        if self.is_permission() {
            object! { "outcome": object! { "outcome": "cancelled" } }
        } else {
            object! { "action": "cancel" }
        }
    }

    /// The option or action that a result chooses. Gives `None` for what is no real answer.
    pub fn choice_in(&self, result: &Json) -> Option<String> {
        if !self.is_permission() {
            return result.get_text("action").filter(|action| action != "cancel");
        }
        let outcome = result.get("outcome")?;
        let chosen = outcome.get_text("optionId")?;
        let is_offered = self.options().ok()?.iter().any(|option| option.option_id == chosen);
        (outcome.get_text("outcome")? == "selected" && is_offered).then_some(chosen)
    }
}

/// How a [`Question`] was settled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resolution {
    /// The question.
    pub request: u64,
    /// The permission's option, or an elicitation's action; none if the agent was told `cancelled`.
    /// What a person typed into a form is not recorded.
    pub choice: Option<String>,
    /// Who or what settled it.
    pub by: Decider,
}

/// Who or what settled a [`Question`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decider {
    /// A client answered.
    Client,
    /// The prompt's policy answered.
    Policy,
    /// Every client that could answer has declined.
    Declined,
    /// The turn was cancelled.
    Cancel,
    /// The agent withdrew it, or ended.
    Agent,
    /// The turn ended.
    TurnEnd,
    /// A later release knows this one.
    #[serde(untagged)]
    Unknown(String),
}
