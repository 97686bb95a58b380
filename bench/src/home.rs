//! A state folder on disk, with the keepers and the server that run in it.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, ensure};
use serde_json::Value;

pub struct Home {
    turnwire: PathBuf,
    folder: tempfile::TempDir,
}

impl Home {
    /// Beside this program, since the system's temporary folder may be in memory, where a sync is free.
    pub fn new(turnwire: &Path) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir_in(std::env::current_exe()?.parent().context("no folder")?)?;
        // Keepers leave with their last client, so that no run inherits another's.
        std::fs::write(folder.path().join("config.toml"), "idle_seconds = 1\n")?;
        Ok(Self { turnwire: turnwire.into(), folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn program(&self) -> String {
        self.turnwire.display().to_string()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.turnwire);
        command.args(arguments).env("TURNWIRE_HOME", self.path()).current_dir(self.path());
        command
    }

    pub fn output(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let output = self.command(arguments).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "`turnwire {}` failed", arguments.join(" "));
        Ok(String::from_utf8(output.stdout)?.trim_end().into())
    }

    /// The summary of its only session.
    pub fn summary(&self) -> anyhow::Result<Value> {
        let session =
            std::fs::read_dir(self.path().join("sessions"))?.next().context("no session")??;
        Ok(serde_json::from_slice(&std::fs::read(session.path().join("summary.json"))?)?)
    }

    pub fn keeper(&self) -> anyhow::Result<u32> {
        Ok(self.summary()?["keeper"]["process"]["pid"].as_u64().context("no keeper")? as u32)
    }

    pub fn serve(&self, agent: &[&str]) -> anyhow::Result<Server> {
        let token = self.output(&["token", "create"])?;
        Server::start(self.command(&[&["serve", "--listen", "127.0.0.1:0"], agent].concat()), token)
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        _ = self.command(&["stop", "--all", "--force"]).output();
    }
}

pub struct Server {
    pub process: Child,
    pub address: String,
    pub token: String,
}

impl Server {
    /// Starts one that says `listening on ADDRESS.` on standard error.
    pub fn start(mut command: Command, token: String) -> anyhow::Result<Self> {
        let mut process = command.stderr(Stdio::piped()).spawn()?;
        let mut line = String::new();
        BufReader::new(process.stderr.as_mut().context("no pipe")?).read_line(&mut line)?;
        let address =
            line.split_once("listening on ").and_then(|(_, rest)| rest.split_whitespace().next());
        let address = address
            .with_context(|| format!("the server said: {line}"))?
            .trim_end_matches('.')
            .into();
        Ok(Self { process, address, token })
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}/acp", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
