//! The names and shapes of the `_turnwire/*` extension. `docs/extension.md` specifies it.

use serde::{Deserialize, Serialize};

use crate::{Json, JsonError, Policy, Setting};

/// The extension's version, which is also that of a keeper's socket.
pub const VERSION: u64 = 1;

/// How deeply our own hops let a value nest: what an agent may, and our wrapping.
pub const MAX_DEPTH: u16 = Json::DEFAULT_MAX_DEPTH + 8;

/// How large our own hops let a frame be: what an agent may send, and our wrapping.
pub const MAX_FRAME_BYTES: usize = crate::Framer::DEFAULT_MAX_FRAME_BYTES + WRAPPING_BYTES;
/// How much our own hops allow on top of a frame limit, so that a frame that was accepted once is
/// accepted everywhere.
pub const WRAPPING_BYTES: usize = 1 << 20;
/// How often each side sends [`HEARTBEAT`].
pub const HEARTBEAT_INTERVAL: std::time::Duration = std::time::Duration::from_secs(2);

/// The error for a request that met a keeper that was gone, or had not the session.
pub const TRY_AGAIN: i64 = -32010;

/// Request: queues a prompt. See [`PromptParams`].
pub const PROMPT: &str = "_turnwire/prompt";
/// Request: ends some prompts, or the work outside a turn. See [`CancelParams`].
pub const CANCEL: &str = "_turnwire/cancel";
/// Request: gives the `result` for an open `request`, or declines it by giving none.
pub const ANSWER: &str = "_turnwire/answer";
/// Request: ends the session's agent.
pub const STOP: &str = "_turnwire/stop";
/// Request: deletes the session if it meets an [`Expiry`], and says whether it is `deleted`.
pub const EXPIRE: &str = "_turnwire/expire";
/// Request: gives all `sessions`, each a [`Listing`].
pub const LIST: &str = "_turnwire/list";
/// Request: gives the `session` that a name, id or prefix means. See [`FindParams`].
pub const FIND: &str = "_turnwire/find";
/// Request: gives a directory's `path` as the host spells it, absolute and with no links.
pub const DIRECTORY: &str = "_turnwire/directory";
/// Request: gives the `results` of some `jobs`, each Markdown or a diff, as plain data.
pub const RENDER: &str = "_turnwire/render";
/// Request: gives the `records` from one offset to before another, without attaching.
pub const READ: &str = "_turnwire/read";
/// Request: gives the `text` of the log of the keeper that last ran the session's agent.
pub const KEEPER_LOG: &str = "_turnwire/keeper_log";
/// Request: opens a link to a keeper, and says who its client is.
pub const INTRODUCE: &str = "_turnwire/introduce";
/// Request: sends a journal's segments `from` an offset as bare lines, and then answers with the
/// `journal`'s id and the `next` offset.
pub const COPY: &str = "_turnwire/copy";
/// Notification to a keeper: the `params` of its client's latest successful login.
pub const AUTHENTICATED: &str = "_turnwire/authenticated";
/// Notification, either way: the link is alive.
pub const HEARTBEAT: &str = "_turnwire/heartbeat";
/// Notification: records follow, `from` an offset.
pub const ATTACHED: &str = "_turnwire/attached";
/// Notification: a record other than an update.
pub const RECORD: &str = "_turnwire/record";
/// Notification: history ends here. It carries a [`Snapshot`](super::Snapshot).
pub const CAUGHT_UP: &str = "_turnwire/caught_up";
/// Notification: the offsets `from` to `to` are updates that other records of a condensed history
/// include. It counts only together with the record or the [`CAUGHT_UP`] that follows it.
pub const SKIP: &str = "_turnwire/skip";
/// Notification: an `update` whose `sessionId` is no session of the agent's.
pub const STRAY: &str = "_turnwire/stray";
/// Notification: some `text` from an agent's standard error, for a client that asked for it.
pub const STDERR: &str = "_turnwire/stderr";
/// Notification: no more records follow, for a passing reason or with an `error`.
pub const DETACHED: &str = "_turnwire/detached";

