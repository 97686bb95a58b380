//! What a client's handles and its reader share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use turnwire_proto::{Delivery, Gate, Method};

use super::{PermissionRequest, session::SessionState};
use crate::{Error, Json, connection::Connection};

pub(super) type Response = Result<Json, Error>;

pub(super) struct ClientState {
    pub connection: Arc<Connection>,
    /// The parameters of `initialize`.
    pub hello: Value,
    pub delivery: Mutex<Delivery<PermissionRequest, Response>>,
    pub sessions: Mutex<HashMap<Arc<str>, Arc<SessionState>>>,
    pub handlers_done: CancellationToken,
}

impl ClientState {
    pub fn session(&self, id: &str) -> Option<Arc<SessionState>> {
        self.sessions.lock().get(id).cloned()
    }

    /// A turn that is still open keeps its place in `delivery` until its response.
    pub fn forget_session(&self, delivery: &mut Delivery<PermissionRequest, Response>, id: &str) {
        self.sessions.lock().remove(id);
        if delivery.open_turn_of(id).is_none() {
            delivery.remove_session(id);
        }
    }

    /// Closes or deletes a session. Either implies a cancel, so its dialogs are settled.
    pub async fn end_session(self: &Arc<Self>, method: &str, params: &Json) -> Response {
        self.check(method, params)?;
        let (shared, id) = (self.clone(), params.get_text("sessionId").unwrap_or_default());
        if let Some(session) = self.session(&id) {
            session.dialogs.lock().settle(&self.connection);
        }
        let forget = move |_: &Json| shared.forget_session(&mut shared.delivery.lock(), &id);
        self.call_then(method, params, |response| response.inspect(forget)).await
    }

    /// Sets a session's mode or an option, and notes the change if the agent accepts it.
    pub async fn change_setting(&self, method: &str, params: &Json) -> Response {
        let session = self.session_named_in(params);
        let (asked_method, asked) = (method.to_owned(), params.clone());
        let note_change = move |response: Response| {
            if let (Some(session), Ok(result)) = (session, &response) {
                session.settings.lock().apply_result(&asked_method, &asked, result);
            }
            response
        };
        self.call_then(method, params, note_change).await
    }

    fn session_named_in(&self, params: &Json) -> Option<Arc<SessionState>> {
        self.session(&params.get_text("sessionId")?)
    }

    /// Fails if the agent has not advertised what the call needs.
    pub fn check(&self, method: &str, params: &Json) -> Result<(), Error> {
        let offer = match Method::gate_of(method) {
            Gate::Session(_) => self.session_named_in(params).and_then(|session| session.offer()),
            _ => None,
        };
        self.connection.check_outbound(method, params, offer.as_deref())
    }

    pub async fn call_then<T: Send + 'static>(
        &self,
        method: &str,
        params: &Json,
        finish: impl FnOnce(Response) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.check(method, params)?;
        self.starved_while(self.connection.call_then(method, params, finish)).await
    }

    /// Waits for room to send. An agent may not read until it has written all that it wants to.
    pub async fn room(&self) {
        tokio::task::coop::consume_budget().await;
        if self.connection.outbox.is_full() {
            self.starved_while(self.connection.outbox.room()).await;
        }
    }

    /// Awaits something that only reading on can bring, so the reader must not pause meanwhile.
    pub async fn starved_while<T>(&self, awaited: impl Future<Output = T>) -> T {
        struct Starved<'a>(&'a ClientState);
        impl Drop for Starved<'_> {
            fn drop(&mut self) {
                self.0.delivery.lock().stop_waiting_on_response();
            }
        }
        self.delivery.lock().start_waiting_on_response();
        let _starved = Starved(self);
        awaited.await
    }
}
