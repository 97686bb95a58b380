//! A keeper's side of its agent: starting it, logging in, and its end.

mod adapter;
mod capabilities;
mod ids;
mod steering;
mod strays;

use std::{collections::VecDeque, sync::Arc};

use turnwire::{Json, RpcError, proto::Cause};

use super::{ClientCall, ClientId, Effect, Introduction};
use crate::{Launch, Process};
pub(super) use adapter::{Adapter, AgentCall, Arrangement, Awaiting, Reopening, SettingRequest};
pub use adapter::{FileOperation, TerminalOperation};
pub(super) use capabilities::{widen_capabilities, with_capabilities};
pub(super) use ids::{Owner, SessionIds};
pub(super) use steering::Steering;
use strays::Strays;

const MAX_CALLS: usize = 16_384;

#[derive(Default)]
pub(super) struct AgentSide {
    pub adapter: Adapter,
    pub ids: SessionIds,
    pub strays: Strays,
    phase: AgentPhase,
    /// Whether the phase or the process has changed since the sessions last looked.
    has_changed: bool,
    process: Option<Process>,
    /// Whether it has refused something for want of a login.
    wants_login: bool,
    /// The client that it was started for.
    starter: Option<(ClientId, Arc<Introduction>)>,
    /// The calls that belong to no session, while they wait for it to be ready.
    waiting: VecDeque<ClientCall>,
    /// Whether its keeper is leaving, so that it is never started again.
    is_retired: bool,
    effects: VecDeque<Effect>,
}

#[derive(Default)]
enum AgentPhase {
    #[default]
    Stopped,
    Starting,
    Ready,
    /// The error is for whatever it leaves unanswered.
    Stopping(RpcError),
}

/// What it takes to start an agent.
#[derive(Clone, Debug)]
pub struct AgentStart {
    /// Which agent.
    pub launch: Launch,
    /// Where it starts if its own directory is gone.
    pub session_directory: Option<String>,
    /// The client that needs it.
    pub client: ClientId,
    /// That client as it was then.
    pub sender: Arc<Introduction>,
}

/// What an agent that has gone leaves behind.
pub(super) struct Remains {
    pub error: RpcError,
    /// Whether it ended by itself before it was ready, so that another attempt is of no use.
    pub failed_to_start: bool,
    pub unanswered: Vec<Awaiting>,
}

impl AgentSide {
    pub fn is_ready(&self) -> bool {
        matches!(self.phase, AgentPhase::Ready)
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.phase, AgentPhase::Stopped)
    }

    /// Whether it runs, and has not been told to end.
    pub fn is_live(&self) -> bool {
        matches!(self.phase, AgentPhase::Starting | AgentPhase::Ready)
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired
    }

    pub fn process(&self) -> Option<&Process> {
        self.process.as_ref()
    }

    pub fn starter(&self) -> Option<ClientId> {
        Some(self.starter.as_ref()?.0)
    }

    pub fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn enter(&mut self, phase: AgentPhase) -> AgentPhase {
        self.has_changed = true;
        std::mem::replace(&mut self.phase, phase)
    }
}

/// Starting and logging in.
impl AgentSide {
    /// Does nothing unless it is stopped.
    pub fn start(&mut self, start: AgentStart) {
        if self.is_stopped() && !self.is_retired {
            self.enter(AgentPhase::Starting);
            self.starter = Some((start.client, start.sender.clone()));
            self.effects.push_back(Effect::StartAgent(Box::new(start)));
        }
    }

    pub fn handle_started(&mut self, process: Option<Process>) {
        (self.process, self.has_changed) = (process, true);
        let hello = self.starter.as_ref().and_then(|(_, sender)| sender.initialize.as_ref());
        self.adapter.initialize(hello);
    }

