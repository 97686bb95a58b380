//! One session in a keeper. Its [`Phase`] says what it waits for from the agent.
//!
//! ```text
//! Closed ──────┬─> Opening ─> Restoring ─> Idle <─> Running
//! Unimported ──┘                  ^        │  │
//!                                 │        │  └─> Closing ─> Closed
//!                                 └─ Adjusting
//! ```
//!
//! Any phase but an import's goes back to `Closed` when the agent ends.

mod closing;
mod opening;
mod prompt_queue;
mod questions;
mod relaying;
mod settings;
mod setup;
mod steering;
mod turns;
mod work;

use std::{collections::BTreeMap, sync::Arc};

use turnwire::{
    Json, RpcError, UpdateKind,
    durable::{
        Decider, Entry, Notice, SessionState, Snapshot,
        wire::{Expiry, Speaker, State},
    },
    proto::{
        Cause, Id, Policy, RawUpdate,
        internal::{Adjustment, Restoration, is_mode_confirmation},
        object,
    },
};

use super::{
    ClientCall, Context, Effect, FollowUp, Timer,
    agent::{Owner, SettingRequest},
    recorder::{Custody, Recorder},
};
use crate::journal::Summary;
use opening::Opening;
use prompt_queue::PromptQueue;
use setup::UnstoredSetup;
pub(super) use setup::first_setup;
use turns::Turn;
use work::Work;

/// How many refused methods are told of between one prompt and the next.
const MAX_REFUSALS: usize = 16;

pub(super) struct Session {
    pub recorder: Recorder,
    phase: Phase,
    condition: Condition,
    setup: UnstoredSetup,
    /// Whether its agent is being started with the spare command.
    uses_spare_agent: bool,
    work: Work,
    /// The policy of the latest prompt, which holds until the next.
    policy: Option<Policy>,
    /// Whether an editor has closed it, and no editor or command has opened it since.
    pub is_abandoned: bool,
    /// Whether this keeper's log has been put beside its journal.
    has_log: bool,
    /// The methods whose refusal has been recorded since the last turn started.
    refused_methods: Vec<String>,
    queue: PromptQueue,
    /// The calls that wait until the agent has it open.
    blocked: Vec<ClientCall>,
    /// How many of its clients' requests are with the agent.
    open_calls: usize,
    /// How many of those change its settings.
    open_changes: usize,
    /// The agent's ids for the open questions, by their offsets.
    question_ids: BTreeMap<u64, Id>,
    /// The timer of its wait for the agent.
    deadline: Option<Timer>,
    /// The timer of the last client that left while a question was open.
    absence: Option<Timer>,
    /// Whether stray output has been recorded since the last turn started.
    has_stray_note: bool,
    /// The requests to stop it, once its agent has ended. They wait until that is on disk.
    pub stop_requests: Vec<ClientCall>,
}

/// What may be done with a session's journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Anything.
    Sound,
    /// It is damaged or cannot be written, so only a prompt adds to it.
    Fragile,
    /// It is a copy of another machine's, and is only read.
    Copy,
}

/// What a session is doing with the agent. It has at most one request of its own open there.
enum Phase {
    /// The agent does not have it open.
    Closed,
    /// The agent has it from before and we do not, so the agent's replay will start the journal.
    Unimported,
    Opening(Opening),
    /// Its settings are being put back.
    Restoring(Box<Restoration>),
    /// The first prompt's settings are being applied. This request is with the agent.
    Adjusting(Box<Adjustment>, SettingRequest),
    Idle,
    Running(Turn),
    Closing,
}

/// What it is.
impl Session {
    /// A session that the agent does not have open.
    pub fn new(id: Arc<str>, state: SessionState, summary: Summary, condition: Condition) -> Self {
        Self {
            recorder: Recorder::new(id, state, summary),
            phase: Phase::Closed,
            condition,
            setup: UnstoredSetup::default(),
            uses_spare_agent: false,
            work: Work::default(),
            policy: None,
            is_abandoned: false,
            has_log: false,
            refused_methods: Vec::new(),
            open_calls: 0,
            queue: PromptQueue::default(),
            blocked: Vec::new(),
            open_changes: 0,
            question_ids: BTreeMap::new(),
            deadline: None,
            absence: None,
            has_stray_note: false,
            stop_requests: Vec::new(),
        }
    }

    #[inline]
    pub fn id(&self) -> &Arc<str> {
        self.recorder.id()
    }

    #[inline]
    pub fn state(&self) -> &SessionState {
        self.recorder.state()
    }

    #[inline]
    pub fn agent_id(&self) -> &str {
        &self.state().created().agent_session_id
    }

    /// The directories whose files its agent may use.
    pub fn roots(&self) -> Vec<String> {
        let created = self.state().created();
        std::iter::once(&created.cwd).chain(&created.additional_directories).cloned().collect()
    }

    pub fn has_turn(&self) -> bool {
        matches!(self.phase, Phase::Running(_))
    }

    /// Whether a prompt runs or waits.
    pub fn is_busy(&self) -> bool {
        self.has_turn() || !self.queue.is_empty()
    }

