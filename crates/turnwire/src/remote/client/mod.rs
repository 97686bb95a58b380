//! The client of both standard transports.

mod events;
mod link;
mod streamable;

use std::{error::Error, sync::Arc, time::Duration};

use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url, header};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio_tungstenite::tungstenite::{handshake, protocol::Role};
use turnwire_proto::Framer;

use super::websocket;
use crate::{
    CloseReason, Transport,
    durable::Connector,
    transport::{Obstacle, async_trait},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// An ACP server's address, with what it takes to be let in.
///
/// [`open`](Self::open) gives one plain connection, to any server. As a [`Connector`], it reaches
/// `turnwire serve` over links that may break:
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// use turnwire::{Client, Transport, remote::Endpoint};
///
/// let endpoint = Endpoint::for_host("wss://devbox:7420")?.token(std::env::var("TURNWIRE_TOKEN")?);
/// let client = Client::connect(Transport::durable(endpoint)).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Endpoint {
    url: Url,
    is_websocket: bool,
    token: Option<String>,
    allows_plain: bool,
    roots: Vec<CertificateDer<'static>>,
}

impl Endpoint {
    /// Takes a `ws://`, `wss://`, `http://` or `https://` URL. Without a path it means `/acp`.
    pub fn new(url: &str) -> Result<Self, CloseReason> {
        // A password or a query may be a secret.
        let shown = if url.contains(['@', '?']) { "that".into() } else { format!("`{url}`") };
        let invalid = |why: &dyn std::fmt::Display| {
            CloseReason::Refused(format!("{shown} is no server's address: {why}"))
        };
        let mut parsed = Url::parse(url).map_err(|error| invalid(&error))?;
        let (scheme, is_websocket) = match parsed.scheme() {
            "ws" => ("http", true),
            "wss" => ("https", true),
            "http" => ("http", false),
            "https" => ("https", false),
            _ => return Err(invalid(&"it must start with ws://, wss://, http:// or https://")),
        };
        parsed.set_scheme(scheme).map_err(|()| invalid(&"it has no host"))?;
        if parsed.path() == "/" {
            parsed.set_path("/acp");
        }
        Ok(Self { url: parsed, is_websocket, token: None, allows_plain: false, roots: Vec::new() })
    }

    /// The same for `turnwire serve`, which a proxy may have put under a prefix: `/acp` is added to
    /// a path that does not end with it.
    pub fn for_host(url: &str) -> Result<Self, CloseReason> {
        let mut endpoint = Self::new(url)?;
        let path = endpoint.url.path().trim_end_matches('/');
        let path = format!("{}/acp", path.strip_suffix("/acp").unwrap_or(path));
        endpoint.url.set_path(&path);
        Ok(endpoint)
    }

    /// Sends this as `Authorization: Bearer`.
    pub fn token(self, token: impl AsRef<str>) -> Self {
        Self { token: Some(token.as_ref().trim().into()), ..self }
    }

    /// Says that a tunnel or a private network protects the traffic. Without this, a token goes only
    /// over TLS or to loopback.
    pub fn allow_plain(self) -> Self {
        Self { allows_plain: true, ..self }
    }

    /// Fails if a token for this server would cross a network in the clear.
    pub fn check_privacy(&self) -> Result<(), CloseReason> {
        if self.url.scheme() == "https" || self.allows_plain || self.is_loopback() {
            return Ok(());
        }
        Err(CloseReason::Blocked {
            obstacle: Obstacle::NoEncryption,
            details: format!("the token would reach {} in the clear", self.authority()),
        })
    }

    fn is_loopback(&self) -> bool {
        super::loopback::is_loopback(self.url.host_str().unwrap_or_default())
    }

    /// Adds to the URL's query, as with `agent` to pick one of a host's agents.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.url.query_pairs_mut().append_pair(name, value);
        self
    }

    /// Trusts the certificates in this PEM text, beside the system's.
    pub fn trust(mut self, pem: &[u8]) -> Result<Self, CloseReason> {
        let roots: Vec<_> =
            CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().unwrap_or_default();
        if roots.is_empty() {
            return Err(CloseReason::Refused("that is no PEM certificate".into()));
        }
        self.roots.extend(roots);
        Ok(self)
    }

    /// Opens one connection. Over HTTP that happens with its first frame, which must be `initialize`.
    pub async fn open(&self) -> Result<Transport, CloseReason> {
        self.token.iter().try_for_each(|_| self.check_privacy())?;
        let caller = Caller { client: self.client()?, endpoint: self.clone() };
        if !self.is_websocket {
            return Ok(streamable::transport(caller));
        }
        let key = handshake::client::generate_key();
        let upgrade = caller
            .request(Method::GET)
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, &key);
        let too_slow = |_| {
            Err(CloseReason::Failed(format!(
                "{} did not answer. Is `turnwire serve` what listens there?",
                self.authority()
            )))
        };
        let response = tokio::time::timeout(CONNECT_TIMEOUT, caller.send(upgrade))
            .await
            .unwrap_or_else(too_slow)?;
        if !accepts_websocket(&response, &key) {
            return Err(CloseReason::Failed(format!(
                "{} does not speak WebSocket there",
                self.authority()
            )));
        }
        let stream = response.upgrade().await.map_err(|error| caller.failure(error))?;
        Ok(websocket::transport(stream, Role::Client, Framer::DEFAULT_MAX_FRAME_BYTES).await)
    }

    fn authority(&self) -> String {
        format!(
            "{}:{}",
            self.url.host_str().unwrap_or_default(),
            self.url.port_or_known_default().unwrap_or(0)
        )
    }

    /// A fresh one for each connection, so that none reuses a socket of a link that has died.
    fn client(&self) -> Result<Client, CloseReason> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(self.roots.iter().cloned());
        if self.url.scheme() == "https" {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let tls = rustls::ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()
        .expect("the provider has the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
        // A redirect would take the token elsewhere.
        let builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .cookie_store(true)
            .redirect(reqwest::redirect::Policy::none());
        let builder =
            builder.connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(Duration::from_secs(5));
        // A proxy can read all that has no TLS.
        let takes_proxy = self.url.scheme() == "https" && !self.is_loopback();
        let builder = if takes_proxy { builder } else { builder.no_proxy() };
        builder.build().map_err(|error| CloseReason::Refused(error.to_string()))
    }
}

