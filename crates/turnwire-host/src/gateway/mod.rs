//! A gateway shows one client one agent, and routes each session to its keeper.
//!
//! It speaks the `_turnwire/*` extension on both sides, and stores nothing. [`Gateway`] is its
//! rules, with no I/O; [`Host::serve`](crate::Host::serve) runs it.

mod access;
mod driver;
mod from_client;
mod from_keeper;
mod greeting;
mod keeper_link;
mod listing;
mod query;
#[cfg(feature = "server")]
mod render;
mod visitor;

use std::collections::{BTreeMap, HashMap, VecDeque};

use turnwire::{
    Json, RpcError,
    durable::Call,
    proto::{
        Batch, Cause, Id,
        internal::{RequestTable, Telemetry},
    },
};

use crate::{journal::Stored, keeper::Introduction};
pub use access::Access;
#[cfg(feature = "server")]
pub(crate) use access::not_allowed;
pub(crate) use driver::run;
pub use greeting::LOGIN_MARKER;
use keeper_link::{ClientRequest, KeeperLink};
pub use query::{Operation, Query};
pub use visitor::Visitor;

const MAX_LINKS: usize = 256;

/// Names one of a gateway's links to keepers.
pub type LinkId = u64;

/// What a [`Gateway`] needs done.
#[derive(Debug)]
pub enum Effect {
    /// Link to this session's keeper, or with none to a new keeper for new sessions:
    /// [`Gateway::handle_linked`].
    Link(LinkId, Option<String>, Box<Introduction>),
    /// Close a link.
    Unlink(LinkId),
    /// Ask the host: [`Gateway::handle_answer`].
    Ask(Query),
    /// Serve a request that needs no session, off the runtime's threads:
    /// [`Gateway::handle_computed`].
    Compute(Id, fn(&Json) -> Result<Json, RpcError>, Json),
    /// Serve `_turnwire/directory`: [`Gateway::handle_computed`].
    Resolve(Id, Json),
}

/// A gateway's rules.
pub struct Gateway {
    visitor: Visitor,
    /// The client's `initialize`, as agents get it.
    initialize: Option<Json>,
    authenticate: Option<Json>,
    wants_heartbeat: bool,
    wants_stderr: bool,
    links: BTreeMap<LinkId, KeeperLink>,
    last_link: LinkId,
    /// The link to the keeper of its new sessions.
    home: Option<LinkId>,
    routes: HashMap<String, LinkId>,
    /// Keepers' requests to the client.
    asked: RequestTable<(LinkId, Id)>,
    open_queries: usize,
    computing: usize,
    telemetry: Telemetry,
    out: Batch,
    effects: VecDeque<Effect>,
}

impl Gateway {
    /// A gateway that awaits its client's `initialize`.
    pub fn new(visitor: Visitor) -> Self {
        Self {
            visitor,
            initialize: None,
            authenticate: None,
            wants_heartbeat: false,
            wants_stderr: false,
            links: BTreeMap::new(),
            last_link: 0,
            home: None,
            routes: HashMap::new(),
            asked: RequestTable::default(),
            open_queries: 0,
            computing: 0,
            telemetry: Telemetry::default(),
            out: Batch::default(),
            effects: VecDeque::new(),
        }
    }

    /// The next thing to do.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// The frames for the client.
    pub fn to_client(&mut self) -> &mut Batch {
        &mut self.out
    }

    /// The frames for each keeper that is linked and has any.
    pub fn to_keepers(&mut self) -> impl Iterator<Item = (LinkId, &mut Batch)> {
        let due = self.links.iter_mut().filter(|(_, link)| link.is_up && !link.out.is_empty());
        due.map(|(id, link)| (*id, &mut link.out))
    }

    /// Whether the client wants heartbeats.
    pub fn wants_heartbeat(&self) -> bool {
        self.wants_heartbeat
    }

    /// Whether the client's `initialize` waits for an agent to start.
    pub fn is_starting(&self) -> bool {
        self.pending().any(|request| request.call == Call::Initialize)
    }

    /// How many bytes the client's open requests have.
    pub fn pending_bytes(&self) -> usize {
        self.pending().map(|request| request.params.as_str().len()).sum()
    }

    /// A computation has ended.
    pub fn handle_computed(&mut self, id: &Id, result: &Result<Json, RpcError>) {
        self.computing -= 1;
        self.out.response(id, result);
    }

    /// The host has answered a query.
    pub fn handle_answer(&mut self, query: Query, answer: Result<Vec<Stored>, RpcError>) {
        self.open_queries -= 1;
        let agents_copy =
            answer.as_ref().ok().and_then(|stored| query.copy_to_delete(stored, &self.visitor));
        let result = answer.and_then(|stored| query.result(stored, &self.visitor));
        match (agents_copy, self.home) {
            // The agent would otherwise go on listing its own copy.
            (Some(params), Some(home)) => {
                self.send(home, ClientRequest { session: None, params, ..query.request })
            }
            _ => self.out.response(&query.request.id, &result),
        }
    }

    fn pending(&self) -> impl Iterator<Item = &ClientRequest> {
        self.links.values().flat_map(|link| &link.pending)
    }

    fn ask(&mut self, operation: Operation, request: ClientRequest, agents_list: Option<Json>) {
        self.open_queries += 1;
        self.effects.push_back(Effect::Ask(Query {
            operation,
            request,
            agents_list,
            spellings: Vec::new(),
        }));
    }

    fn home(&mut self) -> Result<LinkId, RpcError> {
        if !self.visitor.may_create() {
            let why = "No agent was named. Use --agent NAME, or give a command after `--`";
            return Err(RpcError::new(RpcError::INVALID_REQUEST, why).with_cause(Cause::NoAgent));
        }
        let home = self.home.map_or_else(|| self.link(None), Ok)?;
        Ok(*self.home.insert(home))
    }

    fn link(&mut self, session: Option<String>) -> Result<LinkId, RpcError> {
        if self.links.len() >= MAX_LINKS {
            let why = "This connection has 256 sessions loaded; close some first";
            return Err(RpcError::internal(why));
        }
        let introduction = Introduction {
            initialize: self.initialize.clone(),
            authenticate: self.authenticate.clone(),
            launch: self.visitor.launch.clone().filter(|_| session.is_none()),
            own_agent: self
                .visitor
                .launch
                .clone()
                .filter(|agent| self.visitor.may_create() && !agent.command.is_empty()),
            wants_stderr: self.wants_stderr,
            ..self.visitor.introduction()
        };
        self.last_link += 1;
        self.links.insert(self.last_link, KeeperLink::default());
        self.effects.push_back(Effect::Link(self.last_link, session, Box::new(introduction)));
        Ok(self.last_link)
    }

    fn send(&mut self, link: LinkId, request: ClientRequest) {
        if let Some(session) = &request.session {
            self.routes.insert(session.clone(), link);
        }
        self.links.get_mut(&link).expect("routes lead to links").send(request);
    }
}
