//! The agent's requests that are in no journal. A client answers them, or the keeper serves
//! them itself.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::Call,
    proto::{Id, Policy, internal::RequestTable, object},
};

use super::{
    ClientId, Context, Effect, FileOperation, SessionTable, TerminalOperation, TerminalRequest,
    agent::AgentCall, session::Session,
};

const MAX_OPEN: usize = 16_384;

#[derive(Default)]
pub(super) struct AgentRequests(RequestTable<OpenRequest>);

#[derive(Clone)]
pub(super) struct AgentRequest {
    /// The agent's id for it.
    pub id: Id,
    pub method: String,
    pub params: Json,
    pub session: Option<Arc<str>>,
    /// The clients that have said that they do not serve it.
    pub refused_by: Vec<ClientId>,
    /// The session behind whose records it was sent.
    pub sent_after: Option<Arc<str>>,
}

struct OpenRequest {
    request: AgentRequest,
    /// There is none while the keeper serves it itself.
    client: Option<ClientId>,
}

impl AgentRequests {
    /// Terminals are the keeper's, so that they outlive the editor. Files go to an editor that has
    /// the session open, since that has the unsaved buffers.
    pub fn relay(
        &mut self,
        mut request: AgentRequest,
        sessions: &mut SessionTable,
        context: &mut Context,
    ) -> Result<(), RpcError> {
        if self.0.len() >= MAX_OPEN {
            return Err(RpcError::internal("Too many requests await a response"));
        }
        let client = choose_client(&request, sessions, context);
        let session = request.session.as_ref().and_then(|id| sessions.get_mut(id));
        match (AgentCall::parse(&request.method), client, session) {
            (AgentCall::Terminal(operation), _, Some(session)) => {
                self.serve_terminal(request, operation, session, context)?;
            }
            (AgentCall::File(operation), None, Some(session)) => {
                let params = request.params.clone();
                let effect =
                    Effect::ServeFile(self.keep(request), operation, params, session.roots());
                context.effects.push_back(effect);
            }
            (_, Some(client), _) => {
                // It must not overtake the records of the turn that it is most likely part of.
                let running = || Some(sessions.values().find(|it| it.has_turn())?.id().clone());
                let after = request.session.clone().or_else(running);
                let (method, params) = (request.method.clone(), request.params.clone());
                request.sent_after.clone_from(&after);
                let id = self.0.open(OpenRequest { request, client: Some(client) });
                let recorder = sessions.recorder(after.as_deref());
                context
                    .readers
                    .send_in_order(recorder, client, |out| out.request(&id, &method, &params));
            }
            (_, None, _) => {
                let why = "no client that is attached serves it";
                sessions.change_concerned(request.session.as_deref(), |session| {
                    session.note_refusal(&request.method, why, context.now);
                });
                return Err(RpcError::method_not_found(&request.method));
            }
        }
        Ok(())
    }

    fn serve_terminal(
        &mut self,
        request: AgentRequest,
        operation: TerminalOperation,
        session: &mut Session,
        context: &mut Context,
    ) -> Result<(), RpcError> {
        if operation == TerminalOperation::Create
            && session.policy().is_some_and(|it| it != Policy::All)
        {
            session.note_refusal(
                &request.method,
                "only a prompt that approves all, or has no policy, may run commands",
                context.now,
            );
            return Err(RpcError::internal("The user's policy allows no commands"));
        }
        let (params, cwd) = (request.params.clone(), session.state().created().cwd.clone());
        let (number, session) = (self.keep(request), session.id().clone());
        let request = TerminalRequest { number, operation, params, session, cwd };
        context.effects.push_back(Effect::ServeTerminal(Box::new(request)));
        Ok(())
    }

    /// Gives our number for a request that the keeper serves itself.
    fn keep(&mut self, request: AgentRequest) -> u64 {
        self.0
            .open(OpenRequest { request, client: None })
            .number()
            .expect("a table's ids are numbers")
    }

    /// Takes an answer from a client, or with `None` from the keeper itself.
    pub fn answer(
        &mut self,
        number: u64,
        from: Option<ClientId>,
        mut result: Result<Json, RpcError>,
        sessions: &mut SessionTable,
        context: &mut Context,
    ) {
        if self.0.get(number).is_none_or(|open| open.client != from) {
            return;
        }
        let Some(OpenRequest { mut request, .. }) = self.0.complete(&number.into()) else { return };
        let (id, call) = (request.id.clone(), AgentCall::parse(&request.method));
        if let (Some(client), Err(error)) = (from, &result)
            && error.code == RpcError::METHOD_NOT_FOUND
        {
            request.refused_by.push(client);
            let Err(refusal) = self.relay(request, sessions, context) else { return };
            result = Err(refusal);
        }
        match call {
            AgentCall::File(FileOperation::Read) => {
                context.agent.adapter.respond_to_read(&id, &result)
            }
            _ => context.agent.adapter.respond(&id, &result),
        }
    }

    /// The keeper takes over a departed client's requests for files. The fate of others is unknown.
    pub fn handle_client_gone(
        &mut self,
        client: ClientId,
        sessions: &mut SessionTable,
        context: &mut Context,
    ) {
        for (_, OpenRequest { request, .. }) in self.take(|open| open.client == Some(client)) {
            let id = request.id.clone();
            let is_for_file = matches!(AgentCall::parse(&request.method), AgentCall::File(_));
            if !is_for_file || self.relay(request, sessions, context).is_err() {
                let error = RpcError::internal("The client left before it answered");
                context.agent.adapter.respond(&id, &Err(error));
            }
        }
    }

    /// Withdraws the requests that `select` picks by the agent's ids for them.
    pub fn withdraw(
        &mut self,
        select: impl Fn(&Id) -> bool,
        sessions: &mut SessionTable,
        context: &mut Context,
    ) {
        for (number, OpenRequest { request, client }) in self.take(|open| select(&open.request.id))
        {
            context.agent.adapter.respond(&request.id, &Err(RpcError::cancelled()));
            if let Some(client) = client {
                let params = object! { "requestId": number };
                let recorder = sessions.recorder(request.sent_after.as_deref());
                context.readers.send_in_order(recorder, client, |out| {
                    out.notification(Call::Withdraw.method(), &params);
                });
            }
        }
    }

    fn take(&mut self, select: impl Fn(&OpenRequest) -> bool) -> Vec<(u64, OpenRequest)> {
        let mut numbers: Vec<_> =
            self.0.iter().filter(|(_, open)| select(open)).map(|it| it.0).collect();
        numbers.sort_unstable();
        numbers.into_iter().filter_map(|it| Some((it, self.0.complete(&it.into())?))).collect()
    }
}

/// A request that names no session goes to whoever has a running turn, or else has started the agent.
fn choose_client(
    request: &AgentRequest,
    sessions: &SessionTable,
    context: &Context,
) -> Option<ClientId> {
    let readers = &context.readers;
    let mut candidates = readers.listeners(request.session.as_deref());
    if request.session.is_none() {
        let running = sessions.values().filter(|session| session.has_turn());
        let watching = running.flat_map(|session| readers.listeners(Some(session.id())));
        let starter = context.agent.starter().filter(|starter| candidates.contains(starter));
        candidates = watching.chain(starter).chain(candidates).collect();
    }
    let is_able =
        |id: &ClientId| readers.serves(*id, &request.method) && !request.refused_by.contains(id);
    candidates.into_iter().find(is_able)
}
