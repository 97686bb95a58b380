//! An agent that keeps only its transcript from one process to the next, as real ones do.

use std::sync::Arc;

use parking_lot::Mutex;

use super::script::Script;
use crate::support::*;

/// Clones are processes of one program.
#[derive(Clone)]
pub struct Agent {
    capabilities: Value,
    transcript: Arc<Mutex<Vec<Value>>>,
    log: Arc<Mutex<Vec<Value>>>,
    state: Value,
}

impl Agent {
    pub fn new(script: &Script) -> Self {
        Self {
            capabilities: script.agent_capabilities.clone(),
            transcript: Arc::default(),
            log: Arc::default(),
            state: json!({ "mode": "ask", "model": "old", "size": "small", "effort": "low" }),
        }
    }

    pub fn log(&self) -> Vec<Value> {
        self.log.lock().clone()
    }

    pub async fn run(mut self, mut client: Peer) {
        while let Some(message) = client.next().await {
            let Some(method) = message["method"].as_str() else {
                self.log.lock().push(json!({ "late answer": message["result"] }));
                continue;
            };
            match self.serve(method, &message["params"], &mut client).await {
                Some(result) => client.respond(&message, result),
                None => client.refuse(&message, -32603, "no luck"),
            }
        }
    }

    async fn serve(&mut self, method: &str, params: &Value, client: &mut Peer) -> Option<Value> {
        match method {
            "initialize" => {
                self.state["client"] = params["clientCapabilities"].clone();
                return Some(
                    json!({ "protocolVersion": 1, "agentCapabilities": self.capabilities }),
                );
            }
            "session/prompt" => return self.take_turn(params, client).await,
            "session/new" | "session/resume" | "session/load" => self.open(method, params, client),
            "session/set_mode" => self.state["mode"] = params["modeId"].clone(),
            "session/set_model" => self.state["model"] = params["modelId"].clone(),
            "session/set_config_option" => self.set_option(params)?,
            _ => return Some(json!({})),
        }
        let mut result = self.settings();
        if method == "session/new" {
            result["sessionId"] = json!("s1");
        }
        Some(result)
    }

    fn open(&mut self, method: &str, params: &Value, client: &Peer) {
        for member in ["cwd", "additionalDirectories", "mcpServers"] {
            self.state[member] = params[member].clone();
        }
        if let Some(meta) = params.get("_meta") {
            self.state["meta"] = meta.clone();
        }
        if method == "session/load" {
            self.transcript.lock().iter().for_each(|update| client.update("s1", update.clone()));
        }
    }

    /// Only the large size has an effort, and choosing a size resets that.
    fn set_option(&mut self, params: &Value) -> Option<()> {
        let id = params["configId"].as_str()?;
        if id == "effort" && self.state["size"] != "large" {
            return None;
        }
        self.state["effort"] = json!("low");
        self.state[id] = params["value"].clone();
        Some(())
    }

    fn settings(&self) -> Value {
        let option =
            |id: &str| json!({ "id": id, "type": "select", "currentValue": self.state[id] });
        let count = if self.state["size"] == "large" { 2 } else { 1 };
        json!({
            "modes": modes(self.state["mode"].as_str().unwrap()),
            "models": { "currentModelId": self.state["model"], "availableModels": [] },
            "configOptions": ([option("size"), option("effort")][..count]),
        })
    }

    async fn take_turn(&mut self, params: &Value, client: &mut Peer) -> Option<Value> {
        self.log.lock().push(json!({ "prompt": params["prompt"], "state": self.state }));
        self.hear(&params["prompt"]);
        let (mut stop_reason, number) = ("end_turn", self.transcript.lock().len());
        self.show(client, chunk(&format!("reply {number}")));
        let learned = match params["prompt"][0]["text"].as_str()? {
            "fail" => return None,
            "ask" => client.call("session/request_permission", permission("s1")).await,
            "ask later" => {
                // The turn ends first, and the answer comes while the agent is idle.
                client.ask_permission("s1");
                json!(null)
            }
            "read" => {
                client
                    .call("fs/read_text_file", json!({ "sessionId": "s1", "path": "/project/a" }))
                    .await
            }
            "steer" => {
                let steering =
                    client.serve("_session/steering", json!({ "outcome": "injected" })).await;
                self.hear(&steering["prompt"]);
                steering["prompt"].clone()
            }
            "cancel" => {
                stop_reason = "cancelled";
                client.expect("session/cancel").await["params"].take()
            }
            "switch" => {
                self.state["mode"] = json!("bold");
                client.update(
                    "s1",
                    json!({ "sessionUpdate": "current_mode_update", "currentModeId": "bold" }),
                );
                json!(null)
            }
            _ => json!(null),
        };
        self.show(client, json!({ "sessionUpdate": "tool_call", "toolCallId": number.to_string(), "status": "completed", "rawOutput": learned }));
        Some(json!({ "stopReason": stop_reason }))
    }

    fn hear(&self, prompt: &Value) {
        self.transcript
            .lock()
            .push(json!({ "sessionUpdate": "user_message_chunk", "content": prompt[0] }));
    }

    fn show(&self, client: &Peer, update: Value) {
        self.transcript.lock().push(update.clone());
        client.update("s1", update);
    }
}
