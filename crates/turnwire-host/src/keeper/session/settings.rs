//! A turn runs with the mode and options that its sender asked for, or its prompt is refused.
//!
//! They are applied just before the turn starts, all or none, and no other client can change them
//! while the prompt is open. A revived session gets back the settings that it had.

use std::collections::VecDeque;

use turnwire::{
    Json, RpcError,
    durable::{Entry, SettingsChange},
    proto::{Cause, Setting, Settings, internal::Adjustment},
};

use super::{Phase, Session};
use crate::keeper::{ClientCall, Context, agent::SettingRequest};

const MAX_SETTINGS: usize = 64;

/// Checking what a client asks for.
impl Session {
    /// Refuses what can be seen to fail without asking the agent.
    pub(super) fn check_prompt_settings(&self, wanted: &[Setting]) -> Result<(), RpcError> {
        if wanted.len() > MAX_SETTINGS {
            return Err(RpcError::invalid_params("A prompt has 64 settings at most"));
        }
        let Some(first) = wanted.first() else { return Ok(()) };
        let expected = self.expected_settings();
        // A later one may only be on offer once the first has been applied.
        first.request(&expected)?;
        if !self.is_busy() {
            return Ok(());
        }
        for setting in Setting::latest(wanted) {
            if !setting.holds(&expected) && !self.promised().any(|it| it == setting) {
                let why =
                    format!("the session has open prompts, and {setting} would hold for them too");
                return Err(busy(why));
            }
        }
        Ok(())
    }

    /// Refuses a client's change if it would undo what an open prompt has asked for.
    pub(super) fn check_change(&self, call: &ClientCall) -> Result<(), RpcError> {
        let before = self.expected_settings();
        let mut after = before.clone();
        after.choose(call.method.method(), &call.params);
        match self.promised().find(|setting| setting.holds(&before) && !setting.holds(&after)) {
            Some(setting) => Err(busy(format!(
                "An open prompt was sent with {setting}. Change that once it has ended, or cancel it"
            ))),
            None => Ok(()),
        }
    }

    /// What its open prompts have asked for.
    fn promised(&self) -> impl Iterator<Item = &Setting> {
        let running = match &self.phase {
            Phase::Running(turn) => Some(&turn.settings),
            _ => None,
        };
        let queued = self.queue.iter().map(|prompt| &prompt.params.settings);
        running.into_iter().chain(queued).flat_map(|settings| Setting::latest(settings))
    }

    /// Its settings, once those of its open prompts have been applied.
    fn expected_settings(&self) -> Settings {
        let mut settings = self.state().settings().clone();
        for setting in self.promised() {
            setting.assume(&mut settings);
        }
        settings
    }
}

/// Applying the first prompt's settings.
impl Session {
    /// Sends the next request, or finishes.
    pub(super) fn adjust(&mut self, adjustment: Box<Adjustment>, context: &mut Context) {
        match adjustment.next_request() {
            Ok(Some(request)) => {
                context.agent.adapter.change_setting(self.id(), self.agent_id(), &request);
                self.phase = Phase::Adjusting(adjustment, request);
            }
            Ok(None) => {
                self.record_settings(&adjustment.settings, context.now);
                self.queue.mark_first_adjusted();
                self.become_idle(context);
            }
            Err(error) => self.refuse_adjustment(error, context),
        }
    }

    pub(super) fn handle_adjust_response(
        &mut self,
        response: Result<Json, RpcError>,
        context: &mut Context,
    ) {
        let phase = std::mem::replace(&mut self.phase, Phase::Closed);
        let Phase::Adjusting(mut adjustment, request) = phase else { return };
        match adjustment.handle_response(&request, response) {
            Ok(()) => self.adjust(adjustment, context),
            Err(error) => self.refuse_adjustment(error, context),
        }
    }

    /// Drops the prompt, and puts back every recorded setting, since any may have changed.
    fn refuse_adjustment(&mut self, error: RpcError, context: &mut Context) {
        let first = self.queue.first().map(|prompt| prompt.params.key.clone());
        self.drop_prompts(|key| Some(key) == first.as_deref(), &Err(error), context.now);
        if context.agent.is_ready() {
            let requests = self.state().settings().requests_from(&Settings::default());
            self.restore(requests.into(), context);
        }
    }

    /// Records how `settings` differ from those that it had.
    fn record_settings(&mut self, settings: &Settings, now: u64) {
        let earlier = self.state().settings();
        let change = SettingsChange {
            mode_id: settings.mode().filter(|mode| earlier.mode().as_ref() != Some(mode)),
            config_options: settings.options().filter(|it| earlier.options() != Some(it)).cloned(),
        };
        if change != SettingsChange::default() {
            self.recorder.record(now, Entry::SettingsChanged(change));
        }
    }
}

/// Putting settings back.
impl Session {
    /// A change that waits comes in place of the old value, which may be why a revival has failed.
    pub(super) fn settings_to_restore(&self) -> Settings {
        let mut wanted = self.state().settings().clone();
        for call in &self.blocked {
            wanted.choose(call.method.method(), &call.params);
        }
        if let Some(prompt) = self.queue.first() {
            for setting in &prompt.params.settings {
                setting.assume(&mut wanted);
            }
        }
        wanted
    }

    /// Sends the first of these requests, or finishes.
    pub(super) fn restore(&mut self, requests: VecDeque<SettingRequest>, context: &mut Context) {
        let Some(first) = requests.front() else { return self.become_idle(context) };
        context.agent.adapter.change_setting(self.id(), self.agent_id(), first);
        self.phase = Phase::Restoring(requests);
    }

    pub(super) fn handle_restore_response(
        &mut self,
        response: Result<Json, RpcError>,
        context: &mut Context,
    ) {
        let phase = std::mem::replace(&mut self.phase, Phase::Closed);
        let Phase::Restoring(mut requests) = phase else { return };
        let Some((_, params)) = requests.pop_front() else { return };
        let mut error = match response {
            Ok(result) if Settings::contradicts(&result, &params) => {
                let option = params.get_text("configId").unwrap_or_default();
                RpcError::internal(format!("the agent did not change `{option}`"))
            }
            Ok(_) => return self.restore(requests, context),
            Err(error) => error,
        };
        error.message =
            format!("The session's mode and options could not be restored: {}", error.message);
        self.fail_waiting(&error, context);
    }
}

fn busy(why: String) -> RpcError {
    RpcError::new(RpcError::INVALID_REQUEST, why).with_cause(Cause::Busy)
}
