//! The cluster's sessions as one client reaches them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::{Instant, sleep, timeout};
use turnwire::{Json, RpcError, Transport, durable::wire::FindParams, remote::jetstream::Secret};

use super::{
    Member, Node, NodeState,
    names::check_for_twins,
    node_call::{LinkRequest, NodeCall, NodeRequest},
    relay::relay,
    view::{PATIENCE, PAUSE, SessionEntry, bus_is_down},
};
use crate::{
    gateway::Operation,
    host::{Sessions, links, loose_matches},
    journal::Stored,
    keeper::Introduction,
};

/// A call that the bus lost is soon made again. Each attempt gets twice as long, since a node may
/// also take its time.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_PATIENCE: Duration = Duration::from_secs(32);
/// A listing is worth more a little stale than late.
const LISTING_PATIENCE: Duration = Duration::from_secs(1);

struct ClusterSessions {
    node: Arc<NodeState>,
    token: String,
    /// The node that the client wants for its new sessions.
    wanted: Option<String>,
}

enum Whereabouts {
    Here,
    At(Box<Member>),
    Lost(Box<Stored>),
}

impl Node {
    pub(crate) fn route(&self, token: &str, wanted: Option<String>) -> Arc<dyn Sessions> {
        Arc::new(ClusterSessions { node: self.state.clone(), token: token.into(), wanted })
    }
}

impl NodeState {
    pub(super) fn is_elsewhere(&self, entry: &SessionEntry) -> bool {
        entry.home != self.home || entry.owner.is_empty()
    }

    /// Gives `None` if no answer came in time, or the node was lost meanwhile.
    async fn call(
        &self,
        member: &Member,
        call: &NodeCall,
        patience: Duration,
    ) -> Option<Result<(Json, Secret), RpcError>> {
        let mut view = self.view.subscribe();
        tokio::select! {
            answer = self.bus.call(member, call, patience) => answer,
            _ = view.wait_for(|view| view.live_node(&member.id).is_none()) => None,
        }
    }
}

#[async_trait]
impl Sessions for ClusterSessions {
    async fn link(
        &self,
        session: Option<&str>,
        introduction: &Introduction,
    ) -> Result<Transport, RpcError> {
        let request = LinkRequest {
            session: session.map(String::from),
            agent: introduction.launch.as_ref().and_then(|launch| launch.name.clone()),
            initialize: introduction.initialize.clone(),
            authenticate: introduction.authenticate.clone(),
            wants_stderr: introduction.wants_stderr,
        };
        let Some(session) = session else {
            return timeout(PATIENCE, self.place(request)).await.map_err(|_| bus_is_down())?;
        };
        // However long the bus is down, the turn goes on, and so its client waits.
        for patience in patiences() {
            match self.locate(session).await? {
                Whereabouts::Here => break,
                Whereabouts::Lost(stored) => {
                    match self.node.stand_in(&stored, introduction).await {
                        Some(link) => return link,
                        None => sleep(PAUSE).await,
                    }
                }
                Whereabouts::At(member) => match self.link_to(&member, &request, patience).await {
                    Some(link) => return link,
                    None => sleep(PAUSE).await,
                },
            }
        }
        self.node.options.host.link(Some(session), introduction).await
    }

    async fn answer(&self, operation: Operation) -> Result<Vec<Stored>, RpcError> {
        let session = match &operation {
            Operation::List => {
                _ = timeout(LISTING_PATIENCE, self.node.catch_up()).await;
                return self.list().await;
            }
            Operation::Find(wanted) => {
                let found = self.find(wanted).await?;
                // A token for one session must not hear of another. The gateway picks its own.
                if !self.node.check_token(&self.token)?.access().is_restricted() {
                    check_for_twins(&found)?;
                }
                return Ok(found);
            }
            Operation::Stop(session, _)
            | Operation::Delete(session)
            | Operation::DeleteInAgentToo(session)
            | Operation::Expire(session, _) => session,
        };
        let (call, deadline) =
            (self.call(NodeRequest::Ask(operation.clone())), Instant::now() + PATIENCE);
        while Instant::now() < deadline {
            let member = match self.locate(session).await {
                Ok(Whereabouts::At(member)) => *member,
                Ok(Whereabouts::Lost(stored)) => return Err(super::stand_in::unreachable(&stored)),
                Err(error) if error.code != RpcError::NOT_FOUND => return Err(error),
                Ok(Whereabouts::Here) | Err(_) => return self.node.answer(operation).await,
            };
            if let Some(answer) = self.node.call(&member, &call, LONGEST_PATIENCE).await {
                return Ok(answer?.0.decode()?);
            }
            sleep(PAUSE).await;
        }
        Err(bus_is_down())
    }

