//! The one table of ACP's stable methods.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Gate, Side, schema::*};

/// A stable method of ACP version 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Method {
    /// The name on the wire.
    pub name: &'static str,
    /// Who receives it; `None` for either side.
    pub receiver: Option<Side>,
    /// Whether it has a response.
    pub is_request: bool,
    /// What must have been advertised.
    pub gate: Gate,
}

impl Method {
    /// The table's entry; `None` for an extension, or a method newer than the table.
    pub fn named(name: &str) -> Option<&'static Method> {
        METHODS.iter().find(|method| method.name == name)
    }

    /// The gate of a method; one that the table does not have is open.
    pub fn gate_of(name: &str) -> Gate {
        Self::named(name).map_or(Gate::Open, |method| method.gate)
    }
}

/// The parameters of a request, which name its method and its result. Implement it to give an
/// extension method types.
pub trait Request: Serialize + DeserializeOwned + Send + 'static {
    /// The method's name.
    const METHOD: &'static str;
    /// The result.
    type Response: Serialize + DeserializeOwned + Send + 'static;
}

/// The parameters of a notification, which name its method.
pub trait Notification: Serialize + DeserializeOwned + Send + 'static {
    /// The method's name.
    const METHOD: &'static str;
}

macro_rules! methods {
    ($($receiver:ident $kind:ident $constant:ident = $name:literal, $gate:expr $(, $params:ty $(=> $result:ty)?)?;)*) => {
        /// The names of ACP's methods.
        pub mod method {
            $(#[doc = concat!("`", $name, "`")] pub const $constant: &str = $name;)*

            /// `session/fork`, which is not stable yet.
            pub const SESSION_FORK: &str = "session/fork";

            /// `session/set_model`, which never became stable. Gemini has no other way to choose one.
            pub const SESSION_SET_MODEL: &str = "session/set_model";

            /// `_session/steering`, by which Claude and Codex take a message in the middle of a turn.
            pub const SESSION_STEERING: &str = "_session/steering";

            /// How each update that we write begins, up to its session's id.
            pub const UPDATE_START: &str =
                r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"#;
        }

        /// Every stable method of ACP version 1, with its gate. Those that the schema crate has no
        /// stable type for are made and served as raw calls.
        pub const METHODS: &[Method] = &[$(
            Method { name: $name, receiver: $receiver, is_request: $kind, gate: $gate }
        ),*];
        $($(methods!(@types $name, $params $(, $result)?);)?)*
    };
    (@types $name:literal, $params:ty, $result:ty) => {
        impl Request for $params {
            const METHOD: &'static str = $name;
            type Response = $result;
        }
    };
    (@types $name:literal, $params:ty) => {
        impl Notification for $params {
            const METHOD: &'static str = $name;
        }
    };
}

const AGENT: Option<Side> = Some(Side::Agent);
const CLIENT: Option<Side> = Some(Side::Client);
const EITHER: Option<Side> = None;
const ANSWERS: bool = true;
const HEARS: bool = false;

const AUTH_STATUS: Gate = Gate::Agent("/agentCapabilities/auth/status");
const TERMINAL: Gate = Gate::Client(&["/clientCapabilities/terminal"]);
pub(super) const ELICIT_FORM: &str = "/clientCapabilities/elicitation/form";
pub(super) const ELICIT_URL: &str = "/clientCapabilities/elicitation/url";

methods! {
    AGENT ANSWERS SESSION_PROMPT = "session/prompt", Gate::Open, PromptRequest => PromptResponse;
    AGENT HEARS SESSION_CANCEL = "session/cancel", Gate::Open, CancelNotification;
    AGENT ANSWERS INITIALIZE = "initialize", Gate::Open, InitializeRequest => InitializeResponse;
    AGENT ANSWERS AUTHENTICATE = "authenticate", Gate::Agent("/authMethods"),
        AuthenticateRequest => AuthenticateResponse;
    AGENT ANSWERS LOGOUT = "logout", Gate::Agent("/agentCapabilities/auth/logout"),
        LogoutRequest => LogoutResponse;
    AGENT ANSWERS AUTH_STATUS = "auth/status", AUTH_STATUS;
    AGENT ANSWERS SESSION_NEW = "session/new", Gate::Open, NewSessionRequest => NewSessionResponse;
    AGENT ANSWERS SESSION_LOAD = "session/load", Gate::Agent("/agentCapabilities/loadSession"),
        LoadSessionRequest => LoadSessionResponse;
    AGENT ANSWERS SESSION_RESUME = "session/resume", Gate::Agent("/agentCapabilities/sessionCapabilities/resume"),
        ResumeSessionRequest => ResumeSessionResponse;
    AGENT ANSWERS SESSION_LIST = "session/list", Gate::Agent("/agentCapabilities/sessionCapabilities/list"),
        ListSessionsRequest => ListSessionsResponse;
    AGENT ANSWERS SESSION_CLOSE = "session/close", Gate::Agent("/agentCapabilities/sessionCapabilities/close"),
        CloseSessionRequest => CloseSessionResponse;
    AGENT ANSWERS SESSION_DELETE = "session/delete", Gate::Agent("/agentCapabilities/sessionCapabilities/delete"),
        DeleteSessionRequest => DeleteSessionResponse;
    AGENT ANSWERS SESSION_SET_TITLE = "session/set_title", Gate::Agent("/agentCapabilities/sessionCapabilities/title");
    AGENT ANSWERS SESSION_SET_MODE = "session/set_mode", Gate::Session("modes"),
        SetSessionModeRequest => SetSessionModeResponse;
    AGENT ANSWERS SESSION_SET_CONFIG_OPTION = "session/set_config_option", Gate::Session("configOptions"),
        SetSessionConfigOptionRequest => SetSessionConfigOptionResponse;

    CLIENT HEARS SESSION_UPDATE = "session/update", Gate::Open, SessionNotification;
    CLIENT ANSWERS SESSION_REQUEST_PERMISSION = "session/request_permission", Gate::Open,
        RequestPermissionRequest => RequestPermissionResponse;
    CLIENT ANSWERS FS_READ_TEXT_FILE = "fs/read_text_file", Gate::Client(&["/clientCapabilities/fs/readTextFile"]),
        ReadTextFileRequest => ReadTextFileResponse;
    CLIENT ANSWERS FS_WRITE_TEXT_FILE = "fs/write_text_file", Gate::Client(&["/clientCapabilities/fs/writeTextFile"]),
        WriteTextFileRequest => WriteTextFileResponse;
    CLIENT ANSWERS TERMINAL_CREATE = "terminal/create", TERMINAL, CreateTerminalRequest => CreateTerminalResponse;
    CLIENT ANSWERS TERMINAL_OUTPUT = "terminal/output", TERMINAL, TerminalOutputRequest => TerminalOutputResponse;
    CLIENT ANSWERS TERMINAL_WAIT_FOR_EXIT = "terminal/wait_for_exit", TERMINAL,
        WaitForTerminalExitRequest => WaitForTerminalExitResponse;
    CLIENT ANSWERS TERMINAL_KILL = "terminal/kill", TERMINAL, KillTerminalRequest => KillTerminalResponse;
    CLIENT ANSWERS TERMINAL_RELEASE = "terminal/release", TERMINAL, ReleaseTerminalRequest => ReleaseTerminalResponse;
    CLIENT ANSWERS ELICITATION_CREATE = "elicitation/create", Gate::Client(&[ELICIT_FORM, ELICIT_URL]),
        CreateElicitationRequest => CreateElicitationResponse;
    CLIENT HEARS ELICITATION_COMPLETE = "elicitation/complete", Gate::Client(&[ELICIT_URL]), CompleteElicitationNotification;
    CLIENT HEARS AUTH_STATUS_UPDATE = "auth/status_update", AUTH_STATUS;

    EITHER HEARS CANCEL_REQUEST = "$/cancel_request", Gate::Open, CancelRequestNotification;
}