/// We offer no extension or subprotocol, so the server may name none.
fn accepts_websocket(response: &Response, key: &str) -> bool {
    let headers = response.headers();
    let has = |name, token| {
        let lists = headers.get_all(name).iter().flat_map(|list| list.to_str());
        lists.flat_map(|list| list.split(',')).any(|it| it.trim().eq_ignore_ascii_case(token))
    };
    let proof = handshake::derive_accept_key(key.as_bytes());
    response.status() == StatusCode::SWITCHING_PROTOCOLS
        && has(header::UPGRADE, "websocket")
        && has(header::CONNECTION, "upgrade")
        && headers.get(header::SEC_WEBSOCKET_ACCEPT).is_some_and(|accept| *accept == proof)
        && !headers.contains_key(header::SEC_WEBSOCKET_EXTENSIONS)
        && !headers.contains_key(header::SEC_WEBSOCKET_PROTOCOL)
}

#[async_trait]
impl Connector for Endpoint {
    async fn connect(&self, _: bool) -> Result<Transport, CloseReason> {
        self.open().await
    }

    /// Over HTTP no heartbeat can come before the response to `initialize`.
    fn answers_at_once(&self, starts_agent: bool) -> bool {
        self.is_websocket || !starts_agent
    }

    fn explain(&self, reason: CloseReason) -> CloseReason {
        if matches!(&reason, CloseReason::Failed(why) if why.contains("close_notify")) {
            return CloseReason::Failed("it was cut".into());
        }
        let CloseReason::Silent(_) = reason else { return reason };
        CloseReason::Failed(format!(
            "{reason}. Check that `turnwire serve` is what listens at {}, and that its agent starts",
            self.authority()
        ))
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Endpoint").field(&self.authority()).finish()
    }
}

/// For the slips that the libraries word least clearly.
const ADVICE: [(&str, &str); 5] = [
    ("Connection reset", ". If the server is full, try again soon"),
    ("Connection refused", ". Is `turnwire serve` listening there?"),
    ("not valid for name", ". Use the name that the certificate has"),
    ("invalid HTTP version", ". If the server has TLS, use wss:// or https://"),
    ("corrupt message", ". If the server has no TLS, use ws:// or http://"),
];

/// Makes one connection's requests.
struct Caller {
    client: Client,
    endpoint: Endpoint,
}

impl Caller {
    fn request(&self, method: Method) -> RequestBuilder {
        let request = self.client.request(method, self.endpoint.url.clone());
        self.endpoint.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, CloseReason> {
        self.check(request.send().await.map_err(|error| self.failure(error))?).await
    }

    /// Turns a response that refuses into its reason.
    async fn check(&self, mut response: Response) -> Result<Response, CloseReason> {
        let (status, server) = (response.status(), self.endpoint.authority());
        if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        let words = response.chunk().await.ok().flatten().unwrap_or_default();
        let words = String::from_utf8_lossy(&words);
        // A proxy's page of HTML says no more than its status.
        let words = match if words.starts_with('<') { "" } else { words.trim() } {
            "" if status == StatusCode::PAYLOAD_TOO_LARGE => format!(
                "{server} answered {status}. Raise the proxy's limit on a request's body \
                 (client_max_body_size in nginx), or use ws:// or wss://"
            ),
            "" if status == StatusCode::NOT_FOUND => {
                format!("{server} answered {status}. Check the URL's path, which is usually /acp")
            }
            "" => format!("{server} answered {status}"),
            words => format!("{server} answered {status}: {words:.300}"),
        };
        Err(match status {
            StatusCode::UNAUTHORIZED if self.endpoint.token.is_none() => {
                let details = format!("{server} needs a token");
                CloseReason::Blocked { obstacle: Obstacle::NoToken, details }
            }
            StatusCode::UNAUTHORIZED => CloseReason::Refused(format!(
                "{server} refused the token: it is expired, revoked or not that host's"
            )),
            StatusCode::FORBIDDEN
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY => CloseReason::Refused(words),
            _ => CloseReason::Failed(words),
        })
    }

    fn failure(&self, error: reqwest::Error) -> CloseReason {
        let cause =
            std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
        let cause = cause.unwrap_or(&error).to_string();
        let advice = ADVICE.iter().find(|(words, _)| cause.contains(words)).map_or("", |it| it.1);
        // What follows is a dump of the certificate's fields.
        let cause = cause.split(" { ").next().unwrap_or_default();
        // This is what a namesake among the trusted certificates makes of an unknown issuer.
        let cause =
            cause.replace("UnsupportedSignatureAlgorithmForPublicKeyContext", "UnknownIssuer");
        let details = format!("{}: {cause:.200}{advice}", self.endpoint.authority());
        if advice.is_empty() && cause.contains("peer certificate") {
            return CloseReason::Blocked { obstacle: Obstacle::UnknownCertificate, details };
        }
        CloseReason::Failed(details)
    }
}
