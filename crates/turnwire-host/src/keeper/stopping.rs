//! Ending things: the agent, a session, and the keeper itself.

use std::sync::Arc;

use turnwire::{
    RpcError,
    durable::wire::{self, Expiry},
    proto::{Id, object},
};

use super::{
    Call, Effect, Keeper,
    agent::{Awaiting, Phase},
    feed::pass_calls,
    session::{Session, Standing},
};
use crate::journal::JournalError;

/// Whether a keeper is still needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// It has a client or a turn, or is in the middle of something.
    Needed,
    /// It only keeps an agent warm, and may leave once that has been silent for a while.
    Idle,
    /// It may leave now.
    Unneeded,
    /// It has left.
    Gone,
}

impl Keeper {
    pub(super) fn stop(&mut self, name: &Arc<str>, call: &Call) -> Result<(), RpcError> {
        if let Some(other) =
            self.busy_besides(name).filter(|_| !call.params.field("force").unwrap_or(false))
        {
            return Err(shares_agent(other));
        }
        self.stop_agent(stopped());
        self.agent.stoppers.push((name.clone(), call.clone()));
        if matches!(self.agent.phase, Phase::Stopped) {
            self.handle_agent_gone("");
        }
        Ok(())
    }

    /// Whether the session has been stopped, and nobody has a use for it.
    pub(super) fn is_releasing(&self, name: &str) -> bool {
        self.sessions.get(name).is_some_and(|session| {
            !session.stoppers.is_empty()
                && matches!(self.agent.phase, Phase::Stopped)
                && !session.is_busy()
                && session.blocked.is_empty()
                && !self.clients.values().any(|client| client.attachments.contains_key(name))
        })
    }

    /// Answers the requests to stop a session once its files are at rest.
    pub(super) fn advance_stop(&mut self, name: &Arc<str>) {
        let is_releasing = self.is_releasing(name);
        let is_due = |it: &&mut Session| it.is_stored() && !it.stoppers.is_empty();
        let Some(session) = self.sessions.get_mut(name).filter(is_due) else { return };
        let stoppers = std::mem::take(&mut session.stoppers);
        if is_releasing {
            self.effects.push_back(Effect::Release(name.clone(), session.history.is_blank()));
            self.sessions.remove(name);
            self.in_transit.insert(name.clone(), stoppers);
            return;
        }
        for call in stoppers {
            if let Some(id) = &call.id {
                self.respond(call.client, id, &Ok(object! {}));
            }
        }
    }

    pub(super) fn busy_besides(&self, name: &str) -> Option<&Arc<str>> {
        self.sessions.values().find(|it| *it.id != *name && it.is_busy()).map(|it| &it.id)
    }

    pub(super) fn expire(&mut self, name: &Arc<str>, call: &Call, id: &Id) -> Result<(), RpcError> {
        let expiry: Expiry = call.params.decode()?;
        if self.sessions[name].has_expired(expiry, self.now) {
            return self.delete(name, call, expiry.force);
        }
        self.respond(call.client, id, &Ok(object! { "deleted": false }));
        Ok(())
    }

    pub(super) fn delete(
        &mut self,
        name: &Arc<str>,
        call: &Call,
        force: bool,
    ) -> Result<(), RpcError> {
        self.cancel_turn(name);
        let session = &self.sessions[name];
        if matches!(session.standing, Standing::Open)
            && let Some(method) =
                ["session/delete", "session/close"].iter().find(|it| self.agent.supports(it))
        {
            self.agent.request(
                Awaiting::Nothing,
                method,
                &object! { "sessionId": session.agent_id() },
            );
        }
        // Nobody could see or cancel a turn that went on.
        let must_end_agent = session.turn.is_some() && (force || self.busy_besides(name).is_none());
        self.drop_session(
            name,
            &RpcError::new(RpcError::NOT_FOUND, "The session was deleted"),
            true,
        );
        self.in_transit.entry(name.clone()).or_default().push(call.clone());
        if must_end_agent {
            self.stop_agent(stopped());
        }
        Ok(())
    }

