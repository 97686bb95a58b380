//! The client, against a scripted agent.

mod calls;
mod files;
mod flow;
mod gates;
mod noise;
mod opening;
mod permission;
mod policy;
mod settings;
mod subscribers;
mod terminals;
mod turns;

use serde_json::{Value, json};
use turnwire::{
    Client, Error, Limits, Session, Turn, TurnEvent,
    client::{ClientBuilder, TurnOutcome},
};

use crate::peer::{RawPeer, notification};

async fn connect(builder: ClientBuilder) -> (Client, RawPeer) {
    connect_to(builder, json!({ "agentCapabilities": { "loadSession": true } })).await
}

/// `hello` is what the agent advertises.
async fn connect_to(builder: ClientBuilder, mut hello: Value) -> (Client, RawPeer) {
    let (mut agent, transport) = RawPeer::new();
    hello["protocolVersion"] = 1.into();
    let (client, ()) = tokio::join!(builder.connect(transport), agent.answer("initialize", hello));
    (client.unwrap(), agent)
}

/// A client with the session `s`.
async fn start_with(builder: ClientBuilder) -> (Session, RawPeer) {
    let (client, mut agent) = connect(builder).await;
    (agent.open(&client, "s").await, agent)
}

async fn start() -> (Session, RawPeer) {
    start_with(Client::builder()).await
}

fn limited(change: impl FnOnce(&mut Limits)) -> ClientBuilder {
    let mut limits = Limits::default();
    change(&mut limits);
    Client::builder().limits(limits)
}

fn chunk(session: &str, text: &str) -> Value {
    let content = json!({ "type": "text", "text": text });
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": content });
    notification("session/update", json!({ "sessionId": session, "update": update }))
}

/// The agent's part.
impl RawPeer {
    async fn answer(&mut self, method: &str, result: Value) {
        let request = self.expect(method).await;
        self.respond(&request, result).await;
    }

    async fn open(&mut self, client: &Client, id: &str) -> Session {
        let answer = self.answer("session/new", json!({ "sessionId": id }));
        tokio::join!(client.new_session("."), answer).0.unwrap()
    }

    /// Has `session` prompt, and takes that request.
    async fn prompted(&mut self, session: &Session) -> (Turn, Value) {
        (session.prompt("Go").await.unwrap(), self.expect("session/prompt").await)
    }

    async fn say(&mut self, session: &str, texts: &[&str]) {
        for text in texts {
            self.send(chunk(session, text)).await;
        }
    }

    async fn end_turn(&mut self, prompt: &Value) {
        self.respond(prompt, json!({ "stopReason": "end_turn" })).await;
    }
}

/// Reads a whole turn and gives its texts, having checked its stamps and its one end marker.
async fn read<O>(mut turn: Turn<O>) -> (Vec<String>, Result<O, Error>) {
    let mut texts = Vec::new();
    let count = loop {
        match turn.next().await.expect("the stream ended without a marker") {
            TurnEvent::Update(update) => {
                assert_eq!(update.stamp.turn, Some(turn.token()));
                assert_eq!(update.stamp.ordinal, texts.len() as u64);
                texts.push(update.text().unwrap_or_default().into_owned());
            }
            TurnEvent::Permission(request) => panic!("unexpected {request:?}"),
            TurnEvent::End { count } => break count,
        }
    };
    assert!(turn.next().await.is_none());
    let outcome = turn.outcome().await;
    if !matches!(outcome, Err(Error::DeliveryGap(_))) {
        assert_eq!(count, texts.len() as u64);
    }
    (texts, outcome)
}

/// The texts of a turn that must succeed.
async fn texts(turn: Turn<TurnOutcome>) -> Vec<String> {
    let (texts, outcome) = read(turn).await;
    outcome.unwrap();
    texts
}
