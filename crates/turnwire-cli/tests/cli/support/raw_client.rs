//! A client of `turnwire demo-agent` that shares no code with the library.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
    sync::mpsc::{self, Receiver},
};

use serde_json::{Value, json};

use super::{Launch, PATIENCE, Running, Sandbox};

pub struct RawClient {
    agent: Running,
    output: Receiver<Vec<u8>>,
    last_id: u64,
    pub sandbox: Sandbox,
    /// Every line so far, as it was written.
    pub lines: Vec<Vec<u8>>,
}

impl RawClient {
    pub fn start() -> Self {
        let sandbox = Sandbox::new();
        let mut agent = sandbox.turnwire(&["demo-agent"]).stdin(Stdio::piped()).start();
        let lines = BufReader::new(agent.child.stdout.take().unwrap()).split(b'\n');
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|it| sender.send(it)));
        Self { agent, output, last_id: 0, sandbox, lines: Vec::new() }
    }

    /// Past the handshake, in which it advertises `capabilities`.
    pub fn with(capabilities: Value) -> Self {
        let mut client = Self::start();
        client.ok("initialize", json!({"protocolVersion": 1, "clientCapabilities": capabilities}));
        client
    }

    /// Past the handshake, and with a session.
    pub fn ready() -> (Self, Value) {
        let mut client = Self::with(json!({}));
        let session = client.open()["sessionId"].clone();
        (client, session)
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.agent.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    /// Sends a request, and gives its id.
    pub fn begin(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id.into()
    }

    /// The next message. A permission request is allowed.
    pub fn receive(&mut self) -> Value {
        self.lines.push(self.output.recv_timeout(PATIENCE).expect("the agent fell silent"));
        let message: Value = serde_json::from_slice(self.lines.last().unwrap()).unwrap();
        if message["method"] == "session/request_permission" {
            let outcome = json!({"outcome": "selected", "optionId": "allow"});
            self.send(json!({"id": message["id"], "result": {"outcome": outcome}}));
        } else if message["method"].is_string() && !message["id"].is_null() {
            self.send(json!({"id": message["id"], "error": {"code": -32601, "message": "No"}}));
        }
        message
    }

    pub fn response(&mut self, id: &Value) -> Value {
        std::iter::repeat_with(|| self.receive())
            .find(|message| message["id"] == *id && message["method"].is_null())
            .unwrap()
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.response(&id)
    }

    #[track_caller]
    pub fn ok(&mut self, method: &str, params: Value) -> Value {
        let response = self.call(method, params);
        response.get("result").unwrap_or_else(|| panic!("{method} failed: {response}")).clone()
    }

    pub fn open(&mut self) -> Value {
        self.ok("session/new", json!({"cwd": self.sandbox.cwd(), "mcpServers": []}))
    }

    /// Loads or resumes, and gives the response.
    pub fn reopen(&mut self, method: &str, session: &Value) -> Value {
        let cwd = self.sandbox.cwd();
        self.call(method, json!({"sessionId": session, "cwd": cwd, "mcpServers": []}))
    }

    pub fn begin_prompt(&mut self, session: &Value, text: &str) -> Value {
        let prompt = json!([{"type": "text", "text": text}]);
        self.begin("session/prompt", json!({"sessionId": session, "prompt": prompt}))
    }

    pub fn prompt(&mut self, session: &Value, text: &str) -> Value {
        let id = self.begin_prompt(session, text);
        self.response(&id)["result"].clone()
    }

    pub fn messages(&self) -> Vec<Value> {
        self.lines.iter().map(|line| serde_json::from_slice(line).unwrap()).collect()
    }

    pub fn updates(&self) -> Vec<Value> {
        let updates = self.messages().into_iter().filter(|it| it["method"] == "session/update");
        updates.map(|message| message["params"]["update"].clone()).collect()
    }

    /// The text of each chunk so far.
    pub fn texts(&self) -> Vec<String> {
        self.updates()
            .iter()
            .filter_map(|it| Some(it["content"]["text"].as_str()?.into()))
            .collect()
    }

    /// Closes the agent's input, and takes in all that it still writes.
    pub fn hang_up(&mut self) {
        drop(self.agent.child.stdin.take());
        assert_eq!(self.agent.wait(), 0);
        self.lines.extend(self.output.iter());
    }
}