    /// Lets go of a session at once, and tells all who wait for it.
    pub(super) fn drop_session(&mut self, name: &str, error: &RpcError, is_deleted: bool) {
        let Some(mut session) = self.sessions.remove(name) else { return };
        for client in self.clients.keys().copied().collect::<Vec<_>>() {
            self.detach(client, name, Some(error));
        }
        for (client, frames) in session.take_unsent() {
            self.clients
                .get_mut(&client)
                .into_iter()
                .for_each(|it| pass_calls(&frames, &mut it.out, Some(error)));
        }
        for call in session.blocked.iter().chain(&session.stoppers) {
            self.fail(call, error.clone());
        }
        session
            .question_ids
            .values()
            .for_each(|id| self.agent.out.response(id, &Err(RpcError::cancelled())));
        self.agent_ids.values_mut().for_each(|it| _ = it.take_if(|it| **it == *name));
        self.agent.forget_calls(name);
        self.in_transit.entry(session.id.clone()).or_default();
        self.deleting.extend(is_deleted.then(|| session.id.clone()));
        self.effects.push_back(Effect::Release(session.id, is_deleted));
    }

    /// A journal has been unlocked or deleted.
    pub fn handle_released(&mut self, name: &str, result: Result<(), JournalError>) {
        let was_deleted = self.deleting.remove(name);
        for call in self.in_transit.remove(name).unwrap_or_default() {
            match (&call.id, call.method.as_str()) {
                (Some(id), "session/delete" | wire::EXPIRE) if was_deleted => {
                    self.respond(
                        call.client,
                        id,
                        &result
                            .clone()
                            .map(|()| object! { "deleted": true })
                            .map_err(|it| it.to_rpc(name)),
                    );
                }
                (Some(id), wire::STOP) if matches!(self.agent.phase, Phase::Stopped) => {
                    self.respond(call.client, id, &Ok(object! {}));
                }
                _ => self.dispatch(call),
            }
        }
    }

    /// Whether it is still needed.
    pub fn need(&self) -> Need {
        let is_settled = self.in_transit.is_empty() && self.births.len() == 0;
        match self.agent.phase {
            Phase::Stopped if self.is_leaving && is_settled && self.sessions.is_empty() => {
                Need::Gone
            }
            _ if self.is_leaving || !self.clients.is_empty() => Need::Needed,
            _ if self.sessions.values().any(|session| session.is_busy()) => Need::Needed,
            Phase::Ready if !self.sessions.is_empty() => Need::Idle,
            _ => Need::Unneeded,
        }
    }

    /// Ends the agent, records that, and releases every journal. Blank sessions are deleted.
    pub fn leave(&mut self) {
        self.is_leaving = true;
        self.sessions.make_all_due();
        self.stop_agent(stopped());
    }

    pub(super) fn has_left_agent(&self) -> bool {
        self.is_leaving && matches!(self.agent.phase, Phase::Stopped)
    }

    pub(super) fn advance_leaving(&mut self) {
        if !self.has_left_agent() || !self.sessions.values().all(|session| session.is_stored()) {
            return;
        }
        // Whoever is still attached finds a new keeper, and reads on from there.
        self.effects.extend(std::mem::take(&mut self.clients).into_keys().map(Effect::Disconnect));
        for (name, session) in self.sessions.take_all() {
            self.in_transit.entry(name.clone()).or_default();
            self.effects.push_back(Effect::Release(name, session.history.is_blank()));
        }
    }
}

/// The refusal to end an agent in which another session has a turn.
pub(crate) fn shares_agent(other: &str) -> RpcError {
    let why = format!(
        "Session {other} has an open turn in the same agent; `turnwire stop --force` ends that too"
    );
    RpcError::new(RpcError::INVALID_REQUEST, why)
}

pub(super) fn stopped() -> RpcError {
    RpcError::internal("The agent was stopped").with_data(object! { "cause": "stopped" })
}
