//! The client role: start or reach an agent, open sessions, and read turns.
//!
//! [`Client`] opens a [`Session`], whose [`prompt`](Session::prompt) gives a [`Turn`].
//! [`ClientBuilder`] adds what the client offers the agent: files, terminals, or any handler.

mod builder;
mod diagnostic;
mod files;
mod inbound;
mod open;
mod permission;
mod session;
mod state;
mod subscription;
mod terminals;
mod turn;

use std::sync::Arc;

use serde::Serialize;
use tokio::process::Command;
use turnwire_proto::{Handshake, Scope, method};

use crate::{
    CloseReason, Error, Json, Notification, Request, Transport,
    schema::{InitializeResponse, SessionId},
};
pub use builder::ClientBuilder;
pub use diagnostic::Diagnostic;
pub use files::Files;
pub use permission::{NotAllowed, PermissionRequest};
pub use session::{Prompt, Session};
use state::ClientState;
pub use subscription::Subscription;
pub use terminals::{TerminalEvent, Terminals};
pub use turn::{Turn, TurnEvent, TurnOutcome};
pub use turnwire_proto::{CannotAllow, Judge, PermissionChoice, Policy};

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Guide;

/// A connection to an agent. Clones share it.
///
/// It closes when the last clone, [`Session`], [`Turn`] and [`Subscription`] is dropped; call
/// [`close`](Self::close) to wait for that.
#[derive(Clone)]
pub struct Client {
    shared: Arc<ClientState>,
    /// Handlers get a client without this, so that they do not keep their own connection open.
    owner: Option<Arc<Owner>>,
}

struct Owner(Arc<ClientState>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.connection.outbox.hang_up();
    }
}

impl Client {
    /// Starts an agent and shakes hands with it. Takes a command of `std` or of tokio.
    pub async fn spawn(command: impl Into<Command>) -> Result<Self, Error> {
        Self::builder().spawn(command).await
    }

    /// Shakes hands with the agent at the other end of `transport`.
    pub async fn connect(transport: Transport) -> Result<Self, Error> {
        Self::builder().connect(transport).await
    }

    /// For a client with handlers, capabilities or other limits.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Shakes hands, after [`ClientBuilder::open`].
    pub async fn initialize(&self) -> Result<(), Error> {
        let shared = self.shared.clone();
        let params = self.shared.hello.clone().into();
        let finish = move |result: Result<Json, Error>| {
            let agent: serde_json::Value = result?.decode()?;
            if agent["protocolVersion"] != 1 {
                return Err(Error::Version(agent["protocolVersion"].to_string()));
            }
            _ = shared.connection.handshake.set(Handshake { client: shared.hello.clone(), agent });
            Ok(())
        };
        self.shared.call_then(method::INITIALIZE, &params, finish).await
    }

    /// What the agent said of itself: its name, capabilities and ways to log in.
    pub fn agent(&self) -> Result<InitializeResponse, Error> {
        let handshake = self.handshake().ok_or(Error::Misuse("the client is not initialized"))?;
        Ok(Json::encode(&handshake.agent)?.decode()?)
    }

    /// Both halves of the handshake as JSON, with whatever the schema's types leave out.
    pub fn handshake(&self) -> Option<&Handshake> {
        self.shared.connection.handshake.get()
    }

    /// A session that is open on this connection.
    pub fn session(&self, id: &SessionId) -> Option<Session> {
        Some(Session::new(self.clone(), self.shared.session(&id.0)?))
    }

    /// The directories of the session that a request names, or the error to answer it with.
    pub fn roots(&self, id: &SessionId) -> Result<Vec<std::path::PathBuf>, crate::RpcError> {
        Ok(self.session(id).ok_or_else(|| crate::RpcError::unknown_session(&id.0))?.roots())
    }

    /// Every update on the connection from now on, unknown sessions' included.
    pub fn subscribe(&self) -> Subscription {
        Subscription::new(self.clone(), Scope::Connection)
    }

    /// Every update from now on that belongs to no turn: all that the turns' owners do not see.
    pub fn subscribe_outside_turns(&self) -> Subscription {
        Subscription::new(self.clone(), Scope::OutsideTurns)
    }

    /// Makes any typed request, such as `AuthenticateRequest` or `ListSessionsRequest`. Dropping
    /// the future withdraws it.
    pub async fn call<R: Request>(&self, request: R) -> Result<R::Response, Error> {
        Ok(self.call_raw(R::METHOD, &request).await?.decode_result()?)
    }

    /// Makes a request by name: an extension, or a method newer than the schema crate.
    ///
    /// Prompts, and requests that open a session, have their own methods, which keep their updates
    /// in order.
    pub async fn call_raw(&self, method: &str, params: &impl Serialize) -> Result<Json, Error> {
        if method == crate::schema::PromptRequest::METHOD {
            return Err(Error::Misuse("send prompts with `Session::prompt`"));
        }
        let params = Json::encode(params)?;
        match method {
            method::SESSION_CLOSE | method::SESSION_DELETE => {
                self.shared.end_session(method, &params).await
            }
            method::SESSION_SET_MODE | method::SESSION_SET_CONFIG_OPTION => {
                self.shared.change_setting(method, &params).await
            }
            _ => self.shared.call_then(method, &params, |result| result).await,
        }
    }

    /// Sends any typed notification.
    pub async fn notify<N: Notification>(&self, notification: N) -> Result<(), Error> {
        self.notify_raw(N::METHOD, &notification).await
    }

    /// Sends a notification by name.
    pub async fn notify_raw(&self, method: &str, params: &impl Serialize) -> Result<(), Error> {
        let params = Json::encode(params)?;
        self.shared.check(method, &params)?;
        self.shared.room().await;
        Ok(self.shared.connection.outbox.push(|batch| batch.notification(method, &params))?)
    }

    /// Closes the agent's input and waits until it is gone. What it still writes is delivered, and
    /// the handlers have seen it all when this returns.
    pub async fn close(&self) -> CloseReason {
        self.shared.connection.outbox.hang_up();
        let reason = self.shared.starved_while(self.closed()).await;
        self.shared.connection.outbox.finished().await;
        if self.owner.is_some() {
            self.shared.handlers_done.cancelled().await;
        }
        reason
    }

    /// Waits until the connection has closed, and says why.
    pub async fn closed(&self) -> CloseReason {
        self.shared.connection.input_end.wait().await.clone()
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}
