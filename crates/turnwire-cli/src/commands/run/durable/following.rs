//! From a durable session's events to the steps of one prompt.

use anyhow::anyhow;
use turnwire::{
    Json, RpcError,
    client::PermissionChoice,
    durable::{
        self, Entry, Event, HostClient, Question, Settled,
        wire::{self, PromptParams},
    },
};

use super::sent_prompt::SentPrompt;
use crate::{
    approval::Permission,
    commands::run::{
        backend::Step, interrupt::Interrupts, options::Options, remarks::Remark, settings,
    },
    render::Ending,
    sessions,
};

/// Picks our prompt's steps out of its session's events.
pub struct Following<'a> {
    host: HostClient,
    sent: SentPrompt,
    /// The call that has the prompt.
    request: u64,
    options: &'a Options,
    interrupts: &'a Interrupts,
    /// Whether the agent's requests are left to other clients.
    leaves_requests: bool,
    cancel_request: Option<u64>,
    is_stored: bool,
    /// Whether the prompt is next to run, and the agent has yet to take its settings. `--detach`
    /// waits for that, so that a mistake in them is still reported.
    has_settings_pending: bool,
    /// A step that comes before the next event.
    upcoming: Option<Step<u64>>,
}

impl<'a> Following<'a> {
    /// Sends the prompt.
    pub fn new(
        mut host: HostClient,
        prompt: &PromptParams,
        sent: SentPrompt,
        options: &'a Options,
        interrupts: &'a Interrupts,
        leaves_requests: bool,
    ) -> Self {
        let session = sent.session.session_id.clone();
        Self {
            request: host.prompt(prompt),
            upcoming: Some(Step::Sent { session, cwd: sent.session.cwd.clone().into() }),
            host,
            sent,
            options,
            interrupts,
            leaves_requests,
            cancel_request: None,
            is_stored: false,
            has_settings_pending: !prompt.settings.is_empty(),
        }
    }

    pub fn is_open(&self, request: u64) -> bool {
        let state = self.host.state(self.session());
        state.is_some_and(|state| state.requests().contains_key(&request))
    }

    /// Without a choice, this client declines.
    pub fn answer(&mut self, request: u64, chosen: Option<&PermissionChoice>) {
        self.host.answer(&self.sent.session.session_id, request, chosen.map(Question::selecting));
    }

    fn session(&self) -> &str {
        &self.sent.session.session_id
    }

    /// The session's name, as a suggested command needs it.
    fn name(&self) -> String {
        self.options.host.address(self.options.session.as_deref().unwrap_or(self.session()))
    }

    #[inline]
    pub fn try_next(&mut self) -> Option<Step<u64>> {
        if self.upcoming.is_some() {
            return self.upcoming.take();
        }
        loop {
            let event = self.host.try_next()?;
            if let Some(step) = self.step_of(event) {
                return Some(step);
            }
        }
    }

    pub async fn next(&mut self) -> Step<u64> {
        loop {
            if let Some(step) = self.try_next() {
                return step;
            }
            let step = match self.host.next().await {
                Ok(event) => self.step_of(event),
                Err(error) => Some(Step::Failed(sessions::explain(error))),
            };
            if let Some(step) = step {
                return step;
            }
        }
    }

    #[inline]
    fn step_of(&mut self, event: Event) -> Option<Step<u64>> {
        let step = match event {
            Event::Record { record, settled, .. } => self.step_of_record(record.entry, settled),
            Event::Response { request, result } if request == self.request => {
                self.handle_receipt(result)
            }
            Event::Response { request, .. }
                if self.options.detach && self.cancel_request == Some(request) =>
            {
                return Some(Step::NotDetached);
            }
            Event::Response { result, .. } => {
                result.err().map(|error| Step::warning(error.message))
            }
            Event::Detached { error, .. } => Some(Step::Failed(anyhow!(error.message))),
            Event::Notification { method, params } if method == wire::STRAY => {
                Some(Remark::StrayUpdate(params).into())
            }
            Event::Notification { method, params } if method == wire::STDERR => {
                params.get_text("text").map(|text| Remark::Stderr(text).into())
            }
            event => sessions::link_news(&event).map(Step::warning),
        };
        if self.options.detach { self.while_detaching(step) } else { step }
    }

