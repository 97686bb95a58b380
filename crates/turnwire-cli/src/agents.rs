//! From an agent's name to its command.

use std::{io::ErrorKind, process::Command};

use anyhow::anyhow;

use crate::{args::AgentChoice, exit::Usage};

struct Known {
    name: &'static str,
    command: &'static [&'static str],
    package: &'static str,
}

const KNOWN: [Known; 4] = [
    Known {
        name: "claude",
        command: &["claude-agent-acp"],
        package: "@agentclientprotocol/claude-agent-acp",
    },
    Known { name: "codex", command: &["codex-acp"], package: "@agentclientprotocol/codex-acp" },
    Known { name: "gemini", command: &["gemini", "--acp"], package: "@google/gemini-cli" },
    Known { name: "opencode", command: &["opencode", "acp"], package: "opencode-ai" },
];

pub fn command(choice: &AgentChoice) -> anyhow::Result<Command> {
    let words = match choice.name.as_deref() {
        None => choice.command.clone(),
        Some("demo") => vec![std::env::current_exe()?.into(), "demo-agent".into()],
        Some(name) => {
            let known = KNOWN.iter().find(|known| known.name == name);
            let known = known.ok_or_else(|| Usage(format!("no agent is named `{name}`. {HOW}")))?;
            known.command.iter().map(Into::into).collect()
        }
    };
    let [program, arguments @ ..] = &words[..] else {
        return Err(Usage(format!("no agent was given. {HOW}")).into());
    };
    let mut command = Command::new(program);
    command.args(arguments).env_remove("TURNWIRE_TOKEN");
    Ok(command)
}

const HOW: &str =
    "Use --agent with demo, claude, codex, gemini or opencode, or give a command after `--`";

/// Says what to do about a program that is missing.
pub fn explain(error: turnwire::Error) -> anyhow::Error {
    let turnwire::Error::Spawn { program, kind: ErrorKind::NotFound, .. } = &error else {
        return error.into();
    };
    if let Some(known) = KNOWN.iter().find(|known| known.command[0] == program) {
        return anyhow!(
            "`{program}` is not on the PATH. Install it: npm install -g {}",
            known.package
        );
    }
    if program.contains(' ') {
        return anyhow!("{error}. Give the program and its arguments as separate words");
    }
    error.into()
}
