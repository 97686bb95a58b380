//! Prompts: one at a time, in arrival order, each with exactly one ending.

use std::sync::Arc;

use turnwire::{
    Json, RpcError, StopReason,
    client::Policy,
    durable::{
        Ending, Entry, Prompted,
        wire::{self, PromptParams},
    },
    proto::object,
};

use super::{
    Call, ClientId, Introduction, Keeper,
    agent::Awaiting,
    session::{Session, Standing},
};

const MAX_QUEUED: usize = 64;
const MAX_KEY_BYTES: usize = 255;

pub(super) struct Prompt {
    pub client: ClientId,
    pub sender: Arc<Introduction>,
    params: PromptParams,
}

pub(super) struct Turn {
    pub client: ClientId,
    pub policy: Option<Policy>,
    pub is_cancelled: bool,
    /// The agent's request, with the offset that must be on disk first, so that no turn can have
    /// run without a trace.
    unsent: Option<(u64, Json)>,
}

impl Keeper {
    pub(super) fn accept_prompt(&mut self, name: &Arc<str>, call: &Call) -> Result<(), RpcError> {
        let params: PromptParams = call.params.decode()?;
        if !self
            .clients
            .get(&call.client)
            .is_some_and(|client| client.attachments.contains_key(name))
        {
            return Err(RpcError::new(wire::TRY_AGAIN, "Load the session first"));
        }
        let session = self.sessions.get_mut(name).expect("the caller found it");
        if session.history.keys.contains(&params.key) {
            return Ok(());
        }
        if params.key.is_empty()
            || params.key.len() > MAX_KEY_BYTES
            || !params.prompt.as_str().starts_with('[')
        {
            return Err(RpcError::invalid_params(
                "A prompt is a list of blocks, with a key of 1 to 255 bytes",
            ));
        }
        if session.queue.len() >= MAX_QUEUED {
            return Err(RpcError::internal("64 prompts are waiting in this session"));
        }
        if session.is_busy()
            || !matches!(session.standing, Standing::Open)
            || !self.agent.is_ready()
        {
            let prompted =
                Prompted { turn: None, key: params.key.clone(), prompt: params.prompt.clone() };
            session.record(self.now, &Entry::PromptQueued(prompted));
        }
        session.queue.push_back(Prompt {
            client: call.client,
            sender: call.sender.clone(),
            params,
        });
        self.advance_turns(name);
        Ok(())
    }

    pub(super) fn advance_turns(&mut self, name: &Arc<str>) {
        let is_open = |session: &&mut Session| matches!(session.standing, Standing::Open);
        let Some(session) =
            self.sessions.get_mut(name).filter(is_open).filter(|_| self.agent.is_ready())
        else {
            return;
        };
        if session.turn.is_none()
            && let Some(Prompt { client, params, .. }) = session.queue.pop_front()
        {
            let request = object! { "sessionId": session.agent_id(), "prompt": params.prompt, "_meta": params.meta };
            let prompted = Prompted {
                turn: Some(session.history.turns + 1),
                key: params.key,
                prompt: params.prompt,
            };
            session.record(self.now, &Entry::TurnStarted(prompted));
            let unsent = Some((session.writer.head(), request));
            session.turn =
                Some(Turn { client, policy: params.approve, is_cancelled: false, unsent });
        }
        let unsent = session
            .turn
            .as_mut()
            .and_then(|turn| turn.unsent.take_if(|(at, _)| *at <= session.committed));
        if let Some((_, request)) = unsent {
            // An agent that gives one id twice means the session that it was last prompted in.
            self.agent_ids.insert(session.agent_id().into(), Some(name.clone()));
            self.agent.request(Awaiting::Prompt(name.clone()), "session/prompt", &request);
        }
    }

    pub(super) fn end_turn(&mut self, name: &Arc<str>, response: Result<Json, RpcError>) {
        if self.sessions.get(name).is_none_or(|session| session.turn.is_none()) {
            return;
        }
        self.settle_questions(name, "turn_end");
        let session = self.sessions.get_mut(name).expect("it was just found");
        (session.turn, session.tool_kinds) = Default::default();
        let completion = session.history.completion(session.writer.head(), response);
        completion.iter().for_each(|entry| session.record(self.now, entry));
    }

    /// Keys that have ended, or that were never seen, are passed over.
    pub(super) fn cancel(&mut self, name: &Arc<str>, keys: &[String]) {
        let session = self.sessions.get_mut(name).expect("the caller found it");
        session.drop_prompts(
            self.now,
            |key| keys.iter().any(|it| it == key),
            &Ok(StopReason::Cancelled.to_result()),
        );
        if session.history.running.as_ref().is_some_and(|running| keys.contains(&running.key)) {
            self.cancel_turn(name);
        }
    }

    pub(super) fn cancel_turn(&mut self, name: &Arc<str>) {
        let Some(session) = self.sessions.get_mut(name) else { return };
        let params = object! { "sessionId": session.agent_id() };
        let Some(turn) = session.turn.as_mut().filter(|turn| !turn.is_cancelled) else { return };
        if turn.unsent.is_some() {
            return self.end_turn(name, Ok(StopReason::Cancelled.to_result()));
        }
        turn.is_cancelled = true;
        self.agent.out.notification("session/cancel", &params);
        self.settle_questions(name, "cancel");
    }

    /// Fails the prompts and calls of a session that wait for the agent.
    pub(super) fn fail_waiting_in(&mut self, name: &Arc<str>, error: &RpcError) {
        let Some(session) = self.sessions.get_mut(name) else { return };
        if session.is_importing() {
            return self.drop_session(name, error, true);
        }
        session.drop_prompts(self.now, |_| true, &Err(error.clone()));
        std::mem::take(&mut session.blocked).iter().for_each(|call| self.fail(call, error.clone()));
    }
}

impl Session {
    fn drop_prompts(
        &mut self,
        now: u64,
        select: impl Fn(&str) -> bool,
        response: &Result<Json, RpcError>,
    ) {
        for prompt in std::mem::take(&mut self.queue) {
            if select(&prompt.params.key) {
                self.record(
                    now,
                    &Entry::PromptDropped(Ending::new(prompt.params.key, response.clone())),
                );
            } else {
                self.queue.push_back(prompt);
            }
        }
    }
}
