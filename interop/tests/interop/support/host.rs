//! A machine that keeps durable sessions.

use std::{path::Path, process::Stdio};

use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{Program, command, in_time, output_of, turnwire_path};

/// Dropping it ends the keepers and agents of its sessions.
pub struct Host(TempDir);

/// A running `turnwire serve`.
pub struct Served {
    pub address: String,
    pub token: String,
    _process: Child,
}

impl Host {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn home(&self) -> &Path {
        self.0.path()
    }

    pub fn turnwire(&self, arguments: &[&str]) -> Command {
        let mut command = command(&[turnwire_path()]);
        command.args(arguments).env("TURNWIRE_HOME", self.home());
        command
    }

    pub async fn serve(&self, agent: Program) -> Served {
        let mut serve = self.turnwire(&["serve", "--listen", "127.0.0.1:0", "--"]);
        let mut process = serve.args(agent).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.as_mut().unwrap()).lines();
        let line = in_time(lines.next_line()).await.unwrap().unwrap();
        let address = line.split(' ').find(|word| word.starts_with("127.0.0.1:")).expect(&line);
        let token = output_of(&mut self.turnwire(&["token", "create"])).await;
        Served {
            address: address.trim_end_matches('.').into(),
            token: token.trim().into(),
            _process: process,
        }
    }

    pub fn session_ids(&self) -> Vec<String> {
        let listing = self.turnwire(&["ls", "--json"]).as_std_mut().output().unwrap().stdout;
        let sessions = serde_json::Deserializer::from_slice(&listing).into_iter::<Value>();
        sessions.flatten().filter_map(|it| Some(it["sessionId"].as_str()?.into())).collect()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        for id in self.session_ids() {
            _ = self.turnwire(&["stop", &id]).as_std_mut().output();
        }
    }
}
