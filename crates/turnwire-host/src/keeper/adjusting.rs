//! A turn runs with the mode and options that its sender asked for, or its prompt is refused.
//!
//! They are applied just before the turn starts, all or none, and no other client can change them
//! while the prompt is open.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::{Entry, SettingsChange},
    proto::{Adjustment, Setting, Settings, object},
};

use super::{
    Call, Keeper,
    agent::Awaiting,
    session::{Session, Standing},
};

const MAX_SETTINGS: usize = 64;

impl Session {
    /// What its open prompts have asked for.
    fn promised(&self) -> impl Iterator<Item = &Setting> {
        let queued = self.queue.iter().map(|prompt| &prompt.params.settings);
        self.turn.iter().map(|turn| &turn.settings).chain(queued).flat_map(|it| Setting::latest(it))
    }

    /// Its settings, once those of its open prompts have been applied.
    pub fn expected_settings(&self) -> Settings {
        let mut settings = self.history.settings.clone();
        for setting in self.promised() {
            setting.assume(&mut settings);
        }
        settings
    }

    /// Refuses what can be seen to fail without asking the agent.
    pub fn check_prompt_settings(&self, wanted: &[Setting]) -> Result<(), RpcError> {
        if wanted.len() > MAX_SETTINGS {
            return Err(RpcError::invalid_params("A prompt has 64 settings at most"));
        }
        let Some(first) = wanted.first() else { return Ok(()) };
        let expected = self.expected_settings();
        first.request(&expected)?;
        let is_settled =
            |setting: &Setting| setting.holds(&expected) || self.promised().any(|it| it == setting);
        match Setting::latest(wanted).find(|setting| !is_settled(setting)) {
            Some(setting) if self.is_busy() => Err(busy(format!(
                "the session has open prompts, and {setting} would hold for them too"
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses a client's `session/set_*` that would undo what an open prompt has asked for.
    pub fn check_change(&self, call: &Call) -> Result<(), RpcError> {
        let before = self.expected_settings();
        let mut after = before.clone();
        after.choose(&call.method, &call.params);
        match self.promised().find(|setting| setting.holds(&before) && !setting.holds(&after)) {
            Some(setting) => Err(busy(format!(
                "An open prompt was sent with {setting}. Change that once it has ended, or cancel it"
            ))),
            None => Ok(()),
        }
    }

    /// Records how `settings` differ from those that it had.
    fn record_settings(&mut self, now: u64, settings: &Settings) {
        let earlier = &self.history.settings;
        let change = SettingsChange {
            mode_id: settings.mode().filter(|mode| earlier.mode().as_ref() != Some(mode)),
            config_options: settings.options().filter(|it| earlier.options() != Some(it)).cloned(),
        };
        if change != SettingsChange::default() {
            self.record(now, &Entry::SettingsChanged(change));
        }
    }
}

fn busy(why: String) -> RpcError {
    RpcError::new(RpcError::INVALID_REQUEST, why).with_data(object! { "cause": "busy" })
}

impl Keeper {
    /// Sends the next request for the first prompt's settings, or finishes with them.
    pub(super) fn adjust(&mut self, name: &Arc<str>, adjustment: Box<Adjustment>) {
        let session = self.sessions.get_mut(name).expect("the caller found it");
        match adjustment.next_request() {
            Ok(Some(request)) => {
                let params = request.1.with("sessionId", session.agent_id());
                session.standing = Standing::Adjusting(adjustment);
                let method = request.0;
                self.agent.request(Awaiting::Adjustment(name.clone(), request), method, &params);
            }
            Ok(None) => {
                session.record_settings(self.now, &adjustment.settings);
                if let Some(prompt) = session.queue.front_mut() {
                    prompt.is_adjusted = true;
                }
                self.restore(name, Default::default());
            }
            Err(error) => self.refuse_adjustment(name, error),
        }
    }

    pub(super) fn handle_adjusted(
        &mut self,
        name: &Arc<str>,
        request: &(&str, Json),
        response: Result<Json, RpcError>,
    ) {
        let Some(session) = self.sessions.get_mut(name) else { return };
        let standing = std::mem::replace(&mut session.standing, Standing::Closed);
        let Standing::Adjusting(mut adjustment) = standing else { return };
        match adjustment.handle_response(request, response) {
            Ok(()) => self.adjust(name, adjustment),
            Err(error) => self.refuse_adjustment(name, error),
        }
    }

    /// Drops the prompt, and puts back every recorded setting, since any may have changed.
    fn refuse_adjustment(&mut self, name: &Arc<str>, error: RpcError) {
        let session = self.sessions.get_mut(name).expect("the caller found it");
        let key = session.queue.front().map(|prompt| prompt.params.key.clone());
        session.drop_prompts(self.now, |it| Some(it) == key.as_deref(), &Err(error));
        let requests = session.history.settings.requests_from(&Settings::default());
        if self.agent.is_ready() {
            self.restore(name, requests.into());
        }
    }
}
