//! What clients send.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::{
        Call,
        wire::{self, Position},
    },
    proto::{Id, Message, object},
};

use crate::keeper::{ClientCall, ClientId, Effect, Keeper};

pub(super) const MAX_SESSIONS: usize = 1024;

impl Keeper {
    /// A message has come on a link. The first must be [`wire::INTRODUCE`].
    pub fn handle_client(&mut self, client: ClientId, message: Message) {
        match message {
            Message::Request { id, method, params } => {
                self.handle_call(client, Some(id), Call::parse(&method), &params);
            }
            Message::Notification { method, params } => {
                self.handle_call(client, None, Call::parse(&method), &params);
            }
            Message::Response { id, result } => {
                let number = id.number().unwrap_or(0);
                self.agent_requests.answer(
                    number,
                    Some(client),
                    result,
                    &mut self.sessions,
                    &mut self.context,
                );
            }
            Message::Update(_) => {}
        }
        self.follow_up();
    }

    /// A link has closed. That answers nothing, and cancels nothing.
    pub fn handle_client_gone(&mut self, client: ClientId) {
        for id in self.context.readers.remove(client) {
            if let Some(session) = self.sessions.get_mut(&id) {
                session.note_absence(&mut self.context);
            }
        }
        self.agent_requests.handle_client_gone(client, &mut self.sessions, &mut self.context);
    }

    fn handle_call(&mut self, client: ClientId, id: Option<Id>, method: Call, params: &Json) {
        if method.opens_session() || matches!(method, Call::Authenticate | Call::Authenticated) {
            self.context.secrets.learn_from(params);
        }
        let (agent, readers) = (&mut self.context.agent, &mut self.context.readers);
        let Some(sender) = readers.introduction(client).cloned() else {
            return match (method, id) {
                (Call::Introduce, Some(id)) => readers.introduce(client, &id, params),
                _ => readers.disconnect(client),
            };
        };
        match (method, id) {
            (Call::Authenticated, None) => {
                let login = params.given("params");
                // The link that has the agent's command is the one that the login went by.
                let is_news = sender.launch.is_none() && !sender.is_restricted;
                if is_news {
                    agent.repeat_login(login.as_ref());
                }
                readers.note_login(client, login);
            }
            (Call::Withdraw, None) => {
                if let Some(target) = params.get("requestId").and_then(Id::from_json) {
                    agent.adapter.withdraw(client, &target);
                }
            }
            (method, id) => {
                self.route_or_fail(ClientCall {
                    client,
                    sender,
                    id,
                    method,
                    params: params.compact(),
                });
            }
        }
    }

    pub(in crate::keeper) fn route_or_fail(&mut self, call: ClientCall) {
        if let Err(error) = self.route(&call) {
            self.context.readers.respond(&call, Err(error));
        }
    }

    fn route(&mut self, call: &ClientCall) -> Result<(), RpcError> {
        if self.context.agent.is_retired() {
            return Err(RpcError::new(wire::TRY_AGAIN, "The keeper is leaving"));
        }
        // Some agents take any directory, and make it with their first write.
        if call.method == Call::NewSession
            && let Some(cwd) = call.params.get_text("cwd")
        {
            self.context.resolve(&cwd)?;
        }
        let Some(id) = call.method.session(&call.params).map(Arc::<str>::from) else {
            return self.context.agent.enqueue(call);
        };
        if self.transit.hold(&id, call) {
            return Ok(());
        }
        let (has_twin_turn, room) = (self.has_twin_turn(&id), self.check_room());
        let Some(session) = self.sessions.get_mut(&id) else { return self.route_unkept(id, call) };
        let context = &mut self.context;
        match call.method {
            _ if call.id.is_none() => return session.relay(call, context),
            Call::Stop => return self.stop(&id, call),
            Call::DeleteSession => {
                self.delete(&id, call, false);
                return Ok(());
            }
            _ if session.is_importing() => return session.block(call),
            Call::Expire => return self.expire(&id, call),
            Call::LoadSession | Call::ResumeSession => return session.attach(call, context),
            Call::Read | Call::Copy => return context.readers.start_read(&session.recorder, call),
            Call::KeeperLog => {
                let read = call.id.clone().map(|request| Effect::ReadLog(id, call.client, request));
                context.effects.extend(read);
                return Ok(());
            }
            Call::ForkSession => {
                let Some(params) = session.prepare_relay(call, context)? else { return Ok(()) };
                return room.and_then(|()| self.creations.request(call, &params, context));
            }
            Call::CloseSession => session.detach(call, context),
            Call::Prompt => session.accept_prompt(call, has_twin_turn, context)?,
            Call::Cancel => session.cancel(call.params.decode()?, context),
            Call::Answer => session.answer(call, context)?,
            _ => return session.relay(call, context),
        }
        context.readers.respond_in_order(Some(&mut session.recorder), call, Ok(object! {}));
        Ok(())
    }

    /// A keeper that was started for new sessions asks its agent about those that it does not have.
    /// Any other keeper was started to take this session over.
    fn route_unkept(&mut self, id: Arc<str>, call: &ClientCall) -> Result<(), RpcError> {
        let is_ours = self.transit.was_closed(&id) && call.method != Call::DeleteSession;
        if call.sender.launch.is_none() || is_ours {
            self.transit.begin(&id).calls.push(call.clone());
            self.context.effects.push_back(Effect::Claim(id));
            return Ok(());
        }
        // The agent's session of that id is another than the one that the client means.
        if self.context.agent.ids.session_of(&id).is_some() {
            return Err(RpcError::unknown_session(&id));
        }
        if !matches!(call.method, Call::LoadSession | Call::ResumeSession) {
            return self.context.agent.enqueue(call);
        }
        // A client that has seen records means a journal, and not the agent's own copy.
        let position: Position = wire::decode_own(&call.params)?;
        if position.journal.is_some() || position.from > Some(1) {
            return Err(RpcError::unknown_session(&id));
        }
        self.check_room()?;
        self.transit.begin(&id);
        self.creations.import(&id, call, &mut self.context);
        Ok(())
    }

    /// Serves the calls that belong to no session, as soon as the agent is ready.
    pub(in crate::keeper) fn send_waiting_calls(&mut self) {
        while let Some(call) = self.context.agent.next_waiting_call() {
            if let Err(error) = self.send_to_agent(&call) {
                self.context.readers.respond(&call, Err(error));
            }
        }
    }

    fn send_to_agent(&mut self, call: &ClientCall) -> Result<(), RpcError> {
        match (&call.method, &call.id) {
            (Call::Initialize, Some(_)) => {
                self.context.readers.respond(call, Ok(self.context.agent.adapter.greeting()));
                Ok(())
            }
            (method, Some(_)) if method.makes_session() => {
                self.check_room()?;
                self.creations.request(call, &call.params, &mut self.context)
            }
            _ => self.context.agent.relay(call, None, &call.params),
        }
    }

    fn check_room(&self) -> Result<(), RpcError> {
        if self.sessions.len() + self.transit.len() + self.creations.len() >= MAX_SESSIONS {
            return Err(RpcError::internal("This agent has 1,024 sessions open"));
        }
        Ok(())
    }
}