    pub fn has_blocked_calls(&self) -> bool {
        !self.blocked.is_empty()
    }

    /// Whether anything runs or waits in it.
    pub fn is_in_use(&self) -> bool {
        self.is_busy() || self.has_question() || self.is_working()
    }

    pub fn has_question(&self) -> bool {
        !self.state().requests().is_empty()
    }

    /// Whether ending the agent would fail something of this session's.
    pub fn needs_agent(&self) -> bool {
        self.is_in_use() || self.has_blocked_calls()
    }

    /// The standing answer to its agent's requests, if there is one.
    pub fn policy(&self) -> Option<Policy> {
        self.policy
    }

    pub fn has_expired(&self, expiry: Expiry, now: u64) -> bool {
        self.recorder.silent_for(now) >= expiry.silent_for && (expiry.force || !self.is_in_use())
    }

    fn is_open_in_agent(&self) -> bool {
        matches!(self.phase, Phase::Idle | Phase::Running(_))
    }

    /// Whether a prompt or a call waits for the agent to open it, or to change its settings.
    fn awaits_agent(&self) -> bool {
        let has_next_prompt = !self.has_turn() && !self.queue.is_empty();
        self.has_blocked_calls()
            || (has_next_prompt && !self.may_start_turn())
            || matches!(self.phase, Phase::Closing)
    }
}

/// Going on by itself.
impl Session {
    pub fn advance(&mut self, has_twin_turn: bool, context: &mut Context) {
        if (self.needs_agent() || self.is_open_in_agent())
            && !self.has_log
            && self.condition != Condition::Copy
        {
            self.has_log = true;
            context.effects.push_back(Effect::ShareLog(self.id().clone()));
        }
        self.close_if_stale(context);
        self.open_if_needed(context);
        if context.agent.is_ready() {
            // A call that waited comes before the next turn, since it may change a setting.
            if self.is_open_in_agent() && self.has_blocked_calls() {
                self.unblock(context);
            } else {
                self.advance_turns(has_twin_turn, context);
            }
        }
        self.advance_work(context);
        if !self.awaits_agent() {
            self.deadline = None;
        } else if self.deadline.is_none() {
            self.deadline = Some(context.start_timer(self.id(), Timer::Preparation));
        }
    }

    /// With `is_letting_go`, the summary says that no keeper has the session.
    pub fn commit(&mut self, is_letting_go: bool, context: &mut Context) {
        // Whoever takes a session over ends the agent that its summary names.
        let agent_process = context.agent.process().filter(|_| !is_letting_go);
        let state = match self.phase {
            _ if self.has_question() => State::Waiting,
            _ if self.is_in_use() => State::Running,
            Phase::Closed if agent_process.is_none() => State::Stopped,
            _ => State::Idle,
        };
        let keeper = (!is_letting_go).then_some(&context.address);
        let former_keeper =
            (is_letting_go && context.agent.is_live()).then_some(&context.address.socket);
        let custody =
            Custody { state, keeper, agent_process, commands: &self.work.commands, former_keeper };
        context.effects.extend(self.recorder.start_commit(context.now, custody));
    }

    pub fn handle_timer(&mut self, timer: Timer, context: &mut Context) {
        if timer == Timer::ReplayPause {
            self.handle_replay_pause(context);
        } else if self.deadline == Some(timer) {
            let why = "The agent did not get the session ready in five minutes";
            self.fail_waiting(&RpcError::internal(why).with_cause(Cause::AgentHung), context);
            self.abandon_preparing(context);
        } else if self.absence == Some(timer) {
            self.settle_declined(context);
        } else {
            self.handle_silence(timer);
        }
    }
}

/// What clients do.
impl Session {
    /// Serves a load or a resume.
    pub fn attach(&mut self, call: &ClientCall, context: &mut Context) -> Result<(), RpcError> {
        let from = context.readers.start_of(call, &self.recorder)?;
        self.take_setup(call, context)?;
        self.is_abandoned &= Speaker::of(&call.params).is_none();
        self.attach_at(from, call, self.state().settings().to_json(), context);
        Ok(())
    }

    fn attach_at(&mut self, from: u64, call: &ClientCall, result: Json, context: &mut Context) {
        let snapshot = Snapshot {
            may_drive: call.sender.may_drive && self.condition != Condition::Copy,
            may_be_behind: self.condition == Condition::Copy,
            takes_settings: true,
            is_working: self.is_working(),
            ..self.state().snapshot()
        };
        context.readers.attach(&mut self.recorder, call, from, result, snapshot);
    }
}

/// What the user is told.
impl Session {
    fn tell(&mut self, text: String, now: u64) {
        self.recorder.record(now, Entry::Notice(Notice { text, refused_method: None }));
    }

    /// Records, once a turn, that the agent has written to a session that it has not opened.
    pub fn note_stray(&mut self, agent_id: &str, now: u64) {
        if !std::mem::replace(&mut self.has_stray_note, true) {
            let payload = object! { "agentSessionId": format!("{agent_id:.256}") };
            self.recorder.record(now, Entry::StrayOutput(payload));
        }
    }

