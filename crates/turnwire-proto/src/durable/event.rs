//! What comes from a host.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Question, Record, Settled};
use crate::{Json, RpcError};

/// What a client gets from a host. Across any number of cuts, each session's records
/// come once and in order, and each request has one response.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A load, resume or new session has begun to give records.
    Attached {
        /// The session.
        session: Arc<str>,
        /// The request that did it.
        request: u64,
    },
    /// The session's next record.
    Record {
        /// The session.
        session: Arc<str>,
        /// The record, which the session's [`SessionState`](super::SessionState) already includes.
        record: Record,
        /// The open request or the queued prompt that it has ended, if that was known.
        settled: Option<Box<Settled>>,
    },
    /// History ends here. It follows the response that attached, and comes again after each cut.
    CaughtUp(Snapshot),
    /// The session gives no more records, until a request names it again.
    Detached {
        /// The session.
        session: Arc<str>,
        /// Why: a damaged journal, a full disk, a deletion, or `delivery_gap`.
        error: RpcError,
    },
    /// The end of one of our requests.
    Response {
        /// The number that the request was given when it was made.
        request: u64,
        /// Its result or error.
        result: Result<Json, RpcError>,
    },
    /// A request of the agent's that is not recorded, such as `fs/*` or an extension.
    Request {
        /// The number to respond with.
        id: u64,
        /// The method's name.
        method: String,
        /// Its parameters.
        params: Json,
    },
    /// That request needs no answer any more.
    Withdrawn {
        /// Its id.
        id: u64,
    },
    /// A notification of the agent's that is not recorded.
    Notification {
        /// The method's name.
        method: String,
        /// Its parameters.
        params: Json,
    },
    /// The link broke, or could not be made again, for this reason. Another attempt follows.
    Offline(String),
    /// The link is back.
    Online,
}

/// A session's state at the point where its history ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshot {
    /// The session.
    pub session_id: String,
    /// The offset of the next record.
    pub next: u64,
    /// Whether it has had no prompt, and so will go with its keeper.
    pub is_blank: bool,
    /// The key of the running prompt.
    pub running: Option<String>,
    /// Whether the agent works outside a turn.
    pub is_working: bool,
    /// The keys of the prompts that wait.
    pub queued: Vec<String>,
    /// The requests that await an answer.
    pub requests: Vec<Question>,
    /// The latest `available_commands_update`.
    pub commands: Option<Json>,
    /// The ids of its subagents' sessions.
    pub children: Vec<String>,
    /// Whether this client may prompt and answer.
    pub may_drive: bool,
    /// Whether the records came from a cluster's copy, since the session's node is lost. The
    /// session itself may have more.
    pub may_be_behind: bool,
    /// Whether its keeper applies a prompt's `settings`. One of release 0.1 would ignore them.
    pub takes_settings: bool,
    /// What its agent takes in a prompt, if that is known.
    pub prompt_capabilities: Option<Json>,
}
