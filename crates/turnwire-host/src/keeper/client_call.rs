//! Who a keeper's client is, and what it asks.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use turnwire::{
    Json,
    durable::{Call, wire},
    proto::Id,
};

use crate::{Environment, Launch};

/// Names one link to a keeper.
pub type ClientId = u64;

/// What a gateway tells a keeper of its client, so that the keeper can start an agent for it. None
/// of it is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Introduction {
    /// The version of the keeper's socket.
    pub version: u64,
    /// The client's `initialize`.
    pub initialize: Option<Json>,
    /// Its last successful `authenticate`.
    pub authenticate: Option<Json>,
    /// The agent for new sessions. Only the link that started the keeper has one.
    pub launch: Option<Launch>,
    /// The agent that this client would start, for a session whose own no longer does.
    pub own_agent: Option<Launch>,
    /// For an agent that this client starts or revives.
    pub environment: Environment,
    /// Whether it may prompt and answer.
    pub may_drive: bool,
    /// Whether it is kept from all that is not in its sessions' journals.
    pub is_restricted: bool,
    /// Whether its new sessions need ids that no other machine's have.
    pub wants_unique_ids: bool,
    /// Whether it is sent the agent's standard error.
    pub wants_stderr: bool,
}

impl Introduction {
    /// For a host that only stops or deletes a session.
    pub(crate) fn of_host() -> Self {
        Self { version: wire::VERSION, is_restricted: true, ..Self::default() }
    }
}

/// A client's request or notification.
#[derive(Clone)]
pub(super) struct ClientCall {
    pub client: ClientId,
    /// The client as it was then, since it may have left by now.
    pub sender: Arc<Introduction>,
    /// A notification has none.
    pub id: Option<Id>,
    pub method: Call,
    pub params: Json,
}
