//! What is known of a session without opening its journal.

use serde::{Deserialize, Serialize};
use turnwire::durable::{
    Created, SessionState,
    wire::{Listing, State},
};

use crate::{Launch, Process};

/// A digest of a journal, and who has it. The members from `keeper` on cannot be rebuilt from the
/// journal. The processes keep their shape in every version, so that any release can stop any keeper.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    /// The session's id.
    pub id: String,
    /// The agent's own id for it.
    pub agent_session_id: String,
    /// The user's name for it.
    pub name: Option<String>,
    /// How to start its agent.
    pub agent: Launch,
    /// Its directory.
    pub cwd: String,
    /// Its other directories.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub additional_directories: Vec<String>,
    /// Whether it has had no prompt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_blank: bool,
    /// Its title.
    pub title: Option<String>,
    /// What it was last doing.
    pub state: State,
    /// The journal has at least this many records.
    pub records: u64,
    /// Its keeper. If the journal is not locked, that keeper has died.
    pub keeper: Option<KeeperAddress>,
    /// The leader of its agent's process group.
    pub agent_process: Option<Process>,
    /// The leaders of the groups of the commands that its keeper runs for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<Process>,
    /// The socket of the keeper that has let go of it, and whose agent lives on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_keeper: Option<String>,
    /// Why its last keeper could not write to the journal, if that is why it let go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl Summary {
    /// The summary of a session that nobody keeps.
    pub fn of(state: &SessionState) -> Self {
        let title = state.title().map(String::from);
        Self {
            title,
            records: state.last_offset(),
            is_blank: state.is_blank(),
            ..Self::of_new(state.created())
        }
    }

    pub(crate) fn of_new(created: &Created) -> Self {
        Self {
            id: created.session_id.clone(),
            agent_session_id: created.agent_session_id.clone(),
            name: created.name.clone(),
            agent: created.agent.clone(),
            cwd: created.cwd.clone(),
            additional_directories: created.additional_directories.clone(),
            is_blank: true,
            ..Self::default()
        }
    }

    /// Ends the agent, its commands and their children, if their keeper has died. A keeper that lives sees to its
    /// own agent.
    pub(crate) async fn end_orphans(&self) {
        let keeper = self.keeper.as_ref().and_then(|keeper| keeper.process.as_ref());
        if !keeper.is_some_and(Process::is_running) {
            for leader in self.agent_process.iter().chain(&self.commands) {
                leader.end_group(keeper).await;
            }
        }
    }
}

/// Where a keeper is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeeperAddress {
    /// The name of its socket.
    pub socket: String,
    /// Its process, unless it is embedded in another program.
    pub process: Option<Process>,
}

/// A session as a store sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stored {
    /// Its summary.
    pub summary: Summary,
    /// Whether its keeper is alive.
    pub is_held: bool,
    /// Its size.
    pub bytes: u64,
    /// When it last changed, in milliseconds since 1970.
    pub updated_at: u64,
    /// Why its journal cannot be used, if that is known.
    pub error: Option<String>,
    /// The node that has it, in a cluster.
    pub node: Option<String>,
    /// Whether that node is lost.
    pub is_unreachable: bool,
}

impl Stored {
    /// Whether its keeper has died, and nobody has tidied up.
    pub fn is_orphaned(&self) -> bool {
        self.summary.keeper.is_some() && !self.is_held
    }

    /// As clients see it.
    pub fn listing(self) -> Listing {
        let Summary { id, name, agent, cwd, title, state, .. } = self.summary;
        Listing {
            session_id: id,
            name,
            state: match (self.is_unreachable, self.is_held) {
                (true, _) => State::Unreachable,
                (false, true) => state,
                (false, false) => State::Stopped,
            },
            agent: agent.label(),
            cwd,
            title,
            updated_at: self.updated_at,
            bytes: self.bytes,
            node: self.node,
            error: self.error,
        }
    }
}
