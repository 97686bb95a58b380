//! What a journal holds.

use serde::{Deserialize, Serialize};

use super::{Question, Resolution, Setup, SetupChange};
use crate::{Json, JsonError, RawUpdate, RpcError, Settings, StopReason, TurnSigns};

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
    /// The first record: a [`Created`], with the session's `modes` and `configOptions` beside its members.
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
    /// An editor or a command changed the session's directories, MCP servers or agent.
    SetupChanged(Box<SetupChange>) = "setup_changed",
    /// The user gave the session this `title`.
    TitleChanged(Json) = "title_changed",
    /// The user gave the agent a message while it was working.
    Steered(Prompted) = "steered",
    /// A command that the keeper runs for the agent has started, written something or ended.
    TerminalOutput(TerminalOutput) = "terminal_output",
    /// The keeper has something to tell the user.
    Notice(Notice) = "notice",
    /// The agent wrote or asked something for a session that it has not opened, which may have been
    /// meant for this one. This has that `agentSessionId`, and none of what was written.
    StrayOutput(Json) = "stray_output",
    /// The records so far came from an export, so their agent, set-up and settings do not count.
    Imported(Json) = "imported",
    /// Damage has taken the record with this offset. Each offset of a gap has such a stand-in.
    Missing(Missing) = "missing",
    /// A turn ended.
    TurnCompleted(Ending) = "turn_completed",
}

impl Entry {
    /// The kind of an update.
    pub const UPDATE: &str = "session_update";

    /// The first record of a session.
    pub fn created(created: &Created, settings: &Settings) -> Self {
        let members = [Json::of(created).members(), settings.to_json().members()].concat();
        Self::SessionCreated(Json::object(members.iter().map(|(key, value)| (key.as_str(), value))))
    }

    /// How a prompt ended, if this record ends one. Each prompt has exactly one such record.
    pub fn ending(&self) -> Option<&Ending> {
        match self {
            Self::TurnCompleted(ending) | Self::PromptDropped(ending) => Some(ending),
            _ => None,
        }
    }
}

/// What a session is made with. A [`SetupChange`] replaces some of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Created {
    /// The id that clients use.
    pub session_id: String,
    /// The id that the agent uses. It differs when that one was taken.
    pub agent_session_id: String,
    /// Tells this journal from any other that has or had the same session id.
    pub journal: String,
    /// The user's name for it.
    pub name: Option<String>,
    /// How to start its agent.
    pub agent: Launch,
    /// Its directory.
    pub cwd: String,
    /// Its other directories.
    pub additional_directories: Vec<String>,
    /// What else its agent opens it with.
    #[serde(skip_serializing_if = "Setup::is_empty")]
    pub setup: Setup,
    /// What its agent took in a prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_capabilities: Option<Json>,
    /// The system prompt that the client gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<Json>,
    /// The session that it is a fork of, whose past the agent remembers in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
}

/// Which agent to start. It is recorded with each session, so that the agent can be revived.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// What the user calls it, if it has a name.
    pub name: Option<String>,
    /// The program and its arguments; none for an agent that is embedded in its host.
    pub command: Vec<String>,
    /// The directory that it is started in.
    pub directory: String,
}

impl Launch {
    /// Its name, or else its command.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.command.join(" "))
    }

    /// The same agent with only its program for a command, since arguments may hold keys.
    pub fn without_arguments(mut self) -> Self {
        self.command.truncate(1);
        self
    }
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

impl Prompted {
    /// The prompt's text, with a line for each attachment.
    pub fn text(&self) -> String {
        let lines: Vec<_> = self.prompt.elements().iter().map(describe_block).collect();
        lines.join("\n")
    }
}

fn describe_block(block: &Json) -> String {
    if let Some(text) = block.get_text("text") {
        return text;
    }
    let uri = block.get_text("uri").or_else(|| block.get("resource")?.get_text("uri"));
    let what = uri.or_else(|| block.get_text("type")).unwrap_or_default();
    format!("[attached: {:.400}]", what.trim().replace('\n', "⏎"))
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

    /// Why the turn stopped, or else why it failed.
    pub fn outcome(&self) -> Result<StopReason, RpcError> {
        TurnSigns::default().stop_reason(&self.response()?)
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
    /// The models on offer and the current one, for an agent that has no option for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub models: Option<Json>,
}

impl SettingsChange {
    /// What takes a session from `earlier` to `later`, if they differ.
    pub fn between(earlier: &Settings, later: &Settings) -> Option<Self> {
        let change = Self {
            mode_id: later.mode().filter(|mode| earlier.mode().as_ref() != Some(mode)),
            config_options: later.options().filter(|it| earlier.options() != Some(it)).cloned(),
            models: later.models().filter(|it| earlier.models() != Some(it)).cloned(),
        };
        (change != Self::default()).then_some(change)
    }
}

/// A piece of the story of one terminal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TerminalOutput {
    /// The id by which the agent's tool calls show it.
    pub terminal_id: String,
    /// Its command line, which only the first piece has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// What it has written since the piece before.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// Its `exitCode` or `signal`, which only the last piece has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<Json>,
}

impl TerminalOutput {
    /// How the command failed, if this piece says that it did.
    pub fn failure(&self) -> Option<String> {
        let status = self.exit_status.as_ref()?;
        match (status.get_text("signal"), status.field::<u64>("exitCode")) {
            (Some(signal), _) => Some(format!("ended by {signal}")),
            (None, Ok(code @ 1..)) => Some(format!("exited with status {code}")),
            (None, _) => None,
        }
    }
}

/// Something that the user would otherwise not learn of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notice {
    /// A sentence for a person.
    pub text: String,
    /// The method of the agent's request, if the notice is that nobody took that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_method: Option<String>,
}

/// A run of records that damage has taken from a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Missing {
    /// The first one's offset.
    pub first: u64,
    /// The last one's.
    pub last: u64,
}

impl Missing {
    /// A gap of one record.
    pub fn only(offset: u64) -> Self {
        Self { first: offset, last: offset }
    }
}

impl std::fmt::Display for Missing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self { first, last } if first == last => write!(formatter, "record {first} is missing"),
            Self { first, last } => write!(formatter, "records {first} to {last} are missing"),
        }
    }
}
