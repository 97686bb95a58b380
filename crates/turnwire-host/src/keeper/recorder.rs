//! One session's records, on their way to the disk.

use std::sync::Arc;

use turnwire::{
    Json,
    durable::{Entry, Record, SessionState, wire::State},
    proto::{Batch, RawUpdate},
};

use super::{ClientId, Effect};
use crate::{
    Process,
    journal::{KeeperAddress, Segment, Summary, Writer},
};

/// Numbers each record, folds it into the session's state, and hands it to the next commit.
pub(super) struct Recorder {
    id: Arc<str>,
    quoted_id: Json,
    state: SessionState,
    writer: Writer,
    /// The last offset that is on disk.
    committed: u64,
    /// When records were last committed, in milliseconds since 1970.
    committed_at: u64,
    running_commit: Option<Commit>,
    /// The frames for clients that are not attached, which wait for the next commit.
    waiting_frames: Vec<(ClientId, Batch)>,
    stored_summary: Summary,
}

/// What a commit stores, and what may be sent once it has.
#[derive(Default)]
pub(super) struct Commit {
    pub segments: Vec<Segment>,
    pub frames: Vec<(ClientId, Batch)>,
}

/// The part of a summary that the records do not tell.
pub(super) struct Custody<'a> {
    pub state: State,
    pub keeper: Option<&'a KeeperAddress>,
    pub agent_process: Option<&'a Process>,
    pub commands: &'a [Process],
    pub former_keeper: Option<&'a String>,
}

impl Recorder {
    pub fn new(id: Arc<str>, state: SessionState, stored_summary: Summary) -> Self {
        Self {
            quoted_id: Json::from(&*id),
            id,
            writer: Writer::new(state.last_offset()),
            committed: state.last_offset(),
            committed_at: state.updated_at(),
            state,
            running_commit: None,
            waiting_frames: Vec::new(),
            stored_summary,
        }
    }

    pub fn id(&self) -> &Arc<str> {
        &self.id
    }

    pub fn quoted_id(&self) -> &str {
        self.quoted_id.as_str()
    }

    /// This includes the records that are not on disk yet.
    #[inline]
    pub fn state(&self) -> &SessionState {
        &self.state
    }

    pub fn committed(&self) -> u64 {
        self.committed
    }

    pub fn unstored_bytes(&self) -> usize {
        self.writer.bytes()
    }

    pub fn is_committing(&self) -> bool {
        self.running_commit.is_some()
    }

    /// How many milliseconds have passed since its last record.
    pub fn silent_for(&self, now: u64) -> u64 {
        if self.unstored_bytes() > 0 { 0 } else { now.saturating_sub(self.committed_at) }
    }

    pub fn record(&mut self, now: u64, entry: Entry) {
        self.writer.entry(now, &entry);
        self.state.apply(&Record { offset: self.writer.head(), ts: now, entry });
    }

    #[inline]
    pub fn record_update(&mut self, now: u64, update: RawUpdate, is_child: bool) {
        self.writer.update(now, &update, is_child);
        let entry = Entry::Update(update);
        self.state.apply(&Record { offset: self.writer.head(), ts: now, entry });
    }

    pub fn send_after_commit(&mut self, client: ClientId, frames: Batch) {
        self.waiting_frames.push((client, frames));
    }

    /// The frames that will now never have their commit.
    pub fn into_unsent(self) -> impl Iterator<Item = (ClientId, Batch)> {
        self.running_commit.unwrap_or_default().frames.into_iter().chain(self.waiting_frames)
    }

    /// Commits are grouped by the one before them, and never delayed by a timer.
    pub fn start_commit(&mut self, now: u64, custody: Custody) -> Option<Effect> {
        if self.is_committing() {
            return None;
        }
        let Custody { state, keeper, agent_process, commands, former_keeper } = custody;
        let (segments, stored) = (self.writer.take(), &self.stored_summary);
        let is_summary_stale = stored.state != state
            || stored.keeper.as_ref() != keeper
            || stored.agent_process.as_ref() != agent_process
            || stored.commands != commands
            || segments.iter().any(|segment| segment.is_landmark);
        if segments.is_empty() && !is_summary_stale && self.waiting_frames.is_empty() {
            return None;
        }
        let mut summary = None;
        if is_summary_stale {
            let (keeper, agent_process) = (keeper.cloned(), agent_process.cloned());
            self.stored_summary = Summary {
                state,
                keeper,
                agent_process,
                commands: commands.into(),
                former_keeper: former_keeper.cloned(),
                ..Summary::of(&self.state)
            };
            summary = Some(Box::new(self.stored_summary.clone()));
        }
        if !segments.is_empty() {
            self.committed_at = now;
        }
        let frames = std::mem::take(&mut self.waiting_frames);
        self.running_commit = Some(Commit { segments: segments.clone(), frames });
        Some(Effect::Commit(self.id.clone(), segments, summary))
    }

    pub fn finish_commit(&mut self) -> Commit {
        let commit = self.running_commit.take().unwrap_or_default();
        if let Some(last) = commit.segments.last() {
            self.committed = last.last;
        }
        commit
    }
}