    /// Asks the nodes that could get the client's next session, until one has the directory.
    async fn directory(&self, params: Json) -> Result<Json, RpcError> {
        // The session's node may be lost, and its name still be found.
        let is_absolute = params.get_text("path").is_some_and(|it| it.starts_with('/'));
        let call = self.call(NodeRequest::Directory(params.clone()));
        let patience = if is_absolute { FIRST_PATIENCE * 2 } else { PATIENCE };
        match timeout(patience, self.ask_workers(&call)).await {
            Ok(Some(answer)) => answer,
            _ if is_absolute => Ok(params),
            Ok(None) => Err(self.no_node(None)),
            Err(_) => Err(bus_is_down()),
        }
    }
}

impl ClusterSessions {
    fn call(&self, request: NodeRequest) -> NodeCall {
        NodeCall { token: self.token.clone(), request }
    }

    /// The first answer, or else the first refusal. `None` if there is no worker.
    async fn ask_workers(&self, call: &NodeCall) -> Option<Result<Json, RpcError>> {
        loop {
            let workers =
                self.candidates(|it| it.node.default_agent.is_some() || !it.node.agents.is_empty());
            let mut refusal = None;
            for member in &workers {
                match self.node.call(member, call, FIRST_PATIENCE).await {
                    Some(Ok((found, _))) => return Some(Ok(found)),
                    Some(Err(error)) => _ = refusal.get_or_insert(error),
                    None => {}
                }
            }
            if refusal.is_some() || workers.is_empty() {
                return refusal.map(Err);
            }
            sleep(PAUSE).await;
        }
    }

    async fn locate(&self, session: &str) -> Result<Whereabouts, RpcError> {
        let here = self.node.options.host.store().get(session).await;
        if here.map_err(|error| error.to_rpc(session))?.is_some() {
            return Ok(Whereabouts::Here);
        }
        if self.node.view.borrow().session(session).is_none() {
            self.node.catch_up().await?;
        }
        let view = self.node.view.borrow();
        let entry = view.session(session).filter(|it| self.node.is_elsewhere(it));
        let entry = entry.ok_or_else(|| RpcError::unknown_session(session))?;
        Ok(match view.live_node(&entry.owner) {
            Some(member) => Whereabouts::At(Box::new(member.clone())),
            None => Whereabouts::Lost(Box::new(entry.stored.clone())),
        })
    }

    /// Gives `None` if the node could not be reached.
    async fn link_to(
        &self,
        member: &Member,
        request: &LinkRequest,
        patience: Duration,
    ) -> Option<Result<Transport, RpcError>> {
        let end = self.node.bus.links.new_end();
        let call = self.call(NodeRequest::Link(Box::new(request.clone()), end.address()));
        let mut link = match self.node.call(member, &call, patience).await? {
            Ok((peer, secret)) => end.connect(secret, peer.decode().ok()?),
            Err(refusal) => return Some(Err(refusal)),
        };
        link.reader.limit_frames(turnwire::durable::wire::MAX_FRAME_BYTES);
        Some(Ok(link))
    }

    async fn link_here(&self, request: LinkRequest) -> Result<Transport, RpcError> {
        let claims = self.node.check_token(&self.token)?;
        let (keeper, guard) = self.node.open(request, claims).await?;
        let (near, far) = links::pair();
        self.node.spawn(relay(far, keeper, guard));
        Ok(near)
    }

    /// A link for new sessions. The nodes themselves say whether they have room.
    async fn place(&self, request: LinkRequest) -> Result<Transport, RpcError> {
        let has_agent = |it: &Member| match &request.agent {
            Some(name) => it.node.agents.contains(name),
            None => it.node.default_agent.is_some(),
        };
        _ = timeout(LISTING_PATIENCE, self.node.catch_up()).await;
        for patience in patiences() {
            let (candidates, mut refusals) = (self.candidates(has_agent), Vec::new());
            for member in &candidates {
                // The load counts before the node announces it, so that a burst is spread too.
                self.node.view.send_modify(|view| {
                    if let Some(chosen) = view.nodes.get_mut(&member.id) {
                        chosen.node.load += 1;
                    }
                });
                let linked = if member.id == self.node.id {
                    Some(self.link_here(request.clone()).await)
                } else {
                    self.link_to(member, &request, patience).await
                };
                match linked {
                    Some(Ok(link)) => return Ok(link),
                    Some(Err(refusal)) => refusals.push(refusal.message),
                    None => {}
                }
            }
            if candidates.is_empty() {
                return Err(self.no_node(request.agent.as_deref()));
            } else if refusals.len() == candidates.len() {
                return Err(super::refusal(refusals.join(". ")));
            }
            sleep(PAUSE).await;
        }
        Err(bus_is_down())
    }

