//! The agent role, against a scripted client.

mod gates;
mod limits;
mod permission;
mod requests;
mod turns;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::sleep};
use turnwire::{
    Agent, CloseReason, Json, Limits, RpcError, StopReason,
    agent::{self, Peer, Result, Session, Settings, Turn},
    schema::{
        InitializeRequest, InitializeResponse, ListSessionsRequest, ListSessionsResponse,
        NewSessionRequest, SessionId,
    },
};

use crate::{
    peer::{RawPeer, request},
    support::SECOND,
};

/// Does what each prompt or method names. All of its sessions are called `s`.
#[derive(Clone, Default)]
struct Puppet {
    /// The prompts and notifications that reached their handlers.
    heard: Arc<Mutex<Vec<String>>>,
    /// Every turn's handle, kept past its end.
    turns: Arc<Mutex<Vec<Turn>>>,
    chunks_sent: Arc<Mutex<usize>>,
}

impl Agent for Puppet {
    async fn initialize(&self, request: InitializeRequest) -> Result<InitializeResponse> {
        tokio::task::yield_now().await;
        if request.meta.is_some() {
            return Err(RpcError::internal("Not today"));
        }
        Ok(InitializeResponse::new(request.protocol_version))
    }

    fn extra_capabilities(&self) -> Value {
        json!({ "sessionCapabilities": { "close": {} } })
    }

    fn new_session_id(&self) -> SessionId {
        "s".into()
    }

    async fn new_session(&self, session: Session, request: NewSessionRequest) -> Result<Settings> {
        if request.meta.is_some() {
            session.say("early").await?;
            sleep(SECOND).await;
            session.say("less early").await?;
        }
        Ok(Settings::default())
    }

    // These three are not advertised, so they must never be reached.
    async fn logout(&self) -> Result<()> {
        Ok(())
    }

    async fn list_sessions(&self, _: ListSessionsRequest) -> Result<ListSessionsResponse> {
        Ok(ListSessionsResponse::new(Vec::new()))
    }

    async fn delete_session(&self, _: SessionId) -> Result<()> {
        Ok(())
    }

    async fn prompt(&self, turn: Turn) -> Result<StopReason> {
        self.heard.lock().unwrap().push(turn.text());
        self.turns.lock().unwrap().push(turn.clone());
        match &*turn.text() {
            "slowly" => {
                turn.say("begun").await?;
                sleep(SECOND).await;
                turn.say("done").await?;
            }
            "until cancelled" => {
                turn.cancelled().await;
                turn.say("stopping").await?;
                return Err(RpcError::internal("Interrupted"));
            }
            "for ever" => std::future::pending().await,
            "chatter" => self.chatter(&turn).await?,
            "chatter behind" => {
                let (puppet, clone) = (self.clone(), turn.clone());
                tokio::spawn(async move { puppet.chatter(&clone).await });
                turn.say("own").await?;
                tokio::task::yield_now().await;
            }
            "ask" => turn.say(format!("{:?}", turn.ask("Delete").await)).await?,
            "panic" => panic!("a secret"),
            text => turn.say(text).await?,
        }
        Ok(StopReason::EndTurn)
    }

    async fn request(&self, client: Peer, method: String, params: Json) -> Result<Json> {
        match &*method {
            "_echo" | "auth/status" | "session/set_title" => Ok(params),
            "_call_back" => Ok(client.call_raw("_question", &()).await?),
            "_slowly" => {
                sleep(SECOND).await;
                Ok(params)
            }
            "_for_ever" => std::future::pending().await,
            "_panic" => panic!("a secret"),
            _ => Err(RpcError::method_not_found(&method)),
        }
    }

    async fn notification(&self, _: Peer, method: String, _: Json) {
        match &*method {
            "_for_ever" => std::future::pending().await,
            "_panic" => panic!("a secret"),
            _ => self.heard.lock().unwrap().push(method),
        }
    }
}

impl Puppet {
    /// Sends as fast as it can, and never looks for a cancel.
    async fn chatter(&self, turn: &Turn) -> Result<()> {
        loop {
            turn.say("x").await?;
            *self.chunks_sent.lock().unwrap() += 1;
        }
    }

    fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }

    fn first_turn(&self) -> Turn {
        self.turns.lock().unwrap()[0].clone()
    }
}

type Served = JoinHandle<Result<(), CloseReason>>;

fn serve(limits: Limits) -> (RawPeer, Puppet, Served) {
    let ((client, transport), puppet) = (RawPeer::new(), Puppet::default());
    (client, puppet.clone(), tokio::spawn(agent::serve_with(puppet, transport, limits)))
}

/// An agent after the handshake, with the session `s`.
async fn start_with(limits: Limits) -> (RawPeer, Puppet, Served) {
    let (mut client, puppet, served) = serve(limits);
    client.send(initialize("hello")).await;
    client.result("hello").await;
    client.send(new_session("new")).await;
    client.result("new").await;
    (client, puppet, served)
}

async fn start() -> (RawPeer, Puppet, Served) {
    start_with(Limits::default()).await
}

fn initialize(id: impl Into<Value>) -> Value {
    request(id, "initialize", json!({ "protocolVersion": 1 }))
}

fn new_session(id: impl Into<Value>) -> Value {
    request(id, "session/new", json!({ "cwd": "/", "mcpServers": [] }))
}

/// Any `_meta` makes the puppet take its other path.
fn with_meta(mut request: Value) -> Value {
    request["params"]["_meta"] = json!({});
    request
}

/// The client's part.
impl RawPeer {
    async fn prompt(&mut self, id: u64, text: &str) {
        let params = json!({ "sessionId": "s", "prompt": [{ "type": "text", "text": text }] });
        self.request(id, "session/prompt", params).await;
    }

    async fn cancel(&mut self) {
        self.notify("session/cancel", json!({ "sessionId": "s" })).await;
    }

    async fn expect_texts(&mut self, texts: &[&str]) {
        for text in texts {
            let update = self.expect("session/update").await;
            assert_eq!(update["params"]["update"]["content"]["text"], *text);
        }
    }

    /// The next messages must be these updates, and then the prompt's response.
    async fn expect_turn(&mut self, id: u64, texts: &[&str], stop_reason: &str) {
        self.expect_texts(texts).await;
        assert_eq!(self.result(id).await, json!({ "stopReason": stop_reason }));
    }
}
