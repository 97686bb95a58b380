//! What a keeper's rules need done.

use std::{sync::Arc, time::Duration};

use turnwire::{Json, proto::Id};

use super::{AgentStart, ClientId, FileOperation, TerminalOperation};
use crate::{
    Process,
    journal::{Segment, Summary},
};

/// What a [`Keeper`](super::Keeper) needs done. Each names the method that takes its outcome.
#[derive(Debug)]
pub enum Effect {
    /// Start the agent: `handle_agent_started`, and in any case at last `handle_agent_gone`.
    StartAgent(Box<AgentStart>),
    /// Close the agent's input, and end it.
    StopAgent,
    /// Take over this session's journal: `handle_claimed`.
    Claim(Arc<str>),
    /// Make a journal: `handle_created`.
    Create(Box<Summary>),
    /// Append to a journal: `handle_committed`.
    Commit(Arc<str>, Vec<Segment>, Option<Box<Summary>>),
    /// Read a journal: `handle_read`.
    Read(Read),
    /// Unlock a journal, or with `true` delete it: `handle_released`.
    Release(Arc<str>, bool),
    /// Serve the numbered request for a file inside these roots: `handle_served`.
    ServeFile(u64, FileOperation, Json, Vec<String>),
    /// Serve a request about a terminal: `handle_terminal_output`, and then `handle_served`.
    ServeTerminal(Box<TerminalRequest>),
    /// End the commands in this session's terminals.
    EndTerminals(Arc<str>),
    /// After a pause, see whether this agent still runs a command for this session: `handle_commands`.
    FindCommands(Arc<str>, Option<Process>),
    /// Put the keeper's log beside this session's journal.
    ShareLog(Arc<str>),
    /// Read the log beside this session's journal, for this client's request: `handle_log`.
    ReadLog(Arc<str>, ClientId, Id),
    /// Let a timer's time pass for this session: `handle_timer`.
    Wait(Arc<str>, Timer),
    /// Close a client's link: `handle_client_gone`.
    Disconnect(ClientId),
}

/// One of the agent's requests about a terminal.
#[derive(Debug)]
pub struct TerminalRequest {
    /// Our number for it.
    pub number: u64,
    /// What the agent wants.
    pub operation: TerminalOperation,
    /// Its parameters.
    pub params: Json,
    /// The session that it belongs to.
    pub session: Arc<str>,
    /// That session's directory.
    pub cwd: String,
}

/// A read of a journal for a client.
#[derive(Clone, Debug)]
pub struct Read {
    /// The session.
    pub session: Arc<str>,
    /// The first offset wanted.
    pub from: u64,
    /// Up to this offset, only each tool call's latest state is wanted.
    pub skims_until: u64,
    pub(super) client: ClientId,
    pub(super) purpose: ReadPurpose,
}

#[derive(Clone, Debug)]
pub(super) enum ReadPurpose {
    /// An attached client is behind.
    Attachment,
    /// This request wants the records before this offset.
    Page(Id, u64),
    /// This request wants whole segments, for a mirror.
    Copy(Id),
}

/// Why a session waits. A number tells one wait from a later one, which replaces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// To see whether the agent goes on replaying after a load.
    ReplayPause,
    /// To give up on an agent that does not get the session ready.
    Preparation(u64),
    /// To let a client come back, before the others' declines settle a request without it.
    Absence(u64),
    /// To see whether an agent that was active outside a turn has fallen silent.
    Silence(u64),
}

impl Timer {
    /// How long it runs.
    pub fn duration(self) -> Duration {
        match self {
            Self::ReplayPause => Duration::from_millis(200),
            Self::Preparation(_) => Duration::from_secs(300),
            Self::Absence(_) | Self::Silence(_) => Duration::from_secs(3),
        }
    }
}
