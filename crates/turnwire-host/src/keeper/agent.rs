//! The agent's life: starting it, routing what it sends, and its end.

use std::{collections::VecDeque, sync::Arc};

use turnwire::{
    Json, RpcError, UpdateKind,
    durable::wire,
    proto::{
        Batch, Decision, Handshake, Id, Message, Method, RawUpdate, RequestTable, Subject,
        Telemetry, object,
    },
};

use super::{Call, ClientId, Effect, Introduction, Keeper, session::Standing};
use crate::{Launch, Process};

const MAX_CALLS: usize = 16_384;

#[derive(Default)]
pub(super) struct AgentLink {
    pub phase: Phase,
    pub out: Batch,
    pub calls: RequestTable<Awaiting>,
    pub handshake: Handshake,
    /// The result of `initialize`, as it was written.
    greeting: Option<Json>,
    pub process: Option<Process>,
    /// Whether it has refused something for want of a login.
    wants_login: bool,
    /// The client that it was started for.
    pub starter: Option<(ClientId, Arc<Introduction>)>,
    /// Calls that wait until it is ready.
    waiting: VecDeque<Call>,
    /// Calls that wait until it is gone, with their sessions.
    pub stoppers: Vec<(Arc<str>, Call)>,
    pub telemetry: Telemetry,
}

#[derive(Default)]
pub(super) enum Phase {
    #[default]
    Stopped,
    Starting,
    Ready,
    /// With what to tell those who wait for it.
    Stopping(RpcError),
}

