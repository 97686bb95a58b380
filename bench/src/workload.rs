//! What is sent, and the check that it all arrived in order.

use std::{process::Command, time::Duration};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use turnwire::schema::*;

use crate::{chunks::Chunks, memory};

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

/// How a client reaches its agent. By default it starts one on the same library.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Route {
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// In place of a command: a URL and a token.
    pub server: Option<(String, String)>,
    /// A session to load, in place of prompting.
    pub history: Option<String>,
}

impl Route {
    /// Without a command of its own, this program with these arguments.
    pub fn command(&self, own_agent: &[&str]) -> anyhow::Result<Command> {
        let [program, arguments @ ..] = &self.words[..] else { return part(own_agent) };
        let mut command = Command::new(program);
        command.args(arguments).envs(self.variables.iter().cloned());
        Ok(command)
    }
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
    /// Whatever the agent was given to send.
    Script {
        digest: u64,
        bytes: usize,
    },
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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

    /// What each turn must add up to.
    pub fn expected(&self) -> Tally {
        if let Payload::Script { digest, .. } = self.payload {
            return Tally { count: self.updates, digest };
        }
        let (mut texts, mut tally) = (self.payload.texts(), Tally::default());
        (0..self.updates).for_each(|index| tally.add(texts.numbered(index).as_bytes()));
        tally
    }

    pub fn prompt(&self) -> String {
        let (word, bytes) = match self.payload {
            Payload::Text(bytes) | Payload::Script { bytes, .. } => ("stream", bytes),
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
        let (Self::Text(bytes)
        | Self::ToolCall(bytes)
        | Self::Plan(bytes)
        | Self::Image(bytes)
        | Self::Script { bytes, .. }) = self;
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
            Self::Text(_) | Self::Script { .. } => chunk(text.to_owned().into()),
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
}

/// A turn's updates, as a count and a digest that depends on their order, sizes and first bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    pub digest: u64,
}

impl Tally {
    pub fn add(&mut self, text: &[u8]) {
        let mix = |sum: u64, part: u64| (sum ^ part).wrapping_mul(0x0100_0000_01b3);
        let start = text.iter().take(10).map(|byte| u64::from(*byte));
        self.digest = start.fold(mix(self.digest, text.len() as u64), mix);
        self.count += 1;
    }

    pub fn add_update(&mut self, update: &SessionUpdate) {
        self.add(main_text(update).unwrap_or_default().as_bytes());
    }

    pub fn check(self, expected: Self) -> anyhow::Result<()> {
        ensure!(self == expected, "{self:?} arrived in place of {expected:?}");
        Ok(())
    }
}

fn main_text(update: &SessionUpdate) -> Option<&str> {
    let block = match update {
        SessionUpdate::AgentMessageChunk(chunk) => &chunk.content,
        SessionUpdate::Plan(plan) => return Some(&plan.entries.last()?.content),
        SessionUpdate::ToolCall(ToolCall { content, .. })
        | SessionUpdate::ToolCallUpdate(ToolCallUpdate {
            fields: ToolCallUpdateFields { content: Some(content), .. },
            ..
        }) => match content.first()? {
            ToolCallContent::Diff(diff) => return Some(&diff.new_text),
            ToolCallContent::Content(content) => &content.content,
            _ => return None,
        },
        _ => return None,
    };
    match block {
        ContentBlock::Text(block) => Some(&block.text),
        ContentBlock::Image(image) => Some(&image.data),
        _ => None,
    }
}

impl Sample {
    pub fn of(seconds: f64) -> Self {
        Self { seconds, ..Self::default() }
    }

    /// For a route with more processes than two.
    pub fn time_only(self) -> Self {
        Self::of(self.seconds)
    }

    /// Hands it to the process that started this one.
    pub fn print(self) -> anyhow::Result<()> {
        println!("{}", serde_json::to_string(&self)?);
        Ok(())
    }

    pub fn take(seconds: f64, agent: u32) -> anyhow::Result<Self> {
        let client_mebibytes = memory::peak_pss(std::process::id())?;
        Ok(Self { seconds, client_mebibytes, agent_mebibytes: memory::peak_pss(agent)? })
    }
}

/// This program again, in another part.
pub fn part(arguments: &[&str]) -> anyhow::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments);
    Ok(command)
}