    /// An error means that this agent cannot be used.
    pub fn handle_greeting(&mut self, result: Result<Json, RpcError>) -> Result<(), RpcError> {
        if !matches!(self.phase, AgentPhase::Starting) {
            return Ok(());
        }
        self.adapter.accept_greeting(&result?)?;
        match self.starter.as_ref().and_then(|(_, sender)| sender.authenticate.as_ref()) {
            Some(login) => self.adapter.authenticate(login),
            None => _ = self.enter(AgentPhase::Ready),
        }
        Ok(())
    }

    /// The outcome does not matter. If the login is stale, the request that needs it will say so.
    pub fn handle_login_ended(&mut self) {
        if matches!(self.phase, AgentPhase::Starting) {
            self.enter(AgentPhase::Ready);
        }
    }

    pub fn note_error(&mut self, error: &RpcError) {
        self.wants_login |= error.code == RpcError::AUTH_REQUIRED;
    }

    /// A client has logged in or out in another process of the agent, which this one would not notice.
    pub fn repeat_login(&mut self, login: Option<&Json>) {
        match login {
            _ if !self.is_ready() => {}
            Some(login) if std::mem::take(&mut self.wants_login) => {
                self.enter(AgentPhase::Starting);
                self.adapter.authenticate(login);
            }
            Some(_) => {}
            None => self.adapter.log_out(),
        }
    }
}

/// Clients' calls.
impl AgentSide {
    /// Keeps a call that belongs to no session, until the agent is ready.
    pub fn enqueue(&mut self, call: &ClientCall) -> Result<(), RpcError> {
        if call.sender.launch.is_none() || call.method.is_own() {
            return Err(RpcError::method_not_found(call.method.method()));
        }
        self.check_room()?;
        // A notification is no reason to start an agent.
        if call.id.is_some() || !self.is_stopped() {
            self.waiting.push_back(call.clone());
        }
        Ok(())
    }

    pub fn has_waiting_calls(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Gives the next such call if the agent is ready, and otherwise starts the agent for it.
    pub fn next_waiting_call(&mut self) -> Option<ClientCall> {
        if self.is_ready() {
            return self.waiting.pop_front();
        }
        let ClientCall { client, sender, .. } = self.waiting.front()?.clone();
        self.start(AgentStart {
            launch: sender.launch.clone()?,
            session_directory: None,
            client,
            sender,
        });
        None
    }

    pub fn take_waiting_calls(&mut self) -> VecDeque<ClientCall> {
        std::mem::take(&mut self.waiting)
    }

    /// Passes on a call, with parameters that have the agent's own id for its session.
    pub fn relay(
        &mut self,
        call: &ClientCall,
        session: Option<Arc<str>>,
        params: &Json,
    ) -> Result<(), RpcError> {
        self.check_room()?;
        self.adapter.relay(call, session, params)
    }

    fn check_room(&self) -> Result<(), RpcError> {
        if self.adapter.open_requests() + self.waiting.len() >= MAX_CALLS {
            return Err(too_many_calls());
        }
        Ok(())
    }
}

/// Ending.
impl AgentSide {
    pub fn retire(&mut self) {
        (self.is_retired, self.has_changed) = (true, true);
    }

    /// `error` is for what it leaves unanswered.
    pub fn stop(&mut self, error: RpcError) {
        self.enter(AgentPhase::Stopping(error));
        self.effects.push_back(Effect::StopAgent);
    }

    pub fn handle_gone(&mut self, why: &str) -> Remains {
        let phase = self.enter(AgentPhase::Stopped);
        let failed_to_start = matches!(phase, AgentPhase::Starting);
        let error = match phase {
            AgentPhase::Stopping(error) => error,
            _ => RpcError::internal(why).with_cause(Cause::AgentEnded),
        };
        Remains { error, failed_to_start, unanswered: self.adapter.take_unanswered() }
    }

    /// Forgets all that the next process must not inherit, once the remains have been seen to.
    pub fn reset(&mut self) {
        self.adapter.reset();
        (self.ids, self.strays, self.process, self.wants_login) = Default::default();
    }
}

pub(super) fn too_many_calls() -> RpcError {
    RpcError::internal("Too many requests await the agent")
}
