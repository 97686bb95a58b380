//! A node's answers to calls. Whoever calls, the token is checked here.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::StreamExt;
use tokio::sync::Semaphore;
use turnwire::{
    Json, RpcError, Transport,
    durable::{Call, wire},
    proto::{Id, Message},
    remote::jetstream::{Address, LinkEnd, async_nats::Subscriber},
};

use super::{
    Node, NodeState,
    announce::LoadReservation,
    names::PendingNames,
    node_call::{self, LinkRequest, NodeCall, NodeRequest},
    relay::{RelayRules, Verdict, relay},
    view,
};
use crate::{
    Visitor,
    gateway::Operation,
    host::Sessions,
    keeper::Introduction,
    server::{Cluster, Guests},
    tokens::Claims,
};

/// Calls that are being served, and the links that they opened. More are refused.
const MAX_CALLS: usize = 4096;

/// The rules of a link to one of this node's keepers.
pub(super) struct KeeperLinkGuard {
    node: Arc<NodeState>,
    claims: Claims,
    reservation: parking_lot::Mutex<Option<LoadReservation>>,
    names: PendingNames,
}

/// A link that starts once its caller has been answered.
struct PendingLink {
    end: LinkEnd,
    caller: Address,
    keeper: Transport,
    guard: KeeperLinkGuard,
}

impl NodeState {
    pub(super) async fn serve_calls(self: Arc<Self>, mut calls: Subscriber) {
        let permits = Arc::new(Semaphore::new(MAX_CALLS));
        let guests = Guests::new();
        while let Some(message) = calls.next().await {
            let Some(reply_to) = message.reply else { continue };
            let beat = self.own.lock().beat;
            let opened = self.inbox.open(&message.payload, beat);
            let (node, permit) = (self.clone(), permits.clone().try_acquire_owned());
            let guests = guests.clone();
            self.spawn(async move {
                let reply = async |reply: Vec<u8>| {
                    _ = node.bus.client.publish(reply_to, reply.into()).await;
                };
                let Some((call, secret)) = opened else { return reply(b"refused".into()).await };
                let served = match &permit {
                    Ok(_) => node.serve_call(call, &guests).await,
                    Err(_) => Err(super::refusal(format!(
                        "Node {} has 4,096 links open, and takes no more until one closes",
                        node.options.name
                    ))),
                };
                let (result, link) = match served {
                    Ok((result, link)) => (Ok(result), link),
                    Err(error) => (Err(error), None),
                };
                reply(node_call::reply(&secret, result)).await;
                if let Some(PendingLink { end, caller, keeper, guard }) = link {
                    relay(end.connect(secret, caller), keeper, guard).await;
                }
            });
        }
    }

    pub(super) fn check_token(&self, token: &str) -> Result<Claims, RpcError> {
        let tokens = &self.options.tokens;
        // Only a node can call, and a door shows a sign-in code only for the token that it became.
        let redeemed = || tokens.claims_in_code(token).filter(|claims| tokens.still_holds(claims));
        tokens.check(token).or_else(redeemed).ok_or_else(|| {
            metrics::counter!("turnwire_refused_tokens_total").increment(1);
            super::refusal(format!(
                "Node {} does not accept this token. Its `serve` needs --trust with the key of the \
                 machine that made the token",
                self.options.name
            ))
        })
    }

    async fn serve_call(
        self: &Arc<Self>,
        call: NodeCall,
        guests: &Guests,
    ) -> Result<(Json, Option<PendingLink>), RpcError> {
        let (claims, host) = (self.check_token(&call.token)?, &self.options.host);
        let result = match call.request {
            NodeRequest::Link(request, caller) => {
                let sessions = guests.confine(Arc::new(host.clone()), &claims);
                let (keeper, guard) = self.open_among(&*sessions, *request, claims).await?;
                let end = self.bus.links.new_end();
                return Ok((
                    Json::of(&end.address()),
                    Some(PendingLink { end, caller, keeper, guard }),
                ));
            }
            _ if claims.access().is_restricted() => return Err(crate::gateway::not_allowed()),
            NodeRequest::Directory(params) => host.directory(params).await?,
            NodeRequest::Ask(operation) => Json::of(&self.answer(operation).await?),
        };
        Ok((result, None))
    }

    /// Answers for this machine alone, and tells the cluster what that changed.
    pub(super) async fn answer(
        &self,
        operation: Operation,
    ) -> Result<Vec<crate::journal::Stored>, RpcError> {
        let answer = self.options.host.answer(operation.clone()).await;
        if let Operation::Stop(session, _)
        | Operation::Delete(session)
        | Operation::DeleteInAgentToo(session)
        | Operation::Expire(session, _) = &operation
        {
            _ = self.publish(session).await;
            _ = self.announce().await;
        }
        answer
    }

