//! Clients' calls to the agent that are not turns.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::{Entry, SettingsChange, wire},
    proto::{CANCEL_REQUEST, Id, Settings, object},
};

use super::{Call, ClientId, Keeper, agent::Awaiting, session::Standing};

const MAX_BLOCKED: usize = 1024;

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
        let is_change = is_change(call, name);
        if is_change {
            session.check_change(call)?;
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
            "session/fork" => self.start_birth(call, &params)?,
            _ => self.relay(call, Some(name.clone()), &params)?,
        }
        if let Some(session) = self.sessions.get_mut(name).filter(|_| is_change) {
            session.open_changes += 1;
        }
        Ok(())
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
        let mut session = self.sessions.get_mut(&name).filter(|_| is_change(call, &name));
        if let Some(session) = &mut session {
            session.open_changes = session.open_changes.saturating_sub(1);
        }
        if let (Ok(result), Some(session)) = (&result, session) {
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

/// Whether the call changes the settings of this session, and not those of a child.
fn is_change(call: &Call, session: &str) -> bool {
    call.id.is_some()
        && Settings::METHODS.contains(&call.method.as_str())
        && call.params.get_text("sessionId").as_deref() == Some(session)
}
