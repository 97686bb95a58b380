//! The requests that a host serves without attaching to a session.

use turnwire::{
    Json, RpcError,
    durable::{
        Call,
        wire::{Expiry, FindParams, Speaker},
    },
    proto::object,
};

use super::{ClientRequest, Visitor, listing};
use crate::{journal::Stored, keeper::is_unique_id};

/// A client's request that the host serves without an attachment.
#[derive(Debug)]
pub struct Query {
    /// What it needs.
    pub operation: Operation,
    pub(super) request: ClientRequest,
    /// The agent's part of the answer, when an editor lists sessions.
    pub(super) agents_list: Option<Json>,
    /// The sessions' other spellings of the directory that such a list is for.
    pub(super) spellings: Vec<String>,
}

/// What a [`Query`] needs. Each is answered with a list of sessions, perhaps empty.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Operation {
    /// All sessions, the latest first.
    List,
    /// The sessions that this could mean.
    Find(FindParams),
    /// End this session's agent, with or without force.
    Stop(String, bool),
    /// Delete this session, and give what it was.
    Delete(String),
    /// The same, and have its agent delete its own transcript if it has the session open.
    DeleteInAgentToo(String),
    /// Delete this session if it has been silent for long enough, and then give what it was.
    Expire(String, Expiry),
}

impl Operation {
    /// What a request needs of the host, unless it is one for a keeper.
    pub(super) fn of(request: &ClientRequest) -> Result<Option<Self>, RpcError> {
        let params = &request.params;
        Ok(Some(match (&request.call, request.session.clone()) {
            (Call::List, _) => Self::List,
            (Call::Find, _) => Self::Find(params.decode()?),
            (Call::Stop, Some(session)) => {
                Self::Stop(session, params.field("force").unwrap_or(false))
            }
            (Call::DeleteSession, Some(session)) => match Speaker::of(params) {
                Some(Speaker::Editor) => Self::DeleteInAgentToo(session),
                _ => Self::Delete(session),
            },
            (Call::Expire, Some(session)) => Self::Expire(session, params.decode()?),
            _ => return Ok(None),
        }))
    }
}

impl Query {
    /// The directory that an editor wants the sessions of.
    pub(super) fn listed_directory(&self) -> Option<String> {
        self.request.params.get_text("cwd").filter(|_| self.request.call == Call::ListSessions)
    }

    /// The parameters by which the visitor's own agent deletes its copy of a session, if it should.
    pub(super) fn copy_to_delete(&self, deleted: &[Stored], visitor: &Visitor) -> Option<Json> {
        let Operation::DeleteInAgentToo(id) = &self.operation else { return None };
        let Some(stored) = deleted.first() else { return Some(object! { "sessionId": id }) };
        let agent_id = &stored.summary.agent_session_id;
        // An agent that counts its ids would take that of another process for one of its own.
        let is_unmistakable = agent_id == id || is_unique_id(agent_id);
        (is_unmistakable && listing::is_visitors(stored, visitor))
            .then(|| object! { "sessionId": agent_id })
    }

    /// The request's result, given the host's answer.
    pub(super) fn result(
        &self,
        mut stored: Vec<Stored>,
        visitor: &Visitor,
    ) -> Result<Json, RpcError> {
        stored.retain(|session| visitor.access.reaches(&session.summary.id));
        Ok(match &self.operation {
            Operation::List if self.request.call == Call::ListSessions => {
                listing::merge(stored, self, visitor)
            }
            Operation::List => {
                object! { "sessions": stored.into_iter().map(Stored::listing).collect::<Vec<_>>() }
            }
            Operation::Find(wanted) if stored.len() > 1 => return Err(ambiguous(wanted, &stored)),
            Operation::Find(_) => object! { "session": stored.pop().map(Stored::listing) },
            Operation::Expire(..) => object! { "deleted": !stored.is_empty() },
            Operation::Stop(..) | Operation::Delete(_) | Operation::DeleteInAgentToo(_) => {
                object! {}
            }
        })
    }
}

fn ambiguous(wanted: &FindParams, matches: &[Stored]) -> RpcError {
    let describe = |stored: &Stored| format!("{} (in {})", stored.summary.id, stored.summary.cwd);
    let some: Vec<_> = matches.iter().take(5).map(describe).collect();
    let why = format!("`{}` could mean {}; give an id", wanted.session, some.join(" or "));
    RpcError::invalid_params(why)
}
