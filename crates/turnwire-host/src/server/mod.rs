//! A host on the network: `/acp`, the web page and its sign-in, `/health` and `/metrics`.

mod cutoff;
mod guests;
mod listen;
mod page;
mod sign_in;
mod socket_slots;
mod tls;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use axum::{
    Router,
    extract::Query,
    http::{HeaderMap, StatusCode, request::Parts},
    routing::get,
};
use turnwire::{
    Transport,
    proto::internal::Telemetry,
    remote::{self, Admission, Refusal, ServerLimits, Service, bearer_token},
};

use crate::{
    Host, Launch, Visitor,
    host::{self, Sessions},
    tokens::{Claims, Tokens},
};
pub(crate) use guests::Guests;
pub use listen::{listen, listen_up_to};
use socket_slots::SocketSlot;
pub use tls::Tls;

pub use crate::unix::systemd::service_that_ends_keepers;

/// What a server offers, and to whom. Every client needs a token, on loopback too.
pub struct Server {
    /// The sessions.
    pub host: Host,
    /// Who is let in.
    pub tokens: Tokens,
    /// The agent for a client that names none.
    pub default_agent: Option<Launch>,
    /// The agents that a client may pick with `?agent=NAME`. It can never supply a command.
    pub agents: BTreeMap<String, Launch>,
    /// Origins to accept beside the server's own.
    pub origins: Vec<String>,
    /// Its bounds.
    pub limits: ServerLimits,
    /// Renders the page at `/metrics`.
    pub metrics: Box<dyn Fn() -> String + Send + Sync>,
}

/// Admits the clients of `/acp`.
struct AcpService {
    server: Arc<Server>,
    visitor: Visitor,
    cluster: Option<Arc<dyn Cluster>>,
    guests: Guests,
}

/// What a server needs of the cluster that it is a door of.
#[async_trait]
pub(crate) trait Cluster: Send + Sync {
    /// The cluster's sessions for a credential, and for the node that the client wants.
    fn sessions(&self, credential: &str, wanted_node: Option<String>) -> Arc<dyn Sessions>;

    /// Revokes the id that spends a sign-in code, and says whether this call was the first in the
    /// cluster to do so. An error is a sentence for the user.
    async fn spend(&self, spent_id: &str) -> Result<bool, String>;
}

impl Server {
    /// The router. Agents get this process's environment.
    pub fn router(self) -> Router {
        self.router_with(None)
    }

    /// The same for all the sessions of a node's cluster. The agents are then those of its nodes.
    #[cfg(feature = "cluster")]
    pub fn router_in(self, node: crate::cluster::Node) -> Router {
        self.router_with(Some(Arc::new(node)))
    }

    fn router_with(self, cluster: Option<Arc<dyn Cluster>>) -> Router {
        // Registers the delivery decisions, so that they are listed from the start.
        _ = Telemetry::default();
        crate::unix::daemon::allow_many_files();
        let server = Arc::new(self);
        let visitor = Visitor {
            shares_files: false,
            has_terminal: false,
            spreads_sessions: cluster.is_some(),
            ..Visitor::local(None)
        };
        let sign_in = sign_in::router(server.clone(), cluster.clone());
        let service =
            AcpService { server: server.clone(), visitor, cluster, guests: Guests::new() };
        let mut acp = remote::Server::new(service).limits(server.limits);
        for origin in &server.origins {
            acp = acp.allow_origin(origin);
        }
        let metrics = async move |headers: HeaderMap| {
            let claims = server.check(&headers)?;
            if claims.session.is_some() { Err(unauthorized()) } else { Ok((server.metrics)()) }
        };
        acp.router()
            .merge(page::router())
            .merge(sign_in)
            .route("/health", get(async || "ok\n"))
            .route("/metrics", get(metrics))
    }

    /// The one place where a token is checked.
    fn check(&self, headers: &HeaderMap) -> Result<Claims, Refusal> {
        bearer_token(headers).and_then(|token| self.tokens.check(token)).ok_or_else(unauthorized)
    }

    fn pick_agent(
        &self,
        AgentQuery { agent, node }: &AgentQuery,
    ) -> Result<Option<Launch>, Refusal> {
        if node.is_some() {
            return Err((StatusCode::UNPROCESSABLE_ENTITY, "This host is in no cluster".into()));
        }
        let Some(name) = agent else { return Ok(self.default_agent.clone()) };
        if let Some(launch) = self.agents.get(name) {
            return Ok(Some(launch.clone()));
        }
        let names = self.agents.keys().cloned().collect::<Vec<_>>().join(", ");
        let why = format!("This host has no agent of that name. It has: {names}");
        Err((StatusCode::UNPROCESSABLE_ENTITY, why))
    }

    async fn serve(
        &self,
        sessions: Arc<dyn Sessions>,
        client: Transport,
        visitor: Visitor,
        claims: Claims,
    ) {
        let connections = metrics::gauge!("turnwire_connections");
        connections.increment(1);
        metrics::counter!("turnwire_connections_total").increment(1);
        let serve = |client| host::serve(sessions, client, visitor, Default::default());
        cutoff::serve_until(self.tokens.lapse(&claims), client, serve).await;
        connections.decrement(1);
    }
}

/// A request's query.
#[derive(serde::Deserialize)]
struct AgentQuery {
    agent: Option<String>,
    node: Option<String>,
}

#[async_trait]
impl Service for AcpService {
    async fn admit(&self, request: &Parts) -> Result<Admission, Refusal> {
        let (server, claims) = (self.server.clone(), self.server.check(&request.headers)?);
        let Query(choice) = Query::<AgentQuery>::try_from_uri(&request.uri)
            .map_err(|error| (StatusCode::BAD_REQUEST, error.body_text()))?;
        let (access, token) = (claims.access(), bearer_token(&request.headers).unwrap_or_default());
        // Nodes trust the machine that made a code, and need not trust the door that redeemed it.
        let credential = claims.code.as_deref().unwrap_or(token);
        let (sessions, launch): (Arc<dyn Sessions>, _) = match &self.cluster {
            Some(cluster) => (
                cluster.sessions(credential, choice.node),
                Some(Launch { name: choice.agent, ..Launch::default() }),
            ),
            None if access.is_restricted() => (Arc::new(server.host.clone()), None),
            None => (Arc::new(server.host.clone()), server.pick_agent(&choice)?),
        };
        let (sessions, is_guest) = (self.guests.confine(sessions, &claims), access.is_restricted());
        let socket = request.extensions.get::<Weak<SocketSlot>>();
        if let Some(socket) = socket.and_then(Weak::upgrade) {
            socket.set_is_owners(!is_guest);
        }
        let visitor = Visitor { launch, access, ..self.visitor.clone() };
        let admission = Admission::new(claims.id.clone(), async move |client| {
            server.serve(sessions, client, visitor, claims).await
        });
        Ok(if is_guest { admission.restricted() } else { admission })
    }
}

/// All refusals look alike.
fn unauthorized() -> Refusal {
    metrics::counter!("turnwire_refused_tokens_total").increment(1);
    (StatusCode::UNAUTHORIZED, "A valid token is needed\n".into())
}
