//! Prompts run one at a time, in the order of their arrival, and each has exactly one ending.

use turnwire::{
    Json, RpcError, StopReason,
    durable::{
        Decider, Ending, Entry, Prompted,
        wire::{self, CancelParams, PromptParams},
    },
    proto::{Setting, TurnSigns, internal::Adjustment},
};

use super::{Phase, Session, prompt_queue::Prompt};
use crate::keeper::{ClientCall, Context, FollowUp};

const MAX_KEY_BYTES: usize = 255;

/// What a journal does not keep of the running turn.
pub(super) struct Turn {
    pub settings: Vec<Setting>,
    pub is_cancelled: bool,
    unsent: Option<UnsentPrompt>,
}

/// A prompt goes to the agent only once its start is on disk, so that no turn runs without a trace.
struct UnsentPrompt {
    start_offset: u64,
    blocks: Json,
    meta: Option<Json>,
}

impl Session {
    pub fn accept_prompt(
        &mut self,
        call: &ClientCall,
        has_twin_turn: bool,
        context: &mut Context,
    ) -> Result<(), RpcError> {
        let params: PromptParams = call.params.decode()?;
        if !context.readers.is_attached(call.client, self.id()) {
            return Err(RpcError::new(wire::TRY_AGAIN, "Load the session first"));
        }
        if !self.state().has_had_prompt(&params.key) {
            self.check_mode_is_known(&params.settings)?;
            self.prepare_for_prompt(context)?;
        }
        let is_prepared =
            self.may_start_turn() && context.agent.is_ready() && params.settings.is_empty();
        self.queue_prompt(call, params, has_twin_turn, is_prepared, context.now)?;
        if context.agent.is_ready() {
            self.advance_turns(has_twin_turn, context);
        }
        Ok(())
    }

    /// With `is_prepared`, its turn starts in this same step unless it must wait for another.
    pub(super) fn queue_prompt(
        &mut self,
        call: &ClientCall,
        params: PromptParams,
        has_twin_turn: bool,
        is_prepared: bool,
        now: u64,
    ) -> Result<(), RpcError> {
        if self.state().has_had_prompt(&params.key) {
            return Ok(());
        }
        let has_valid_key = (1..=MAX_KEY_BYTES).contains(&params.key.len());
        if !has_valid_key || !params.prompt.as_str().starts_with('[') {
            let why = "A prompt is a list of blocks, with a key of 1 to 255 bytes";
            return Err(RpcError::invalid_params(why));
        }
        self.queue.admit(&params.key, self.check_prompt_settings(&params.settings))?;
        self.note_driver(&call.sender, now);
        let is_behind_others = self.is_busy() || has_twin_turn;
        if is_behind_others || !is_prepared {
            let (key, prompt) = (params.key.clone(), params.prompt.clone());
            let queued = Prompted { turn: None, key, is_behind_others, prompt };
            self.recorder.record(now, Entry::PromptQueued(queued));
        }
        self.queue.push(call, params);
        Ok(())
    }

    /// A change of settings that is still with the agent must not take effect in the middle of a turn.
    pub(super) fn may_start_turn(&self) -> bool {
        matches!(self.phase, Phase::Idle) && self.open_changes == 0 && !self.setup.is_stale
    }

    /// The agent must be ready.
    pub(super) fn advance_turns(&mut self, has_twin_turn: bool, context: &mut Context) {
        if self.may_start_turn()
            && let Some(prompt) = self.queue.first().filter(|prompt| !prompt.is_adjusted)
        {
            let adjustment =
                Adjustment::new(self.state().settings().clone(), &prompt.params.settings);
            self.adjust(Box::new(adjustment), context);
        }
        if self.may_start_turn()
            && !has_twin_turn
            && let Some(prompt) = self.queue.pop_if_adjusted()
        {
            self.start_turn(prompt, context);
        }
        let committed = self.recorder.committed();
        if let Phase::Running(turn) = &mut self.phase
            && let Some(prompt) = turn.unsent.take_if(|prompt| prompt.start_offset <= committed)
        {
            let adapter = &mut context.agent.adapter;
            adapter.prompt(self.id(), self.agent_id(), &prompt.blocks, prompt.meta.as_ref());
        }
    }

