//! A gateway shows one client one agent, and routes each session to its keeper.
//!
//! It speaks the `_turnwire/*` extension on both sides, and stores nothing. [`Gateway`] is its
//! rules, with no I/O; [`Host::serve`](crate::Host::serve) runs it.

mod access;
mod driver;
mod from_keeper;
mod greeting;
mod listing;
#[cfg(feature = "server")]
mod render;
mod visitor;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use turnwire::{
    Json, RpcError,
    durable::wire::{self, Expiry, FindParams, Hello},
    proto::{Batch, CANCEL_REQUEST, Id, Malformed, Message, RequestTable, Telemetry, object},
};

use crate::{journal::Stored, keeper::Introduction};
pub use access::Access;
#[cfg(feature = "server")]
pub(crate) use access::not_allowed;
pub(crate) use driver::run;
pub use greeting::LOGIN_MARKER;
pub use visitor::Visitor;

const MAX_PENDING: usize = 4096;
/// A restricted client's open requests for one session, and the reads among them. The keeper holds
/// their responses, a quarter of a megabyte for a read, for as long as the client stalls.
const MAX_RESTRICTED_PENDING: usize = 64;
const MAX_RESTRICTED_READS: usize = 4;
const MAX_COMPUTING: usize = 4;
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

/// A client's request that the host serves without an attachment.
#[derive(Debug)]
pub struct Query {
    /// What it needs.
    pub operation: Operation,
    id: Id,
    method: String,
    params: Json,
    /// The agent's part of the answer to `session/list`.
    agents: Option<Json>,
}

/// What a [`Query`] needs. Each is answered with a list of sessions, perhaps empty.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Operation {
    /// All sessions, the latest first.
    List,
    /// The sessions that this could mean.
    Find(FindParams),
    /// End this session's agent, with or without force.
    Stop(String, bool),
    /// Delete this session, and give what it was.
    Delete(String),
    /// Delete this session if it has been silent for long enough, and then give what it was.
    Expire(String, Expiry),
}

