//! The agent role: implement [`Agent`], and pass it to [`serve_stdio`] or [`serve`].
//!
//! You write [`prompt`](Agent::prompt), and any other method that you advertise. The library:
//!
//! - refuses requests before `initialize`, and methods that you did not advertise;
//! - runs one turn at a time per session, and puts a turn's updates before its response;
//! - answers `cancelled` after a cancel, whatever `prompt` returns, and drops a `prompt` that has not
//!   returned three seconds later;
//! - keeps a new session's updates behind the response that names it;
//! - leaves out terminal logins and boolean options for a client that did not opt in to them;
//! - answers every request exactly once: a panic is a plain -32603.

mod dispatch;
mod peer;
mod prompts;
mod serve;
mod session;
mod sessions;
mod turn;

use serde_json::Value;

use crate::{
    Json, ProtocolVersion, Request, RpcError, StopReason,
    schema::{
        AuthenticateRequest, DeleteSessionRequest, InitializeRequest, InitializeResponse,
        ListSessionsRequest, ListSessionsResponse, LoadSessionRequest, LogoutRequest,
        NewSessionRequest, ResumeSessionRequest, SessionConfigOption, SessionId, SessionModeId,
        SessionModeState, SetSessionConfigOptionRequest, SetSessionModeRequest,
    },
};
pub use peer::Peer;
pub use serve::{serve, serve_stdio, serve_with};
pub use session::Session;
pub use turn::{Permission, Turn};

/// What a handler gives. `?` works on the library's errors and on I/O errors.
pub type Result<T, E = RpcError> = std::result::Result<T, E>;

/// The modes and options that a session opens with. The default has neither.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// With these, the client may call [`Agent::set_mode`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modes: Option<SessionModeState>,
    /// With these, the client may call [`Agent::set_config_option`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_options: Option<Vec<SessionConfigOption>>,
}

/// An ACP agent. Write each method as an `async fn`; only [`prompt`](Self::prompt) is required.
///
/// One value serves all sessions of a connection, concurrently. Keep your own state for each in a
/// map keyed by [`Session::session_id`].
#[allow(unused_variables)]
pub trait Agent: Send + Sync + 'static {
    /// Runs one turn.
    fn prompt(&self, turn: Turn) -> impl Future<Output = Result<StopReason>> + Send;

    /// The agent's name, capabilities and ways to log in. By default it has none.
    fn initialize(
        &self,
        request: InitializeRequest,
    ) -> impl Future<Output = Result<InitializeResponse>> + Send {
        async { Ok(InitializeResponse::new(ProtocolVersion::V1)) }
    }

    /// Capabilities that the schema crate has no field for, as a part of `agentCapabilities`, such
    /// as `json!({"sessionCapabilities": {"title": {}}})`. Their methods come to
    /// [`request`](Self::request).
    fn extra_capabilities(&self) -> Value {
        Value::Null
    }

    /// Logs in by one of the advertised `auth_methods`.
    fn authenticate(
        &self,
        client: Peer,
        request: AuthenticateRequest,
    ) -> impl Future<Output = Result<()>> + Send {
        unsupported::<AuthenticateRequest, _>()
    }

    /// Logs out. Advertise `auth.logout`.
    fn logout(&self) -> impl Future<Output = Result<()>> + Send {
        unsupported::<LogoutRequest, _>()
    }

    /// The id for a new session; by default a random UUID.
    fn new_session_id(&self) -> SessionId {
        SessionId::new(uuid::Uuid::new_v4().to_string())
    }

    /// Prepares a new session. Updates sent here follow the response.
    fn new_session(
        &self,
        session: Session,
        request: NewSessionRequest,
    ) -> impl Future<Output = Result<Settings>> + Send {
        async { Ok(Settings::default()) }
    }

    /// Opens an earlier session, and sends its whole history as updates before returning.
    /// Advertise `load_session`.
    fn load_session(
        &self,
        session: Session,
        request: LoadSessionRequest,
    ) -> impl Future<Output = Result<Settings>> + Send {
        unsupported::<LoadSessionRequest, _>()
    }

    /// Opens an earlier session without its history. Advertise `session_capabilities.resume`.
    fn resume_session(
        &self,
        session: Session,
        request: ResumeSessionRequest,
    ) -> impl Future<Output = Result<Settings>> + Send {
        unsupported::<ResumeSessionRequest, _>()
    }

    /// Lists sessions. Advertise `session_capabilities.list`.
    fn list_sessions(
        &self,
        request: ListSessionsRequest,
    ) -> impl Future<Output = Result<ListSessionsResponse>> + Send {
        unsupported::<ListSessionsRequest, _>()
    }

    /// Frees a session, after its turns have been cancelled and have ended. Advertise
    /// `session_capabilities.close`.
    fn close_session(&self, id: SessionId) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Removes a session from the list, likewise after its turns. Advertise
    /// `session_capabilities.delete`.
    fn delete_session(&self, id: SessionId) -> impl Future<Output = Result<()>> + Send {
        unsupported::<DeleteSessionRequest, _>()
    }

    /// Switches a session's mode, perhaps during a turn.
    fn set_mode(
        &self,
        session: Session,
        mode: SessionModeId,
    ) -> impl Future<Output = Result<()>> + Send {
        unsupported::<SetSessionModeRequest, _>()
    }

    /// Sets an option, and gives all of them as they now are.
    fn set_config_option(
        &self,
        session: Session,
        request: SetSessionConfigOptionRequest,
    ) -> impl Future<Output = Result<Vec<SessionConfigOption>>> + Send {
        unsupported::<SetSessionConfigOptionRequest, _>()
    }

    /// Any other request: an extension, or a method newer than the schema crate.
    fn request(
        &self,
        client: Peer,
        method: String,
        params: Json,
    ) -> impl Future<Output = Result<Json>> + Send {
        async move { Err(RpcError::method_not_found(&method)) }
    }

    /// Any other notification. They come one at a time, in order.
    fn notification(
        &self,
        client: Peer,
        method: String,
        params: Json,
    ) -> impl Future<Output = ()> + Send {
        async {}
    }
}

async fn unsupported<R: Request, T>() -> Result<T> {
    Err(RpcError::method_not_found(R::METHOD))
}
