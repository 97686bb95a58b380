//! The real binary in a folder of its own, scripted agents, and a terminal.

mod agent;
mod process;
mod raw_client;
mod terminal;

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub use agent::Agent;
pub use process::{Finished, Launch, Running};
pub use raw_client::RawClient;
pub use terminal::Terminal;

pub const TURNWIRE: &str = env!("CARGO_BIN_EXE_turnwire");

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A working directory and a `TURNWIRE_HOME`, both empty.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        fs::create_dir(sandbox.cwd()).unwrap();
        sandbox
    }

    pub fn cwd(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("work")
    }

    pub fn home(&self) -> PathBuf {
        self.0.path().join("home")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.cwd().join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.cwd().join(name)).ok()
    }

    /// Any program, with no input, captured output and none of the developer's settings.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.cwd()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("TURNWIRE_HOME", self.home());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn turnwire(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(TURNWIRE);
        command.args(arguments);
        command
    }

    /// One turn of the demo agent.
    pub fn demo(&self, prompt: &str, options: &[&str]) -> Finished {
        self.turnwire(&["run", "--agent", "demo", prompt]).args(options).finish()
    }

    /// `turnwire run go OPTIONS -- AGENT`.
    pub fn run(&self, agent: &Agent, options: &[&str]) -> Command {
        let mut command = self.turnwire(&["run", "go"]);
        command.args(options).args(agent.arguments());
        command
    }
}

/// One turn, to its end, in a fresh sandbox.
pub fn run(agent: &Agent, options: &[&str]) -> Finished {
    Sandbox::new().run(agent, options).finish()
}

#[track_caller]
pub fn until(mut is_so: impl FnMut() -> bool, complaint: impl FnOnce() -> String) {
    let deadline = Instant::now() + PATIENCE;
    while !is_so() {
        assert!(Instant::now() < deadline, "{}", complaint());
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text:.4000}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} in:\n{text:.4000}");
}

fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    text.lines().map(parse).collect()
}
