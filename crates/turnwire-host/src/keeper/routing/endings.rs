//! Ending the agent, a session, or the keeper itself.

use std::sync::Arc;

use turnwire::{
    RpcError,
    durable::wire::{Expiry, Speaker},
    proto::{Cause, object},
};

use super::from_client::MAX_SESSIONS;
use crate::keeper::{ClientCall, Effect, Keeper, session::Session};

/// Whether a keeper is still needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// It has a client, a turn or an open request, or is in the middle of something.
    Needed,
    /// Its agent has work that a turn left running, which may never end.
    Working,
    /// It only keeps an agent warm, and may leave once that has been silent for a while.
    Idle,
    /// All its sessions are blank, so it only waits a moment for a client to come back.
    Lingering,
    /// It may leave now.
    Unneeded,
    /// It has left.
    Gone,
}

/// The agent.
impl Keeper {
    /// Ends the agent, and fails what has not reached it. `error` is also for what it leaves
    /// unanswered.
    pub(in crate::keeper) fn stop_agent(&mut self, error: RpcError) {
        self.fail_waiting(&error);
        self.end_agent(error);
    }

    /// What has not reached this agent waits for the next one.
    fn end_agent(&mut self, error: RpcError) {
        if self.context.agent.is_live() {
            self.sessions.change_all(|session| session.cancel_turn(&mut self.context));
            self.context.agent.stop(error);
        }
    }

    pub(in crate::keeper) fn end_agent_unless_needed(&mut self, given_up_by: &str) {
        let is_needed = self.others(given_up_by).any(Session::needs_agent)
            || self.context.agent.has_waiting_calls()
            || !self.creations.is_empty();
        if !is_needed {
            self.end_agent(stopped());
        }
    }

    pub(super) fn fail_waiting(&mut self, error: &RpcError) {
        for call in self.context.agent.take_waiting_calls() {
            self.context.readers.respond(&call, Err(error.clone()));
        }
        self.sessions.change_all(|session| session.fail_waiting(error, &mut self.context));
        self.follow_up();
    }

    fn others(&self, id: &str) -> impl Iterator<Item = &Session> {
        self.sessions.values().filter(move |session| **session.id() != *id)
    }
}

/// Stopping a session. The request is answered once the agent has ended and the files are at rest.
impl Keeper {
    pub(super) fn stop(&mut self, id: &Arc<str>, call: &ClientCall) -> Result<(), RpcError> {
        let is_forced = call.params.field("force").unwrap_or(false);
        if !is_forced && let Some(other) = self.others(id).find(|other| other.is_in_use()) {
            return Err(shares_agent(other.id()));
        }
        self.stop_agent(stopped());
        self.stop_requests.push((id.clone(), call.clone()));
        if self.context.agent.is_stopped() {
            self.pass_on_stop_requests();
        }
        Ok(())
    }

    pub(super) fn pass_on_stop_requests(&mut self) {
        for (id, call) in std::mem::take(&mut self.stop_requests) {
            match self.sessions.get_mut(&id) {
                Some(session) => session.stop_requests.push(call),
                None => self.context.readers.respond(&call, Ok(object! {})),
            }
        }
    }

    pub(in crate::keeper) fn commit(&mut self, id: &str) {
        let is_letting_go = self.has_left_agent() || self.is_to_be_released(id);
        if let Some(session) = self.sessions.get_mut(id) {
            session.commit(is_letting_go, &mut self.context);
        }
    }

    /// Answers the requests to stop a session, and releases it if nothing has a use for it.
    pub(in crate::keeper) fn let_go_if_unused(&mut self, id: &Arc<str>) {
        let is_unused = self.is_to_be_released(id);
        let Some(session) = self.sessions.get_mut(id) else { return };
        if session.recorder.is_committing() {
            return;
        }
        let calls = std::mem::take(&mut session.stop_requests);
        if is_unused && let Some(session) = self.sessions.remove(id) {
            self.context.agent.ids.mark_gone(id);
            self.transit.note_closed(id);
            self.transit.begin(id).calls = calls;
            return self.release(&session);
        }
        for call in calls {
            self.context.readers.respond(&call, Ok(object! {}));
        }
    }

    /// An agent that cannot reopen a session keeps it, for as long as there is room.
    pub(in crate::keeper) fn close_if_unwanted(&mut self, id: &str) {
        let is_crowded = self.sessions.len() > MAX_SESSIONS / 2;
        if let Some(session) = self.sessions.get_mut(id)
            && session.is_unwanted(&self.context)
            && (is_crowded || session.can_be_reopened(&self.context))
        {
            session.close_in_agent(&mut self.context);
        }
    }

