//! A keeper owns one agent, writes its sessions' journals, and feeds their readers.
//!
//! [`Keeper`] is its rules, with no I/O: tell it what happened with the `handle_*` methods, call
//! [`advance`](Keeper::advance), and then carry out its [`Effect`]s and send its batches.
//! [`KeeperOptions::run`] does that on tokio.
//!
//! Whatever a client sees of a session has been synced to disk, except the error that says that
//! this failed.

mod adjusting;
mod agent;
mod clients;
mod driver;
mod feed;
mod from_agent;
mod opening;
mod questions;
mod revival;
mod session;
mod sessions;
mod stopping;
mod strays;
mod timers;
mod to_agent;
mod turns;

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use turnwire::{
    Json, RpcError,
    proto::{Batch, Id, RequestTable},
};

use crate::{
    Environment, Launch,
    journal::{KeeperAddress, Segment, Summary},
};
use agent::AgentLink;
use clients::{Call, Client};
pub use driver::KeeperOptions;
use from_agent::Asked;
use opening::Births;
use session::Session;
use sessions::Sessions;
pub use stopping::Need;
pub(crate) use stopping::shares_agent;
use strays::Strays;
pub use timers::Timer;

/// The request that opens a link to a keeper. Its parameters are an [`Introduction`].
pub const INTRODUCE: &str = "_turnwire/introduce";
/// Notification: the parameters of the client's latest successful `authenticate`.
pub(crate) const AUTHENTICATED: &str = "_turnwire/authenticated";
/// Request: sends a journal's segments `from` an offset as bare lines, and then answers with the
/// `journal`'s id and the `next` offset. Only a node's mirror sends it.
pub(crate) const COPY: &str = "_turnwire/copy";

/// How much of a journal is read at a time.
pub(crate) const READ_BYTES: usize = 256 << 10;
const MAX_SESSIONS: usize = 1024;
/// With this much waiting for the disk, the agent waits too.
const MAX_UNSTORED_BYTES: usize = 2 << 20;

/// Names one link to a keeper.
pub type ClientId = u64;

/// What a gateway tells a keeper of its client, so that the keeper can start an agent for it. None
/// of it is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Introduction {
    /// The version of the keeper's socket.
    pub version: u64,
    /// The client's `initialize`.
    pub initialize: Option<Json>,
    /// Its last successful `authenticate`.
    pub authenticate: Option<Json>,
    /// The agent for new sessions. Only the link that started the keeper has one.
    pub launch: Option<Launch>,
    /// For an agent that this client starts or revives.
    pub environment: Environment,
    /// Whether it may prompt and answer.
    pub may_drive: bool,
    /// Whether it is kept from all that is not in its sessions' journals.
    pub is_restricted: bool,
    /// Whether its new sessions need ids that no other machine's have.
    pub wants_unique_ids: bool,
}

impl Introduction {
    /// For a host that only stops or deletes a session.
    pub(crate) fn of_host() -> Self {
        Self { version: turnwire::durable::wire::VERSION, is_restricted: true, ..Self::default() }
    }
}

/// What a [`Keeper`] needs done. Each names the method that takes its outcome.
#[derive(Debug)]
pub enum Effect {
    /// Start the agent: [`handle_agent_started`](Keeper::handle_agent_started), and in any case at
    /// last [`handle_agent_gone`](Keeper::handle_agent_gone).
    StartAgent(Launch, Arc<Introduction>),
    /// Close the agent's input, and end it.
    StopAgent,
    /// Take over this session's journal: [`handle_claimed`](Keeper::handle_claimed).
    Claim(Arc<str>),
    /// Make a journal: [`handle_created`](Keeper::handle_created).
    Create(Box<Summary>),
    /// Append to a journal: [`handle_committed`](Keeper::handle_committed).
    Commit(Arc<str>, Vec<Segment>, Option<Box<Summary>>),
    /// Read a journal: [`handle_read`](Keeper::handle_read).
    Read(Read),
    /// Unlock a journal, or with `true` delete it: [`handle_released`](Keeper::handle_released).
    Release(Arc<str>, bool),
    /// Serve an `fs/*` request inside these roots: [`handle_file`](Keeper::handle_file).
    ServeFile(u64, String, Json, Vec<String>),
    /// Let a timer's time pass for this session: [`handle_timer`](Keeper::handle_timer).
    Wait(Arc<str>, Timer),
    /// Close a client's link: [`handle_client_gone`](Keeper::handle_client_gone).
    Disconnect(ClientId),
}

