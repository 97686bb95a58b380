//! A server whose agents agree to everything, and tell the test what they heard.

use std::{
    net::SocketAddr,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::{net::TcpListener, time::timeout};
pub use turnwire::remote::{Endpoint, ServerLimits};
use turnwire::{Json, Transport, internal::Outbox};
pub use turnwire_host::tokens::{Grant, Scope, Tokens};
use turnwire_host::{
    Environment, Host, KeeperOptions, Launch, Launcher, Visitor,
    server::{Server, listen},
};

use crate::host::{Disk, IDLE, modes, visitor};
pub use crate::{
    host::{Peer, Value, assert_says, blocks, json, opening, with_own},
    raw::*,
};

pub const SCHEMES: [&str; 2] = ["ws", "http"];
/// What the usual agent has among its arguments.
pub const KEY: &str = "sesame";
pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

static METRICS: LazyLock<PrometheusHandle> =
    LazyLock::new(|| PrometheusBuilder::new().install_recorder().unwrap());

/// Runs a test on the real clock, where a hang is a failure.
pub fn run<T>(test: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { timeout(120 * SECOND, test).await.expect("the test hangs") })
}

#[derive(Clone, Default)]
pub struct Agents {
    /// Each message, with its agent's command as `agent`.
    pub heard: Arc<Mutex<Vec<Value>>>,
    sessions: Arc<AtomicU64>,
}

impl Agents {
    pub async fn hear(&self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(found) = self.heard.lock().iter().find(|it| is_it(it)) {
                return found.clone();
            }
            tokio::time::sleep(SECOND / 200).await;
        }
    }

    /// Makes the next session `s1` again, as an agent does that counts from 1 in each process.
    pub fn count_anew(&self) {
        self.sessions.store(0, Relaxed);
    }

    /// A call whose `do` or prompt is "quote" fails, and the error quotes the agent's key.
    /// A call whose `do` or prompt is "hold" is never answered.
    fn answer(&self, call: &Value) -> Option<Value> {
        let is_held =
            call["params"]["do"] == "hold" || call["params"]["prompt"][0]["text"] == "hold";
        if call["params"]["do"] == "quote" || call["params"]["prompt"][0]["text"] == "quote" {
            let said = format!("bad key {KEY}");
            let error = json!({ "code": -32603, "message": said, "data": { "details": [said] } });
            return Some(json!({ "jsonrpc": "2.0", "id": call["id"], "error": error }));
        }
        let sessions = json!({ "resume": {}, "list": {}, "close": {}, "delete": {}, "title": {} });
        let result = match call["method"].as_str()? {
            _ if call["id"].is_null() || is_held => return None,
            "initialize" => json!({
                "protocolVersion": 1,
                "authMethods": [{ "id": "key", "name": "Key" }],
                "agentCapabilities": { "sessionCapabilities": sessions, "auth": { "logout": {}, "status": {} } },
            }),
            "session/new" | "session/fork" => {
                let id = format!("s{}", self.sessions.fetch_add(1, Relaxed) + 1);
                json!({ "sessionId": id, "modes": modes("ask"), "configOptions": [] })
            }
            "session/prompt" => json!({ "stopReason": "end_turn" }),
            _ => json!({}),
        };
        Some(json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }))
    }
}

impl Launcher for Agents {
    fn start(
        &self,
        launch: &Launch,
        _: &Environment,
        _: turnwire_host::StderrWatcher,
    ) -> Result<(Transport, Option<u32>), String> {
        let ((near, mut far), agents, name) =
            (Transport::pair(), self.clone(), launch.command[0].clone());
        tokio::spawn(async move {
            let (outbox, mut frames) = (Outbox::start(far.writer), Vec::new());
            while far.reader.read(&mut frames).await.is_ok() {
                for frame in frames.drain(..) {
                    let mut call: Value = serde_json::from_str(frame.as_str()).unwrap();
                    if let Some(answer) = agents.answer(&call) {
                        _ = outbox.push(|batch| batch.push(Json::from(answer).as_frame()));
                    }
                    call["agent"] = json!(name);
                    agents.heard.lock().push(call);
                }
            }
            outbox.hang_up();
        });
        Ok((near, None))
    }
}

