//! What a session is opened with in its agent, as far as that may be stored.

use serde::{Deserialize, Serialize};

use super::{Created, Launch};
use crate::Json;

/// A session's MCP servers, `_meta` and capabilities. It has no secrets, and viewers never see it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Setup {
    /// Its MCP servers in order. One that has a secret is only its name, as a string.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mcp_servers: Vec<Json>,
    /// Whether an editor named those servers, so that a command's do not replace them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub are_servers_editors: bool,
    /// The `_meta` of the request that opened it, unless that has a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Json>,
    /// If it has one: a digest of the rest of it, by which it is known when an editor gives it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld_meta: Option<String>,
    /// The widest capabilities that a driving client has had, among those that a keeper can stand in for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_capabilities: Option<Json>,
}

impl Setup {
    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// All that can change of a [`Created`], as it now is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SetupChange {
    /// The session's directory.
    pub cwd: String,
    /// Its other directories.
    pub additional_directories: Vec<String>,
    /// How to start its agent.
    pub agent: Launch,
    /// What else its agent opens it with.
    pub setup: Setup,
}

impl SetupChange {
    /// The change that would leave a session as it is.
    pub fn of(created: &Created) -> Self {
        let Created { cwd, additional_directories, agent, setup, .. } = created.clone();
        Self { cwd, additional_directories, agent, setup }
    }

    pub(super) fn apply_to(&self, created: &mut Created) {
        let Self { cwd, additional_directories, agent, setup } = self.clone();
        *created = Created { cwd, additional_directories, agent, setup, ..std::mem::take(created) };
    }
}
