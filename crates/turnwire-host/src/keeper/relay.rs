//! What passes between clients and the agent without being a turn.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::{Entry, SettingsChange, wire},
    proto::{Id, object},
};

use super::{Call, ClientId, Effect, Keeper, agent::Awaiting, session::Standing};
use crate::journal::Settings;

const MAX_ASKED: usize = 16_384;
const MAX_BLOCKED: usize = 1024;
const CANCEL_REQUEST: &str = "$/cancel_request";

/// A request of the agent's that is in no journal.
pub(super) struct Asked {
    id: Id,
    /// `None` while the keeper serves it itself.
    client: Option<ClientId>,
    method: String,
    params: Json,
    session: Option<Arc<str>>,
}

/// To the agent.
impl Keeper {
    pub(super) fn relay_in_session(
        &mut self,
        name: &Arc<str>,
        call: &Call,
    ) -> Result<(), RpcError> {
        let session = self.sessions.get_mut(name).expect("the caller found it");
        let named = call.params.get_text("sessionId").unwrap_or_default();
        let is_child = named != **name;
        if is_child && !session.history.children.contains(&named) {
            return Err(RpcError::unknown_session(&named));
        }
        // Only the keeper starts and ends a session's turns.
        if call.method.starts_with("_turnwire/")
            || call.method == "session/prompt"
            || (call.method == "session/cancel" && !is_child)
        {
            return Err(RpcError::method_not_found(&call.method));
        }
        if !matches!(session.standing, Standing::Open) || !self.agent.is_ready() {
            if session.blocked.len() >= MAX_BLOCKED {
                return Err(RpcError::internal("Too many requests await the agent"));
            }
            // A notification is no reason to start an agent.
            session.blocked.extend(call.id.is_some().then(|| call.clone()));
            return Ok(());
        }
        let params = if is_child {
            call.params.clone()
        } else {
            call.params.with("sessionId", session.agent_id())
        };
        match call.method.as_str() {
            "session/fork" => self.start_birth(call, &params),
            _ => self.relay(call, Some(name.clone()), &params),
        }
    }

    pub(super) fn relay(
        &mut self,
        call: &Call,
        session: Option<Arc<str>>,
        params: &Json,
    ) -> Result<(), RpcError> {
        // We advertise these whatever the agent does.
        if ["session/list", "session/delete", "session/close"].contains(&call.method.as_str())
            && !self.agent.supports(&call.method)
        {
            return Err(RpcError::method_not_found(&call.method));
        }
        self.agent.check_room()?;
        let params = wire::without_own(params);
        match call.id {
            Some(_) => {
                self.agent.request(Awaiting::Relay(call.clone(), session), &call.method, &params)
            }
            None => self.agent.out.notification(&call.method, &params),
        }
        Ok(())
    }

    pub(super) fn handle_relayed(
        &mut self,
        call: &Call,
        name: Option<Arc<str>>,
        result: Result<Json, RpcError>,
    ) {
        let Some(id) = &call.id else { return };
        let Some(name) = name else { return self.respond(call.client, id, &result) };
        if let (Ok(result), Some(session)) = (&result, self.sessions.get_mut(&name))
            && Settings::METHODS.contains(&call.method.as_str())
            && call.params.get_text("sessionId").as_deref() == Some(&name)
        {
            let change = match call.params.get_text("modeId") {
                Some(mode) => SettingsChange { mode_id: Some(mode), config_options: None },
                None => {
                    let mut chosen = session.history.settings.clone();
                    chosen.choose(&call.method, &call.params);
                    SettingsChange {
                        mode_id: None,
                        config_options: result.given("configOptions").or(chosen.options().cloned()),
                    }
                }
            };
            session.record(self.now, &Entry::SettingsChanged(change));
        }
        self.send_in_order(&name, call.client, |frames| frames.response(id, &result));
    }

    pub(super) fn withdraw_for_client(&mut self, client: ClientId, params: &Json) {
        let target = params.get("requestId").and_then(Id::from_json);
        for (id, purpose) in self.agent.calls.iter() {
            if matches!(purpose, Awaiting::Relay(call, _) | Awaiting::Birth(call) if (call.client, &call.id) == (client, &target))
            {
                self.agent.out.notification(CANCEL_REQUEST, &object! { "requestId": id });
            }
        }
    }
}

/// From the agent.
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
                Err(RpcError::unknown_session(&params.get_text("sessionId").unwrap_or_default()))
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
            let listeners = self.listeners(asked.session.as_deref());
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