/// A read of a journal for a client.
#[derive(Clone, Debug)]
pub struct Read {
    /// The session.
    pub session: Arc<str>,
    /// The first offset wanted.
    pub from: u64,
    client: ClientId,
    purpose: Purpose,
}

#[derive(Clone, Debug)]
enum Purpose {
    Attachment,
    /// `_turnwire/read`, up to before an offset.
    Page(Id, u64),
    Copy(Id),
}

/// A keeper's rules.
pub struct Keeper {
    address: KeeperAddress,
    agent: AgentLink,
    clients: BTreeMap<ClientId, Client>,
    sessions: Sessions,
    /// The agent's ids for the sessions that are open in it, and for their children. `None` marks
    /// one that was deleted.
    agent_ids: HashMap<String, Option<Arc<str>>>,
    /// Sessions whose journals are being locked or released, with the calls that wait for that.
    in_transit: HashMap<Arc<str>, Vec<Call>>,
    /// Those of them that are being deleted.
    deleting: HashSet<Arc<str>>,
    births: Births,
    strays: Strays,
    /// The agent's requests that went to a client, or to the files.
    asked: RequestTable<Asked>,
    effects: VecDeque<Effect>,
    is_leaving: bool,
    timers_started: u64,
    now: u64,
}

impl Keeper {
    /// A keeper with no agent, client or session.
    pub fn new(address: KeeperAddress) -> Self {
        Self {
            address,
            agent: AgentLink::default(),
            clients: BTreeMap::new(),
            sessions: Sessions::default(),
            agent_ids: HashMap::new(),
            in_transit: HashMap::new(),
            deleting: HashSet::new(),
            births: Births::default(),
            strays: Strays::default(),
            asked: RequestTable::default(),
            effects: VecDeque::new(),
            is_leaving: false,
            timers_started: 0,
            now: 0,
        }
    }

    /// Sets the time for the records that follow, in milliseconds since 1970.
    pub fn set_time(&mut self, now: u64) {
        self.now = now;
    }

    /// Starts whatever can start: revivals, turns, commits, and feeding readers.
    pub fn advance(&mut self) {
        self.advance_agent();
        self.report_strays();
        while let Some(id) = self.sessions.next_due() {
            self.advance_opening(&id);
            self.advance_turns(&id);
            self.advance_deadline(&id);
            self.advance_commit(&id);
            self.advance_stop(&id);
            self.sessions.settle(&id);
        }
        self.advance_leaving();
        self.feed_clients();
    }

    /// The next thing to do.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// The frames for the agent.
    pub fn to_agent(&mut self) -> &mut Batch {
        &mut self.agent.out
    }

    /// The frames for each client that has any.
    pub fn to_clients(&mut self) -> impl Iterator<Item = (ClientId, &mut Batch)> {
        self.clients
            .iter_mut()
            .filter(|(_, it)| !it.out.is_empty())
            .map(|(id, it)| (*id, &mut it.out))
    }

    /// Whether to read from the agent. It waits while the disk is behind.
    pub fn wants_agent_input(&self) -> bool {
        let unstored: usize = self.sessions.values().map(|session| session.writer.bytes()).sum();
        unstored < MAX_UNSTORED_BYTES && !self.births.is_creating()
    }

    fn respond(&mut self, client: ClientId, id: &Id, response: &Result<Json, RpcError>) {
        if let Some(client) = self.clients.get_mut(&client) {
            client.out.response(id, response);
        }
    }

    fn fail(&mut self, call: &Call, error: RpcError) {
        if let Some(id) = &call.id {
            self.respond(call.client, id, &Err(error));
        }
    }
}
