use std::sync::Arc;

use serde::Serialize;
use turnwire_proto::{Gate, Handshake, RawUpdate, UpdateKind};

use crate::{
    Error, Json, Notification, Request, connection::Connection, schema::SessionConfigKind,
    schema::SessionConfigOption,
};

/// The client, as an agent sees it. Calling what it did not advertise fails here, unsent.
#[derive(Clone)]
pub struct Peer(pub(super) Arc<Connection>);

impl Peer {
    /// Makes any typed request, such as `CreateTerminalRequest` or `CreateElicitationRequest`.
    /// Dropping the future withdraws it.
    pub async fn call<R: Request>(&self, request: R) -> Result<R::Response, Error> {
        Ok(self.call_raw(R::METHOD, &request).await?.decode_result()?)
    }

    /// Makes a request by name: an extension, or a method newer than the schema crate.
    pub async fn call_raw(&self, method: &str, params: &impl Serialize) -> Result<Json, Error> {
        self.0.call_then(method, &self.checked(method, params)?, |result| result).await
    }

    /// Sends any typed notification. Updates go through a [`Session`](super::Session).
    pub async fn notify<N: Notification>(&self, notification: N) -> Result<(), Error> {
        self.notify_raw(N::METHOD, &notification).await
    }

    /// Sends a notification by name.
    pub async fn notify_raw(&self, method: &str, params: &impl Serialize) -> Result<(), Error> {
        self.0.notify(method, &self.checked(method, params)?).await
    }

    fn checked(&self, method: &str, params: &impl Serialize) -> Result<Json, Error> {
        let params = Json::encode(params)?;
        if method == RawUpdate::METHOD
            && let Some(update) = params.get("update")
        {
            self.check_update(&update)?;
        }
        self.0.check_outbound(method, &params, None).map(|()| params)
    }

    pub(super) fn check_update(&self, update: &Json) -> Result<(), Error> {
        let kind = UpdateKind::of(update);
        self.0.require(kind.name(), kind.gate(), None)
    }

    /// Whether the client takes a method, such as `fs/read_text_file`.
    pub fn supports(&self, method: &str) -> bool {
        self.0.allows(turnwire_proto::Method::gate_of(method), None)
    }

    /// Both halves of the handshake as JSON.
    pub fn handshake(&self) -> &Handshake {
        self.0.handshake.get().expect("handlers run after the handshake")
    }

    /// Leaves out the options that the client has not opted in to.
    pub(super) fn fit_options(&self, options: &mut Vec<SessionConfigOption>) {
        if !self.0.allows(Gate::BOOLEAN_OPTIONS, None) {
            options.retain(|option| !matches!(option.kind, SessionConfigKind::Boolean(_)));
        }
    }
}

impl std::fmt::Debug for Peer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Peer").finish_non_exhaustive()
    }
}
