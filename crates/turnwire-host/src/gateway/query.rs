//! The requests that a host serves without attaching to a session.

use turnwire::{
    Json, RpcError,
    durable::{
        Call,
        wire::{Expiry, FindParams},
    },
    proto::object,
};

use super::{ClientRequest, Visitor, listing};
use crate::journal::Stored;

/// A client's request that the host serves without an attachment.
#[derive(Debug)]
pub struct Query {
    /// What it needs.
    pub operation: Operation,
    pub(super) request: ClientRequest,
    /// The agent's part of the answer, when an editor lists sessions.
    pub(super) agents_list: Option<Json>,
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
            (Call::DeleteSession, Some(session)) => Self::Delete(session),
            (Call::Expire, Some(session)) => Self::Expire(session, params.decode()?),
            _ => return Ok(None),
        }))
    }
}

impl Query {
    /// The request's result, given the host's answer.
    pub(super) fn result(
        &self,
        mut stored: Vec<Stored>,
        visitor: &Visitor,
    ) -> Result<Json, RpcError> {
        stored.retain(|session| visitor.access.reaches(&session.summary.id));
        Ok(match &self.operation {
            Operation::List if self.request.call == Call::ListSessions => {
                listing::merge(stored, self.agents_list.clone(), &self.request.params, visitor)
            }
            Operation::List => {
                object! { "sessions": stored.into_iter().map(Stored::listing).collect::<Vec<_>>() }
            }
            Operation::Find(wanted) if stored.len() > 1 => return Err(ambiguous(wanted, &stored)),
            Operation::Find(_) => object! { "session": stored.pop().map(Stored::listing) },
            Operation::Expire(..) => object! { "deleted": !stored.is_empty() },
            Operation::Stop(..) | Operation::Delete(_) => object! {},
        })
    }
}

fn ambiguous(wanted: &FindParams, matches: &[Stored]) -> RpcError {
    let describe = |stored: &Stored| format!("{} (in {})", stored.summary.id, stored.summary.cwd);
    let some: Vec<_> = matches.iter().take(5).map(describe).collect();
    let why = format!("`{}` could mean {}; give an id", wanted.session, some.join(" or "));
    RpcError::invalid_params(why)
}