/// A gateway's rules.
pub struct Gateway {
    visitor: Visitor,
    /// The client's `initialize`, as agents get it.
    initialize: Option<Json>,
    authenticate: Option<Json>,
    wants_heartbeat: bool,
    links: BTreeMap<LinkId, Link>,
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

#[derive(Default)]
struct Link {
    is_up: bool,
    out: Batch,
    pending: Vec<Pending>,
    attached: HashSet<String>,
}

impl Link {
    fn check_restricted_room(&self, method: &str) -> Result<(), RpcError> {
        let reads = self.pending.iter().filter(|it| it.method == wire::READ).count();
        if self.pending.len() >= MAX_RESTRICTED_PENDING
            || (method == wire::READ && reads >= MAX_RESTRICTED_READS)
        {
            return Err(RpcError::internal("Too many requests for this session await a response"));
        }
        Ok(())
    }
}

struct Pending {
    id: Id,
    method: String,
    params: Json,
    session: Option<String>,
}

impl Gateway {
    /// A gateway that awaits its client's `initialize`.
    pub fn new(visitor: Visitor) -> Self {
        let (links, routes, asked, out, effects) = Default::default();
        let (initialize, authenticate, home) = Default::default();
        Self {
            visitor,
            initialize,
            authenticate,
            wants_heartbeat: false,
            links,
            last_link: 0,
            home,
            routes,
            asked,
            open_queries: 0,
            computing: 0,
            telemetry: Telemetry::default(),
            out,
            effects,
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
        self.links.values().flat_map(|link| &link.pending).any(|it| it.method == "initialize")
    }

    /// How many bytes the client's open requests have.
    pub fn pending_bytes(&self) -> usize {
        self.links.values().flat_map(|link| &link.pending).map(|it| it.params.as_str().len()).sum()
    }

    /// The client has sent a frame.
    pub fn handle_client(&mut self, message: Result<Message, Malformed>) {
        match message {
            Ok(Message::Request { id, method, params }) => {
                if let Err(error) = self.handle_request(&id, method, params) {
                    self.out.response(&id, &Err(error));
                }
            }
            Ok(Message::Notification { method, params }) => {
                self.handle_notification(&method, &params)
            }
            Ok(Message::Response { id, result }) => {
                if let Some((link, id)) = self.asked.complete(&id) {
                    self.links
                        .get_mut(&link)
                        .into_iter()
                        .for_each(|link| link.out.response(&id, &result));
                }
            }
            Ok(Message::Update(_)) => {}
            Err(malformed) => {
                let (id, error) = malformed.response();
                self.out.response(&id, &Err(error));
            }
        }
    }

    fn handle_request(&mut self, id: &Id, method: String, params: Json) -> Result<(), RpcError> {
        match (method.as_str(), &self.initialize) {
            ("initialize", None) => return self.handle_initialize(id, params),
            ("initialize", _) => {
                return Err(RpcError::new(RpcError::INVALID_REQUEST, "Already initialized"));
            }
            (_, None) => {
                return Err(RpcError::new(RpcError::INVALID_REQUEST, "Send initialize first"));
            }
            _ => self.visitor.access.check(&method, &params)?,
        }
        wire::check_child_call(&method, &params)?;
        if self.open_queries + self.links.values().map(|link| link.pending.len()).sum::<usize>()
            >= MAX_PENDING
        {
            return Err(RpcError::internal("4,096 requests await a response"));
        }
        let session = wire::session_of(&params).filter(|_| method != "session/new");
        let operation = match (method.as_str(), &session) {
            ("session/list", _) if self.home.is_none() => Operation::List,
            (wire::DIRECTORY, _) => return self.compute(Effect::Resolve(id.clone(), params)),
            #[cfg(feature = "server")]
            (wire::RENDER, _) => {
                return self.compute(Effect::Compute(id.clone(), render::render, params));
            }
            (wire::LIST, _) => Operation::List,
            (wire::FIND, _) => Operation::Find(params.decode()?),
            (wire::STOP, Some(session)) => {
                Operation::Stop(session.clone(), params.field("force").unwrap_or(false))
            }
            ("session/delete", Some(session)) => Operation::Delete(session.clone()),
            (wire::EXPIRE, Some(session)) => Operation::Expire(session.clone(), params.decode()?),
            ("session/close", Some(session)) if !self.routes.contains_key(session) => {
                self.out.response(id, &Ok(object! {}));
                return Ok(());
            }
            ("session/prompt", _) => {
                return Err(RpcError::new(
                    RpcError::METHOD_NOT_FOUND,
                    "With the extension, send _turnwire/prompt",
                ));
            }
            _ => {
                let link = match &session {
                    Some(session) => self.link_for(session)?,
                    None => self.home()?,
                };
                if self.visitor.access.is_restricted() {
                    self.links[&link].check_restricted_room(&method)?;
                }
                self.home.take_if(|_| method == "session/new" && self.visitor.spreads_sessions);
                self.send(link, Pending { id: id.clone(), method, params, session });
                return Ok(());
            }
        };
        self.ask(Query { operation, id: id.clone(), method, params, agents: None });
        Ok(())
    }

    fn handle_initialize(&mut self, id: &Id, params: Json) -> Result<(), RpcError> {
        let hello: Hello = wire::decode_own(&params)?;
        if hello.version != wire::VERSION {
            let why = format!(
                "This host speaks version {} of turnwire's extension, and the client {}; upgrade the older",
                wire::VERSION,
                hello.version
            );
            return Err(RpcError::invalid_params(why));
        }
        self.initialize = Some(greeting::for_agents(&params, &self.visitor));
        self.authenticate = hello.authenticate.filter(|_| !self.visitor.access.is_restricted());
        self.wants_heartbeat = hello.heartbeat;
        if hello.start && self.visitor.may_create() {
            let home = self.home()?;
            self.send(
                home,
                Pending {
                    id: id.clone(),
                    method: "initialize".into(),
                    params: object! {},
                    session: None,
                },
            );
        } else {
            self.out.response(id, &Ok(greeting::without_agent(&self.visitor)));
        }
        Ok(())
    }

    fn handle_notification(&mut self, method: &str, params: &Json) {
        let link = match method {
            CANCEL_REQUEST => {
                let target = params.get("requestId").and_then(Id::from_json);
                let has_it =
                    |link: &Link| link.pending.iter().any(|it| Some(&it.id) == target.as_ref());
                self.links.iter().find(|(_, link)| has_it(link)).map(|(id, _)| *id)
            }
            _ if method.starts_with("_turnwire/") || !self.visitor.access.may_notify(method) => {
                None
            }
            _ => wire::session_of(params)
                .map_or(self.home, |session| self.routes.get(&session).copied()),
        };
        if let Some(link) = link.and_then(|link| self.links.get_mut(&link)) {
            link.out.notification(method, params);
        }
    }

    fn compute(&mut self, work: Effect) -> Result<(), RpcError> {
        if self.computing >= MAX_COMPUTING {
            return Err(RpcError::internal("Too many such requests await a response"));
        }
        self.computing += 1;
        self.effects.push_back(work);
        Ok(())
    }

    /// A computation has ended.
    pub fn handle_computed(&mut self, id: &Id, result: &Result<Json, RpcError>) {
        self.computing -= 1;
        self.out.response(id, result);
    }

    fn ask(&mut self, query: Query) {
        self.open_queries += 1;
        self.effects.push_back(Effect::Ask(query));
    }

    /// The host has answered a query.
    pub fn handle_answer(&mut self, query: Query, answer: Result<Vec<Stored>, RpcError>) {
        self.open_queries -= 1;
        let Query { operation, id, method, params, agents } = query;
        // To the client's agent, the id of any other session means one of its own.
        let is_agents_id = answer.iter().flatten().all(|it| {
            it.summary.id == it.summary.agent_session_id && listing::is_visitors(it, &self.visitor)
        });
        let result = answer.and_then(|mut stored| {
            stored.retain(|it| self.visitor.access.reaches(&it.summary.id));
            Ok(match operation {
                Operation::List if method == "session/list" => listing::merge(stored, agents, &params, &self.visitor),
                Operation::List => object! { "sessions": stored.into_iter().map(Stored::listing).collect::<Vec<_>>() },
                Operation::Find(wanted) if stored.len() > 1 => {
                    let ids: Vec<_> = stored.iter().take(5).map(|it| format!("{} (in {})", it.summary.id, it.summary.cwd)).collect();
                    return Err(RpcError::invalid_params(format!("`{}` could mean {}; give an id", wanted.session, ids.join(" or "))));
                }
                Operation::Find(_) => object! { "session": stored.pop().map(Stored::listing) },
                Operation::Expire(..) => object! { "deleted": !stored.is_empty() },
                Operation::Stop(..) | Operation::Delete(_) => object! {},
            })
        });
        match self.home.filter(|_| method == "session/delete" && result.is_ok() && is_agents_id) {
            // Or the agent would go on listing its own copy.
            Some(home) => self.send(home, Pending { id, method, params, session: None }),
            None => self.out.response(&id, &result),
        }
    }

    fn home(&mut self) -> Result<LinkId, RpcError> {
        if !self.visitor.may_create() {
            return Err(RpcError::new(
                RpcError::INVALID_REQUEST,
                "No agent was named. Use --agent NAME, or give a command after `--`",
            )
            .with_data(object! { "cause": "no_agent" }));
        }
        let home = self.home.map_or_else(|| self.link(None), Ok)?;
        Ok(*self.home.insert(home))
    }

    fn link_for(&mut self, session: &str) -> Result<LinkId, RpcError> {
        self.routes.get(session).copied().map_or_else(|| self.link(Some(session.into())), Ok)
    }

    fn link(&mut self, session: Option<String>) -> Result<LinkId, RpcError> {
        if self.links.len() >= MAX_LINKS {
            return Err(RpcError::internal(
                "This connection has 256 sessions loaded; close some first",
            ));
        }
        let introduction = Introduction {
            initialize: self.initialize.clone(),
            authenticate: self.authenticate.clone(),
            launch: self.visitor.launch.clone().filter(|_| session.is_none()),
            ..self.visitor.introduction()
        };
        self.last_link += 1;
        self.links.insert(self.last_link, Link::default());
        self.effects.push_back(Effect::Link(self.last_link, session, Box::new(introduction)));
        Ok(self.last_link)
    }

    fn send(&mut self, id: LinkId, pending: Pending) {
        let link = self.links.get_mut(&id).expect("routes lead to links");
        link.out.request(&pending.id, &pending.method, &pending.params);
        self.routes.extend(pending.session.clone().map(|session| (session, id)));
        link.pending.push(pending);
    }
}
