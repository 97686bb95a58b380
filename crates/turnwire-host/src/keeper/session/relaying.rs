//! Clients' calls to the agent that are not turns.

use turnwire::{
    Json, RpcError,
    durable::{Call, Entry, SettingsChange},
    proto::object,
};

use super::{Phase, Session};
use crate::keeper::{
    ClientCall, Context, FollowUp,
    agent::{Steering, too_many_calls},
};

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
            false if call.method == Call::Steer => {
                Steering::without_own_turn(&call.params).with("sessionId", self.agent_id())
            }
            false => call.params.with("sessionId", self.agent_id()),
        }))
    }

    pub fn relay(&mut self, call: &ClientCall, context: &mut Context) -> Result<(), RpcError> {
        if let Some(params) = self.prepare_relay(call, context)? {
            context.agent.relay(call, Some(self.id().clone()), &params)?;
            self.open_calls += usize::from(call.id.is_some());
            self.open_changes += usize::from(self.is_change(call));
        }
        Ok(())
    }

    /// Takes the agent's response to a call that was relayed, and gives the client's.
    pub fn handle_relayed(
        &mut self,
        call: &ClientCall,
        response: Result<Json, RpcError>,
        context: &mut Context,
    ) -> Result<Json, RpcError> {
        self.open_calls = self.open_calls.saturating_sub(1);
        self.open_changes = self.open_changes.saturating_sub(self.is_change(call).into());
        let result = response?;
        let entry = match call.method {
            _ if !self.is_for_root(call) => return Ok(result),
            Call::Steer => return self.handle_steered(call, result, context),
            Call::SetTitle => Entry::TitleChanged(object! { "title": call.params.get("title") }),
            _ if self.is_change(call) => Entry::SettingsChanged(self.change_by(call, &result)),
            _ => return Ok(result),
        };
        self.recorder.record(context.now, entry);
        Ok(result)
    }

    fn change_by(&self, call: &ClientCall, result: &Json) -> SettingsChange {
        let (mut chosen, mut change) = (self.state().settings().clone(), SettingsChange::default());
        chosen.apply_result(call.method.method(), &call.params, result);
        match call.method {
            Call::SetMode => change.mode_id = call.params.get_text("modeId"),
            Call::SetModel => change.models = chosen.models().cloned(),
            _ => change.config_options = chosen.options().cloned(),
        }
        change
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
        call.id.is_some() && call.method.changes_settings() && self.is_for_root(call)
    }

    fn is_for_root(&self, call: &ClientCall) -> bool {
        call.params.get_text("sessionId").as_deref() == Some(self.id())
    }
}
