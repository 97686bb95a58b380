//! A host in this process, whose agents and clients a test plays by hand.

mod disk;
pub mod network;
mod peer;

use std::{sync::Arc, time::Duration};

pub use disk::*;
pub use peer::*;
pub use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use turnwire::Transport;
use turnwire_host::{Environment, Host, KeeperOptions, Launch, Launcher, Visitor, journal::Store};

pub const IDLE: Duration = Duration::from_secs(600);

/// An agent that a keeper has started.
pub struct Started {
    pub peer: Peer,
    pub launch: Launch,
    pub environment: Environment,
}

/// Hands each agent's end to the test.
pub struct Puppets(mpsc::UnboundedSender<Started>);

impl Launcher for Puppets {
    fn start(
        &self,
        launch: &Launch,
        env: &Environment,
        _: turnwire_host::StderrWatcher,
    ) -> Result<(Transport, Option<u32>), String> {
        let (near, far) = Transport::pair();
        let started =
            Started { peer: Peer::new(far), launch: launch.clone(), environment: env.clone() };
        self.0.send(started).map(|()| (near, None)).map_err(|_| "the test is over".into())
    }
}

pub struct World {
    pub host: Host,
    pub disk: Disk,
    /// Who the next client is.
    pub visitor: Visitor,
    /// What the next editor advertises.
    pub client_capabilities: Value,
    /// What the next agent calls itself.
    pub agent_name: &'static str,
    /// What the next agent advertises.
    pub agent_capabilities: Value,
    /// The `modes` and `configOptions` of the next new session.
    pub settings: Value,
    pub agents: mpsc::UnboundedReceiver<Started>,
}

impl World {
    /// On [`disk`](Self::disk).
    pub fn new() -> Self {
        let disk = Disk::default();
        Self { disk: disk.clone(), ..Self::on(disk) }
    }

    pub fn on(store: impl Store) -> Self {
        Self::around(|puppets| {
            Host::in_process(KeeperOptions {
                store: Arc::new(store),
                launcher: Arc::new(puppets),
                idle: IDLE,
            })
        })
    }

    pub fn around(host: impl FnOnce(Puppets) -> Host) -> Self {
        let (started, agents) = mpsc::unbounded_channel();
        Self {
            host: host(Puppets(started)),
            disk: Disk::default(),
            visitor: visitor("agent"),
            client_capabilities: json!({}),
            agent_capabilities: json!({ "sessionCapabilities": { "resume": {} } }),
            settings: json!({}),
            agent_name: "puppet",
            agents,
        }
    }

    /// A link to the host, for a [`Peer`] or a resumer.
    pub fn link(&self) -> Transport {
        let ((near, far), host, visitor) =
            (Transport::pair(), self.host.clone(), self.visitor.clone());
        tokio::spawn(async move { host.serve(far, visitor).await });
        near
    }

    pub fn hello(&self) -> Value {
        json!({ "protocolVersion": 1, "clientCapabilities": self.client_capabilities })
    }

    pub async fn started(&mut self) -> Started {
        timeout(IDLE, self.agents.recv()).await.expect("no agent was started").unwrap()
    }

    /// Answers an agent's `initialize`, and gives its parameters.
    pub async fn greet(&self, agent: &mut Peer) -> Value {
        let result = json!({ "protocolVersion": 1, "agentCapabilities": self.agent_capabilities, "agentInfo": { "name": self.agent_name } });
        agent.serve("initialize", result).await
    }

    /// The next agent to be started, initialized.
    pub async fn agent(&mut self) -> Peer {
        let mut agent = self.started().await.peer;
        self.greet(&mut agent).await;
        agent
    }

    /// A stock editor, and the agent that its `initialize` starts.
    pub async fn editor(&mut self) -> (Peer, Peer) {
        let mut editor = Peer::new(self.link());
        let hello = editor.request("initialize", self.hello());
        let agent = self.agent().await;
        editor.result(hello).await;
        (editor, agent)
    }

    /// The same, with the new session `s1`.
    pub async fn session(&mut self) -> (Peer, Peer) {
        let (mut editor, mut agent) = self.editor().await;
        assert_eq!(self.create(&mut editor, &mut agent, "s1").await, "s1");
        (editor, agent)
    }

