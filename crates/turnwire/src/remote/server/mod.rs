//! The server of both standard transports.

mod connection;
mod metered;
mod parts;
mod share;
mod streamable;
mod streams;
mod upgrade;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::any,
};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use turnwire_proto::Framer;

use crate::{Agent, Transport, transport::async_trait};
use share::{Pool, Share};

/// A browser cannot set headers on a WebSocket, so it offers this subprotocol, and `bearer.TOKEN`.
const BROWSER_PROTOCOL: &str = "turnwire";
const LOST_UPGRADE: &str = "A proxy has dropped this WebSocket's Upgrade header. Have it pass on \
    Upgrade and Connection over HTTP/1.1, or use http:// or https://";

/// Decides who is let in, and serves them.
#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// Runs for every HTTP request, before its body is read.
    async fn admit(&self, request: &Parts) -> Result<Admission, Refusal>;
}

/// A status and a sentence.
pub type Refusal = (StatusCode, String);

/// The right to a connection.
pub struct Admission {
    identity: String,
    is_restricted: bool,
    serve: Box<dyn FnOnce(Transport) -> BoxFuture<'static, ()> + Send>,
}

impl Admission {
    /// A connection's id works only for the `identity` that opened it. If this request opens one,
    /// `serve` runs, and the connection ends when that does.
    pub fn new<F: Future + Send + 'static>(
        identity: String,
        serve: impl FnOnce(Transport) -> F + Send + 'static,
    ) -> Self {
        let serve = Box::new(|transport| serve(transport).map(drop).boxed());
        Self { identity, is_restricted: false, serve }
    }

    /// Marks a client that must not be able to crowd out the others. All such clients together get
    /// half of the connections and half of the bytes in [`ServerLimits`], and their unfinished
    /// WebSocket messages count towards those bytes.
    pub fn restricted(self) -> Self {
        Self { is_restricted: true, ..self }
    }
}

/// The token of a request, from `Authorization: Bearer` or from a browser's WebSocket subprotocols.
pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let authorization =
        text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let in_header = authorization
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    in_header.or_else(|| protocols(headers).find_map(|protocol| protocol.strip_prefix("bearer.")))
}

fn protocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    headers
        .get_all(header::SEC_WEBSOCKET_PROTOCOL)
        .iter()
        .flat_map(|list| list.to_str())
        .flat_map(|list| list.split(','))
        .map(str::trim)
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// A [`Server`]'s bounds. Past each, a request is refused at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerLimits {
    /// Open ACP connections; more get 503. 2,048.
    pub max_connections: usize,
    /// One message; a larger one gets 413, or closes its WebSocket. 64 MiB, and 1 MiB for our own
    /// wrapping.
    pub max_frame_bytes: usize,
    /// The bodies of all posts that are being received; more get 503. 256 MiB.
    pub max_posted_bytes: usize,
    /// A connection's event streams; more get 429. 1,024.
    pub max_streams: usize,
}

impl Default for ServerLimits {
    fn default() -> Self {
        Self {
            max_connections: 2048,
            max_frame_bytes: Framer::DEFAULT_MAX_FRAME_BYTES,
            max_posted_bytes: 256 << 20,
            max_streams: 1024,
        }
    }
}

/// ACP's WebSocket and Streamable HTTP transports at `/acp`, as an axum router.
///
/// A request whose `Origin` is not the server's own gets 403.
///
/// ```no_run
/// # use turnwire::{Agent, StopReason, agent};
/// # struct Echo;
/// # impl Agent for Echo {
/// #     async fn prompt(&self, _: agent::Turn) -> agent::Result<StopReason> { Ok(StopReason::EndTurn) }
/// # }
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// use axum::serve::ListenerExt;
///
/// let router = turnwire::remote::Server::for_agent(|| Echo, std::env::var("TOKEN")?).router();
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:7420").await?;
/// axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), router).await?;
/// # Ok(()) }
/// ```
pub struct Server {
    service: Box<dyn Service>,
    limits: ServerLimits,
    origins: Vec<String>,
}

