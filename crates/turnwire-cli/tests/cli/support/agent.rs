//! An agent that does what a few lines of shell say. `agent.sh` has the hooks and verbs.

use std::{fs, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use super::{json_lines, until};

const DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/support/agent.sh");

/// Dropping it removes its folder, which ends any of its processes that still wait.
pub struct Agent {
    notes: TempDir,
}

impl Agent {
    /// One that runs `turn` for each prompt.
    pub fn new(turn: &str) -> Self {
        Self { notes: TempDir::new().unwrap() }.on("prompt", turn)
    }

    /// Replaces a hook: `start`, `initialize`, `new`, `prompt`, `other` or `eof`.
    pub fn on(self, hook: &str, body: &str) -> Self {
        let script = format!("{}on_{hook}() {{\n{body}\n}}\n", self.note("script"));
        fs::write(self.notes.path().join("script"), script).unwrap();
        self
    }

    /// The last arguments of a command that starts it.
    pub fn arguments(&self) -> [String; 4] {
        let script = self.notes.path().join("script").display().to_string();
        ["--".into(), "sh".into(), DRIVER.into(), script]
    }

    fn note(&self, name: &str) -> String {
        fs::read_to_string(self.notes.path().join(name)).unwrap_or_default()
    }

    pub fn received(&self) -> Vec<Value> {
        json_lines(&self.note("received"))
    }

    /// The parameters of each call of `method` that it has read.
    pub fn calls(&self, method: &str) -> Vec<Value> {
        let calls = self.received().into_iter().filter(|message| message["method"] == method);
        calls.map(|call| call["params"].clone()).collect()
    }

    /// Lets the script past `await_mark`.
    pub fn mark(&self, name: &str) {
        fs::write(self.notes.path().join(name), "").unwrap();
    }

    pub fn has_marked(&self, name: &str) -> bool {
        self.notes.path().join(name).exists()
    }

    pub fn await_mark(&self, name: &str) {
        until(|| self.has_marked(name), || format!("the agent never marked `{name}`"));
    }

    /// Checks that it was started, and that it and its children have ended.
    pub fn assert_gone(&self) {
        let pids = self.note("pids");
        assert!(!pids.is_empty(), "the agent never started");
        for pid in pids.lines() {
            until(|| !is_running(pid), || format!("process {pid} lives on"));
        }
    }
}

/// A zombie has ended: in a container, nothing may be there to reap it.
fn is_running(pid: &str) -> bool {
    if cfg!(target_os = "linux") {
        return fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| !it.contains(") Z"));
    }
    Command::new("kill").args(["-0", pid]).output().unwrap().status.success()
}