    /// A link for this node's own gateway, which has confined its client already.
    pub(super) async fn open(
        self: &Arc<Self>,
        request: LinkRequest,
        claims: Claims,
    ) -> Result<(Transport, KeeperLinkGuard), RpcError> {
        self.open_among(&self.options.host, request, claims).await
    }

    async fn open_among(
        self: &Arc<Self>,
        sessions: &dyn Sessions,
        request: LinkRequest,
        claims: Claims,
    ) -> Result<(Transport, KeeperLinkGuard), RpcError> {
        let (access, options) = (claims.access(), &self.options);
        let (launch, reservation) = match (&request.session, &request.agent) {
            (Some(session), _) if access.reaches(session) => (None, None),
            (Some(session), _) => return Err(RpcError::unknown_session(session)),
            (None, _) if access.is_restricted() => return Err(crate::gateway::not_allowed()),
            (None, name) => {
                let launch = match name {
                    Some(name) => options.agents.get(name),
                    None => options.default_agent.as_ref(),
                };
                let missing =
                    || RpcError::internal(format!("Node {} lacks that agent", options.name));
                (Some(launch.ok_or_else(missing)?.clone()), Some(self.reserve_load()?))
            }
        };
        let visitor = Visitor { access, spreads_sessions: true, ..Visitor::local(None) };
        let introduction = Introduction {
            initialize: request.initialize,
            authenticate: request.authenticate.filter(|_| !visitor.access.is_restricted()),
            launch,
            wants_stderr: request.wants_stderr,
            ..visitor.introduction()
        };
        let keeper = sessions.link(request.session.as_deref(), &introduction).await;
        if let (Err(_), Some(session)) = (&keeper, &request.session) {
            // A local command may just have deleted it. Its name must be free when the client retries.
            _ = self.publish(session).await;
        }
        let names = PendingNames::default();
        Ok((
            keeper?,
            KeeperLinkGuard { node: self.clone(), claims, reservation: reservation.into(), names },
        ))
    }
}

#[async_trait]
impl Cluster for Node {
    fn sessions(&self, credential: &str, wanted_node: Option<String>) -> Arc<dyn Sessions> {
        self.route(credential, wanted_node)
    }

    async fn spend(&self, spent_id: &str) -> Result<bool, String> {
        let node = &self.state;
        // At revision 0 the bucket takes only a key that it lacks, so one door alone succeeds.
        let key = view::revocation_key(spent_id);
        if node.bus.directory.update(key, "spent".into(), 0).await.is_ok() {
            node.options.tokens.revoke_id(spent_id).map_err(|error| error.to_string())?;
            return Ok(true);
        }
        node.catch_up().await.map_err(|error| error.message)?;
        if node.options.tokens.is_revoked(spent_id) {
            return Ok(false);
        }
        Err(view::bus_is_down().message)
    }
}

impl RelayRules for KeeperLinkGuard {
    fn judge(&self, message: &Message) -> Verdict {
        let access = self.claims.access();
        match message {
            // The gateway then places it elsewhere.
            Message::Request { method, .. }
                if Call::parse(method) == Call::NewSession
                    && super::is_draining(&self.node.options.state) =>
            {
                Verdict::Refuse(RpcError::new(wire::TRY_AGAIN, "The node is draining"))
            }
            Message::Request { method, params, .. } => {
                match access.check(&Call::parse(method), params) {
                    Ok(()) => Verdict::Pass,
                    Err(error) => Verdict::Refuse(error),
                }
            }
            Message::Notification { method, .. } if !access.may_notify(&Call::parse(method)) => {
                Verdict::Drop
            }
            _ => Verdict::Pass,
        }
    }

    async fn prepare(&self, message: &Message) -> Result<(), RpcError> {
        self.names.claim(&self.node, message).await
    }

    fn answered(&self, request: &Id) {
        self.names.release(request);
    }

    /// Every node can find a session by the time that its client learns of it. Once that has caught
    /// up, the session itself counts as load.
    async fn attached(&self, session: &str, has_caught_up: bool) {
        _ = self.node.publish(session).await;
        let reservation = self.reservation.lock().take_if(|_| has_caught_up);
        if reservation.is_some() {
            drop(reservation);
            _ = self.node.announce().await;
        }
    }

    async fn ended(&self) {
        self.node.options.tokens.lapse(&self.claims).await;
    }
}
