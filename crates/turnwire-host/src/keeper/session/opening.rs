//! Opening a session in an agent. A blank session is never swapped in for one with a past.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::{
        Created, Entry, SessionState, SettingsChange,
        wire::{self, NewSession},
    },
    proto::{Settings, object},
};

use super::{Phase, Session};
use crate::{
    journal::Summary,
    keeper::{ClientCall, Context, Effect, FollowUp, Introduction, Timer, agent::Reopening},
};

/// An agent that never falls silent is not replaying.
const MAX_PAUSES: u32 = 50;

pub(super) struct Opening {
    /// Whether the agent's replay starts the journal. Otherwise it is not recorded again.
    pub is_import: bool,
    how: Reopening,
    late_replay: Option<LateReplay>,
}

/// Some agents answer a load and then go on replaying, so a load ends only once its session has
/// been silent for a moment.
struct LateReplay {
    result: Json,
    was_heard: bool,
    pauses: u32,
}

impl Opening {
    pub fn note_update(&mut self) {
        if let Some(replay) = &mut self.late_replay {
            replay.was_heard = true;
        }
    }
}

/// Sessions whose journals have just been made.
impl Session {
    /// A session that the agent has made with this result. The call attaches to it.
    pub fn created(
        created: &Created,
        call: &ClientCall,
        result: &Json,
        context: &mut Context,
    ) -> Self {
        let settings = Settings::read(result);
        let mut session = Self::with_first_record(created, &settings, call, context.now);
        // A blank session that is made anew gets the settings that it had.
        let mut wanted = settings.clone();
        let earlier_changes =
            wire::decode_own::<NewSession>(&call.params).unwrap_or_default().restore;
        for (method, params) in &earlier_changes {
            wanted.choose(method, params);
        }
        if !earlier_changes.is_empty() {
            let change = SettingsChange {
                mode_id: wanted.mode(),
                config_options: wanted.options().cloned(),
            };
            session.recorder.record(context.now, Entry::SettingsChanged(change));
        }
        if context.agent.is_ready() {
            context.agent.ids.assign(&created.agent_session_id, session.id());
            session.restore(wanted.requests_from(&settings).into(), context);
        }
        session.attach_at(1, call, result.with("sessionId", &created.session_id), context);
        session
    }

    /// A session that only the agent has. The call waits for the agent's replay.
    pub fn to_import(created: &Created, call: ClientCall, now: u64) -> Self {
        let session = Self::with_first_record(created, &Settings::default(), &call, now);
        Self { phase: Phase::Unimported, blocked: vec![call], ..session }
    }

    fn with_first_record(
        created: &Created,
        settings: &Settings,
        call: &ClientCall,
        now: u64,
    ) -> Self {
        let id = created.session_id.as_str();
        let mut session = Self::new(id.into(), SessionState::new(id), Summary::default(), false);
        session.recorder.record(now, Entry::created(created, settings));
        session.note_setup(call);
        session
    }
}

/// Reviving and importing.
impl Session {
    pub fn is_importing(&self) -> bool {
        matches!(self.phase, Phase::Unimported | Phase::Opening(Opening { is_import: true, .. }))
    }

    /// Whether the agent is making it anew, and so may write to it before it gives the id.
    pub fn awaits_new_id(&self) -> bool {
        matches!(self.phase, Phase::Opening(Opening { how: Reopening::Anew, .. }))
    }

    pub(super) fn open_if_needed(&mut self, context: &mut Context) {
        if !matches!(self.phase, Phase::Closed | Phase::Unimported) {
            return;
        }
        let (client, sender) = match (self.blocked.first(), self.queue.first()) {
            (Some(call), _) => (call.client, &call.sender),
            (None, Some(prompt)) => (prompt.client, &prompt.sender),
            (None, None) => return,
        };
        if context.agent.is_ready() {
            return self.open(context);
        }
        let state = self.state();
        let initialize = sender.initialize.as_ref().map(|it| state.settings().fit_greeting(it));
        let sender = Arc::new(Introduction { initialize, ..Introduction::clone(sender) });
        context.agent.start(&state.created().agent, client, sender);
    }

