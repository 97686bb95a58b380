//! One raw end of a connection: an editor, a client that has opted in, or an agent.

use std::{collections::VecDeque, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use turnwire::{
    Json, Transport,
    internal::Outbox,
    transport::{Frame, FrameReader},
};

const PATIENCE: Duration = Duration::from_secs(60);
const SILENCE: Duration = Duration::from_secs(1);

/// It reads only while a test waits on it, and keeps what the test has not taken yet.
pub struct Peer {
    reader: Box<dyn FrameReader>,
    outbox: Outbox,
    inbox: VecDeque<Value>,
    last_id: u64,
}

impl Peer {
    pub fn new(transport: Transport) -> Self {
        let outbox = Outbox::start(transport.writer);
        Self { reader: transport.reader, outbox, inbox: VecDeque::new(), last_id: 0 }
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        _ = self.outbox.push(|batch| batch.push(Json::from(message).as_frame()));
    }

    /// Sends a frame as it is, which spares a large one the time of being serialised.
    pub fn send_frame(&self, frame: &Frame) {
        _ = self.outbox.push(|batch| batch.push(frame));
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    pub fn respond(&self, request: &Value, result: Value) {
        self.send(json!({ "id": request["id"], "result": result }));
    }

    pub fn refuse(&self, request: &Value, code: i64, message: &str) {
        self.send(json!({ "id": request["id"], "error": { "code": code, "message": message } }));
    }

    /// Whether the connection is still open.
    async fn read(&mut self) -> bool {
        let mut frames = Vec::new();
        let is_open = self.reader.read(&mut frames).await.is_ok();
        for frame in frames {
            let mut parser = serde_json::Deserializer::from_str(frame.as_str());
            parser.disable_recursion_limit();
            self.inbox.push_back(Value::deserialize(&mut parser).unwrap());
        }
        is_open
    }

    /// Takes the next message, however long that takes; `None` after the close.
    pub async fn next(&mut self) -> Option<Value> {
        if self.inbox.is_empty() {
            self.read().await;
        }
        self.inbox.pop_front()
    }

    async fn position(&mut self, what: &str, is_it: impl Fn(&Value) -> bool) -> usize {
        loop {
            if let Some(index) = self.inbox.iter().position(&is_it) {
                return index;
            }
            let read = timeout(PATIENCE, self.read()).await;
            assert_eq!(read, Ok(true), "no {what} among {:#?}", self.inbox);
        }
    }

    async fn response_position(&mut self, id: u64) -> usize {
        self.position("response", |it| it["id"] == id && it["method"].is_null()).await
    }

    /// Takes the first request or notification with this method.
    pub async fn expect(&mut self, method: &str) -> Value {
        let index = self.position(method, |it| it["method"] == method).await;
        self.inbox.remove(index).unwrap()
    }

    /// Answers the first request with this method, and gives its parameters.
    pub async fn serve(&mut self, method: &str, result: Value) -> Value {
        let mut request = self.expect(method).await;
        self.respond(&request, result);
        request["params"].take()
    }

    pub async fn result(&mut self, id: u64) -> Value {
        self.outcome(id, "result").await
    }

    pub async fn error(&mut self, id: u64) -> Value {
        self.outcome(id, "error").await
    }

    pub async fn response(&mut self, id: u64) -> Value {
        let index = self.response_position(id).await;
        self.inbox.remove(index).unwrap()
    }

    async fn outcome(&mut self, id: u64, member: &str) -> Value {
        let response = self.response(id).await;
        response.get(member).unwrap_or_else(|| panic!("no {member} in {response}")).clone()
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.result(id).await
    }

    pub async fn fail(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.error(id).await
    }

    /// Takes all that comes before the connection falls silent.
    pub async fn drain(&mut self) -> Vec<Value> {
        while timeout(SILENCE, self.read()).await == Ok(true) {}
        self.inbox.drain(..).collect()
    }

    /// The same, as a few words for each message.
    pub async fn story(&mut self) -> Vec<String> {
        self.drain().await.iter().map(outline).collect()
    }

    /// Waits for the other side to hang up, and does so too.
    pub async fn exit_when_told(mut self) {
        while timeout(PATIENCE, self.read()).await.expect("it was never hung up on") {}
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.outbox.hang_up();
    }
}

/// Whether an update is a tool call by which turnwire tells an editor something.
pub fn is_our_word(update: &Value) -> bool {
    update["toolCallId"].as_str().is_some_and(|id| id.starts_with("turnwire-"))
}

fn outline(message: &Value) -> String {
    let (params, update) = (&message["params"], &message["params"]["update"]);
    let text = update["content"]["text"].as_str();
    match (update["sessionUpdate"].as_str(), text) {
        (Some("user_message_chunk"), Some(text)) => format!("> {text}"),
        (_, Some(text)) => text.into(),
        _ if is_our_word(update) => update["title"].as_str().unwrap_or_default().into(),
        (Some(kind), None) => kind.into(),
        _ if message.get("result").is_some() => "result".into(),
        _ => params["kind"].as_str().or(message["method"].as_str()).unwrap_or("error").into(),
    }
}

/// As a client.
impl Peer {
    pub fn prompt(&mut self, session: &str, text: &str) -> u64 {
        self.request("session/prompt", json!({ "sessionId": session, "prompt": blocks(text) }))
    }

    pub fn load(&mut self, session: &str) -> u64 {
        self.request("session/load", opening(session))
    }

    /// The whole journal, for a client that has opted in.
    pub async fn journal(&mut self, session: &str) -> Vec<Value> {
        let mut records = Vec::new();
        loop {
            let params = json!({ "sessionId": session, "from": records.len() + 1 });
            match self.call("_turnwire/read", params).await["records"].as_array().unwrap() {
                page if page.is_empty() => return records,
                page => records.extend_from_slice(page),
            }
        }
    }
}

/// As an agent.
impl Peer {
    pub fn update(&self, session: &str, update: Value) {
        self.notify("session/update", json!({ "sessionId": session, "update": update }));
    }

    pub fn say(&self, session: &str, text: &str) {
        self.update(session, chunk(text));
    }

    pub fn end_turn(&self, prompt: &Value) {
        self.respond(prompt, json!({ "stopReason": "end_turn" }));
    }

    pub fn ask_permission(&mut self, session: &str) -> u64 {
        self.request("session/request_permission", permission(session))
    }
}

pub fn permission(session: &str) -> Value {
    json!({ "sessionId": session, "toolCall": { "toolCallId": "t1" }, "options": [
        { "optionId": "yes", "name": "Yes", "kind": "allow_once" },
        { "optionId": "no", "name": "No", "kind": "reject_once" },
    ] })
}

pub fn selected(option: &str) -> Value {
    json!({ "outcome": { "outcome": "selected", "optionId": option } })
}

pub fn blocks(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}

pub fn chunk(text: &str) -> Value {
    json!({ "sessionUpdate": "agent_message_chunk", "content": blocks(text)[0] })
}

pub fn opening(session: &str) -> Value {
    json!({ "sessionId": session, "cwd": "/project", "mcpServers": [] })
}

pub fn with_own(mut params: Value, own: Value) -> Value {
    params["_meta"] = json!({ "turnwire": own });
    params
}