    /// With `--detach` nothing of the turn is shown. An interrupted run waits for its cancel.
    fn while_detaching(&self, step: Option<Step<u64>>) -> Option<Step<u64>> {
        let is_interrupted = self.interrupts.cause().is_some();
        match step {
            Some(Step::Failed(_)) => step,
            Some(Step::Ended(_)) if is_interrupted => Some(Step::NotDetached),
            _ if self.is_stored && !self.has_settings_pending && !is_interrupted => {
                Some(Step::Detached { session: self.session().into(), name: self.name() })
            }
            Some(Step::Remark(_)) => step,
            _ => None,
        }
    }

    fn handle_receipt(&mut self, result: Result<Json, RpcError>) -> Option<Step<u64>> {
        if let Err(refusal) = result {
            return Some(Step::Failed(match settings::mistake(&refusal) {
                Some(mistake) => mistake.into(),
                None => anyhow!(turnwire::Error::Rpc(refusal)).context("could not send the prompt"),
            }));
        }
        self.is_stored = true;
        // The cancel may have overtaken the prompt.
        if self.interrupts.cause().is_some() {
            self.cancel_request = Some(self.sent.cancel_over(&mut self.host));
        }
        None
    }

    #[inline]
    fn step_of_record(&mut self, entry: Entry, settled: Option<Box<Settled>>) -> Option<Step<u64>> {
        let key = self.sent.key.as_str();
        if let Some(ending) = entry.ending().filter(|ending| ending.key == key) {
            return Some(self.end(ending));
        }
        let state = self.host.state(&self.sent.session.session_id)?;
        match entry {
            Entry::PromptQueued(queued) if queued.key == key => {
                self.has_settings_pending &= !queued.is_behind_others;
                Some(Step::Activity("waiting for its turn"))
            }
            // A notice about the revival comes before the turn that needed it.
            Entry::Notice(notice) => Some(Step::warning(notice.text)),
            // Other clients' prompts may run before ours.
            _ if state.running_key() != Some(key) => None,
            Entry::Update(update) => {
                let ordinal = state.updates_in_turn()? - 1;
                Some(Step::Recorded { update, turn: state.turns(), ordinal })
            }
            Entry::TurnStarted(_) => {
                self.has_settings_pending = false;
                Some(Step::Activity("working"))
            }
            Entry::TerminalOutput(piece) => Some(Remark::TerminalOutput(piece).into()),
            Entry::StrayOutput(payload) => Some(Remark::StrayOutput(payload).into()),
            Entry::RequestOpened(_) if self.options.detach => None,
            Entry::RequestOpened(question) => Some(self.ask(&question)),
            Entry::RequestResolved(resolution) => {
                let Settled::Request(question) = *settled? else { return None };
                let permission = Permission::of(&question)?;
                let decision = permission.decision(&resolution);
                Some(Step::Decided(Box::new((permission, decision))))
            }
            _ => None,
        }
    }

    fn end(&mut self, ending: &durable::Ending) -> Step<u64> {
        let was_never_ready = std::mem::take(&mut self.has_settings_pending);
        if let Err(error) = ending.response()
            && (settings::mistake(&error).is_some() || (self.options.detach && was_never_ready))
        {
            return Step::Failed(settings::explain(error));
        }
        let mut ending = Ending::recorded(self.session(), ending);
        if let Err(turnwire::Error::Rpc(error)) = &mut ending.outcome {
            settings::add_advice(error);
        }
        Step::Ended(Box::new(ending))
    }

    fn ask(&mut self, question: &Question) -> Step<u64> {
        let Some(permission) = Permission::of(question) else {
            if self.leaves_requests {
                return Step::warning("the agent waits for input that only an editor can give");
            }
            self.answer(question.request, None);
            return Step::warning("the agent asks for input that only an editor can give");
        };
        if self.leaves_requests {
            self.upcoming = Some(Step::warning(sessions::awaits_answer(&self.name())));
        }
        Step::Request(Box::new((permission, question.request)))
    }
}
