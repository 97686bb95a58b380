//! An editor that knows only stock ACP, and shares no code with the library.

use std::{
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::{Launch, Running};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// It reads only while a test waits on it, and is a stalled client at all other times.
pub struct Editor {
    pub process: Running,
    lines: Receiver<Vec<u8>>,
    cwd: PathBuf,
    last_id: u64,
    /// The result of `initialize`.
    pub greeting: Value,
    /// All that it has read.
    pub messages: Vec<Value>,
}

impl Editor {
    /// Launches `command` as its agent, and works in that command's directory.
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, json!({"protocolVersion": 1, "clientCapabilities": {}}))
    }

    pub fn start_with(command: &mut Command, initialize: Value) -> Self {
        let cwd = command.get_current_dir().unwrap().into();
        let mut process = command.stdin(Stdio::piped()).start();
        let output = BufReader::new(process.child.stdout.take().unwrap()).split(b'\n');
        let (sender, lines) = mpsc::sync_channel(0);
        std::thread::spawn(move || output.map_while(Result::ok).try_for_each(|it| sender.send(it)));
        let mut editor =
            Self { process, lines, cwd, last_id: 0, greeting: Value::Null, messages: Vec::new() };
        editor.greeting = editor.call("initialize", initialize);
        editor
    }

    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let mut input = self.process.child.stdin.as_ref().unwrap();
        input.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// Sends a request, and gives its id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// The first message that `is_wanted`, whether it has been read or is still to come.
    #[track_caller]
    pub fn find(&mut self, mut is_wanted: impl FnMut(&Value) -> bool) -> Value {
        let mut next = 0;
        loop {
            if next == self.messages.len() {
                let Ok(line) = self.lines.recv_timeout(PATIENCE) else {
                    panic!("nothing came after {:.2000}", json!(self.messages.last()).to_string());
                };
                self.messages.push(serde_json::from_slice(&line).unwrap());
            }
            if is_wanted(&self.messages[next]) {
                return self.messages[next].clone();
            }
            next += 1;
        }
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.find(|message| message["id"] == id && message["method"].is_null())
    }

    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        let response = self.response(id);
        response.get("result").unwrap_or_else(|| panic!("it failed: {response}")).clone()
    }

    /// The message of the error that answers `id`.
    #[track_caller]
    pub fn error(&mut self, id: u64) -> String {
        let response = self.response(id);
        let message = response["error"]["message"].as_str();
        message.unwrap_or_else(|| panic!("it did not fail: {response}")).into()
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.result(id)
    }

    /// Makes a session, and gives its id.
    #[track_caller]
    pub fn open(&mut self) -> String {
        self.open_with(json!([]))
    }

    #[track_caller]
    pub fn open_with(&mut self, servers: Value) -> String {
        let result = self.call("session/new", json!({"cwd": self.cwd, "mcpServers": servers}));
        result["sessionId"].as_str().unwrap().into()
    }

    /// Begins a `session/load` or a `session/resume`.
    pub fn begin_reopening(&mut self, method: &str, session: &str) -> u64 {
        self.begin(method, json!({"sessionId": session, "cwd": self.cwd, "mcpServers": []}))
    }

    #[track_caller]
    pub fn load(&mut self, session: &str) -> Value {
        let id = self.begin_reopening("session/load", session);
        self.result(id)
    }

    pub fn prompt(&mut self, session: &str, text: &str) -> u64 {
        let prompt = json!([{"type": "text", "text": text}]);
        self.begin("session/prompt", json!({"sessionId": session, "prompt": prompt}))
    }

    /// A whole turn, which must end well.
    #[track_caller]
    pub fn turn(&mut self, session: &str, text: &str) {
        let id = self.prompt(session, text);
        assert_eq!(self.result(id)["stopReason"], "end_turn");
    }

    pub fn cancel(&self, session: &str) {
        self.send(json!({"method": "session/cancel", "params": {"sessionId": session}}));
    }

    /// Waits to be asked for permission to make this tool call.
    #[track_caller]
    pub fn asked(&mut self, tool_call: &str) -> Value {
        self.find(|message| {
            message["method"] == "session/request_permission"
                && message["params"]["toolCall"]["toolCallId"] == tool_call
        })
    }

    pub fn answer(&self, request: &Value, option: &str) {
        let outcome = json!({"outcome": "selected", "optionId": option});
        self.send(json!({"id": request["id"], "result": {"outcome": outcome}}));
    }

    /// The agent's text so far.
    pub fn text(&self) -> String {
        self.messages.iter().map(|message| chunk(message, "agent_message_chunk")).collect()
    }

    /// The text of the prompts that it has been shown.
    pub fn prompts(&self) -> String {
        self.messages.iter().map(|message| chunk(message, "user_message_chunk")).collect()
    }

    /// Reads at least `bytes` of the agent's text.
    #[track_caller]
    pub fn await_bytes(&mut self, bytes: usize) {
        let mut read = 0;
        self.find(|message| {
            read += chunk(message, "agent_message_chunk").len();
            read >= bytes
        });
    }

    #[track_caller]
    pub fn expect_text(&mut self, text: &str) {
        self.await_bytes(text.len());
        assert_eq!(self.text(), text);
    }

    /// Kills its command, and takes in the whole lines that were already written.
    pub fn crash(&mut self) {
        self.process.child.kill().unwrap();
        self.process.child.wait().unwrap();
        self.messages.extend(self.lines.iter().filter_map(|it| serde_json::from_slice(&it).ok()));
    }
}

fn chunk<'a>(message: &'a Value, kind: &str) -> &'a str {
    let update = &message["params"]["update"];
    update["content"]["text"].as_str().filter(|_| update["sessionUpdate"] == kind).unwrap_or("")
}
