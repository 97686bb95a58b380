//! The agent's requests and notifications that are in no journal.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::wire,
    proto::{CANCEL_REQUEST, Id, object},
};

use super::{ClientId, Effect, Keeper};

const MAX_ASKED: usize = 16_384;

pub(super) struct Asked {
    id: Id,
    /// `None` while the keeper serves it itself.
    client: Option<ClientId>,
    method: String,
    params: Json,
    session: Option<Arc<str>>,
}

impl Keeper {
    /// The session that the agent means, and the parameters as clients should see them.
    fn translate(&self, params: &Json) -> (Option<Arc<str>>, Json) {
        let (params, named) = (wire::without_own(params), params.get_text("sessionId"));
        let name = named.as_ref().and_then(|id| self.agent_ids.get(id)?.as_ref());
        match name.and_then(|name| self.sessions.get(name)) {
            Some(session) if named.as_deref() == Some(session.agent_id()) => {
                (Some(session.id.clone()), params.with("sessionId", &*session.id))
            }
            session => (session.map(|session| session.id.clone()), params),
        }
    }

    pub(super) fn handle_agent_request(&mut self, id: Id, method: String, params: &Json) {
        let (session, params) = self.translate(params);
        let asked = match (method.as_str(), &session) {
            ("session/request_permission" | "elicitation/create", Some(name))
                if self.agent.supports(&method) =>
            {
                self.open_question(name, id.clone(), method, params)
            }
            ("session/request_permission" | "fs/read_text_file" | "fs/write_text_file", None)
                if self.agent.supports(&method) =>
            {
                let named = params.get_text("sessionId").unwrap_or_default();
                if !self.agent_ids.contains_key(&named) {
                    self.note_stray(&named);
                }
                Err(RpcError::unknown_session(&named))
            }
            _ if !self.agent.supports(&method) || method.starts_with("_turnwire/") => {
                Err(RpcError::method_not_found(&method))
            }
            _ if self.asked.len() >= MAX_ASKED => {
                Err(RpcError::internal("Too many requests await a response"))
            }
            _ => self.ask(Asked { id: id.clone(), client: None, method, params, session }),
        };
        if let Err(error) = asked {
            self.agent.out.response(&id, &Err(error));
        }
    }

    /// Files go to the editor that started the agent, which has the unsaved buffers. Anything else
    /// goes to whoever sent the prompt, or to another client that is attached.
    fn ask(&mut self, mut asked: Asked) -> Result<(), RpcError> {
        let session = asked.session.as_ref().and_then(|name| self.sessions.get(name));
        let starter = self.agent.starter.as_ref().map(|(client, _)| *client);
        let (method, params) = (asked.method.clone(), asked.params.clone());
        if method.starts_with("fs/") {
            asked.client = starter.filter(|client| self.clients.contains_key(client));
        } else {
            let prompter = session.and_then(|session| Some(session.turn.as_ref()?.client));
            let mut listeners = self.listeners(asked.session.as_deref());
            if let Some(name) = &asked.session {
                // One that only reads would refuse it.
                let reads = |it: &ClientId| {
                    self.clients[it].attachments[name].attendance.answers_only.is_some()
                };
                listeners.sort_by_key(reads);
            }
            let preferred =
                [prompter, starter].into_iter().flatten().find(|it| listeners.contains(it));
            asked.client = Some(
                preferred
                    .or(listeners.first().copied())
                    .ok_or_else(|| RpcError::method_not_found(&method))?,
            );
        }
        let (client, name) = (asked.client, asked.session.clone());
        let id = self.asked.open(asked);
        match client {
            // It must not overtake the tool call that it is for, or the session's id.
            Some(client) => self.send_in_order(name.as_deref().unwrap_or_default(), client, |it| {
                it.request(&id, &method, &params)
            }),
            None => {
                let roots = session.map(|session| session.roots()).unwrap_or_default();
                self.effects.push_back(Effect::ServeFile(
                    id.number().unwrap_or(0),
                    method,
                    params,
                    roots,
                ));
            }
        }
        Ok(())
    }

    fn listeners(&self, session: Option<&str>) -> Vec<ClientId> {
        let listens = |client: &super::Client| {
            !client.introduction.is_restricted
                && session.is_none_or(|it| client.attachments.contains_key(it))
        };
        self.clients.iter().filter(|(_, client)| listens(client)).map(|(id, _)| *id).collect()
    }

    pub(super) fn handle_client_answer(
        &mut self,
        client: ClientId,
        id: &Id,
        result: Result<Json, RpcError>,
    ) {
        if self
            .asked
            .iter()
            .any(|(open, asked)| Some(open) == id.number() && asked.client == Some(client))
        {
            self.handle_file(id.number().unwrap_or(0), result);
        }
    }

    /// An `fs/*` request has been served.
    pub fn handle_file(&mut self, request: u64, result: Result<Json, RpcError>) {
        if let Some(asked) = self.asked.complete(&request.into()) {
            self.agent.out.response(&asked.id, &result);
        }
    }

    /// The keeper takes over a departed client's `fs/*` requests. The fate of others is unknown.
    pub(super) fn reassign_requests(&mut self, client: ClientId) {
        for asked in
            self.take_requests(|asked| asked.client == Some(client)).into_iter().map(|(_, it)| it)
        {
            let id = asked.id.clone();
            if !asked.method.starts_with("fs/") || self.ask(asked).is_err() {
                self.agent
                    .out
                    .response(&id, &Err(RpcError::internal("The client left before it answered")));
            }
        }
    }

    pub(super) fn withdraw_requests(&mut self, select: impl Fn(&Id) -> bool) {
        for (id, asked) in self.take_requests(|asked| select(&asked.id)) {
            self.agent.out.response(&asked.id, &Err(RpcError::cancelled()));
            if let Some(client) = asked.client {
                self.send_in_order(asked.session.as_deref().unwrap_or_default(), client, |it| {
                    it.notification(CANCEL_REQUEST, &object! { "requestId": id })
                });
            }
        }
    }

    fn take_requests(&mut self, select: impl Fn(&Asked) -> bool) -> Vec<(u64, Asked)> {
        let mut ids: Vec<_> =
            self.asked.iter().filter(|(_, asked)| select(asked)).map(|(id, _)| id).collect();
        ids.sort_unstable();
        ids.into_iter().filter_map(|id| Some((id, self.asked.complete(&id.into())?))).collect()
    }

    pub(super) fn handle_agent_notification(&mut self, method: &str, params: &Json) {
        if method == CANCEL_REQUEST {
            let Some(target) = params.get("requestId").and_then(Id::from_json) else { return };
            self.withdraw_question(&target);
            return self.withdraw_requests(|id| *id == target);
        }
        // An agent's own are never believed, and an update that got here names no session.
        if method.starts_with("_turnwire/") || method == "session/update" {
            return;
        }
        let (session, params) = self.translate(params);
        for client in self.listeners(session.as_deref()) {
            self.send_in_order(session.as_deref().unwrap_or_default(), client, |it| {
                it.notification(method, &params)
            });
        }
    }
}
