//! A state folder on disk, with the keepers and the server that run in it.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, ensure};
use serde_json::Value;
use turnwire_bench::workload::{Route, Workload};

pub struct Home {
    turnwire: PathBuf,
    folder: tempfile::TempDir,
}

impl Home {
    pub const HISTORY: &str = "history";

    /// Beside this program, since the system's temporary folder may be in memory, where a sync is free.
    pub fn new(turnwire: &Path) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir_in(std::env::current_exe()?.parent().context("no folder")?)?;
        // Keepers leave with their last client, so that no run inherits another's.
        std::fs::write(folder.path().join("config.toml"), "idle_seconds = 1\n")?;
        Ok(Self { turnwire: turnwire.into(), folder })
    }

    /// One that has a session named [`HISTORY`](Self::HISTORY), with this turn.
    pub fn with_history(turnwire: &Path, turn: Workload) -> anyhow::Result<Self> {
        let home = Self::new(turnwire)?;
        home.output(&["run", "--session", Self::HISTORY, "--agent", "demo", &turn.prompt()])?;
        Ok(home)
    }

    /// The way through `turnwire acp`.
    pub fn acp(&self, arguments: &[&str]) -> Route {
        let words =
            [&[&self.program(), "acp"], arguments].concat().into_iter().map(Into::into).collect();
        let variables = vec![("TURNWIRE_HOME".into(), self.path().display().to_string())];
        Route { words, variables, ..Route::default() }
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

    pub fn serve(&self, arguments: &[&str]) -> anyhow::Result<Server> {
        let serve = self.command(&[&["serve", "--listen", "127.0.0.1:0"], arguments].concat());
        Server::start(serve, "listening on ")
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
}

impl Server {
    /// Starts one, and waits until it says these words and then its address on standard error.
    pub fn start(mut command: Command, words: &str) -> anyhow::Result<Self> {
        let process = command.stderr(Stdio::piped()).spawn();
        let mut process = process.with_context(|| format!("could not start {command:?}"))?;
        let mut lines = BufReader::new(process.stderr.take().context("no pipe")?).lines();
        let mut said = String::new();
        let address = loop {
            said += &(lines.next().with_context(|| format!("{command:?} said: {said}"))?? + "\n");
            if let Some(address) =
                said.split_once(words).and_then(|it| it.1.split_whitespace().next())
            {
                break address.trim_end_matches('.').into();
            }
        };
        std::thread::spawn(move || lines.count());
        Ok(Self { process, address })
    }

    pub fn route(&self, scheme: &str, token: &str) -> Route {
        Route { server: Some((self.url(scheme), token.into())), ..Route::default() }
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