    fn start_turn(&mut self, Prompt { client, params, .. }: Prompt, context: &mut Context) {
        let PromptParams { key, prompt: blocks, approve: policy, settings, meta, .. } = params;
        self.confirm_mode(context.now);
        let turn = Some(self.state().turns() + 1);
        let started = Prompted { turn, key, is_behind_others: false, prompt: blocks.clone() };
        self.recorder.record(context.now, Entry::TurnStarted(started));
        let unsent = Some(UnsentPrompt { start_offset: self.state().last_offset(), blocks, meta });
        self.phase = Phase::Running(Turn { settings, is_cancelled: false, unsent });
        (self.policy, self.has_stray_note) = (policy, false);
        self.refused_methods.clear();
        context.readers.note_prompter(client, self.id(), self.state().last_offset());
        // An agent that gives one id twice means the session that it was last prompted in.
        context.agent.ids.assign(self.agent_id(), self.id());
    }

    pub(super) fn end_turn(&mut self, response: Result<Json, RpcError>, context: &mut Context) {
        let Phase::Running(Turn { is_cancelled, .. }) = self.phase else { return };
        let is_normal = !is_cancelled
            && response.as_ref().is_ok_and(|result| {
                result.get_text("stopReason").as_deref() != Some(StopReason::Cancelled.name())
            });
        // After a normal end, a request may be that of a subagent which works on.
        if !is_normal {
            self.settle_questions(Decider::TurnEnd, context);
        }
        self.work.calls.end_turn(is_normal);
        self.phase = Phase::Idle;
        if let Some(completion) = self.state().completion(response, is_cancelled) {
            self.recorder.record(context.now, completion);
        }
        context.follow_ups.push_back(FollowUp::WakeTwins(self.agent_id().into()));
    }

    /// Keys that have ended, or that were never seen, are passed over.
    pub fn cancel(&mut self, params: CancelParams, context: &mut Context) {
        let CancelParams { keys, work_before, .. } = params;
        // A cancel that was meant for a turn which has just ended must not linger in an idle agent.
        if let Some(offset) = work_before
            && !self.is_busy()
            && (keys.is_empty() || self.is_in_use())
        {
            return self.cancel_work(offset, context);
        }
        let is_named = |key: &str| keys.iter().any(|named| named == key);
        let is_first_named = self.queue.first().is_some_and(|first| is_named(&first.params.key));
        let was_preparing = is_first_named && !self.has_turn() && self.awaits_agent();
        self.drop_prompts(is_named, &Ok(StopReason::Cancelled.to_result()), context.now);
        if self.state().running_key().is_some_and(is_named) {
            self.cancel_turn(context);
        } else if was_preparing {
            self.abandon_preparing(context);
        }
    }

    pub fn cancel_turn(&mut self, context: &mut Context) {
        let Phase::Running(turn) = &mut self.phase else { return };
        if turn.unsent.is_some() {
            self.end_turn(Ok(StopReason::Cancelled.to_result()), context);
        } else if !std::mem::replace(&mut turn.is_cancelled, true) {
            context.agent.adapter.cancel(self.agent_id());
            self.settle_questions(Decider::Cancel, context);
        }
    }

    pub(super) fn drop_prompts(
        &mut self,
        select: impl Fn(&str) -> bool,
        response: &Result<Json, RpcError>,
        now: u64,
    ) {
        for key in self.queue.remove(select) {
            let ending = Ending::new(key, response.clone(), TurnSigns::default());
            self.recorder.record(now, Entry::PromptDropped(ending));
        }
    }
}