/// Why a request went to the agent.
pub(super) enum Awaiting {
    Initialize,
    Authenticate,
    /// A client's own, with its session.
    Relay(Call, Option<Arc<str>>),
    /// `session/new` or `session/fork`.
    Birth(Call),
    Opening(Arc<str>),
    /// An opening by `session/load`.
    Load(Arc<str>),
    /// One of a prompt's settings, with the request's method and parameters.
    Adjustment(Arc<str>, (&'static str, Json)),
    Prompt(Arc<str>),
    Nothing,
}

impl AgentLink {
    pub fn request(&mut self, purpose: Awaiting, method: &str, params: &Json) {
        self.out.request(&self.calls.open(purpose), method, params);
    }

    /// A late response must not reach another session that comes to have this id.
    pub fn forget_calls(&mut self, session: &str) {
        let is_its = |purpose: &Awaiting| matches!(purpose, Awaiting::Opening(it) | Awaiting::Load(it) | Awaiting::Adjustment(it, _) | Awaiting::Prompt(it) if **it == *session);
        let ids: Vec<_> = self.calls.iter().filter(|it| is_its(it.1)).map(|it| it.0).collect();
        ids.into_iter().for_each(|id| _ = self.calls.complete(&id.into()));
    }

    pub fn supports(&self, method: &str) -> bool {
        self.handshake.allows(Method::gate_of(method), None)
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready)
    }

    /// Whether a request that belongs to no session awaits it.
    pub fn has_waiting_calls(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn check_room(&self) -> Result<(), RpcError> {
        let has_room = self.calls.len() + self.waiting.len() < MAX_CALLS;
        has_room
            .then_some(())
            .ok_or_else(|| RpcError::internal("Too many requests await the agent"))
    }
}

impl Keeper {
    /// A call that belongs to no session of ours.
    pub(super) fn call_agent(&mut self, call: Call) -> Result<(), RpcError> {
        if call.sender.launch.is_none() || call.method.starts_with("_turnwire/") {
            return Err(RpcError::method_not_found(&call.method));
        }
        self.agent.check_room()?;
        if call.id.is_some() || !matches!(self.agent.phase, Phase::Stopped) {
            self.agent.waiting.push_back(call);
        }
        Ok(())
    }

    pub(super) fn advance_agent(&mut self) {
        if let Some(Call { client, sender, .. }) = self.agent.waiting.front().cloned() {
            self.need_agent(sender.launch.as_ref().expect("`call_agent` checked"), client, &sender);
        }
        while self.agent.is_ready()
            && let Some(call) = self.agent.waiting.pop_front()
        {
            let sent = match (call.method.as_str(), &call.id, &self.agent.greeting) {
                ("initialize", Some(id), Some(greeting)) => {
                    self.respond(call.client, id, &Ok(greeting.clone()));
                    Ok(())
                }
                ("session/new" | "session/fork", Some(_), _) => {
                    self.start_birth(&call, &call.params)
                }
                _ => self.relay(&call, None, &call.params),
            };
            sent.unwrap_or_else(|error| self.fail(&call, error));
        }
    }

    pub(super) fn need_agent(
        &mut self,
        launch: &Launch,
        client: ClientId,
        sender: &Arc<Introduction>,
    ) {
        if !matches!(self.agent.phase, Phase::Stopped) || self.is_leaving {
            return;
        }
        self.enter(Phase::Starting);
        self.agent.starter = Some((client, sender.clone()));
        self.effects.push_back(Effect::StartAgent(launch.clone(), sender.clone()));
    }

    /// Gives the phase that has ended.
    fn enter(&mut self, phase: Phase) -> Phase {
        self.sessions.make_all_due();
        std::mem::replace(&mut self.agent.phase, phase)
    }

    /// The agent's process is there, with this identity if it has one.
    pub fn handle_agent_started(&mut self, process: Option<Process>) {
        self.agent.process = process;
        self.sessions.make_all_due();
        let hello = self.agent.starter.as_ref().and_then(|(_, it)| it.initialize.clone());
        let hello =
            wire::without_own(&hello.unwrap_or_else(Json::null)).with("protocolVersion", &1);
        // An editor's terminals die with it, so the agent must run commands itself.
        let capabilities =
            hello.get("clientCapabilities").unwrap_or_else(Json::null).with("terminal", &());
        let hello = hello.with("clientCapabilities", &capabilities);
        self.agent.handshake =
            Handshake { client: hello.decode().unwrap_or_default(), ..Handshake::default() };
        self.agent.request(Awaiting::Initialize, "initialize", &hello);
    }

    fn handle_greeting(&mut self, result: Result<Json, RpcError>) -> Result<(), RpcError> {
        let greeting = result?.compact();
        self.agent.handshake.agent = greeting.decode().map_err(RpcError::internal)?;
        let version = &self.agent.handshake.agent["protocolVersion"];
        if *version != 1 {
            return Err(turnwire::Error::Version(version.to_string()).into());
        }
        self.agent.greeting = Some(greeting);
        match self.agent.starter.as_ref().and_then(|(_, it)| it.authenticate.clone()) {
            Some(login) => self.agent.request(Awaiting::Authenticate, "authenticate", &login),
            None => _ = self.enter(Phase::Ready),
        }
        Ok(())
    }

    /// A client has logged in to another process of the agent, which does not help this one.
    pub(super) fn repeat_login(&mut self, login: &Json) {
        if self.agent.is_ready() && std::mem::take(&mut self.agent.wants_login) {
            self.enter(Phase::Starting);
            self.agent.request(Awaiting::Authenticate, "authenticate", login);
        }
    }

    /// The agent has sent a message.
    #[inline]
    pub fn handle_agent(&mut self, message: Message) {
        match message {
            Message::Update(update) => self.handle_update(update),
            Message::Response { id, result } => self.handle_agent_response(&id, result),
            call if self.births.awaits(&call) => self.hold_for_birth(call),
            Message::Request { id, method, params } => {
                self.handle_agent_request(id, method, &params.compact())
            }
            Message::Notification { method, params } => {
                self.handle_agent_notification(&method, &params)
            }
        }
    }

    #[inline]
    fn handle_update(&mut self, update: RawUpdate) {
        let id = update.session_id();
        let name = match self.agent_ids.get(&*id) {
            _ if self.births.is_born(&id) => return self.hold_for_birth(Message::Update(update)),
            Some(name) => name.as_ref(),
            None if self.births.len() > 0 => return self.hold_for_birth(Message::Update(update)),
            None => return self.keep_aside(update),
        };
        // Its session has been deleted.
        let Some(session) = name.cloned().and_then(|name| self.sessions.get_mut(&name)) else {
            return self
                .agent
                .telemetry
                .record(Decision::Gap, Subject { session: Some(&id), ..Subject::default() });
        };
        session.late_replay.iter_mut().for_each(|replay| replay.was_heard = true);
        let (kind, is_child) = (update.kind(), id != session.agent_id());
        let is_about_settings = !is_child
            && matches!(kind, UpdateKind::CurrentModeUpdate | UpdateKind::ConfigOptionUpdate);
        match &mut session.standing {
            // The journal has what the agent replays, also after its load has failed.
            Standing::Closed | Standing::Reviving
                if kind != UpdateKind::AvailableCommandsUpdate =>
            {
                return;
            }
            Standing::Restoring(_) if is_about_settings => return,
            Standing::Adjusting(adjustment) if is_about_settings => {
                adjustment.settings.apply_update(&update.json());
                return;
            }
            _ => {}
        }
        if let Some(turn) = &mut session.turn {
            turn.observe(&update, is_child);
        }
        if session.writer.update(self.now, &update, is_child) {
            session.history.apply_update(&update.json());
            if kind == UpdateKind::SubagentUpdate
                && let Some(child) = update.json().get_text("sessionId")
            {
                self.agent_ids.entry(child.clone()).or_insert_with(|| Some(session.id.clone()));
                self.adopt_strays(&child);
            }
        }
    }

    fn handle_agent_response(&mut self, id: &Id, result: Result<Json, RpcError>) {
        let is_starting = matches!(self.agent.phase, Phase::Starting);
        let result = result.map(|result| wire::without_own(&result));
        self.agent.wants_login |=
            result.as_ref().is_err_and(|it| it.code == RpcError::AUTH_REQUIRED);
        match self.agent.calls.complete(id) {
            Some(Awaiting::Initialize) if is_starting => {
                self.handle_greeting(result).unwrap_or_else(|error| self.stop_agent(error));
            }
            // If the login is stale, the request that needs it will say so.
            Some(Awaiting::Authenticate) if is_starting => _ = self.enter(Phase::Ready),
            Some(Awaiting::Relay(call, session)) => self.handle_relayed(&call, session, result),
            Some(Awaiting::Birth(call)) => self.handle_birth(call, result),
            Some(Awaiting::Opening(session)) => self.handle_opening(&session, result),
            Some(Awaiting::Load(session)) => match result {
                Ok(result) => self.handle_loaded(session, result),
                failure => self.handle_opening(&session, failure),
            },
            Some(Awaiting::Adjustment(session, request)) => {
                self.handle_adjusted(&session, &request, result)
            }
            Some(Awaiting::Prompt(session)) => self.end_turn(&session, result),
            _ => {}
        }
    }

    /// Ends the agent, and fails what has not reached it. `error` is for what it leaves unanswered.
    pub(super) fn stop_agent(&mut self, error: RpcError) {
        self.fail_waiting(&error);
        self.end_agent(error);
    }

    /// Ends the agent. What has not reached it waits for the next.
    pub(super) fn end_agent(&mut self, error: RpcError) {
        if matches!(self.agent.phase, Phase::Starting | Phase::Ready) {
            for name in self.sessions.ids() {
                self.cancel_turn(&name);
            }
            self.enter(Phase::Stopping(error));
            self.effects.push_back(Effect::StopAgent);
        }
    }

    fn fail_waiting(&mut self, error: &RpcError) {
        for call in std::mem::take(&mut self.agent.waiting) {
            self.fail(&call, error.clone());
        }
        for name in self.sessions.ids() {
            self.fail_waiting_in(&name, error);
        }
    }

    /// The agent and its children have ended, or could not be started.
    pub fn handle_agent_gone(&mut self, why: &str) {
        let error = match self.enter(Phase::Stopped) {
            Phase::Stopping(error) => error,
            phase => {
                let error = RpcError::internal(why).with_data(object! { "cause": "agent_ended" });
                if matches!(phase, Phase::Starting) {
                    self.fail_waiting(&error);
                }
                error
            }
        };
        for purpose in self.agent.calls.drain() {
            match purpose {
                Awaiting::Relay(call, _) => self.fail(&call, error.clone()),
                Awaiting::Adjustment(session, request) => {
                    self.handle_adjusted(&session, &request, Err(error.clone()))
                }
                Awaiting::Birth(call) => self.handle_birth(call, Err(error.clone())),
                Awaiting::Opening(session) | Awaiting::Load(session) => {
                    self.handle_opening(&session, Err(error.clone()))
                }
                _ => {}
            }
        }
        for name in self.sessions.ids() {
            self.end_turn(&name, Err(error.clone()));
            self.settle_questions(&name, "agent");
            if self.sessions.get(&name).is_some_and(|it| it.late_replay.is_some()) {
                self.handle_opening(&name, Err(error.clone()));
            }
            if let Some(session) = self.sessions.get_mut(&name).filter(|it| !it.is_importing()) {
                (session.standing, session.open_changes) = (Standing::Closed, 0);
            }
        }
        self.withdraw_requests(|_| true);
        self.report_strays();
        self.agent_ids.clear();
        self.strays = Default::default();
        (self.agent.out, self.agent.process, self.agent.greeting, self.agent.wants_login) =
            Default::default();
        for (name, call) in std::mem::take(&mut self.agent.stoppers) {
            match (self.sessions.get_mut(&name), &call.id) {
                (Some(session), _) => session.stoppers.push(call),
                (None, Some(id)) => self.respond(call.client, id, &Ok(object! {})),
                (None, None) => {}
            }
        }
    }
}
