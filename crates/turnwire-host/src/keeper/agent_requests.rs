//! The agent's requests that are in no journal. A client answers them, or the keeper serves a file.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::Call,
    proto::{Batch, Id, internal::RequestTable, object},
};

use super::{ClientId, Context, Effect, SessionTable, agent::AgentCall};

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
}

struct OpenRequest {
    request: AgentRequest,
    /// There is none while the keeper serves it itself.
    client: Option<ClientId>,
}

impl AgentRequests {
    /// Files go to the editor that started the agent, which has the unsaved buffers. Anything else
    /// goes to whoever sent the prompt, or to another client that is attached.
    pub fn relay(
        &mut self,
        request: AgentRequest,
        sessions: &mut SessionTable,
        context: &mut Context,
    ) -> Result<(), RpcError> {
        if self.0.len() >= MAX_OPEN {
            return Err(RpcError::internal("Too many requests await a response"));
        }
        let session = request.session.as_ref().and_then(|id| sessions.get(id));
        let starter =
            context.agent.starter().filter(|it| context.readers.introduction(*it).is_some());
        let client = match (AgentCall::parse(&request.method), starter) {
            (AgentCall::File(_), Some(starter)) => starter,
            (AgentCall::File(operation), None) => {
                let roots = session.map(|session| session.roots()).unwrap_or_default();
                let params = request.params.clone();
                let number = self.0.open(OpenRequest { request, client: None }).number();
                let number = number.expect("a table's ids are numbers");
                context.effects.push_back(Effect::ServeFile(number, operation, params, roots));
                return Ok(());
            }
            _ => {
                let listeners = context.readers.listeners(request.session.as_deref());
                let prompter = session.and_then(|session| session.prompter());
                let preferred =
                    [prompter, starter].into_iter().flatten().find(|it| listeners.contains(it));
                let chosen = preferred.or(listeners.first().copied());
                chosen.ok_or_else(|| RpcError::method_not_found(&request.method))?
            }
        };
        let id = self.0.open(OpenRequest { request: request.clone(), client: Some(client) });
        send(&request, client, sessions, context, |out| {
            out.request(&id, &request.method, &request.params)
        });
        Ok(())
    }

    /// Takes an answer from a client, or with `None` from the keeper's own files.
    pub fn answer(
        &mut self,
        number: u64,
        from: Option<ClientId>,
        result: &Result<Json, RpcError>,
        context: &mut Context,
    ) {
        if self.0.get(number).is_some_and(|open| open.client == from)
            && let Some(open) = self.0.complete(&number.into())
        {
            context.agent.adapter.respond(&open.request.id, result);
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
                send(&request, client, sessions, context, |out| {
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

/// A request must not overtake the tool call that it is for, or its session's id.
fn send(
    request: &AgentRequest,
    client: ClientId,
    sessions: &mut SessionTable,
    context: &mut Context,
    write: impl FnOnce(&mut Batch),
) {
    context.readers.send_in_order(sessions.recorder(request.session.as_deref()), client, write);
}
