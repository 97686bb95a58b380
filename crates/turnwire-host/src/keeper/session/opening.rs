//! Opening a session in an agent. A blank session is never swapped in for one with a past.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::{
        Created, Entry, SessionState, SetupChange,
        wire::{self, NewSession},
    },
    proto::{Cause, Settings, internal::Restoration, object},
};

use super::{Condition, Phase, Session};
use crate::{
    journal::Summary,
    keeper::{
        ClientCall, Context, Effect, FollowUp, Introduction, Timer,
        agent::{AgentStart, Reopening, with_capabilities},
    },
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
        session.record_settings(&wanted, context.now);
        if context.agent.is_ready() {
            context.agent.ids.assign(&created.agent_session_id, session.id());
            session.restore(Box::new(Restoration::new(wanted, settings)), context);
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
        let mut session =
            Self::new(id.into(), SessionState::new(id), Summary::default(), Condition::Sound);
        session.recorder.record(now, Entry::created(created, settings));
        session.take_first_secrets(call);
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
        if let Err(error) = self.arrangement().and_then(|_| self.check_revivable()) {
            return self.fail_waiting(&error, context);
        }
        self.uses_spare_agent |= self.recorder.state().is_imported();
        if context.agent.is_ready() {
            return self.open(context);
        }
        let (created, settings) = (self.state().created(), self.state().settings());
        let widest = created.setup.client_capabilities.as_ref();
        let initialize = with_capabilities(sender.initialize.as_ref(), widest);
        let initialize = Some(settings.fit_greeting(&initialize));
        let spare_agent = self.setup.spare_agent.as_ref().filter(|_| self.uses_spare_agent);
        context.agent.start(AgentStart {
            launch: spare_agent.unwrap_or(&created.agent).clone(),
            session_directory: Some(created.cwd.clone()),
            client,
            sender: Arc::new(Introduction { initialize, ..Introduction::clone(sender) }),
        });
    }

    pub(super) fn check_revivable(&self) -> Result<(), RpcError> {
        if self.state().created().journal.is_empty() {
            let why = "Damage has taken this session's first record, so it can only be read";
            return Err(RpcError::internal(why));
        }
        if self.state().is_imported() && self.setup.spare_agent.is_none() {
            let why =
                "This session was imported. Name its agent with --agent, or open it in an editor";
            return Err(RpcError::new(RpcError::INVALID_REQUEST, why).with_cause(Cause::NoAgent));
        }
        Ok(())
    }

    /// Its agent has not started. Says whether there is another command to try.
    pub fn try_spare_agent(&mut self) -> bool {
        let own = &self.state().created().agent;
        // A name stands for its present command already.
        let has_spare = own.name.is_none()
            && self.setup.spare_agent.as_ref().is_some_and(|spare| spare.command != own.command);
        has_spare && self.needs_agent() && !std::mem::replace(&mut self.uses_spare_agent, true)
    }

    fn open(&mut self, context: &mut Context) {
        let (is_import, state, agent) = (self.is_importing(), self.state(), &context.agent);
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
        if let Some(left_out) = self.ask_to_open(how, context) {
            for why in left_out {
                self.tell(why, context.now);
            }
        }
    }

    /// Gives a sentence for each MCP server that the agent does not get.
    fn ask_to_open(&mut self, how: Reopening, context: &mut Context) -> Option<Vec<String>> {
        let (arrangement, agent) = (self.arrangement().ok()?, &mut context.agent);
        for child in self.state().children() {
            agent.ids.assign(child, self.id());
        }
        agent.ids.assign(self.agent_id(), self.id());
        let refused = agent.adapter.reopen(self.id(), how, self.state().created(), &arrangement);
        let mut left_out = Vec::new();
        for name in &arrangement.missing_servers {
            let why =
                "it has a secret, which is not stored. Open the session where it is configured";
            left_out.push(format!("The MCP server `{name}` is left out, since {why}"));
        }
        for name in refused {
            left_out.push(format!(
                "The MCP server `{name}` is left out, since the agent does not take its kind"
            ));
        }
        self.note_given(Some(arrangement));
        self.phase =
            Phase::Opening(Opening { is_import: self.is_importing(), how, late_replay: None });
        Some(left_out)
    }

    pub(super) fn handle_open_response(
        &mut self,
        response: Result<Json, RpcError>,
        context: &mut Context,
    ) {
        let may_load =
            context.agent.is_ready() && context.agent.adapter.can_reopen(Reopening::Load);
        match (&mut self.phase, response) {
            (
                Phase::Opening(Opening { how: Reopening::Resume, is_import: false, .. }),
                Err(error),
            ) if may_load && error.code != RpcError::AUTH_REQUIRED => {
                if self.ask_to_open(Reopening::Load, context).is_none() {
                    self.fail_to_open(error, context);
                }
            }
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
        if self.state().is_imported() {
            // An export's settings are not trusted, so the agent's own take their place.
            self.recorder.record(context.now, Entry::HistoryLoaded(reported.to_json()));
        }
        if std::mem::take(&mut self.uses_spare_agent)
            && let Some(agent) = self.setup.spare_agent.clone()
        {
            let change = SetupChange { agent, ..SetupChange::of(self.state().created()) };
            self.record_setup(change, context.now);
        }
        self.restore(Box::new(Restoration::new(self.settings_to_restore(), reported)), context);
    }

    fn fail_to_open(&mut self, mut error: RpcError, context: &mut Context) {
        if !self.is_importing() {
            self.phase = Phase::Closed;
            let what = "The agent could not reopen this session, whose history can still be read";
            error.message = format!("{what}: {}", error.message);
            if let Some(former) = self.state().former_cwd() {
                error.message += &format!(
                    ". Some agents know a session only in its own directory, so open it in {former} again"
                );
            }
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
