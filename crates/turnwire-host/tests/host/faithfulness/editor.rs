//! A stock editor, and what it has on its screen.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::timeout;
use turnwire::Transport;

use super::script::{Script, Step};
use crate::support::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    /// The thread's messages and tool calls.
    thread: Vec<Value>,
    /// What its pickers show.
    settings: BTreeMap<String, Value>,
    /// How many dialogs it has answered, and the errors that it has shown for a setting.
    dialogs: usize,
    refusals: Vec<Value>,
}

impl View {
    fn apply(&mut self, update: &Value) {
        match update["sessionUpdate"].as_str().unwrap() {
            // The first tolerated difference: turnwire's own words.
            _ if is_our_word(update) => {}
            // The second: an editor is told of the settings that it has just chosen.
            "config_option_update" => self.take_settings(update),
            "current_mode_update" => {
                _ = self.settings.insert("mode".into(), update["currentModeId"].clone())
            }
            _ => self.thread.push(update.clone()),
        }
    }

    fn take_settings(&mut self, result: &Value) {
        for (name, pointer) in
            [("mode", "/modes/currentModeId"), ("model", "/models/currentModelId")]
        {
            self.settings.extend(result.pointer(pointer).map(|value| (name.into(), value.clone())));
        }
        if let Some(options) = result.get("configOptions") {
            self.settings.insert("options".into(), options.clone());
        }
    }

    fn add_own_words(&mut self, text: &str) {
        self.thread
            .push(json!({ "sessionUpdate": "user_message_chunk", "content": blocks(text)[0] }));
    }
}

pub struct Editor {
    pub view: View,
    peer: Peer,
    /// What it last opened the session with. Like a real editor, it gives that again after a restart.
    opening: Value,
}

impl Editor {
    pub async fn start(agent: Transport, script: &Script) -> Self {
        let mut editor = Self {
            view: View::default(),
            peer: greet(agent).await,
            opening: script.opening.clone(),
        };
        let result = editor.peer.call("session/new", script.opening.clone()).await;
        editor.view.take_settings(&result);
        editor
    }

    pub fn quit(&mut self) {
        self.peer = Peer::new(Transport::pair().0);
    }

    pub async fn restart(&mut self, agent: Transport) {
        self.quit();
        self.peer = greet(agent).await;
        self.load().await;
    }

    async fn load(&mut self) {
        (self.view.thread, self.view.settings) = Default::default();
        self.opening["sessionId"] = json!("s1");
        let result = self.peer.call("session/load", self.opening.clone()).await;
        self.view.take_settings(&result);
    }

    /// With `restarts_in`, it is restarted at the first request for permission.
    pub async fn play(&mut self, step: &Step, mut restarts_in: Option<&World>) {
        self.listen(&mut None).await;
        match step {
            Step::Prompt(text) => self.prompt(text, &mut restarts_in).await,
            Step::Set(method, params) => {
                let mut params = params.clone();
                params["sessionId"] = json!("s1");
                let request = self.peer.request(method, params);
                let response = self.peer.response(request).await;
                self.view.take_settings(&response["result"]);
                self.view.refusals.extend(response.get("error").cloned());
            }
            Step::Reopen { params, closes_first } => {
                if *closes_first {
                    self.peer.call("session/close", json!({ "sessionId": "s1" })).await;
                    settle().await;
                }
                let earlier_meta = self.opening.get("_meta").cloned();
                self.opening = params.clone();
                if let (None, Some(meta)) = (params.get("_meta"), earlier_meta) {
                    self.opening["_meta"] = meta;
                }
                self.load().await;
            }
        }
        self.listen(&mut restarts_in).await;
    }

    async fn prompt(&mut self, text: &str, restarts_in: &mut Option<&World>) {
        self.view.add_own_words(text);
        self.peer.prompt("s1", text);
        self.listen(restarts_in).await;
        if text == "cancel" {
            self.peer.notify("session/cancel", json!({ "sessionId": "s1" }));
        } else if text == "steer" {
            self.view.add_own_words("left");
            self.peer.request(
                "_session/steering",
                json!({ "sessionId": "s1", "prompt": blocks("left") }),
            );
        }
    }

    /// Handles all that comes before the agent falls silent.
    async fn listen(&mut self, restarts_in: &mut Option<&World>) {
        while let Ok(Some(message)) = timeout(Duration::from_secs(2), self.peer.next()).await {
            match message["method"].as_str() {
                Some("session/update") => self.view.apply(&message["params"]["update"]),
                Some("fs/read_text_file") => {
                    self.peer.respond(&message, json!({ "content": "unsaved" }))
                }
                Some("session/request_permission") => match restarts_in.take() {
                    Some(world) => self.restart(world.link()).await,
                    None => {
                        self.view.dialogs += 1;
                        self.peer.respond(&message, selected("yes"));
                    }
                },
                _ => {}
            }
        }
    }
}

async fn greet(agent: Transport) -> Peer {
    let mut peer = Peer::new(agent);
    let capabilities = json!({ "fs": { "readTextFile": true }, "elicitation": { "form": {} } });
    peer.call("initialize", json!({ "protocolVersion": 1, "clientCapabilities": capabilities }))
        .await;
    peer
}
