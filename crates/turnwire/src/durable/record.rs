//! What a journal holds.

use serde::{Deserialize, Serialize};
use turnwire_proto::{Gate, Handshake, JsonError, Method, RawUpdate, TurnSigns};

use crate::{Json, Request, RpcError, schema::RequestPermissionRequest};

/// One record of a session's journal.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// 1, 2, 3, with no gap and no reuse.
    pub offset: u64,
    /// When it was recorded, in milliseconds since 1970.
    pub ts: u64,
    /// What happened.
    pub entry: Entry,
}

macro_rules! entries {
    ($($(#[$doc:meta])* $variant:ident($payload:ty) = $kind:literal,)*) => {
        /// What a [`Record`] says.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Entry {
            /// The agent's own bytes. The update names a child session if it came from a subagent.
            Update(RawUpdate),
            $($(#[$doc])* $variant($payload),)*
            /// A kind from a later version, with its payload. Readers skip it.
            Unknown(String, Json),
        }

        impl Entry {
            /// Reads any kind but an update. What it only carries may nest to any depth.
            pub fn read(kind: &str, payload: Json) -> Result<Self, JsonError> {
                Ok(match kind {
                    $($kind => Self::$variant(serde_json::from_str(payload.as_str())?),)*
                    _ => Self::Unknown(kind.into(), payload),
                })
            }

            /// The kind's name.
            pub fn kind(&self) -> &str {
                match self {
                    Self::Update(_) => Self::UPDATE,
                    $(Self::$variant(_) => $kind,)*
                    Self::Unknown(kind, _) => kind,
                }
            }

            /// The payload as JSON.
            pub fn payload(&self) -> Json {
                match self {
                    Self::Update(update) => update.json(),
                    $(Self::$variant(payload) => Json::of(payload),)*
                    Self::Unknown(_, payload) => payload.clone(),
                }
            }
        }
    };
}

entries! {
    /// The first record: the session's directory, agent and settings.
    SessionCreated(Json) = "session_created",
    /// The updates so far are the agent's replay of a session that it had before. This has its
    /// `modes` and `configOptions`.
    HistoryLoaded(Json) = "history_loaded",
    /// An agent made the session anew before its first turn, under this `agentSessionId`.
    SessionReopened(Json) = "session_reopened",
    /// A prompt must wait for others, or for its agent.
    PromptQueued(Prompted) = "prompt_queued",
    /// A prompt ended before it started.
    PromptDropped(Ending) = "prompt_dropped",
    /// A prompt goes to the agent.
    TurnStarted(Prompted) = "turn_started",
    /// The agent asks for permission, or for input.
    RequestOpened(Question) = "request_opened",
    /// That request is settled.
    RequestResolved(Resolution) = "request_resolved",
    /// A client changed the mode or an option.
    SettingsChanged(SettingsChange) = "settings_changed",
    /// The agent wrote or asked something for a session that it has not opened, which may have been
    /// meant for this one. This has that `agentSessionId`, and none of what was written.
    StrayOutput(Json) = "stray_output",
    /// A turn ended.
    TurnCompleted(Ending) = "turn_completed",
}

impl Entry {
    /// The kind of an update.
    pub const UPDATE: &str = "session_update";
}

/// A prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompted {
    /// The turn's number in the session, from 1, once it has started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    /// Its idempotency key.
    pub key: String,
    /// Whether it was queued behind another prompt, and does not only wait for the agent.
    #[serde(default, rename = "behindOthers", skip_serializing_if = "std::ops::Not::not")]
    pub is_behind_others: bool,
    /// Its content blocks.
    pub prompt: Json,
}

/// How a prompt ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ending {
    /// The turn's number, if it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    /// How many updates it had.
    pub count: u64,
    /// Why it stopped, unless it failed. After a cancel that is `cancelled`, whatever the result says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<String>,
    /// The prompt's key.
    pub key: String,
    /// The agent's whole result, if it gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Json>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Json>,
}

impl Ending {
    /// The ending of the prompt with this key, after this response and these signs.
    pub fn new(key: String, response: Result<Json, RpcError>, signs: TurnSigns) -> Self {
        let outcome = response.clone().and_then(|result| signs.stop_reason(&result));
        Self {
            key,
            result: response.ok(),
            error: outcome.as_ref().err().map(RpcError::to_json),
            stop_reason: outcome.ok().map(|reason| reason.name().into()),
            ..Self::default()
        }
    }

    /// The prompt's response, as a client should get it.
    pub fn response(&self) -> Result<Json, RpcError> {
        if let Some(error) = &self.error {
            return Err(RpcError::from_json(error));
        }
        let result = self.result.clone().unwrap_or_else(Json::null);
        Ok(match &self.stop_reason {
            Some(reason) if result.get_text("stopReason").as_ref() != Some(reason) => {
                result.with("stopReason", reason)
            }
            _ => result,
        })
    }
}

/// A request of the agent's that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The offset of its record, which names it.
    pub request: u64,
    /// `session/request_permission` or `elicitation/create`.
    pub method: String,
    /// The agent's parameters.
    pub params: Json,
}

impl Question {
    /// Whether it asks for permission.
    pub fn is_permission(&self) -> bool {
        self.method == RequestPermissionRequest::METHOD
    }

    /// Whether the client of this handshake can take it.
    pub fn suits(&self, handshake: &Handshake) -> bool {
        let fields = Gate::of_fields(&self.method, &self.params).into_iter().map(|(_, gate)| gate);
        fields.chain([Method::gate_of(&self.method)]).all(|gate| handshake.allows(gate, None))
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
    /// `client`, `policy`, `declined`, `cancel`, `agent` or `turn_end`.
    pub by: String,
}

/// What a client changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SettingsChange {
    /// The new mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode_id: Option<String>,
    /// All options, as they now are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_options: Option<Json>,
}
