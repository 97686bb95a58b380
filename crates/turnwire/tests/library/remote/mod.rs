//! The network transports, on loopback.

mod breaks;
mod proxies;
mod raw;
mod requests;

use std::net::SocketAddr;

use axum::{Router, extract::Request, http::request::Parts, middleware::map_request};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};
use turnwire::{
    Agent, Client, CloseReason, StopReason, Transport,
    agent::{self, Turn},
    remote::{Admission, Endpoint, Refusal, Server, Service},
    transport::{Frame, async_trait},
};

use crate::support::{batch, on_threads};

const WELCOME: &str = r#"{"jsonrpc":"2.0","id":0,"result":{}}"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    WebSocket,
    Sequenced,
    /// HTTP on which our header never arrives, so each end takes the other for a stock one.
    Plain,
}

const KINDS: [Kind; 3] = [Kind::WebSocket, Kind::Sequenced, Kind::Plain];

async fn listen(kind: Kind, router: Router) -> (SocketAddr, Endpoint) {
    let router = router.layer(map_request(move |mut request: Request| async move {
        if kind == Kind::Plain {
            request.headers_mut().remove("turnwire-sequence");
        }
        request
    }));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    let scheme = if kind == Kind::WebSocket { "ws" } else { "http" };
    (address, Endpoint::new(&format!("{scheme}://{address}")).unwrap())
}

/// Answers `initialize`, and hands the server's end to the test.
struct Handover(mpsc::UnboundedSender<Transport>);

#[async_trait]
impl Service for Handover {
    async fn admit(&self, _: &Parts) -> Result<Admission, Refusal> {
        let test = self.0.clone();
        Ok(Admission::new(String::new(), async move |mut far: Transport| {
            far.reader.read(&mut Vec::new()).await.unwrap();
            far.writer.write(&batch(WELCOME)).await.unwrap();
            _ = test.send(far);
            test.closed().await;
        }))
    }
}

fn handover() -> (Router, mpsc::UnboundedReceiver<Transport>) {
    let (sender, ends) = mpsc::unbounded_channel();
    (Server::new(Handover(sender)).router(), ends)
}

/// The client's end and the server's, after `initialize`.
pub async fn link(kind: Kind) -> (Transport, Transport) {
    link_through(kind, |router| router).await
}

async fn link_through(kind: Kind, wrap: impl FnOnce(Router) -> Router) -> (Transport, Transport) {
    let (router, mut ends) = handover();
    let mut near = listen(kind, wrap(router)).await.1.open().await.unwrap();
    near.writer.write(&batch(raw::INITIALIZE)).await.unwrap();
    assert_eq!(read(&mut near, 1).await, [WELCOME]);
    let far = ends.recv().await.unwrap();
    tokio::spawn(async move { ends.recv().await });
    (near, far)
}

async fn read(end: &mut Transport, count: usize) -> Vec<String> {
    let mut frames: Vec<Frame> = Vec::new();
    while frames.len() < count {
        end.reader.read(&mut frames).await.unwrap();
    }
    frames.iter().map(|frame| frame.as_str().into()).collect()
}

async fn end_of(end: &mut Transport) -> CloseReason {
    end.reader.read(&mut Vec::new()).await.unwrap_err()
}

fn note(session: &str) -> Value {
    json!({ "jsonrpc": "2.0", "method": "_note", "params": { "sessionId": session } })
}

fn load(session: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": "session/load", "params": { "sessionId": session } })
}

fn loaded() -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "result": {} })
}

struct Counter;

impl Agent for Counter {
    async fn prompt(&self, turn: Turn) -> agent::Result<StopReason> {
        for number in 0..2000 {
            turn.say(format!("{number} ")).await?;
        }
        Ok(StopReason::EndTurn)
    }
}

#[test]
fn our_client_runs_a_turn_with_a_served_agent_and_needs_its_token() {
    on_threads(async {
        for kind in KINDS {
            let (_, endpoint) = listen(kind, Server::for_agent(|| Counter, "right").router()).await;
            let connect = async |token: &str| {
                let transport = endpoint.clone().token(token).open().await;
                let client = Client::connect(transport.map_err(|it| it.to_string())?).await;
                client.map_err(|it| it.to_string())
            };
            let refusal = connect("hunter2").await.err().unwrap();
            assert!(
                refusal.contains("refused the token") && !refusal.contains("hunter2"),
                "{refusal}"
            );

            let client = connect("right").await.unwrap();
            let session = client.new_session("/").await.unwrap();
            let text = session.prompt("count").await.unwrap().text().await.unwrap().0;
            assert_eq!(text, (0..2000).map(|number| format!("{number} ")).collect::<String>());
        }
    });
}

#[test]
fn a_session_whose_id_is_no_header_is_served() {
    on_threads(async {
        for kind in KINDS {
            for session in ["", "é", "two\nlines", " padded ", &"long".repeat(50_000)] {
                let (mut near, mut far) = link(kind).await;
                near.writer.write(&batch(load(session))).await.unwrap();
                read(&mut far, 1).await;
                let answers = [note(session), loaded()].map(|it| it.to_string());
                far.writer.write(&answers.iter().cloned().map(Frame::new).collect()).await.unwrap();
                assert_eq!(read(&mut near, 2).await, answers, "{kind:?}");
            }
        }
    });
}

#[test]
fn an_endpoint_shows_no_secret() {
    for url in ["ftp://me:hunter2@127.0.0.1", "ws://127.0.0.1:port/?token=hunter2"] {
        assert!(!Endpoint::new(url).unwrap_err().to_string().contains("hunter2"));
    }
    let endpoint = Endpoint::new("ws://127.0.0.1:1").unwrap().token("hunter2");
    assert!(!format!("{endpoint:?}").contains("hunter2"));
}
