//! A machine that runs `turnwire serve --nats`.

use std::{process::Stdio, rc::Rc};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::support::{host::Host, in_time, output_of, until};

pub struct Machine {
    process: Option<Child>,
    pub host: Rc<Host>,
    arguments: Vec<String>,
    /// What its clients connect to and with, if it listens.
    url: String,
    pub token: String,
}

impl Machine {
    /// One that listens and has no agent. Its clients use a token of its own.
    pub async fn door(nats: &str, name: &str, more: &[&str]) -> Self {
        let mut door =
            Self::start(nats, name, &[&["--listen", "127.0.0.1:0"], more].concat()).await;
        door.token = door.output(&["token", "create"]).await;
        door
    }

    /// Another, for the same clients.
    pub async fn second_door(&self, nats: &str) -> Self {
        let mut door = Self::door(nats, "second", &["--trust", &self.key().await]).await;
        door.token.clone_from(&self.token);
        door
    }

    /// One with the demo agent and no open port, which accepts this one's tokens.
    pub async fn worker(&self, nats: &str, name: &str, more: &[&str]) -> Self {
        Self::start(
            nats,
            name,
            &[&["--agent", "demo", "--trust", &self.key().await], more].concat(),
        )
        .await
    }

    pub async fn start(nats: &str, name: &str, more: &[&str]) -> Self {
        let arguments = [&["serve", "--nats", nats, "--node", name], more].concat();
        let arguments = arguments.into_iter().map(String::from).collect();
        let (url, token) = Default::default();
        let mut machine = Self { process: None, host: Host::new().into(), arguments, url, token };
        machine.revive().await;
        machine
    }

    pub async fn revive(&mut self) {
        let mut serve = self.host.turnwire(&[]);
        let mut process = serve.args(&self.arguments).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut next_line = async || in_time(lines.next_line()).await.unwrap().unwrap();
        let line = next_line().await;
        assert!(line.contains("joined the cluster"), "{line}");
        if self.arguments.iter().any(|word| word == "--listen") {
            let line = next_line().await;
            let address = line.split(' ').find(|word| word.starts_with("127.")).expect(&line);
            self.url = format!("ws://{}", address.trim_end_matches('.'));
        }
        self.process = Some(process);
    }

    /// Ends `serve` alone. Its keepers and their agents go on.
    pub async fn kill(&mut self) {
        self.process.take().unwrap().kill().await.unwrap();
    }

    /// Sends `serve` the signal of this name.
    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.pid());
        output_of(Command::new("sh").args(["-c", &kill])).await;
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().and_then(Child::id).unwrap()
    }

    pub async fn key(&self) -> String {
        self.output(&["token", "key"]).await
    }

    /// Of a command on this machine.
    pub async fn output(&self, arguments: &[&str]) -> String {
        output_of(&mut self.host.turnwire(arguments)).await.trim().into()
    }

    /// A command that reaches the cluster through this machine.
    pub fn client(&self, arguments: &[&str]) -> Command {
        let mut command = self.host.turnwire(arguments);
        command.env("TURNWIRE_HOST", &self.url).env("TURNWIRE_TOKEN", &self.token);
        command
    }

    /// Runs a turn in the session of this name.
    pub fn run(&self, session: &str, arguments: &[&str]) -> Command {
        self.client(&[&["run", "--agent", "demo", "--session", session], arguments].concat())
    }

    /// A member of the listing of the session that has this name or id; empty if there is none.
    pub async fn listed(&self, session: &str, member: &str) -> String {
        let listing = output_of(&mut self.client(&["ls", "--json"])).await;
        let mut all = listing.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let found = all.find(|it| it["name"] == session || it["sessionId"] == session);
        found.map(|it| it[member].as_str().unwrap().into()).unwrap_or_default()
    }

    pub async fn await_state(&self, session: &str, state: &str) {
        until(async || self.listed(session, "state").await == state).await;
    }
}