    /// Records, once a turn, that the agent's requests with this method are refused.
    pub fn note_refusal(&mut self, method: &str, why: &str, now: u64) {
        let method = format!("{method:.256}");
        if self.refused_methods.len() < MAX_REFUSALS && !self.refused_methods.contains(&method) {
            let text = format!("The agent's request `{method}` was refused, since {why}");
            self.refused_methods.push(method.clone());
            self.recorder.record(now, Entry::Notice(Notice { text, refused_method: Some(method) }));
        }
    }
}

/// What the agent does.
impl Session {
    #[inline]
    pub fn handle_update(&mut self, update: RawUpdate, context: &mut Context) {
        let (kind, is_child) = (update.kind(), update.session_id() != self.agent_id());
        if !self.has_turn() && !self.admits_between_turns(&update, is_child) {
            return;
        }
        let new_child = match kind {
            UpdateKind::SubagentUpdate => update.json().get_text("sessionId"),
            _ => None,
        };
        if self.is_open_in_agent() {
            self.watch_work(&update);
        }
        self.recorder.record_update(context.now, update, is_child);
        if let Some(child) = new_child {
            context.agent.ids.assign_if_new(&child, Owner::Session(self.id().clone()));
            self.adopt_strays(&child, context);
        }
    }

    /// Whether an update is recorded, and is not only the echo of something that we asked for.
    fn admits_between_turns(&mut self, update: &RawUpdate, is_child: bool) -> bool {
        let kind = update.kind();
        let is_about_settings = !is_child
            && matches!(kind, UpdateKind::CurrentModeUpdate | UpdateKind::ConfigOptionUpdate);
        match &mut self.phase {
            // The journal already has what the agent replays, even after its load has failed.
            Phase::Closed => kind == UpdateKind::AvailableCommandsUpdate,
            Phase::Opening(opening) => {
                opening.note_update();
                opening.is_import || kind == UpdateKind::AvailableCommandsUpdate
            }
            Phase::Restoring(restoration) if is_about_settings => {
                restoration.current.apply_update(&update.json());
                false
            }
            Phase::Restoring(_) => !is_mode_confirmation(update),
            Phase::Adjusting(adjustment, _) if is_about_settings => {
                adjustment.settings.apply_update(&update.json());
                false
            }
            _ => true,
        }
    }

    fn adopt_strays(&mut self, agent_id: &str, context: &mut Context) {
        for update in context.agent.strays.adopt(agent_id) {
            self.handle_update(update, context);
        }
    }

    /// The agent has answered the request that the phase waits for.
    pub fn handle_response(&mut self, response: Result<Json, RpcError>, context: &mut Context) {
        match self.phase {
            Phase::Opening(_) => self.handle_open_response(response, context),
            Phase::Restoring(_) => self.handle_restore_response(response, context),
            Phase::Adjusting(..) => self.handle_adjust_response(response, context),
            Phase::Running(_) => self.end_turn(response, context),
            Phase::Closing => self.phase = Phase::Closed,
            Phase::Closed | Phase::Unimported | Phase::Idle => {}
        }
    }

    pub fn handle_agent_gone(&mut self, error: &RpcError, context: &mut Context) {
        self.handle_response(Err(error.clone()), context);
        self.settle_questions(Decider::Agent, context);
        self.end_work(error.message.lines().next().unwrap_or_default(), context);
        if !self.is_importing() {
            (self.phase, self.open_calls, self.open_changes) = (Phase::Closed, 0, 0);
        }
    }
}

/// Ending.
impl Session {
    /// Fails the prompts and the calls that wait for the agent.
    pub fn fail_waiting(&mut self, error: &RpcError, context: &mut Context) {
        if self.is_importing() {
            context.follow_ups.push_back(FollowUp::Discard(self.id().clone(), error.clone()));
            return;
        }
        self.uses_spare_agent = false;
        self.drop_prompts(|_| true, &Err(error.clone()), context.now);
        for call in std::mem::take(&mut self.blocked) {
            context.readers.respond(&call, Err(error.clone()));
        }
    }

    /// Frees it in the agent, which deletes its own transcript only with `is_for_good`.
    pub fn discard_in_agent(&mut self, is_for_good: bool, context: &mut Context) {
        self.cancel_turn(context);
        let adapter = &mut context.agent.adapter;
        if self.is_open_in_agent() && !(is_for_good && adapter.delete(self.agent_id())) {
            adapter.close(None, self.agent_id());
        }
    }

    /// Lets go at once, and tells all who wait.
    pub fn abort(self, error: &RpcError, context: &mut Context) {
        let Context { agent, readers, effects, .. } = context;
        effects.push_back(Effect::EndTerminals(self.id().clone()));
        for id in self.question_ids.values() {
            agent.adapter.respond(id, &Err(RpcError::cancelled()));
        }
        agent.ids.mark_gone(self.id());
        agent.adapter.forget_steps(self.id());
        readers.fail_session(self.recorder, error);
        for call in self.blocked.iter().chain(&self.stop_requests) {
            readers.respond(call, Err(error.clone()));
        }
    }
}
