//! Routes what the agent sends, on the reader.

use std::{collections::HashMap, sync::Arc};

use turnwire_proto::{Gate, Id, Malformed, Message, Method, RawUpdate, UpdateKind};

use super::{Client, Diagnostic, PermissionRequest, builder::RequestHandler, diagnostic::excerpt};
use crate::{
    CloseReason, Json, Request, RpcError,
    connection::{Mailbox, Parsed, RequestKey, Responder, Role},
    schema::RequestPermissionRequest,
};

/// What goes to user code in order, beside updates.
pub(super) enum Note {
    Notification(String, Json),
    Diagnostic(Diagnostic),
}

pub(super) type Notes = Mailbox<Note>;

impl Notes {
    pub(super) fn diagnose(&self, diagnostic: Diagnostic) {
        self.post(Note::Diagnostic(diagnostic), 1024);
    }
}

pub(super) struct Inbound {
    pub client: Client,
    pub handlers: HashMap<String, RequestHandler>,
    pub notes: Arc<Notes>,
}

impl Role for Inbound {
    async fn may_read(&mut self) {
        let delivery = &self.client.shared.delivery;
        std::future::poll_fn(|context| delivery.lock().poll_may_read(context.waker())).await;
    }

    fn handle(&mut self, messages: impl Iterator<Item = Parsed>) -> Result<(), CloseReason> {
        let mut delivery = self.client.shared.delivery.lock();
        for message in messages {
            if let Ok(Message::Update(update)) = message {
                if matches!(
                    update.kind(),
                    UpdateKind::CurrentModeUpdate | UpdateKind::ConfigOptionUpdate
                ) {
                    self.follow_settings(&update);
                }
                delivery.handle_update(update);
            } else {
                delivery.handle_other_frame();
                parking_lot::MutexGuard::unlocked(&mut delivery, || self.handle_other(message))?;
            }
        }
        Ok(())
    }
}

impl Inbound {
    fn follow_settings(&self, update: &RawUpdate) {
        if let Some(session) = self.client.shared.session(&update.session_id()) {
            session.settings.lock().apply_update(&update.json());
        }
    }

    fn handle_other(&self, message: Parsed) -> Result<(), CloseReason> {
        let connection = &self.client.shared.connection;
        match message {
            Ok(Message::Update(_)) => unreachable!("updates are stamped in `handle`"),
            Ok(Message::Response { id, result }) => {
                let error = result.as_ref().err().cloned();
                // A call that we withdrew may still be answered, and that is no news.
                if !connection.complete(&id, result) && !connection.was_called(&id) {
                    let error = error.map_or_else(String::new, |error| format!(", {error}"));
                    self.notes
                        .diagnose(Diagnostic::StrayResponse(excerpt(format!("id {id}{error}"))));
                }
            }
            Ok(Message::Request { id, method, params }) => self.handle_request(id, &method, params),
            Ok(Message::Notification { method, params }) if method == RawUpdate::METHOD => {
                self.notes.diagnose(Diagnostic::StrayUpdate(excerpt(params.as_str())));
            }
            Ok(Message::Notification { method, params }) => {
                if !connection.handle_own_notification(&method, &params)
                    && connection.allows(Method::gate_of(&method), None)
                {
                    let bytes = method.len() + params.as_str().len();
                    self.notes.post(Note::Notification(method, params.compact()), bytes);
                }
            }
            Err(Malformed::Broken { at }) => return Err(CloseReason::BrokenFrame { at }),
            Err(Malformed::Text(frame) | Malformed::Invalid { frame, .. }) => {
                self.notes.diagnose(Diagnostic::Noise(excerpt(frame.as_str())));
            }
        }
        Ok(())
    }

    fn handle_request(&self, id: Id, method: &str, params: Json) {
        let connection = &self.client.shared.connection;
        let is_offered = connection.allows(Method::gate_of(method), None);
        let handler = self.handlers.get(method).filter(|_| is_offered).cloned();
        if handler.is_none() && method != RequestPermissionRequest::METHOD {
            // An agent that tries what was not offered knows that it may be refused.
            if is_offered {
                self.notes.diagnose(Diagnostic::Refused(excerpt(method)));
            }
            return connection.refuse(&id, RpcError::method_not_found(method));
        }
        for (what, gate) in Gate::of_fields(method, &params) {
            if let Err(error) = connection.require(what, gate, None) {
                return connection.refuse(&id, RpcError::invalid_params(error));
            }
        }
        if let Err(refusal) = connection.check_room(&id, &params) {
            return connection.refuse(&id, refusal);
        }
        let responder = connection.accept(id, &params, None);
        let Some(handler) = handler else { return self.handle_permission(responder, &params) };
        if method == RequestPermissionRequest::METHOD
            && let Some(session) = params.get_text("sessionId")
        {
            self.tie_to_turn(responder.key(), &session);
        }
        let client = self.client.clone();
        tokio::spawn(responder.run(async move { handler(client, params).await }));
    }

    fn handle_permission(&self, responder: Responder, params: &Json) {
        let key = responder.key();
        let notes = Arc::downgrade(&self.notes);
        let Some(request) = PermissionRequest::read(responder, params, notes) else { return };
        let (shared, session) = (&self.client.shared, request.session_id().0.clone());
        if !self.tie_to_turn(key, &session) {
            let call = excerpt(request.tool_call_json().as_str());
            self.notes.diagnose(Diagnostic::UnattendedPermission(call));
        } else if shared.connection.is_open(key) {
            _ = shared.delivery.lock().queue_permission(&session, request);
        }
    }

    /// Has a permission request settled when the session's turn is cancelled or ends, which may be
    /// at once; `false` if there is no turn.
    fn tie_to_turn(&self, key: RequestKey, session: &str) -> bool {
        let shared = &self.client.shared;
        let delivery = shared.delivery.lock();
        if delivery.open_turn_of(session).is_none() {
            return false;
        }
        let Some(state) = shared.session(session) else { return false };
        state.dialogs.lock().add(key, &shared.connection);
        true
    }
}
