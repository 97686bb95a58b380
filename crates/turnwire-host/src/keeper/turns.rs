//! Prompts: one at a time, in arrival order, each with exactly one ending.

use std::sync::Arc;

use turnwire::{
    Json, RpcError, StopReason,
    durable::{
        Ending, Entry, Prompted,
        wire::{self, PromptParams},
    },
    proto::{Adjustment, Judge, RawUpdate, Setting, TurnSigns, object},
};

use super::{
    Call, ClientId, Introduction, Keeper,
    agent::Awaiting,
    session::{Session, Standing},
};

const MAX_QUEUED: usize = 64;
const MAX_REFUSALS: usize = 64;
const MAX_KEY_BYTES: usize = 255;

pub(super) struct Prompt {
    pub client: ClientId,
    pub sender: Arc<Introduction>,
    pub params: PromptParams,
    /// Whether the settings that it asks for have been applied.
    pub is_adjusted: bool,
}

pub(super) struct Turn {
    pub client: ClientId,
    pub judge: Option<Judge>,
    pub settings: Vec<Setting>,
    pub signs: TurnSigns,
    /// The agent's request, with the offset that must be on disk first, so that no turn can have
    /// run without a trace.
    unsent: Option<(u64, Json)>,
}

impl Turn {
    #[inline]
    pub fn observe(&mut self, update: &RawUpdate, is_child: bool) {
        if let Some(judge) = &mut self.judge {
            judge.observe(update);
        }
        if !is_child {
            self.signs.observe(update);
        }
    }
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
        let has_twin_turn = self.has_twin_turn(name);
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
        session.admit(&params)?;
        if session.is_busy()
            || !params.settings.is_empty()
            || session.open_changes > 0
            || has_twin_turn
            || !matches!(session.standing, Standing::Open)
            || !self.agent.is_ready()
        {
            let prompted = Prompted {
                turn: None,
                is_behind_others: session.is_busy() || has_twin_turn,
                key: params.key.clone(),
                prompt: params.prompt.clone(),
            };
            session.record(self.now, &Entry::PromptQueued(prompted));
        }
        session.queue.push_back(Prompt {
            client: call.client,
            sender: call.sender.clone(),
            is_adjusted: params.settings.is_empty(),
            params,
        });
        self.advance_turns(name);
        Ok(())
    }

    pub(super) fn advance_turns(&mut self, name: &Arc<str>) {
        if let Some(session) = self.sessions.get(name).filter(|it| it.may_start_turn())
            && let Some(prompt) = session.queue.front().filter(|it| !it.is_adjusted)
            && self.agent.is_ready()
        {
            let settings = session.history.settings.clone();
            self.adjust(name, Box::new(Adjustment::new(settings, &prompt.params.settings)));
        }
        let (has_twin_turn, is_ready) = (self.has_twin_turn(name), self.agent.is_ready());
        let Some(session) = self.sessions.get_mut(name).filter(|_| is_ready) else { return };
        if session.may_start_turn()
            && !has_twin_turn
            && let Some(Prompt { client, params, .. }) =
                session.queue.pop_front_if(|it| it.is_adjusted)
        {
            let request = object! { "sessionId": session.agent_id(), "prompt": params.prompt, "_meta": params.meta };
            let prompted = Prompted {
                turn: Some(session.history.turns + 1),
                key: params.key,
                is_behind_others: false,
                prompt: params.prompt,
            };
            session.record(self.now, &Entry::TurnStarted(prompted));
            let unsent = Some((session.writer.head(), request));
            let (judge, signs) = (params.approve.map(Judge::new), TurnSigns::default());
            session.turn = Some(Turn { client, judge, settings: params.settings, signs, unsent });
            session.has_stray_note = false;
            // An agent that gives one id twice means the session that it was last prompted in.
            self.agent_ids.insert(session.agent_id().into(), Some(name.clone()));
        }
        let unsent = session
            .turn
            .as_mut()
            .and_then(|turn| turn.unsent.take_if(|(at, _)| *at <= session.committed));
        if let Some((_, request)) = unsent {
            self.agent.request(Awaiting::Prompt(name.clone()), "session/prompt", &request);
        }
    }

    /// The other session that the agent last meant by this one's id. Some agents give an id twice.
    fn twin(&self, name: &str) -> Option<&Session> {
        let twin = self.agent_ids.get(self.sessions.get(name)?.agent_id())?.as_ref()?;
        self.sessions.get(twin).filter(|twin| *twin.id != *name)
    }

    /// Two turns under one id could not be told apart, so the second waits.
    fn has_twin_turn(&self, name: &str) -> bool {
        self.twin(name).is_some_and(|twin| twin.turn.is_some())
    }

    pub(super) fn end_turn(&mut self, name: &Arc<str>, response: Result<Json, RpcError>) {
        if self.sessions.get(name).is_none_or(|session| session.turn.is_none()) {
            return;
        }
        self.settle_questions(name, "turn_end");
        let session = self.sessions.get_mut(name).expect("it was just found");
        let signs = session.turn.take().map(|turn| turn.signs).unwrap_or_default();
        let completion = session.history.completion(session.writer.head(), response, signs);
        completion.iter().for_each(|entry| session.record(self.now, entry));
        let agent_id = session.agent_id().to_owned();
        let waits = |it: &&Session| !it.queue.is_empty() && it.agent_id() == agent_id;
        for twin in self.sessions.values().filter(waits).map(|it| it.id.clone()).collect::<Vec<_>>()
        {
            self.sessions.get_mut(&twin);
        }
    }

    /// Keys that have ended, or that were never seen, are passed over.
    pub(super) fn cancel(&mut self, name: &Arc<str>, keys: &[String]) {
        let session = self.sessions.get_mut(name).expect("the caller found it");
        let is_first = session.queue.front().is_some_and(|first| keys.contains(&first.params.key));
        let was_preparing = is_first && session.turn.is_none() && session.awaits_agent();
        session.drop_prompts(
            self.now,
            |key| keys.iter().any(|it| it == key),
            &Ok(StopReason::Cancelled.to_result()),
        );
        if session.history.running.as_ref().is_some_and(|running| keys.contains(&running.key)) {
            self.cancel_turn(name);
        } else if was_preparing {
            self.abandon_preparing(name);
        }
    }

    pub(super) fn cancel_turn(&mut self, name: &Arc<str>) {
        let Some(session) = self.sessions.get_mut(name) else { return };
        let params = object! { "sessionId": session.agent_id() };
        let Some(turn) = session.turn.as_mut().filter(|turn| !turn.signs.is_cancelled) else {
            return;
        };
        if turn.unsent.is_some() {
            return self.end_turn(name, Ok(StopReason::Cancelled.to_result()));
        }
        turn.signs.is_cancelled = true;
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
    /// A refused key stays refused, since a copy of its prompt may yet come by a link that its
    /// sender has given up.
    fn admit(&mut self, prompt: &PromptParams) -> Result<(), RpcError> {
        if let Some((_, error)) = self.refusals.iter().find(|(key, _)| *key == prompt.key) {
            return Err(error.clone());
        }
        let verdict = if self.queue.len() >= MAX_QUEUED {
            Err(RpcError::internal("64 prompts are waiting in this session"))
        } else {
            self.check_prompt_settings(&prompt.settings)
        };
        if let Err(error) = &verdict {
            self.refusals.truncate(MAX_REFUSALS - 1);
            self.refusals.push_front((prompt.key.clone(), error.clone()));
        }
        verdict
    }

    /// A change of settings that is still with the agent must not take effect in the middle of a turn.
    fn may_start_turn(&self) -> bool {
        matches!(self.standing, Standing::Open) && self.turn.is_none() && self.open_changes == 0
    }

    pub fn drop_prompts(
        &mut self,
        now: u64,
        select: impl Fn(&str) -> bool,
        response: &Result<Json, RpcError>,
    ) {
        for prompt in std::mem::take(&mut self.queue) {
            if select(&prompt.params.key) {
                self.record(
                    now,
                    &Entry::PromptDropped(Ending::new(
                        prompt.params.key,
                        response.clone(),
                        TurnSigns::default(),
                    )),
                );
            } else {
                self.queue.push_back(prompt);
            }
        }
    }
}
