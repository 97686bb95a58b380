//! Clients' calls to the agent that are not turns.

use turnwire::{
    Json, RpcError,
    durable::{Call, Entry, SettingsChange},
};

use super::{Phase, Session};
use crate::keeper::{ClientCall, Context, FollowUp, agent::too_many_calls};

const MAX_BLOCKED: usize = 1024;

impl Session {
    /// Gives the call's parameters as the agent must get them. With `None`, the call has been kept
    /// until the agent has the session open.
    pub fn prepare_relay(
        &mut self,
        call: &ClientCall,
        context: &Context,
    ) -> Result<Option<Json>, RpcError> {
        let named = call.params.get_text("sessionId").unwrap_or_default();
        let is_child = named != **self.id();
        if is_child && !self.state().children().contains(&named) {
            return Err(RpcError::unknown_session(&named));
        }
        // Only the keeper starts and ends a session's turns.
        let is_about_turns =
            call.method == Call::EditorPrompt || (call.method == Call::EditorCancel && !is_child);
        if is_about_turns || call.method.is_own() {
            return Err(RpcError::method_not_found(call.method.method()));
        }
        if self.is_change(call) {
            self.check_change(call)?;
        }
        if !self.is_open_in_agent() || !context.agent.is_ready() {
            return self.block(call).map(|()| None);
        }
        Ok(Some(match is_child {
            true => call.params.clone(),
            false => call.params.with("sessionId", self.agent_id()),
        }))
    }

    pub fn relay(&mut self, call: &ClientCall, context: &mut Context) -> Result<(), RpcError> {
        if let Some(params) = self.prepare_relay(call, context)? {
            context.agent.relay(call, Some(self.id().clone()), &params)?;
            self.open_changes += usize::from(self.is_change(call));
        }
        Ok(())
    }

    /// Takes the agent's response to a call that was relayed.
    pub fn handle_relayed(
        &mut self,
        call: &ClientCall,
        response: &Result<Json, RpcError>,
        now: u64,
    ) {
        if !self.is_change(call) {
            return;
        }
        self.open_changes = self.open_changes.saturating_sub(1);
        let Ok(result) = response else { return };
        let mut change =
            SettingsChange { mode_id: call.params.get_text("modeId"), config_options: None };
        if change.mode_id.is_none() {
            let mut chosen = self.state().settings().clone();
            chosen.choose(call.method.method(), &call.params);
            change.config_options = result.given("configOptions").or(chosen.options().cloned());
        }
        self.recorder.record(now, Entry::SettingsChanged(change));
    }

    /// Keeps a request until the agent has the session open.
    pub fn block(&mut self, call: &ClientCall) -> Result<(), RpcError> {
        if self.blocked.len() >= MAX_BLOCKED {
            return Err(too_many_calls());
        }
        // A notification is no reason to start an agent.
        if call.id.is_some() {
            self.blocked.push(call.clone());
        }
        Ok(())
    }

    pub(super) fn become_idle(&mut self, context: &mut Context) {
        self.phase = Phase::Idle;
        self.unblock(context);
    }

    pub(super) fn unblock(&mut self, context: &mut Context) {
        context.follow_ups.extend(self.blocked.drain(..).map(FollowUp::Route));
    }

    /// Whether the call changes the settings of this session, and not those of a child.
    fn is_change(&self, call: &ClientCall) -> bool {
        call.id.is_some()
            && call.method.changes_settings()
            && call.params.get_text("sessionId").as_deref() == Some(self.id())
    }
}
