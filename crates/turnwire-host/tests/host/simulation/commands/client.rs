//! A client of the extension behind a resumer, as each `turnwire` command is.

use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use turnwire::{
    Json, RpcError,
    durable::{Call, Entry, Event, Question, Resumer, wire},
};
use turnwire_host::Host;

use super::plan::{Action, Command, Prompt};
use crate::{
    simulation::{
        agent::BAD_DIRECTORY,
        log::{Fact, Log, text},
    },
    support::{
        network::{MAX_BACKOFF, Network},
        *,
    },
};

const PATIENCE: Duration = Duration::from_secs(100);

type Outcome = Result<Json, RpcError>;

pub struct Client {
    resumer: Resumer,
    network: Network,
    log: Log,
    rng: Rng,
    is_offline: bool,
    backoff_end: Option<Instant>,
    /// What the agent has said, in the records so far.
    view: Vec<String>,
}

impl Client {
    pub async fn connect(host: &Host, log: Log, mut rng: Rng) -> Self {
        let network = Network::new(host, rng.u64(..));
        let mut resumer = Resumer::new(network.clone());
        let hello = Json::from(json!({ "clientCapabilities": { "subagents": {} } }));
        let greeting = resumer.rules_mut().initialize(&hello, false);
        let (is_offline, backoff_end, view) = Default::default();
        let mut client = Self { resumer, network, log, rng, is_offline, backoff_end, view };
        client.response(greeting).await.unwrap();
        client
    }

    /// Makes sessions in one agent, and then fails to make another. Each gets a turn, since a
    /// blank one would go with its keeper.
    pub async fn create(mut self, count: usize) -> Vec<String> {
        let new = |cwd| json!({ "cwd": cwd, "mcpServers": [] });
        let mut sessions = Vec::new();
        for _ in 0..count {
            let result = self.call("session/new", new("/project")).await.unwrap();
            let session = result.get_text("sessionId").unwrap();
            let first = Prompt { text: format!("{session}:s"), ..Prompt::default() };
            self.prompt(None, &session, &first).await.unwrap();
            sessions.push(session);
        }
        self.call("session/new", new(BAD_DIRECTORY)).await.unwrap_err();
        sessions
    }

    /// Carries out the command with this index, and gives how many links and attempts broke.
    pub async fn perform(mut self, index: usize, session: &str, command: &Command) -> usize {
        // Faults start here, since a host that was never reached is not tried again.
        self.network.state().frames = [0; 2];
        self.network.state().faults = command.faults.clone();
        self.log.note(session, Fact::Began { command: index });
        let outcome = match timeout(PATIENCE, self.act(index, session, &command.action)).await {
            Ok(Ok(result)) => Ok(value(&result)),
            Ok(Err(error)) => Err(value(&error.to_json())),
            Err(_) => Err(json!("an endless wait")),
        };
        self.log.note(session, Fact::Finished { command: index, outcome, view: self.view });
        self.network.state().offline.len()
    }

    async fn act(&mut self, index: usize, session: &str, action: &Action) -> Outcome {
        // With a position, a session that is gone is not imported from its agent.
        let load = with_own(opening(session), json!({ "from": 1 }));
        let (method, mut params) = match action {
            Action::Run(prompt) => {
                self.call("session/load", load).await?;
                return self.prompt(Some(index), session, prompt).await;
            }
            Action::Read => ("session/load", load),
            Action::SetMode(mode) => ("session/set_mode", json!({ "modeId": mode })),
            Action::Stop { force } => (wire::STOP, json!({ "force": force })),
            Action::Delete => ("session/delete", json!({})),
            Action::Expire { silent_for, force } => {
                (wire::EXPIRE, json!({ "silentFor": silent_for.as_millis(), "force": force }))
            }
        };
        params["sessionId"] = json!(session);
        self.call(method, params).await
    }

