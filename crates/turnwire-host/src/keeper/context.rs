//! What every session of a keeper works with.

use std::{collections::VecDeque, sync::Arc};

use turnwire::RpcError;

use super::{ClientCall, Effect, Timer, agent::AgentSide, readers::Readers, secrets::KnownSecrets};
use crate::journal::KeeperAddress;

/// Gives the one spelling of a directory that a session may have, or a sentence on why it may not.
pub type DirectoryResolver = Box<dyn Fn(&str) -> Result<String, String> + Send>;

/// A session is given this, and never sees another session.
pub(super) struct Context {
    pub address: KeeperAddress,
    pub agent: AgentSide,
    pub readers: Readers,
    pub secrets: KnownSecrets,
    /// The time in milliseconds since 1970.
    pub now: u64,
    pub effects: VecDeque<Effect>,
    pub follow_ups: VecDeque<FollowUp>,
    directory_resolver: DirectoryResolver,
    timers_started: u64,
}

/// What a session needs from its keeper. It is done before the next event is handled.
pub(super) enum FollowUp {
    /// Route a call that had to wait.
    Route(ClientCall),
    /// Delete this session, whose import has failed.
    Discard(Arc<str>, RpcError),
    /// A turn has ended under this id of the agent's, which another session may have too.
    WakeTwins(String),
    /// This session has given up on the agent.
    EndAgentUnlessNeeded(Arc<str>),
}

impl Context {
    pub fn new(address: KeeperAddress, directory_resolver: DirectoryResolver) -> Self {
        Self {
            address,
            agent: AgentSide::default(),
            readers: Readers::default(),
            secrets: KnownSecrets::default(),
            now: 0,
            effects: VecDeque::new(),
            follow_ups: VecDeque::new(),
            directory_resolver,
            timers_started: 0,
        }
    }

    /// Reads come before the rest, so that none finds its journal released.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        let of_parts = self.readers.poll_effect().or_else(|| self.agent.poll_effect());
        of_parts.or_else(|| self.effects.pop_front())
    }

    pub fn resolve(&self, directory: &str) -> Result<String, RpcError> {
        (self.directory_resolver)(directory).map_err(RpcError::invalid_params)
    }

    /// Starts a timer with a number that no other has had.
    pub fn start_timer(&mut self, session: &Arc<str>, kind: fn(u64) -> Timer) -> Timer {
        self.timers_started += 1;
        let timer = kind(self.timers_started);
        self.effects.push_back(Effect::Wait(session.clone(), timer));
        timer
    }
}
