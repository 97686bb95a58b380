//! The reasons for errors that a program can act on.

use serde::{Deserialize, Serialize};

use crate::{Json, RpcError};

/// Why turnwire failed a request or a turn. It travels as the `cause` in an error's `data`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The agent exited, or could not be started.
    AgentEnded,
    /// The agent took too long to get a session ready.
    AgentHung,
    /// The request would change a setting that an open prompt depends on.
    Busy,
    /// The cluster could not serve the request.
    Cluster,
    /// Some updates or records did not arrive.
    DeliveryGap,
    /// Another session has that id.
    IdTaken,
    /// The session's keeper died while the prompt was open.
    Interrupted,
    /// The agent reported that its model had failed.
    ModelFailed,
    /// Another session of the directory has that name.
    NameTaken,
    /// The session has a `_meta` that could not be stored, and only its editor can give that again.
    NeedsEditor,
    /// A new session needs an agent, and none was named.
    NoAgent,
    /// The agent does not offer the mode, the option or the value that was asked for.
    NotOffered,
    /// A revived agent would not take one of the session's settings.
    NotRestored,
    /// Someone stopped the agent.
    Stopped,
    /// The journal could not be written.
    Storage,
    /// The session's node is lost.
    Unreachable,
}

impl RpcError {
    /// Adds a cause to the error's data.
    pub fn with_cause(self, cause: Cause) -> Self {
        let data = self.data.clone().unwrap_or_else(Json::null);
        self.with_data(data.with("cause", &cause))
    }

    /// The cause in the error's data, if it has one that this release knows.
    pub fn cause(&self) -> Option<Cause> {
        self.data.as_ref()?.field("cause").ok()
    }
}