    /// Sends a prompt, whose text is also its key, and follows it to its ending.
    async fn prompt(&mut self, command: Option<usize>, session: &str, prompt: &Prompt) -> Outcome {
        let key = &prompt.text;
        let mode = prompt.mode.map(|mode| json!({ "mode": mode }));
        let model = prompt.model.map(|model| json!({ "option": "model", "value": model }));
        let settings: Vec<_> = mode.into_iter().chain(model).collect();
        let params = json!({ "sessionId": session, "key": key, "prompt": blocks(key), "approve": prompt.policy, "settings": settings });
        let sent = self.request(wire::PROMPT, params);
        let mut cancel_at = prompt.cancel_after.map(|delay| Instant::now() + delay);
        let mut is_running = false;
        loop {
            let event = match cancel_at {
                Some(at) => timeout_at(at, self.next()).await,
                None => Ok(self.next().await),
            };
            match event {
                Err(_) => {
                    cancel_at = None;
                    self.request(wire::CANCEL, json!({ "sessionId": session, "keys": [key] }));
                }
                Ok(Event::Response { request, result }) if request == sent => {
                    result?;
                    if let Some(command) = command {
                        self.log.note(session, Fact::Accepted { command });
                    }
                }
                Ok(Event::Detached { error, .. }) => return Err(error),
                Ok(Event::Record { record, .. }) => match record.entry {
                    Entry::TurnStarted(started) => is_running = started.key == *key,
                    Entry::RequestOpened(question) if is_running && prompt.policy.is_none() => {
                        self.answer(session, &question);
                    }
                    Entry::TurnCompleted(end) | Entry::PromptDropped(end) if end.key == *key => {
                        return end.response();
                    }
                    _ => {}
                },
                Ok(_) => {}
            }
        }
    }

    fn answer(&mut self, session: &str, asked: &Question) {
        let params = value(&asked.params);
        let option = self.rng.choice(params["options"].as_array().unwrap()).unwrap();
        let (question, option) =
            (text(&params["toolCall"]["toolCallId"]), text(&option["optionId"]));
        let answer =
            json!({ "sessionId": session, "request": asked.request, "result": selected(&option) });
        self.request(wire::ANSWER, answer);
        self.log.note(session, Fact::Chose { question, option });
    }

    fn request(&mut self, method: &str, params: Value) -> u64 {
        self.resumer.rules_mut().request(Call::parse(method), params.into())
    }

    async fn call(&mut self, method: &str, params: Value) -> Outcome {
        let sent = self.request(method, params);
        self.response(sent).await
    }

    async fn response(&mut self, sent: u64) -> Outcome {
        loop {
            match self.next().await {
                Event::Response { request, result } if request == sent => return result,
                Event::Detached { error, .. } => return Err(error),
                _ => {}
            }
        }
    }

    async fn next(&mut self) -> Event {
        if let Some(end) = self.backoff_end {
            sleep_until(end).await;
            self.backoff_end = None;
        }
        let event = self.resumer.next().await.expect("the resumer gave up");
        match &event {
            Event::Record { session, record, .. } => {
                self.view.extend(words(session, &record.entry))
            }
            Event::Online => self.is_offline = false,
            Event::Offline(_) => {
                self.network.state().offline.push(Instant::now());
                // No seed governs a later retry's jitter, so start its pause and sleep through it.
                if std::mem::replace(&mut self.is_offline, true) {
                    assert!(self.resumer.next().now_or_never().is_none());
                    self.backoff_end = Some(Instant::now() + MAX_BACKOFF);
                }
            }
            _ => {}
        }
        event
    }
}

/// What an update says, and which child says it. Tool calls and announcements say nothing.
fn words(root: &str, entry: &Entry) -> Option<String> {
    let Entry::Update(raw) = entry else { return None };
    let (speaker, update) = (raw.session_id(), value(&raw.json()));
    let words = match text(&update["sessionUpdate"]).as_str() {
        "tool_call" | "tool_call_update" | "subagent_update" => return None,
        "agent_message_chunk" => text(&update["content"]["text"]),
        other => other.into(),
    };
    Some(if speaker == root { words } else { format!("{speaker}: {words}") })
}

fn value(json: &Json) -> Value {
    json.decode().unwrap()
}