/// Our part of `initialize`, by which a client opts in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hello {
    /// [`VERSION`].
    pub version: u64,
    /// Whether to start an agent, and answer with its capabilities.
    pub start: bool,
    /// Whether the client sends heartbeats, and wants them back.
    pub heartbeat: bool,
    /// Whether it wants [`STDERR`].
    pub stderr: bool,
    /// The parameters of its last successful `authenticate`, on an earlier link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authenticate: Option<Json>,
}

/// Our part of `session/load`. With none of it, the load starts at offset 1.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    /// The first offset wanted.
    pub from: Option<u64>,
    /// In place of that: how many of the latest records are wanted.
    pub last: Option<u64>,
    /// The journal that the offset was seen in.
    pub journal: Option<String>,
    /// Whether the history should be the conversation and not the raw stream: chunks joined by
    /// message, and each tool call in its latest state. See [`SKIP`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub condensed: bool,
}

/// Our part of any request that attaches, beside a [`Position`] or a [`NewSession`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attendance {
    /// The keys of the only prompts whose requests this client answers, so that no other request
    /// waits for it. A reader gives an empty list, and without one the client answers all.
    pub answers_only: Option<Vec<String>>,
}

impl Attendance {
    /// That of a client which answers nothing.
    pub const READER: Self = Self { answers_only: Some(Vec::new()) };
    /// Whether the client answers the requests of the prompt with this key, or of no prompt.
    pub fn answers(&self, key: Option<&str>) -> bool {
        self.answers_only.as_ref().is_none_or(|keys| keys.iter().any(|it| Some(&**it) == key))
    }

    /// The parameters with this added to our part of them.
    pub fn add_to(&self, params: &Json) -> Json {
        let own = own(params).unwrap_or_else(Json::null);
        match &self.answers_only {
            Some(keys) => with_own(params, &own.with("answersOnly", keys)),
            None => params.clone(),
        }
    }
}

/// Our part of a request that opens a session and also says how it is set up from now on. Any other
/// client only reads, or carries on where it was.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Intent {
    /// Who speaks for the present.
    pub sets_up: Option<Speaker>,
}

/// Who sets a session up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    /// An editor, whose directories, MCP servers and `_meta` all count. Its close frees a session in
    /// the agent, and its delete also deletes the agent's own transcript.
    Editor,
    /// A command. Its `cwd` counts, and so do its MCP servers unless an editor has named any.
    Command,
}

impl Speaker {
    /// Who speaks in a request's parameters, if anybody does.
    pub fn of(params: &Json) -> Option<Self> {
        decode_own::<Intent>(params).ok()?.sets_up
    }

    /// The parameters with this added to our part of them.
    pub fn add_to(self, params: &Json) -> Json {
        with_own(params, &own(params).unwrap_or_else(Json::null).with("setsUp", &self))
    }
}

/// The parameters of [`CANCEL`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CancelParams {
    /// The session.
    pub session_id: String,
    /// The prompts to end, whether they run or wait.
    pub keys: Vec<String>,
    /// Also cancels what the agent does outside a turn, unless a turn has started at this offset or
    /// later. Give the next offset that you would read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_before: Option<u64>,
}

/// Our part of `session/new`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NewSession {
    /// A name, which belongs to the session's directory.
    pub name: Option<String>,
    /// The id of a session that went before it had a prompt, to make it anew.
    pub session_id: Option<String>,
    /// The id for its new journal, by which its client knows it if this request's response is lost.
    pub journal: Option<String>,
    /// The `session/set_*` requests that it had, as method and parameters.
    pub restore: Vec<(String, Json)>,
}

/// The parameters of [`PROMPT`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptParams {
    /// The session.
    pub session_id: String,
    /// Unique to this prompt. Sent again, the prompt joins the turn that it started.
    pub key: String,
    /// The content blocks.
    pub prompt: Json,
    /// Answers the turn's permission requests; without it they wait for a client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approve: Option<Policy>,
    /// What the turn must run with. The session keeps them afterwards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<Setting>,
    /// For the agent.
    #[serde(default, rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Json>,
}

impl PromptParams {
    /// A prompt with no policy and no settings.
    pub fn new(session_id: &str, key: String, prompt: Json) -> Self {
        let session_id = session_id.into();
        Self { session_id, key, prompt, approve: None, settings: Vec::new(), meta: None }
    }
}