struct Running {
    server: Server,
    places: Pool,
    posted_bytes: Pool,
    connections: Mutex<HashMap<String, Arc<connection::Connection>>>,
}

impl Server {
    /// Serves whoever `service` admits.
    pub fn new(service: impl Service) -> Self {
        Self { service: Box::new(service), limits: ServerLimits::default(), origins: Vec::new() }
    }

    /// Serves a fresh agent on each connection that brings `token`.
    pub fn for_agent<A: Agent>(
        agent: impl Fn() -> A + Send + Sync + 'static,
        token: impl Into<String>,
    ) -> Self {
        Self::new(OneToken { agent: Arc::new(agent), token: token.into() })
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: ServerLimits) -> Self {
        Self { limits, ..self }
    }

    /// Also accepts this `Origin`, as behind a proxy that rewrites `Host`.
    pub fn allow_origin(mut self, origin: &str) -> Self {
        self.origins.push(origin.trim_end_matches('/').into());
        self
    }

    /// The router.
    pub fn router(self) -> Router {
        let running = Running {
            places: Pool::new(self.limits.max_connections),
            posted_bytes: Pool::new(self.limits.max_posted_bytes),
            connections: Mutex::default(),
            server: self,
        };
        Router::new().route("/acp", any(handle)).with_state(Arc::new(running))
    }

    fn accepts_origin(&self, headers: &HeaderMap) -> bool {
        let Some(origin) =
            headers.get(header::ORIGIN).map(|origin| origin.to_str().unwrap_or_default())
        else {
            return true;
        };
        let host = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
        host.zip(text(headers, header::HOST))
            .is_some_and(|(origin, own)| origin.eq_ignore_ascii_case(own))
            || self.origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(origin))
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Server").field("limits", &self.limits).finish_non_exhaustive()
    }
}

async fn handle(State(running): State<Arc<Running>>, request: Request) -> Response {
    let mut response = running.route(request).await.into_response();
    if response.status() == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static("Bearer"));
    }
    response
}

impl Running {
    async fn route(self: &Arc<Self>, request: Request) -> Result<Response, Refusal> {
        let (parts, body) = request.into_parts();
        if !self.server.accepts_origin(&parts.headers) {
            return Err(refusal(StatusCode::FORBIDDEN, "That origin is not this server's"));
        }
        let admission = self.server.service.admit(&parts).await?;
        match parts.method {
            Method::GET if parts.headers.contains_key(header::UPGRADE) => {
                self.upgrade(parts, admission)
            }
            Method::GET if parts.headers.contains_key(header::SEC_WEBSOCKET_KEY) => {
                Err(refusal(StatusCode::BAD_REQUEST, LOST_UPGRADE))
            }
            Method::GET => self.stream(&parts.headers, &admission),
            Method::POST => self.post(&parts.headers, body, admission).await,
            Method::DELETE => self.delete(&parts.headers, &admission),
            _ => Err(refusal(StatusCode::METHOD_NOT_ALLOWED, "Use GET, POST or DELETE")),
        }
    }

    fn take_place(&self, admission: &Admission) -> Result<Share, Refusal> {
        let full = |_| {
            refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                "The server has as many connections as it takes",
            )
        };
        let mut place = self.places.share(admission.is_restricted);
        place.grow(1).map_err(full)?;
        Ok(place)
    }
}

fn refusal(status: StatusCode, why: &str) -> Refusal {
    (status, why.into())
}

struct OneToken<F> {
    agent: Arc<F>,
    token: String,
}

#[async_trait]
impl<A: Agent, F: Fn() -> A + Send + Sync + 'static> Service for OneToken<F> {
    async fn admit(&self, request: &Parts) -> Result<Admission, Refusal> {
        let token = bearer_token(&request.headers).unwrap_or_default();
        if token.is_empty() || !bool::from(token.as_bytes().ct_eq(self.token.as_bytes())) {
            return Err(refusal(StatusCode::UNAUTHORIZED, "A valid token is needed"));
        }
        let agent = self.agent.clone();
        Ok(Admission::new(String::new(), move |transport| crate::agent::serve(agent(), transport)))
    }
}
