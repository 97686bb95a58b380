use turnwire::{durable::wire, internal::SECRET_VARIABLES};

use super::Access;
use crate::{Environment, Launch, keeper::Introduction};

/// Who a gateway's client is.
#[derive(Clone, Debug)]
pub struct Visitor {
    /// The agent for its new sessions. Without one it reaches only those that exist.
    pub launch: Option<Launch>,
    /// For the agents that it starts or revives.
    pub environment: std::sync::Arc<Environment>,
    /// Its rights.
    pub access: Access,
    /// Whether its files are the agent's, so that it may offer `fs/*`.
    pub shares_files: bool,
    /// Whether it started us as a command, which it can run again for a terminal login.
    pub has_terminal: bool,
    /// Whether each of its new sessions is placed anew, as in a cluster. Otherwise they share an
    /// agent.
    pub spreads_sessions: bool,
}

impl Visitor {
    /// The user of this process, with its environment.
    pub fn local(launch: Option<Launch>) -> Self {
        let environment = std::env::vars_os()
            .filter(|(name, _)| !SECRET_VARIABLES.iter().any(|it| name == it))
            .collect();
        Self {
            launch,
            environment: std::sync::Arc::new(environment),
            access: Access::FULL,
            shares_files: true,
            has_terminal: true,
            spreads_sessions: false,
        }
    }

    /// What a keeper is told of it, before it has said anything itself.
    pub(crate) fn introduction(&self) -> Introduction {
        let Self { environment, access, .. } = self;
        Introduction {
            version: wire::VERSION,
            environment: if access.may_drive { environment.to_vec() } else { Vec::new() },
            may_drive: access.may_drive,
            is_restricted: access.is_restricted(),
            wants_unique_ids: self.spreads_sessions,
            ..Introduction::default()
        }
    }

    pub(super) fn may_create(&self) -> bool {
        self.launch.is_some() && !self.access.is_restricted()
    }
}
