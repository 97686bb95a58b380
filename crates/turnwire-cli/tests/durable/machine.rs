//! A sandbox with durable sessions in it: their journals, their files and their processes.

use std::{
    fs,
    ops::Deref,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use turnwire_host::{Process, journal::Summary};

use crate::{
    editor::Editor,
    support::{Agent, Finished, Launch, Running, Sandbox, until},
};

/// Dropping it ends the keepers and agents of its sessions.
pub struct Machine {
    sandbox: Sandbox,
    pub state: PathBuf,
}

impl Deref for Machine {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Machine {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        Self { state: sandbox.home(), sandbox }
    }

    pub fn configured(config: &str) -> Self {
        let machine = Self::new();
        fs::create_dir(&machine.state).unwrap();
        fs::write(machine.state.join("config.toml"), config).unwrap();
        machine
    }

    /// Another machine, with a copy of this one's sessions as they are now.
    pub fn copy(&self) -> Self {
        let copy = Self::configured("");
        let mut backup = self.command("cp");
        backup.arg("-a").arg(self.state.join("sessions")).arg(&copy.state).finish().exits(0);
        copy
    }

    pub fn turnwire(&self, arguments: &[&str]) -> Command {
        let mut command = self.sandbox.turnwire(arguments);
        command.env("TURNWIRE_HOME", &self.state);
        command
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> Finished {
        self.turnwire(arguments).finish().exits(0)
    }

    /// Runs a command that must fail, and gives what it said.
    #[track_caller]
    pub fn failure(&self, arguments: &[&str]) -> String {
        self.turnwire(arguments).finish().exits(1).stderr
    }

    pub fn acp(&self, agent: &Agent) -> Command {
        let mut command = self.turnwire(&["acp"]);
        command.args(agent.arguments());
        command
    }

    pub fn editor(&self, agent: &Agent) -> Editor {
        Editor::start(&mut self.acp(agent))
    }

    /// Starts `serve`, and gives its address.
    pub fn serve(&self, agent: &[impl AsRef<std::ffi::OsStr>]) -> (Running, String) {
        let mut serve = self.turnwire(&["serve", "--listen", "127.0.0.1:0"]);
        let server =
            serve.args(agent).stderr(fs::File::create(self.cwd().join("log")).unwrap()).start();
        let log = || self.read("log").unwrap();
        until(|| log().contains("To connect"), log);
        let said = log();
        (server, said.split_once("listening on ").unwrap().1.split_once(". ").unwrap().0.into())
    }

    pub fn demo_editor(&self) -> Editor {
        Editor::start(&mut self.turnwire(&["acp", "--agent", "demo"]))
    }

    /// Makes a named session of the demo agent with one turn, and gives its id.
    pub fn demo_session(&self, name: &str, prompt: &str) -> String {
        let run = self.ok(&["run", "--session", name, "--agent", "demo", "--json", prompt]);
        run.turn().1["sessionId"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn await_logged(&self, session: &str, text: &str) {
        let log = || self.ok(&["log", session, "--json"]).stdout;
        until(|| log().contains(text), || format!("no {text:?} in:\n{}", log()));
    }

    /// The session's line of `ls`.
    #[track_caller]
    pub fn listing(&self, session: &str) -> Value {
        let mut sessions = self.ok(&["ls", "--json"]).events().into_iter();
        sessions.find(|it| it["sessionId"] == session).expect("the session is listed")
    }

    #[track_caller]
    pub fn await_state(&self, session: &str, state: &str) {
        until(|| self.listing(session)["state"] == state, || self.listing(session).to_string());
    }

    /// The journal of a session that has no open prompt, checked for gaps and lost endings.
    #[track_caller]
    pub fn journal(&self, session: &str) -> Journal {
        let journal = Journal(self.ok(&["log", session, "--json"]).events());
        journal.check();
        journal
    }

    fn summaries(&self) -> impl Iterator<Item = (PathBuf, Summary)> {
        let folders = fs::read_dir(self.state.join("sessions")).into_iter().flatten().flatten();
        folders.filter_map(|folder| {
            let summary = fs::read(folder.path().join("summary.json")).ok()?;
            Some((folder.path(), serde_json::from_slice(&summary).ok()?))
        })
    }

    fn stored(&self, session: &str) -> (PathBuf, Summary) {
        self.summaries().find(|(_, summary)| summary.id == session).expect("the session is stored")
    }

    pub fn journal_file(&self, session: &str) -> PathBuf {
        self.stored(session).0.join("journal")
    }

    pub fn socket(&self, session: &str) -> PathBuf {
        self.state.join("keepers").join(self.stored(session).1.keeper.unwrap().socket)
    }

    /// Its keeper and its agent, as far as it has them.
    pub fn processes(&self, session: &str) -> [Option<Process>; 2] {
        let summary = self.stored(session).1;
        [summary.keeper.and_then(|keeper| keeper.process), summary.agent_process]
    }

    pub fn keeper(&self, session: &str) -> Process {
        self.stored(session).1.keeper.unwrap().process.unwrap()
    }

    pub fn agent(&self, session: &str) -> Process {
        self.stored(session).1.agent_process.unwrap()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        for (_, summary) in self.summaries() {
            let keeper = summary.keeper.and_then(|keeper| keeper.process);
            for process in keeper.iter().chain(&summary.agent_process) {
                signal(process, Signal::KILL);
                // This may run during a panic, so it gives up without another.
                let deadline = Instant::now() + Duration::from_secs(5);
                while is_running(process) && Instant::now() < deadline {
                    std::thread::sleep(Duration::from_millis(5));
                }
            }
        }
    }
}

pub fn is_running(process: &Process) -> bool {
    Process::find(process.pid).as_ref() == Some(process)
}

/// A figure of a process's memory. `RssAnon:` is what it shares with no other.
pub fn kibibytes(pid: u32, name: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// Spares a process that merely has the same id.
pub fn signal(process: &Process, signal: Signal) {
    if is_running(process) {
        _ = kill_process(Pid::from_raw(process.pid as i32).unwrap(), signal);
    }
}

#[track_caller]
pub fn await_end(process: &Process) {
    until(|| !is_running(process), || format!("process {} lives on", process.pid));
}

#[track_caller]
pub fn kill(process: &Process) {
    signal(process, Signal::KILL);
    await_end(process);
}

pub struct Journal(Vec<Value>);

impl Journal {
    pub fn payloads(&self, kinds: &[&str]) -> impl Iterator<Item = &Value> {
        let records = self.0.iter().filter(|it| kinds.iter().any(|kind| it["kind"] == *kind));
        records.map(|record| &record["payload"])
    }

    /// The agent's text.
    pub fn text(&self) -> String {
        let updates = self.payloads(&["session_update"]);
        let chunks = updates.filter(|it| it["sessionUpdate"] == "agent_message_chunk");
        chunks.map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
    }

    /// Each turn's text, and whether it reached its end.
    pub fn turns(&self) -> impl Iterator<Item = (String, bool)> {
        self.0.split_inclusive(|record| record["kind"] == "turn_completed").map(|records| {
            let is_whole = records.last().unwrap()["payload"]["stopReason"] == "end_turn";
            (Self(records.into()).text(), is_whole)
        })
    }

    /// How each prompt ended: its stop reason, else its error's cause, else `error`.
    pub fn endings(&self) -> Vec<&str> {
        self.payloads(&["turn_completed", "prompt_dropped"])
            .map(|it| it["stopReason"].as_str().or(it["error"]["data"]["cause"].as_str()))
            .map(|ending| ending.unwrap_or("error"))
            .collect()
    }

    #[track_caller]
    fn check(&self) {
        let mut updates = 0;
        for (index, record) in self.0.iter().enumerate() {
            assert_eq!(record["offset"], index + 1);
            match record["kind"].as_str().unwrap() {
                "turn_started" => updates = 0,
                "session_update" => updates += 1,
                "turn_completed" => assert_eq!(record["payload"]["count"], updates),
                _ => {}
            }
        }
        let keys = |kinds: &[&str]| {
            let mut keys: Vec<_> = self.payloads(kinds).map(|it| it["key"].to_string()).collect();
            keys.sort();
            keys
        };
        let mut prompts = keys(&["prompt_queued", "turn_started"]);
        prompts.dedup();
        assert_eq!(keys(&["turn_completed", "prompt_dropped"]), prompts, "one ending each");
        assert_eq!(keys(&["turn_started"]), keys(&["turn_completed"]), "no turn ran twice");
    }
}