    /// The same, after a turn of "hi" and "hello".
    pub async fn used_session(&mut self) -> (Peer, Peer) {
        let (mut editor, mut agent) = self.session().await;
        let prompt = editor.prompt("s1", "hi");
        let turn = agent.expect("session/prompt").await;
        agent.say("s1", "hello");
        agent.end_turn(&turn);
        editor.result(prompt).await;
        editor.expect("session/update").await;
        (editor, agent)
    }

    /// Makes a session that the agent calls `id`, and gives what the editor calls it.
    pub async fn create(&self, editor: &mut Peer, agent: &mut Peer, id: &str) -> String {
        let new = editor.request("session/new", json!({ "cwd": "/project", "mcpServers": [] }));
        let mut result = self.settings.clone();
        result["sessionId"] = json!(id);
        agent.serve("session/new", result).await;
        editor.result(new).await["sessionId"].as_str().unwrap().into()
    }

    /// A stock editor that has no agent of its own.
    pub async fn guest(&mut self) -> Peer {
        let launch = self.visitor.launch.take();
        let mut editor = Peer::new(self.link());
        self.visitor.launch = launch;
        editor.call("initialize", self.hello()).await;
        editor
    }

    /// The same, with `s1` loaded and its history read.
    pub async fn joiner(&mut self) -> Peer {
        let mut editor = self.guest().await;
        editor.call("session/load", opening("s1")).await;
        editor.drain().await;
        editor
    }

    /// A client that has opted in to the extension.
    pub async fn client(&self) -> Peer {
        let mut client = Peer::new(self.link());
        client.call("initialize", with_own(self.hello(), json!({ "version": 1 }))).await;
        client
    }

    /// The same, attached to `s1` with these members in its part of `_meta`.
    pub async fn attached(&self, own: Value) -> Peer {
        let mut client = self.client().await;
        client.call("session/resume", with_own(opening("s1"), own)).await;
        client.drain().await;
        client
    }

    pub async fn journal(&self, session: &str) -> Vec<Value> {
        self.client().await.journal(session).await
    }

    /// The payloads of one kind in the journal of `s1`.
    pub async fn payloads(&self, kind: &str) -> Vec<Value> {
        let records = self.journal("s1").await.into_iter();
        records.filter(|it| it["kind"] == kind).map(|mut it| it["payload"].take()).collect()
    }

    /// What a stock editor sees when it loads a session.
    pub async fn history(&mut self, session: &str) -> Vec<String> {
        let mut editor = self.guest().await;
        editor.load(session);
        editor.story().await
    }

    pub async fn listed(&self) -> Vec<Value> {
        let mut result = self.client().await.call("_turnwire/list", json!({})).await;
        serde_json::from_value(result["sessions"].take()).unwrap()
    }
}

pub fn visitor(command: &str) -> Visitor {
    let launch = Launch { name: None, command: vec![command.into()], directory: "/start".into() };
    Visitor { environment: Arc::default(), ..Visitor::local(Some(launch)) }
}

/// In virtual time, lets everything happen that can happen without a long timer.
pub async fn settle() {
    sleep(Duration::from_secs(1)).await;
}

/// The agent crashes.
pub async fn crash(agent: Peer) {
    drop(agent);
    settle().await;
}

pub fn modes(current: &str) -> Value {
    let offered = ["ask", "bold"].map(|id| json!({ "id": id, "name": id }));
    json!({ "currentModeId": current, "availableModes": offered })
}

pub fn column(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[track_caller]
pub fn assert_says(error: &Value, words: &str) {
    assert!(error["message"].as_str().is_some_and(|it| it.contains(words)), "{error}");
}

pub const NOTHING: [&str; 0] = [];
pub const RUNNING: &str = "turnwire: A turn is running in this session";
pub const ENDED: &str = "turnwire: This turn has since ended";
pub const STRAYED: &str = "turnwire: The agent wrote to a session that it has not opened";
pub const WAITS: &str = "turnwire: The agent waits for an answer that this editor cannot give";
