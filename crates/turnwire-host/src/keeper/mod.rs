//! A keeper owns one agent, writes its sessions' journals, and feeds their readers.
//!
//! [`Keeper`] is its rules, with no I/O: tell it what happened with the `handle_*` methods, call
//! [`advance`](Keeper::advance), and then carry out its [`Effect`]s and send its batches.
//! [`KeeperOptions::run`] does that on tokio.
//!
//! | Part | Owns |
//! |---|---|
//! | `agent` | the agent's life, its ids for sessions, and its version of ACP |
//! | `session` | one session's phase, prompts, questions, settings, set-up and work outside a turn |
//! | `recorder` | one session's records, on their way to the disk |
//! | `readers` | the clients, and each one's position in the journals |
//! | `creations` | the sessions that have no journal yet |
//! | `transit` | the journals that are being locked or released |
//! | `secrets` | the secrets that clients have given, which no file may get |
//! | `agent_requests` | the agent's requests that are in no journal |
//!
//! `Keeper` itself only takes each event to its part, in `routing`. All I/O is in `driver`.
//!
//! Whatever a client sees of a session has been synced to disk, except the error that says that
//! this failed.

mod agent;
mod agent_requests;
mod client_call;
mod context;
mod creations;
mod driver;
mod effect;
mod readers;
mod recorder;
mod routing;
mod secrets;
mod session;
mod session_table;
mod transit;

use std::sync::Arc;

use turnwire::proto::Batch;

use crate::journal::KeeperAddress;
pub use agent::{AgentStart, FileOperation, TerminalOperation};
use agent_requests::AgentRequests;
use client_call::ClientCall;
pub use client_call::{ClientId, Introduction};
pub use context::DirectoryResolver;
use context::{Context, FollowUp};
use creations::Creations;
pub(crate) use creations::is_unique_id;
pub use driver::KeeperOptions;
pub use effect::{Effect, Read, TerminalRequest, Timer};
pub use routing::Need;
pub(crate) use routing::shares_agent;
pub use session::Condition;
use session_table::SessionTable;
use transit::Transit;

/// How much of a journal is read at a time.
pub(crate) const READ_BYTES: usize = 256 << 10;
/// With this much waiting for the disk, the agent waits too.
const MAX_UNSTORED_BYTES: usize = 2 << 20;

/// A keeper's rules.
pub struct Keeper {
    context: Context,
    sessions: SessionTable,
    creations: Creations,
    transit: Transit,
    agent_requests: AgentRequests,
    /// The requests to stop a session, while they wait for the agent to end.
    stop_requests: Vec<(Arc<str>, ClientCall)>,
}

impl Keeper {
    /// A keeper with no agent, client or session.
    pub fn new(address: KeeperAddress, directory_resolver: DirectoryResolver) -> Self {
        Self {
            context: Context::new(address, directory_resolver),
            sessions: SessionTable::default(),
            creations: Creations::default(),
            transit: Transit::default(),
            agent_requests: AgentRequests::default(),
            stop_requests: Vec::new(),
        }
    }

    /// Sets the time for the records that follow, in milliseconds since 1970.
    pub fn set_time(&mut self, now: u64) {
        self.context.now = now;
    }

    /// Starts whatever can start: revivals, turns, commits, and feeding readers.
    pub fn advance(&mut self) {
        self.send_waiting_calls();
        self.report_strays();
        while let Some(id) = self.next_due_session() {
            let has_twin_turn = self.has_twin_turn(&id);
            if let Some(session) = self.sessions.get_mut(&id) {
                session.advance(has_twin_turn, &mut self.context);
            }
            self.follow_up();
            self.close_if_unwanted(&id);
            self.commit(&id);
            self.let_go_if_unused(&id);
            self.sessions.settle(&id);
        }
        self.release_all_if_leaving();
        let sessions = &self.sessions;
        self.context.readers.feed(|id| &sessions[id].recorder);
    }

    /// The next thing to do.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.context.poll_effect()
    }

    /// The frames for the agent.
    pub fn to_agent(&mut self) -> &mut Batch {
        &mut self.context.agent.adapter.out
    }

    /// The frames for each client that has any.
    pub fn to_clients(&mut self) -> impl Iterator<Item = (ClientId, &mut Batch)> {
        self.context.readers.outputs()
    }

    /// Says whether a client's link is too full to be fed, and gives what was said before.
    pub fn set_client_full(&mut self, client: ClientId, is_full: bool) -> bool {
        self.context.readers.set_full(client, is_full)
    }

    /// Whether to read from the agent. It waits while the disk is behind.
    pub fn wants_agent_input(&self) -> bool {
        let unstored: usize = self.sessions.values().map(|it| it.recorder.unstored_bytes()).sum();
        unstored < MAX_UNSTORED_BYTES && !self.creations.is_making_journal()
    }

    /// A timer has run out.
    pub fn handle_timer(&mut self, id: &Arc<str>, timer: Timer) {
        if let Some(session) = self.sessions.get_mut(id) {
            session.handle_timer(timer, &mut self.context);
        }
        self.follow_up();
    }

    fn next_due_session(&mut self) -> Option<Arc<str>> {
        if self.context.agent.take_has_changed() {
            self.sessions.make_all_due();
        }
        self.sessions.next_due()
    }

    /// Some agents give one id to two sessions. Two turns under it could not be told apart, so the
    /// second waits.
    fn has_twin_turn(&self, id: &str) -> bool {
        let Some(session) = self.sessions.get(id) else { return false };
        let meant = self.context.agent.ids.session_of(session.agent_id());
        let twin = meant.filter(|meant| ***meant != *id).and_then(|twin| self.sessions.get(twin));
        twin.is_some_and(|twin| twin.has_turn())
    }

    /// Does what a session has asked for and cannot do alone.
    fn follow_up(&mut self) {
        while let Some(follow_up) = self.context.follow_ups.pop_front() {
            match follow_up {
                FollowUp::Route(call) => self.route_or_fail(call),
                FollowUp::Discard(id, error) => self.drop_session(&id, &error, true),
                FollowUp::WakeTwins(agent_id) => {
                    self.sessions.make_due(|it| it.is_busy() && it.agent_id() == agent_id);
                }
                FollowUp::EndAgentUnlessNeeded(id) => self.end_agent_unless_needed(&id),
            }
        }
    }
}
