//! What is sent, and the check that it all arrived in order.

use std::{process::Command, time::Duration};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use turnwire::schema::*;

use crate::chunks::Chunks;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Workload {
    pub payload: Payload,
    /// In each turn.
    pub updates: u64,
    /// At once.
    pub sessions: u64,
    /// One after another, in each session.
    pub turns: u64,
    pub one_core: bool,
    /// How long the consumer stops after the first update.
    pub pause: Duration,
}

/// How a client reaches its agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Route {
    /// It starts an agent on the same library.
    Pipes,
    Command {
        words: Vec<String>,
        variables: Vec<(String, String)>,
    },
    Server {
        url: String,
        token: String,
    },
    /// It loads a session in place of prompting.
    History {
        of: String,
        through: Box<Route>,
    },
}

/// Each has a size in bytes, and carries its index in a text.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Payload {
    Text(usize),
    /// A tool call with a diff.
    ToolCall(usize),
    /// A plan of eight steps.
    Plan(usize),
    Image(usize),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub seconds: f64,
    pub client_mebibytes: f64,
    pub agent_mebibytes: f64,
}

impl Workload {
    pub const fn new(payload: Payload, updates: u64) -> Self {
        Self { payload, updates, sessions: 1, turns: 1, one_core: false, pause: Duration::ZERO }
    }

    pub fn total(&self) -> u64 {
        self.updates * self.sessions * self.turns
    }

    pub fn prompt(&self) -> String {
        let (word, bytes) = match self.payload {
            Payload::Text(bytes) => ("stream", bytes),
            Payload::ToolCall(bytes) => ("calls", bytes),
            Payload::Plan(bytes) => ("plans", bytes),
            Payload::Image(bytes) => ("images", bytes),
        };
        format!("{word} {} {bytes}", self.updates)
    }

    pub fn from_prompt(prompt: &str) -> anyhow::Result<Self> {
        let mut words = prompt.split(' ');
        let mut word = || words.next().context("the prompt is too short");
        let (kind, updates, bytes) = (word()?, word()?.parse()?, word()?.parse()?);
        let payload = match kind {
            "stream" => Payload::Text(bytes),
            "calls" => Payload::ToolCall(bytes),
            "plans" => Payload::Plan(bytes),
            "images" => Payload::Image(bytes),
            _ => bail!("no payload is named {kind}"),
        };
        Ok(Self::new(payload, updates))
    }

    /// Keeps this process and those that it starts on one core, if the workload asks for that.
    pub fn pin(&self) -> anyhow::Result<()> {
        if self.one_core {
            let mut cores = rustix::thread::CpuSet::new();
            cores.set(rustix::thread::sched_getcpu());
            rustix::thread::sched_setaffinity(None, &cores)?;
        }
        Ok(())
    }
}

impl Payload {
    pub fn bytes(self) -> usize {
        let (Self::Text(bytes) | Self::ToolCall(bytes) | Self::Plan(bytes) | Self::Image(bytes)) =
            self;
        bytes
    }

    pub fn texts(self) -> Chunks {
        match self {
            Self::Image(bytes) => Chunks::filled("iVBORw0KGgo+AAA/NSUhEUg9", bytes),
            _ => Chunks::new(self.bytes()),
        }
    }

    pub fn update(self, text: &str) -> SessionUpdate {
        let chunk = |content| SessionUpdate::AgentMessageChunk(ContentChunk::new(content));
        match self {
            Self::Text(_) => chunk(text.to_owned().into()),
            Self::Image(_) => chunk(ContentBlock::Image(ImageContent::new(text, "image/png"))),
            Self::ToolCall(_) => SessionUpdate::ToolCall(
                ToolCall::new("call_01HZX", "Edit src/main.rs")
                    .kind(ToolKind::Edit)
                    .locations(vec![ToolCallLocation::new("/project/src/main.rs")])
                    .raw_input(serde_json::json!({ "file_path": "/project/src/main.rs" }))
                    .content(vec![Diff::new("/project/src/main.rs", text).into()]),
            ),
            Self::Plan(_) => {
                let step = PlanEntry::new(text, PlanEntryPriority::High, PlanEntryStatus::Pending);
                SessionUpdate::Plan(Plan::new(vec![step; 8]))
            }
        }
    }

    pub fn check_update(self, update: &SessionUpdate, index: u64) -> anyhow::Result<()> {
        let text = match update {
            SessionUpdate::AgentMessageChunk(chunk) => match &chunk.content {
                ContentBlock::Text(block) => Some(&block.text),
                ContentBlock::Image(image) => Some(&image.data),
                _ => None,
            },
            SessionUpdate::ToolCall(call) => match call.content.first() {
                Some(ToolCallContent::Diff(diff)) => Some(&diff.new_text),
                _ => None,
            },
            SessionUpdate::Plan(plan) => plan.entries.last().map(|step| &step.content),
            _ => None,
        };
        self.check_text(text.context("an update of the wrong kind")?.as_bytes(), index)
    }

    pub fn check_text(self, text: &[u8], index: u64) -> anyhow::Result<()> {
        ensure!(text.len() == self.bytes(), "update {index} has {} bytes", text.len());
        let digits = &text[..text.len().min(10)];
        let found = digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit & 15));
        ensure!(found == index % 10_u64.pow(digits.len() as u32), "update {found} came as {index}");
        Ok(())
    }
}

impl Sample {
    /// For a route with more processes than two.
    pub fn time_only(self) -> Self {
        Self { seconds: self.seconds, ..Self::default() }
    }

    pub fn take(seconds: f64, agent: u32) -> anyhow::Result<Self> {
        let client_mebibytes = peak_mebibytes(std::process::id())?;
        Ok(Self { seconds, client_mebibytes, agent_mebibytes: peak_mebibytes(agent)? })
    }
}

pub fn peak_mebibytes(process: u32) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(peak.context("the process has ended")?.parse::<f64>()? / 1024.0)
}

/// This program again, in another part.
pub fn part(arguments: &[&str]) -> anyhow::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments);
    Ok(command)
}
