//! A turn runs with the mode and options that its sender asked for, or its prompt is refused.
//!
//! They are applied just before the turn starts, all or none, and no other client can change them
//! while the prompt is open. A revived session gets back the settings that it had.

use turnwire::{
    Json, RpcError,
    durable::{Entry, SettingsChange},
    proto::{
        Cause, Setting, Settings,
        internal::{Adjustment, Restoration},
    },
};

use super::{Phase, Session};
use crate::keeper::{ClientCall, Context};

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
            let recorded = self.state().settings().clone();
            self.restore(Box::new(Restoration::new(recorded, Settings::default())), context);
        }
    }

    /// The mode in a damaged journal may be looser than the one that was chosen last.
    pub(super) fn check_mode_is_known(&self, asked: &[Setting]) -> Result<(), RpcError> {
        if !self.state().is_mode_in_doubt()
            || asked.iter().any(|it| matches!(it, Setting::Mode { .. }))
        {
            return Ok(());
        }
        let why = "This session's journal is damaged, and a change of mode may be missing from it. \
                   Choose the mode again, in your editor or with --mode";
        Err(RpcError::new(RpcError::INVALID_REQUEST, why).with_cause(Cause::NotRestored))
    }

    /// Records a mode that was in doubt, though a prompt has asked for the one that it had.
    pub(super) fn confirm_mode(&mut self, now: u64) {
        if self.state().is_mode_in_doubt() {
            let change = SettingsChange {
                mode_id: self.state().settings().mode(),
                ..SettingsChange::default()
            };
            self.recorder.record(now, Entry::SettingsChanged(change));
        }
    }

    /// Records how `settings` differ from those that it had.
    pub(super) fn record_settings(&mut self, settings: &Settings, now: u64) {
        if let Some(change) = SettingsChange::between(self.state().settings(), settings) {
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

    /// Sends the next request, or finishes.
    pub(super) fn restore(&mut self, mut restoration: Box<Restoration>, context: &mut Context) {
        match restoration.next_request() {
            Ok(Some(request)) => {
                context.agent.adapter.change_setting(self.id(), self.agent_id(), &request);
                self.phase = Phase::Restoring(restoration);
            }
            Ok(None) => self.finish_restoring(&restoration, context),
            Err(error) => {
                self.phase = Phase::Closed;
                self.fail_waiting(&error, context);
            }
        }
    }

    pub(super) fn handle_restore_response(
        &mut self,
        response: Result<Json, RpcError>,
        context: &mut Context,
    ) {
        let phase = std::mem::replace(&mut self.phase, Phase::Closed);
        let Phase::Restoring(mut restoration) = phase else { return };
        match restoration.handle_response(response) {
            Ok(()) => self.restore(restoration, context),
            Err(error) => self.fail_waiting(&error, context),
        }
    }

    /// An option that the agent no longer has fails one prompt, and is then forgotten.
    fn finish_restoring(&mut self, restoration: &Restoration, context: &mut Context) {
        // With another model, other options are to be expected.
        let is_unchanged = self.settings_to_restore() == *self.state().settings();
        if let Some(error) = restoration.loss().filter(|_| is_unchanged) {
            self.drop_prompts(|_| true, &Err(error), context.now);
        }
        self.record_settings(&self.state().settings().among(&restoration.current), context.now);
        self.become_idle(context);
    }
}

fn busy(why: String) -> RpcError {
    RpcError::new(RpcError::INVALID_REQUEST, why).with_cause(Cause::Busy)
}
