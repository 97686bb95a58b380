//! What the agent sends.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::wire,
    proto::{
        Decision, Id, Message, RawUpdate,
        internal::{Subject, Telemetry},
    },
};

use crate::{
    Process,
    keeper::{
        ClientCall, Keeper,
        agent::{AgentCall, Awaiting, Owner},
        agent_requests::AgentRequest,
        session::Session,
    },
};

impl Keeper {
    /// The agent's process is there, with this identity if it has one.
    pub fn handle_agent_started(&mut self, process: Option<Process>) {
        self.context.agent.handle_started(process);
    }

    /// The agent has sent a message.
    #[inline]
    pub fn handle_agent(&mut self, message: Message) {
        match message {
            Message::Update(update) => return self.handle_update(update),
            Message::Response { id, result } => self.handle_agent_response(&id, result),
            Message::Request { ref params, .. } | Message::Notification { ref params, .. }
                if self.awaits_journal(params) =>
            {
                self.hold(message);
            }
            Message::Request { id, method, params } => {
                if let Err(error) = self.handle_agent_request(id.clone(), method, &params.compact())
                {
                    self.context.agent.adapter.respond(&id, &Err(error));
                }
            }
            Message::Notification { method, params } => {
                self.handle_agent_notification(&method, &params)
            }
        }
        self.follow_up();
    }

    /// The text without the secrets that clients have given, so that it may be stored.
    pub fn without_secrets(&self, text: &str) -> String {
        self.context.secrets.hide_in(text)
    }

    /// The agent has written this to its standard error.
    pub fn handle_stderr(&mut self, text: &str) {
        self.context.readers.share_stderr(text);
    }

    /// The agent and its children have ended, or could not be started.
    pub fn handle_agent_gone(&mut self, why: &str) {
        let remains = self.context.agent.handle_gone(why);
        let error = remains.error;
        if remains.failed_to_start {
            let mut has_spare = false;
            self.sessions.change_all(|session| has_spare |= session.try_spare_agent());
            if !has_spare {
                self.fail_waiting(&error);
            }
        }
        for purpose in remains.unanswered {
            match purpose {
                Awaiting::Relayed(call, _) => {
                    self.context.readers.respond(&call, Err(error.clone()))
                }
                Awaiting::Creation(call) => self.handle_creation(&call, Err(error.clone())),
                _ => {}
            }
        }
        self.sessions.change_all(|session| session.handle_agent_gone(&error, &mut self.context));
        self.follow_up();
        self.agent_requests.withdraw(|_| true, &mut self.sessions, &mut self.context);
        self.report_strays();
        self.context.agent.reset();
        self.pass_on_stop_requests();
    }

    #[inline]
    fn handle_update(&mut self, update: RawUpdate) {
        let agent_id = update.session_id();
        if self.creations.is_making_journal_for(&agent_id) {
            return self.hold(Message::Update(update));
        }
        let session = match self.context.agent.ids.owner(&agent_id) {
            Some(Owner::Session(id)) => self.sessions.get_mut(id),
            Some(Owner::Gone) => None,
            // An agent may write to a new session before it gives the id.
            None if !self.creations.is_empty() => return self.hold(Message::Update(update)),
            None => {
                let overflow = self.context.agent.strays.keep(update);
                return self.report(overflow);
            }
        };
        match session {
            Some(session) => session.handle_update(update, &mut self.context),
            None => {
                let subject = Subject { session: Some(&agent_id), ..Subject::default() };
                Telemetry::default().record(Decision::Gap, subject);
            }
        }
    }

    fn handle_agent_response(&mut self, id: &Id, response: Result<Json, RpcError>) {
        let (response, context) = (response.map(|it| wire::without_own(&it)), &mut self.context);
        if let Err(error) = &response {
            context.agent.note_error(error);
        }
        match context.agent.adapter.complete(id) {
            Some(Awaiting::Greeting) => {
                if let Err(error) = context.agent.handle_greeting(response) {
                    self.stop_agent(error);
                }
            }
            Some(Awaiting::Login) => context.agent.handle_login_ended(),
            Some(Awaiting::Relayed(call, id)) => {
                let mut session = id.and_then(|id| self.sessions.get_mut(&id));
                let response = match &mut session {
                    Some(session) => session.handle_relayed(&call, response, context),
                    None => response,
                };
                let recorder = session.map(|session| &mut session.recorder);
                context.readers.respond_in_order(recorder, &call, response);
            }
            Some(Awaiting::Creation(call)) => self.handle_creation(&call, response),
            Some(Awaiting::Step(id)) => {
                if let Some(session) = self.sessions.get_mut(&id) {
                    session.handle_response(response, context);
                }
            }
            Some(Awaiting::Nothing) | None => {}
        }
    }