/// The parameters of [`FIND`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FindParams {
    /// A name in `cwd`, an id, a unique name, or an id's unique prefix; in that order.
    pub session: String,
    /// The directory whose names come first.
    pub cwd: String,
    /// Whether only a name in `cwd`, or a whole id, will do.
    pub name_only: bool,
}

/// The conditions of [`EXPIRE`]. The host checks them on its own clock, under the session's lock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expiry {
    /// How long the session must have been silent, in milliseconds.
    pub silent_for: u64,
    /// Whether a session with an open turn goes too, and its agent with it.
    #[serde(default)]
    pub force: bool,
}

/// A session, as a host lists it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listing {
    /// Its id.
    pub session_id: String,
    /// Its name, if it was given one.
    pub name: Option<String>,
    /// What it is doing.
    pub state: State,
    /// Its agent's name, or else the agent's command.
    pub agent: String,
    /// Its directory.
    pub cwd: String,
    /// The agent's title for it, or else the start of its first prompt.
    pub title: Option<String>,
    /// Its last activity, in milliseconds since 1970.
    pub updated_at: u64,
    /// Its size on disk.
    pub bytes: u64,
    /// The node that has it, in a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Why its journal cannot be read, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Listing {
    /// Whether a turn runs in it, or waits for an answer.
    pub fn has_open_turn(&self) -> bool {
        matches!(self.state, State::Running | State::Waiting)
    }
}

/// What a session is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Its agent runs, and has no turn.
    Idle,
    /// A turn is open, or the agent works outside one.
    Running,
    /// A request awaits an answer.
    Waiting,
    /// Its node is lost. The cluster's copy of its history can be read.
    Unreachable,
    /// It has no agent. The next prompt starts one.
    #[default]
    #[serde(other)]
    Stopped,
}

/// What is under `_meta.turnwire` in an object.
pub fn own(object: &Json) -> Option<Json> {
    object.get("_meta")?.get("turnwire")
}

/// The same, decoded; the default if there is none.
pub fn decode_own<T: Default + serde::de::DeserializeOwned>(object: &Json) -> Result<T, JsonError> {
    own(object).map_or_else(|| Ok(T::default()), |own| own.decode())
}

/// The object with this under `_meta.turnwire`.
pub fn with_own(object: &Json, own: &impl Serialize) -> Json {
    let meta = object.get("_meta").unwrap_or_else(Json::null);
    object.with("_meta", &meta.with("turnwire", own))
}

/// The object with nothing under `_meta.turnwire`.
pub fn without_own(object: &Json) -> Json {
    match object.get("_meta").filter(|meta| meta.get("turnwire").is_some()) {
        Some(meta) => object.with("_meta", &others_meta(&meta)),
        None => object.clone(),
    }
}

/// A `_meta` without our part; `None` if nothing else is in it.
pub fn others_meta(meta: &Json) -> Option<Json> {
    // Most often ours is all that there is, and has no object within.
    let ours = meta.as_str().strip_prefix(r#"{"turnwire":{"#);
    if ours.is_some_and(|rest| rest.find('}') == Some(rest.len() - 2)) {
        return None;
    }
    let has_ours =
        ours.is_some() || meta.get("turnwire").is_some() || !meta.as_str().starts_with('{');
    Some(if has_ours { meta.with("turnwire", &()) } else { meta.clone() })
        .filter(|rest| rest.as_str().contains('"'))
}

/// A client's capabilities, less those that need its agent to be on its own machine. With
/// `terminal-auth`, Zed would run a command that the agent names.
pub fn for_another_machine(capabilities: &Json) -> Json {
    let meta = capabilities.given("_meta").map(|meta| meta.with("terminal-auth", &()));
    capabilities.with("fs", &()).with("_meta", &meta)
}

/// The session that a call is for. For a subagent's child session, that is its root.
pub fn session_of(params: &Json) -> Option<String> {
    own(params).and_then(|own| own.get_text("root")).or_else(|| params.get_text("sessionId"))
}

/// Whether a method belongs to the extension, even to a later version of it.
pub fn is_own_method(method: &str) -> bool {
    method.starts_with("_turnwire/")
}