    fn open(&mut self, context: &mut Context) {
        let (is_import, state, agent) = (self.is_importing(), self.state(), &mut context.agent);
        let ways: &[Reopening] = if is_import {
            &[Reopening::Load, Reopening::Resume]
        } else if state.is_new_to_agent() {
            // Some agents do not keep a session that has had no turn, and it has nothing to lose.
            &[Reopening::Anew]
        } else {
            &[Reopening::Resume, Reopening::Load]
        };
        let Some(&how) = ways.iter().find(|how| agent.adapter.can_reopen(**how)) else {
            let error = match is_import {
                true => RpcError::unknown_session(self.id()),
                false => RpcError::internal("the agent can neither resume nor load a session"),
            };
            return self.fail_to_open(error, context);
        };
        for child in state.children() {
            agent.ids.assign(child, self.id());
        }
        agent.ids.assign(self.agent_id(), self.id());
        agent.adapter.reopen(self.id(), how, state.created(), &self.setup);
        self.phase = Phase::Opening(Opening { is_import, how, late_replay: None });
    }

    pub(super) fn handle_open_response(
        &mut self,
        response: Result<Json, RpcError>,
        context: &mut Context,
    ) {
        match (&mut self.phase, response) {
            (_, Err(error)) => self.fail_to_open(error, context),
            (Phase::Opening(opening), Ok(result)) if opening.how == Reopening::Load => {
                let result = result.compact();
                opening.late_replay = Some(LateReplay { result, was_heard: false, pauses: 0 });
                context.effects.push_back(Effect::Wait(self.id().clone(), Timer::ReplayPause));
            }
            (_, Ok(result)) => self.finish_opening(&result, context),
        }
    }

    pub(super) fn handle_replay_pause(&mut self, context: &mut Context) {
        let Phase::Opening(Opening { late_replay: Some(replay), .. }) = &mut self.phase else {
            return;
        };
        replay.pauses += 1;
        if std::mem::take(&mut replay.was_heard) && replay.pauses < MAX_PAUSES {
            context.effects.push_back(Effect::Wait(self.id().clone(), Timer::ReplayPause));
        } else {
            let result = replay.result.clone();
            self.finish_opening(&result, context);
        }
    }

    fn finish_opening(&mut self, result: &Json, context: &mut Context) {
        let reported = Settings::read(result);
        if self.is_importing() {
            self.recorder.record(context.now, Entry::HistoryLoaded(reported.to_json()));
            return self.become_idle(context);
        }
        if let Some(new_id) = result.get_text("sessionId").filter(|id| id != self.agent_id()) {
            let payload = object! { "agentSessionId": new_id };
            self.recorder.record(context.now, Entry::SessionReopened(payload));
            context.agent.ids.assign(&new_id, self.id());
            self.adopt_strays(&new_id, context);
        }
        self.restore(self.settings_to_restore().requests_from(&reported).into(), context);
    }

    fn fail_to_open(&mut self, mut error: RpcError, context: &mut Context) {
        if !self.is_importing() {
            self.phase = Phase::Closed;
            let what = "The agent could not reopen this session, whose history can still be read";
            error.message = format!("{what}: {}", error.message);
        }
        self.fail_waiting(&error, context);
    }

    /// The next prompt opens the session afresh, in a new agent unless another session needs this one.
    pub(super) fn abandon_preparing(&mut self, context: &mut Context) {
        self.deadline = None;
        if self.has_turn() {
            return;
        }
        context.agent.adapter.forget_steps(self.id());
        (self.phase, self.open_changes) = (Phase::Closed, 0);
        context.follow_ups.push_back(FollowUp::EndAgentUnlessNeeded(self.id().clone()));
    }
}