    fn handle_creation(&mut self, call: &ClientCall, response: Result<Json, RpcError>) {
        // A fork has the agent of the session that it comes from.
        let parent = call.params.get_text("sessionId").and_then(|id| self.sessions.get(&id));
        let inherited = parent.map(|parent| parent.state().created().agent.clone());
        let agent = call.sender.launch.clone().or(inherited).unwrap_or_default();
        if let Err(error) = self.creations.handle_response(call, agent, response, &mut self.context)
        {
            self.context.readers.respond(call, Err(error));
            self.release_held();
        }
    }

    fn handle_agent_request(
        &mut self,
        id: Id,
        method: String,
        params: &Json,
    ) -> Result<(), RpcError> {
        let call = AgentCall::parse(&method);
        if call == AgentCall::Forbidden || !self.context.agent.adapter.supports(&method) {
            return Err(RpcError::method_not_found(&method));
        }
        let (session, params) = self.for_clients(params);
        match (call, session.as_ref().and_then(|id| self.sessions.get_mut(id))) {
            (AgentCall::Permission | AgentCall::Elicitation, Some(session)) => {
                session.open_question(id, method, params, &mut self.context)
            }
            (AgentCall::Permission | AgentCall::File(_) | AgentCall::Terminal(_), None) => {
                let agent_id = params.get_text("sessionId").unwrap_or_default();
                if self.context.agent.ids.owner(&agent_id).is_none() {
                    self.note_stray(&agent_id);
                }
                Err(RpcError::unknown_session(&agent_id))
            }
            _ => {
                let request = AgentRequest {
                    id,
                    method,
                    params,
                    session,
                    refused_by: Vec::new(),
                    sent_after: None,
                };
                self.agent_requests.relay(request, &mut self.sessions, &mut self.context)
            }
        }
    }

    fn handle_agent_notification(&mut self, method: &str, params: &Json) {
        match AgentCall::parse(method) {
            AgentCall::Forbidden => {}
            AgentCall::Withdrawal => {
                let Some(target) = params.get("requestId").and_then(Id::from_json) else { return };
                self.sessions.change(
                    |session| session.question_with(&target).is_some(),
                    |session| session.withdraw_question(&target, &mut self.context),
                );
                self.agent_requests.withdraw(
                    |id| *id == target,
                    &mut self.sessions,
                    &mut self.context,
                );
            }
            _ => {
                let ((session, params), readers) =
                    (self.for_clients(params), &mut self.context.readers);
                for client in readers.listeners(session.as_deref()) {
                    let recorder = self.sessions.recorder(session.as_deref());
                    readers
                        .send_in_order(recorder, client, |out| out.notification(method, &params));
                }
            }
        }
    }

    /// The session that the agent means, and the parameters as clients should see them.
    fn for_clients(&self, params: &Json) -> (Option<Arc<str>>, Json) {
        let mut params = wire::without_own(params);
        let Some(agent_id) = params.get_text("sessionId") else { return (None, params) };
        let id = self.context.agent.ids.session_of(&agent_id);
        let Some(session) = id.and_then(|id| self.sessions.get(id)) else { return (None, params) };
        if agent_id == session.agent_id() {
            params = params.with("sessionId", &**session.id());
        }
        (Some(session.id().clone()), params)
    }
}

/// Messages for sessions that are not there.
impl Keeper {
    fn awaits_journal(&self, params: &Json) -> bool {
        self.creations.is_making_journal()
            && params
                .get_text("sessionId")
                .is_some_and(|id| self.creations.is_making_journal_for(&id))
    }

    fn hold(&mut self, message: Message) {
        if let Err(error) = self.creations.hold(message) {
            self.stop_agent(error);
        }
    }

    pub(super) fn release_held(&mut self) {
        for message in self.creations.take_held() {
            self.handle_agent(message);
        }
    }

    pub(in crate::keeper) fn report_strays(&mut self) {
        let strays = &mut self.context.agent.strays;
        if strays.has_unreported() && !self.sessions.values().any(Session::awaits_new_id) {
            let unreported = strays.take_unreported();
            self.report(unreported);
        }
    }

    fn report(&mut self, strays: Vec<RawUpdate>) {
        for update in strays {
            let params = wire::without_own(&update.params());
            for client in self.context.readers.listeners(None) {
                self.context.readers.send(client, |out| out.notification(wire::STRAY, &params));
            }
            self.note_stray(&update.session_id());
        }
    }

    fn note_stray(&mut self, agent_id: &str) {
        self.sessions
            .change_concerned(None, |session| session.note_stray(agent_id, self.context.now));
    }
}