/// A host's keys, in a folder of their own.
pub fn keys() -> (Tokens, TempDir) {
    let state = TempDir::new().unwrap();
    (Tokens::open(state.path()).unwrap(), state)
}

pub fn token(tokens: &Tokens, scope: Scope, session: Option<&str>) -> String {
    tokens.create(scope, session.map(String::from), HOUR).unwrap().0
}

fn with_usual_agent() -> Visitor {
    let mut visitor = visitor("usual");
    visitor.launch.as_mut().unwrap().command.push(format!("--api-key={KEY}"));
    visitor
}

pub struct Site {
    pub address: SocketAddr,
    pub tokens: Tokens,
    /// A token that may do everything.
    pub drive: String,
    pub agents: Agents,
    host: Host,
    _state: TempDir,
}

impl Site {
    pub async fn start() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(adjust: impl FnOnce(&mut Server)) -> Self {
        let (site, listener, mut server) = Self::prepare().await;
        adjust(&mut server);
        tokio::spawn(listen(listener, None, server.router()));
        site
    }

    pub async fn prepare() -> (Self, TcpListener, Server) {
        let (agents, (tokens, _state), metrics) = (Agents::default(), keys(), METRICS.clone());
        let (store, launcher) = (Arc::new(Disk::default()), Arc::new(agents.clone()));
        let host = Host::in_process(KeeperOptions { store, launcher, idle: IDLE });
        let server = Server {
            host: host.clone(),
            tokens: tokens.clone(),
            default_agent: with_usual_agent().launch,
            agents: [("other".into(), visitor("other").launch.unwrap())].into(),
            origins: Vec::new(),
            limits: ServerLimits::default(),
            metrics: Box::new(move || metrics.render()),
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, drive) = (listener.local_addr().unwrap(), token(&tokens, Scope::Drive, None));
        (Self { address, tokens, drive, agents, host, _state }, listener, server)
    }

    pub fn raw(&self) -> Raw {
        Raw::new(self.address)
    }

    pub fn endpoint(&self, scheme: &str) -> Endpoint {
        Endpoint::new(&format!("{scheme}://{}", self.address)).unwrap()
    }

    pub async fn connect(&self, scheme: &str, token: &str, speaks: Speaks) -> Peer {
        greet(self.endpoint(scheme).token(token).open().await.unwrap(), speaks).await
    }

    /// A client on the host itself, with the sessions `s1`, `s2` and so on in one agent.
    pub async fn owner(&self, sessions: usize) -> Peer {
        let ((near, far), host) = (Transport::pair(), self.host.clone());
        tokio::spawn(async move { host.serve(far, with_usual_agent()).await });
        let mut owner = greet(near, Speaks::Extension).await;
        for _ in 0..sessions {
            owner.call("session/new", new_session()).await;
        }
        owner
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Speaks {
    Stock,
    Extension,
}

impl Speaks {
    pub const BOTH: [Self; 2] = [Self::Stock, Self::Extension];

    pub fn hello(self) -> Value {
        let stock = json!({ "protocolVersion": 1 });
        match self {
            Self::Stock => stock,
            Self::Extension => with_own(stock, json!({ "version": 1, "start": true })),
        }
    }
}

pub async fn greet(transport: Transport, speaks: Speaks) -> Peer {
    let mut peer = Peer::new(transport);
    peer.call("initialize", speaks.hello()).await;
    peer
}

pub fn new_session() -> Value {
    json!({ "cwd": "/project", "mcpServers": [] })
}

/// Serves both for `session/prompt` and for `_turnwire/prompt`.
pub fn prompt(session: &str, text: &str) -> Value {
    json!({ "sessionId": session, "key": text, "prompt": blocks(text) })
}
