//! A host on the network: `/acp`, the web page, `/health` and `/metrics`.

mod cutoff;
mod listen;
mod page;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use axum::{
    Router,
    extract::Query,
    http::{HeaderMap, StatusCode, request::Parts},
    routing::get,
};
use turnwire::{
    Transport,
    proto::Telemetry,
    remote::{self, Admission, Refusal, ServerLimits, Service, bearer_token},
};

use crate::{
    Host, Launch, Visitor,
    tokens::{Claims, Tokens},
};
pub use listen::{Tls, listen, listen_up_to};

/// How often a live connection's token is checked again.
const RECHECK: Duration = Duration::from_secs(2);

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

struct Door {
    server: Arc<Server>,
    visitor: Visitor,
}

impl Server {
    /// The router. Agents get this process's environment.
    pub fn router(self) -> Router {
        // Registers the delivery decisions, so that they are listed from the start.
        _ = Telemetry::default();
        crate::host::allow_many_files();
        let server = Arc::new(self);
        let visitor = Visitor { shares_files: false, has_terminal: false, ..Visitor::local(None) };
        let acp =
            remote::Server::new(Door { server: server.clone(), visitor }).limits(server.limits);
        let acp = server.origins.iter().fold(acp, |acp, origin| acp.allow_origin(origin));
        let metrics = async move |headers: HeaderMap| {
            server.check(&headers).and_then(|claims| {
                claims.session.is_none().then(|| (server.metrics)()).ok_or_else(unauthorized)
            })
        };
        acp.router()
            .merge(page::router())
            .route("/health", get(async || "ok\n"))
            .route("/metrics", get(metrics))
    }

    /// The one place where a token is checked.
    fn check(&self, headers: &HeaderMap) -> Result<Claims, Refusal> {
        bearer_token(headers).and_then(|token| self.tokens.check(token)).ok_or_else(unauthorized)
    }

    fn pick_agent(&self, request: &Parts) -> Result<Option<Launch>, Refusal> {
        let query =
            Query::<BTreeMap<String, String>>::try_from_uri(&request.uri).unwrap_or_default();
        let Some(name) = query.get("agent") else { return Ok(self.default_agent.clone()) };
        let names = || self.agents.keys().cloned().collect::<Vec<_>>().join(", ");
        let unknown = || {
            (
                StatusCode::NOT_FOUND,
                format!("This host has no agent of that name. It has: {}", names()),
            )
        };
        self.agents.get(name).cloned().ok_or_else(unknown).map(Some)
    }

    async fn serve(&self, client: Transport, visitor: Visitor, claims: Claims) {
        let connections = metrics::gauge!("turnwire_connections");
        connections.increment(1);
        metrics::counter!("turnwire_connections_total").increment(1);
        let lapsed = async {
            while self.tokens.still_holds(&claims) {
                tokio::time::sleep(RECHECK).await;
            }
        };
        cutoff::serve_until(lapsed, client, |client| self.host.serve(client, visitor)).await;
        connections.decrement(1);
    }
}

#[async_trait]
impl Service for Door {
    async fn admit(&self, request: &Parts) -> Result<Admission, Refusal> {
        let (server, claims) = (self.server.clone(), self.server.check(&request.headers)?);
        let access = claims.access();
        let launch = if access.is_restricted() { None } else { server.pick_agent(request)? };
        let visitor = Visitor { launch, access, ..self.visitor.clone() };
        Ok(Admission::new(claims.id.clone(), async move |client| {
            server.serve(client, visitor, claims).await
        }))
    }
}

/// All refusals look alike.
fn unauthorized() -> Refusal {
    metrics::counter!("turnwire_refused_tokens_total").increment(1);
    (StatusCode::UNAUTHORIZED, "A valid token is needed\n".into())
}