    /// The live nodes that would do, the least loaded first.
    fn candidates(&self, would_do: impl Fn(&Member) -> bool) -> Vec<Member> {
        let is_wanted = |it: &Member| self.wanted.as_ref().is_none_or(|name| *name == it.node.name);
        let view = self.node.view.borrow();
        let mut found: Vec<_> =
            view.live().filter(|it| is_wanted(it) && would_do(it)).cloned().collect();
        found.sort_by_cached_key(|Member { node, .. }| {
            let share = (u64::from(node.load) << 32).checked_div(node.capacity.into());
            (node.is_draining, share.unwrap_or(u64::MAX), node.name.clone())
        });
        found
    }

    fn no_node(&self, agent: Option<&str>) -> RpcError {
        let view = self.node.view.borrow();
        let offer = |Member { node, .. }: &Member| match node.agents.join(", ") {
            none if none.is_empty() => node.default_agent.as_ref().map(|_| node.name.clone()),
            agents => Some(format!("{} ({agents})", node.name)),
        };
        let mut offers: Vec<_> = view.live().filter_map(offer).collect();
        offers.sort();
        if offers.is_empty() {
            return super::refusal(
                "The cluster has no worker; start one with `turnwire serve --node NAME --agent AGENT`",
            );
        }
        let agent = agent.map_or("a default agent".into(), |name| format!("the agent `{name}`"));
        let why = match &self.wanted {
            None => format!("No live node has {agent}"),
            Some(name) if view.live().any(|it| it.node.name == *name) => {
                format!("Node {name} lacks {agent}")
            }
            Some(name) if view.nodes.values().any(|it| it.node.name == *name) => {
                format!("Node {name} is lost")
            }
            Some(name) => format!("No node is named `{name}`"),
        };
        super::refusal(format!("{why}. The live workers, with their agents: {}", offers.join(", ")))
    }

    async fn list(&self) -> Result<Vec<Stored>, RpcError> {
        let mut sessions = self.here(Operation::List).await?;
        sessions.extend(self.elsewhere(|_| true));
        sessions.sort_by_key(|stored| std::cmp::Reverse(stored.updated_at));
        Ok(sessions)
    }

    async fn find(&self, wanted: &FindParams) -> Result<Vec<Stored>, RpcError> {
        let exactly = FindParams { name_only: true, ..wanted.clone() };
        let mut found = self.here(Operation::Find(exactly)).await?;
        let is_exact = |Stored { summary, .. }: &Stored| {
            summary.id == wanted.session
                || (summary.cwd == wanted.cwd && summary.name.as_ref() == Some(&wanted.session))
        };
        if found.is_empty() && self.elsewhere(is_exact).is_empty() {
            self.node.catch_up().await?;
        }
        found.extend(self.elsewhere(is_exact));
        if !found.is_empty() || wanted.name_only || wanted.session.is_empty() {
            return Ok(found);
        }
        Ok(loose_matches(self.list().await?, &wanted.session))
    }

    async fn here(&self, operation: Operation) -> Result<Vec<Stored>, RpcError> {
        let (options, node) = (&self.node.options, Some(self.node.options.name.clone()));
        let sessions = options.host.answer(operation).await?.into_iter();
        Ok(sessions.map(|stored| Stored { node: node.clone(), ..stored }).collect())
    }

    fn elsewhere(&self, select: impl Fn(&Stored) -> bool) -> Vec<Stored> {
        let view = self.node.view.borrow();
        let entries = view.sessions.values().filter(|it| self.node.is_elsewhere(it));
        entries.filter(|it| select(&it.stored)).map(|it| view.describe(it)).collect()
    }
}

fn patiences() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(FIRST_PATIENCE), |last| Some((*last * 2).min(LONGEST_PATIENCE)))
}