    fn is_to_be_released(&self, id: &str) -> bool {
        let Some(session) = self.sessions.get(id) else { return false };
        let is_stopped = !session.stop_requests.is_empty()
            && self.context.agent.is_stopped()
            && !session.needs_agent()
            && !self.context.readers.has_any_attached(id);
        is_stopped || (session.is_closed_in_agent() && session.is_unwanted(&self.context))
    }

    /// A blank session is deleted, since it has nothing to come back to.
    fn release(&mut self, session: &Session) {
        self.transit.begin(session.id());
        let release = Effect::Release(session.id().clone(), session.state().is_blank());
        self.context.effects.push_back(release);
    }
}

/// Deleting a session.
impl Keeper {
    pub(super) fn expire(&mut self, id: &Arc<str>, call: &ClientCall) -> Result<(), RpcError> {
        let expiry: Expiry = call.params.decode()?;
        if self.sessions[id].has_expired(expiry, self.context.now) {
            self.delete(id, call, expiry.force);
        } else {
            self.context.readers.respond(call, Ok(object! { "deleted": false }));
        }
        Ok(())
    }

    pub(super) fn delete(&mut self, id: &Arc<str>, call: &ClientCall, is_forced: bool) {
        let may_end_agent = is_forced || !self.others(id).any(Session::is_in_use);
        let Some(session) = self.sessions.get_mut(id) else { return };
        session.discard_in_agent(
            Speaker::of(&call.params) == Some(Speaker::Editor),
            &mut self.context,
        );
        // Nobody could see or cancel work that went on.
        let must_end_agent = (session.has_turn() || session.is_working()) && may_end_agent;
        self.drop_session(id, &RpcError::new(RpcError::NOT_FOUND, "The session was deleted"), true);
        self.transit.begin(id).calls.push(call.clone());
        if must_end_agent {
            self.stop_agent(stopped());
        }
    }

    /// Lets go of a session at once, and tells all who wait for it.
    pub(in crate::keeper) fn drop_session(&mut self, id: &str, error: &RpcError, is_deleted: bool) {
        let Some(session) = self.sessions.remove(id) else { return };
        let id = session.id().clone();
        session.abort(error, &mut self.context);
        self.transit.begin(&id).is_deletion = is_deleted;
        self.context.effects.push_back(Effect::Release(id, is_deleted));
    }
}

/// The keeper itself.
impl Keeper {
    /// Whether it is still needed.
    pub fn need(&self) -> Need {
        let agent = &self.context.agent;
        let holds_nothing =
            self.sessions.is_empty() && self.transit.len() == 0 && self.creations.is_empty();
        if self.has_left_agent() && holds_nothing {
            Need::Gone
        } else if agent.is_retired()
            || !self.context.readers.is_empty()
            || self.sessions.values().any(|session| session.is_busy() || session.has_question())
        {
            Need::Needed
        } else if self.sessions.values().any(Session::is_working) {
            Need::Working
        } else if !agent.is_ready() || self.sessions.is_empty() {
            Need::Unneeded
        } else if self.sessions.values().all(|session| session.state().is_blank()) {
            Need::Lingering
        } else {
            Need::Idle
        }
    }

    /// Ends the agent, records that, and releases every journal.
    pub fn leave(&mut self) {
        self.context.agent.retire();
        self.stop_agent(stopped());
    }

    pub(in crate::keeper) fn release_all_if_leaving(&mut self) {
        if !self.has_left_agent() || self.sessions.values().any(|it| it.recorder.is_committing()) {
            return;
        }
        // Whoever is still attached finds a new keeper, and reads on from there.
        self.context.readers.disconnect_all();
        for session in self.sessions.take_all() {
            self.release(&session);
        }
    }

    fn has_left_agent(&self) -> bool {
        self.context.agent.is_retired() && self.context.agent.is_stopped()
    }
}

/// The refusal to end an agent in which another session has a turn.
pub(crate) fn shares_agent(other: &str) -> RpcError {
    let why = format!(
        "Session {other} has a turn or other work in the same agent; `turnwire stop --force` ends that too"
    );
    RpcError::new(RpcError::INVALID_REQUEST, why)
}

fn stopped() -> RpcError {
    RpcError::internal("The agent was stopped").with_cause(Cause::Stopped)
}
