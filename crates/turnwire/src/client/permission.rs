use std::sync::Weak;

use serde::Deserialize;
use serde_json::json;
use turnwire_proto::{PermissionChoice, internal::Answerable};

use super::{CannotAllow, Diagnostic, diagnostic::excerpt, inbound::Notes};
use crate::{
    Json, RpcError,
    connection::{Connection, RequestKey, Responder},
    schema::{SessionId, ToolCallUpdate},
};

/// The agent asks whether a tool call may go ahead, and waits for the answer.
///
/// Answers go by an option's *kind*, never its position. Dropping the request rejects it.
pub struct PermissionRequest(Box<Open>);

struct Open {
    responder: Responder,
    session_id: SessionId,
    tool_call: Json,
    options: Vec<PermissionChoice>,
    is_answered: bool,
    /// This is weak, so that a request that is kept does not hold up the client's close.
    notes: Weak<Notes>,
}

/// A request that [`PermissionRequest::try_allow`] left unanswered. Dropping this rejects it.
#[derive(Debug, thiserror::Error)]
#[error("the request could not be allowed: {reason}")]
pub struct NotAllowed {
    /// Why none of its options means just "allow".
    pub reason: CannotAllow,
    /// The request, which can still be answered with [`select`](PermissionRequest::select).
    pub request: PermissionRequest,
}

impl PermissionRequest {
    /// Answers a request that cannot be read with an error.
    pub(super) fn read(
        mut responder: Responder,
        params: &Json,
        notes: Weak<Notes>,
    ) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Params {
            session_id: SessionId,
            tool_call: Json,
            options: Vec<PermissionChoice>,
        }
        let Params { session_id, tool_call, options } = match params.decode() {
            Ok(params) => params,
            Err(error) => {
                responder.respond(&Err(RpcError::from(error)));
                return None;
            }
        };
        Some(Self(Box::new(Open {
            responder,
            session_id,
            tool_call,
            options,
            is_answered: false,
            notes,
        })))
    }

    /// The session that asks.
    pub fn session_id(&self) -> &SessionId {
        &self.0.session_id
    }

    /// The tool call's title, if the request repeats it.
    pub fn title(&self) -> Option<String> {
        self.0.tool_call.get_text("title")
    }

    /// The tool call. It may have only an id, and leave the rest to earlier updates.
    pub fn tool_call(&self) -> Result<ToolCallUpdate, crate::Error> {
        Ok(self.0.tool_call.decode()?)
    }

    /// The same, as the agent wrote it.
    pub fn tool_call_json(&self) -> &Json {
        &self.0.tool_call
    }

    /// The answers on offer.
    pub fn options(&self) -> &[PermissionChoice] {
        &self.0.options
    }

    /// The first option of a kind, such as `allow_always`.
    pub fn option(&self, kind: &str) -> Option<&PermissionChoice> {
        self.0.options.iter().find(|option| option.kind == kind)
    }

    /// Allows it this once.
    ///
    /// If the agent offers no way to allow it once, or several, it is rejected, and the client's
    /// [`on_diagnostic`](super::ClientBuilder::on_diagnostic) handler gets
    /// [`Diagnostic::CouldNotAllow`]. Use [`try_allow`](Self::try_allow) to deal with that yourself.
    pub fn allow(self) {
        let Err(NotAllowed { reason, request }) = self.try_allow() else { return };
        if let Some(notes) = request.0.notes.upgrade() {
            let tool_call = excerpt(request.tool_call_json());
            notes.diagnose(Diagnostic::CouldNotAllow { reason, tool_call });
        }
        request.reject();
    }

    /// Allows it this once, and says whether that reached the agent, as [`select`](Self::select)
    /// does. If no option means just "allow", the error gives the request back unanswered.
    ///
    /// ```
    /// # fn example(request: turnwire::client::PermissionRequest) {
    /// if let Err(error) = request.try_allow() {
    ///     eprintln!("{error}; its options are {:?}", error.request.options());
    ///     error.request.reject();
    /// }
    /// # }
    /// ```
    pub fn try_allow(self) -> Result<bool, NotAllowed> {
        match PermissionChoice::allowing(self.options()).cloned() {
            Ok(option) => Ok(self.select(&option.option_id)),
            Err(reason) => Err(NotAllowed { reason, request: self }),
        }
    }

    /// Rejects it this once; if the agent offers no such option, answers `cancelled`.
    pub fn reject(self) {}

    /// Chooses an option by its id; one that is not on offer rejects. Says whether that choice
    /// reached the agent, which it does not after the request is [withdrawn](Self::withdrawn).
    pub fn select(mut self, option_id: &str) -> bool {
        self.options().iter().any(|option| option.option_id == option_id)
            && self.answer(Some(option_id))
    }

    fn answer(&mut self, option_id: Option<&str>) -> bool {
        self.0.is_answered = true;
        self.0.responder.respond(&Ok(outcome(option_id)))
    }

    /// Completes when an answer no longer counts: the agent withdrew the request, or the turn was
    /// cancelled or has ended. Take the dialog down then.
    pub async fn withdrawn(&self) {
        self.0.responder.cancelled().cancelled().await;
    }
}

impl Answerable for PermissionRequest {
    fn answer_with(
        mut self,
        choose: impl for<'a> FnOnce(&str, &Json, &'a [PermissionChoice]) -> Option<&'a PermissionChoice>,
    ) {
        let chosen = choose(&self.0.session_id.0, &self.0.tool_call, &self.0.options).cloned();
        self.answer(chosen.as_ref().map(|option| &*option.option_id));
    }
}

impl Drop for PermissionRequest {
    fn drop(&mut self) {
        if !self.0.is_answered {
            let rejection =
                PermissionChoice::rejecting(self.options()).map(|option| option.option_id.clone());
            self.answer(rejection.as_deref());
        }
    }
}

impl std::fmt::Debug for PermissionRequest {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("PermissionRequest").field(&self.0.tool_call).finish()
    }
}

fn outcome(option_id: Option<&str>) -> Json {
    Json::from(match option_id {
        Some(id) => json!({ "outcome": { "outcome": "selected", "optionId": id } }),
        None => json!({ "outcome": { "outcome": "cancelled" } }),
    })
}

/// The permission requests of a session's turn, which a cancel must settle.
#[derive(Default)]
pub(super) struct Dialogs {
    asked: Vec<RequestKey>,
    pub is_cancelled: bool,
}

impl Dialogs {
    pub fn begin_turn(&mut self) {
        self.is_cancelled = false;
    }

    pub fn add(&mut self, key: RequestKey, connection: &Connection) {
        // Forget those answered before growing, so that a long turn's list stays short.
        if self.asked.len() == self.asked.capacity() {
            self.asked.retain(|key| connection.is_open(*key));
            self.asked.reserve(self.asked.len());
        }
        self.asked.push(key);
        if self.is_cancelled {
            self.cancel(connection);
        }
    }

    pub fn cancel(&mut self, connection: &Connection) {
        self.is_cancelled = true;
        self.settle(connection);
    }

    pub fn settle(&mut self, connection: &Connection) {
        for key in self.asked.drain(..) {
            connection.settle(key, &Ok(outcome(None)));
        }
    }
}
