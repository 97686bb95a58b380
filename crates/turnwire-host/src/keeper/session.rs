//! One session in a keeper, and getting its records to the disk.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use turnwire::{
    Json, RpcError,
    durable::{
        Entry,
        wire::{Expiry, State},
    },
    proto::{Adjustment, Batch, Id, object},
};

use super::{
    Call, ClientId, Effect, Keeper, Timer,
    revival::LateReplay,
    turns::{Prompt, Turn},
};
use crate::journal::{History, JournalError, Segment, Summary, Writer};

pub(super) struct Session {
    pub id: Arc<str>,
    pub quoted_id: Json,
    pub is_due: bool,
    pub history: History,
    pub writer: Writer,
    /// The last offset that is on disk.
    pub committed: u64,
    /// The time of its last commit.
    updated_at: u64,
    committing: Option<Vec<Segment>>,
    /// As last stored.
    summary: Summary,
    /// Frames for clients that are not attached: those for after the running commit, and the next.
    after_commit: [Vec<(ClientId, Batch)>; 2],
    pub standing: Standing,
    pub late_replay: Option<LateReplay>,
    /// The `mcpServers` and `_meta` that a client last opened it with. They may hold secrets.
    pub opening: Json,
    /// Calls that wait until the agent has it open.
    pub blocked: Vec<Call>,
    pub queue: VecDeque<Prompt>,
    /// The keys of the prompts that it has refused, the latest first, and why.
    pub refusals: VecDeque<(String, RpcError)>,
    pub turn: Option<Turn>,
    /// The agent's ids for the open questions.
    pub question_ids: BTreeMap<u64, Id>,
    /// How many of its clients' `session/set_*` requests are with the agent.
    pub open_changes: usize,
    /// The timer of its wait for the agent.
    pub deadline: Option<Timer>,
    /// The timer of the last client that left while a request was open.
    pub absence: Option<Timer>,
    /// Whether stray output has been recorded since the last turn started.
    pub has_stray_note: bool,
    /// Requests to stop it, which are answered once its journal has been released.
    pub stoppers: Vec<Call>,
}

/// Whether the agent has a session open.
pub(super) enum Standing {
    Closed,
    /// The agent has it from before, and we do not: its replay starts the journal.
    ToImport,
    Importing,
    /// Its replay is not recorded again.
    Reviving,
    /// Its settings are being put back; the first of these requests is with the agent.
    Restoring(VecDeque<(&'static str, Json)>),
    /// The first prompt's settings are being applied.
    Adjusting(Box<Adjustment>),
    Open,
}

impl Session {
    pub fn new(id: Arc<str>, history: History, summary: Summary) -> Self {
        Self {
            quoted_id: Json::from(&*id),
            id,
            is_due: false,
            writer: Writer::new(history.head),
            committed: history.head,
            updated_at: history.updated_at,
            history,
            committing: None,
            summary,
            after_commit: Default::default(),
            standing: Standing::Closed,
            late_replay: None,
            opening: object! {},
            blocked: Vec::new(),
            queue: VecDeque::new(),
            refusals: VecDeque::new(),
            turn: None,
            question_ids: BTreeMap::new(),
            open_changes: 0,
            deadline: None,
            absence: None,
            has_stray_note: false,
            stoppers: Vec::new(),
        }
    }

    pub fn record(&mut self, now: u64, entry: &Entry) {
        self.writer.entry(now, entry);
        self.history.apply(entry, self.writer.head());
    }

    pub fn agent_id(&self) -> &str {
        &self.history.created.agent_session_id
    }

    pub fn roots(&self) -> Vec<String> {
        let created = &self.history.created;
        std::iter::once(&created.cwd).chain(&created.additional_directories).cloned().collect()
    }

    pub fn is_busy(&self) -> bool {
        self.turn.is_some() || !self.queue.is_empty()
    }

    pub fn has_expired(&self, expiry: Expiry, now: u64) -> bool {
        let is_open = self.is_busy() || !self.history.questions.is_empty();
        let updated_at = if self.writer.bytes() > 0 { now } else { self.updated_at };
        now.saturating_sub(updated_at) >= expiry.silent_for && (expiry.force || !is_open)
    }

    pub fn is_importing(&self) -> bool {
        matches!(self.standing, Standing::ToImport | Standing::Importing)
    }

    pub fn is_stored(&self) -> bool {
        self.committing.is_none()
    }

    pub fn send_after_commit(&mut self, client: ClientId, frames: Batch) {
        self.after_commit[1].push((client, frames));
    }

    pub fn take_unsent(&mut self) -> Vec<(ClientId, Batch)> {
        std::mem::take(&mut self.after_commit).concat()
    }

    fn state(&self, has_agent: bool) -> State {
        match self.standing {
            _ if !self.history.questions.is_empty() => State::Waiting,
            _ if self.is_busy() => State::Running,
            Standing::Closed if !has_agent => State::Stopped,
            _ => State::Idle,
        }
    }
}

impl Keeper {
    /// Commits are grouped by the one before them, and never delayed by a timer.
    pub(super) fn advance_commit(&mut self, id: &Arc<str>) {
        let is_letting_go = self.has_left_agent() || self.is_releasing(id);
        let keeper = (!is_letting_go).then_some(&self.address);
        let Some(session) = self.sessions.get_mut(id).filter(|it| it.is_stored()) else { return };
        let (state, old) = (session.state(self.agent.process.is_some()), &session.summary);
        let segments = session.writer.take();
        let has_changed = (old.state, old.keeper.as_ref(), &old.agent_process)
            != (state, keeper, &self.agent.process)
            || segments.iter().any(|segment| segment.is_landmark);
        if segments.is_empty() && !has_changed && session.after_commit[1].is_empty() {
            return;
        }
        let summary = has_changed.then(|| {
            let (keeper, agent_process) = (keeper.cloned(), self.agent.process.clone());
            session.summary = Summary {
                state,
                keeper,
                agent_process,
                ..session.history.summary(session.writer.head())
            };
            Box::new(session.summary.clone())
        });
        if !segments.is_empty() {
            session.updated_at = self.now;
        }
        session.after_commit.swap(0, 1);
        session.committing = Some(segments.clone());
        self.effects.push_back(Effect::Commit(id.clone(), segments, summary));
    }

    /// A commit has ended.
    pub fn handle_committed(&mut self, id: &str, result: Result<(), JournalError>) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        if let Err(error) = result {
            // What the agent does now could not be recorded.
            self.stop_agent(RpcError::internal(format!("The agent was ended: {error}")));
            return self.drop_session(id, &error.to_rpc(id), false);
        }
        let segments = session.committing.take().unwrap_or_default();
        session.committed = segments.last().map_or(session.committed, |segment| segment.last);
        for (client, frames) in std::mem::take(&mut session.after_commit[0]) {
            self.clients.get_mut(&client).into_iter().for_each(|client| client.out.append(&frames));
        }
        for client in self.clients.values_mut() {
            client.attachments.get_mut(id).into_iter().for_each(|it| it.offer(&segments));
        }
    }
}
