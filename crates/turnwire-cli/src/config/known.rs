//! The agents that have a name without any configuration.

use anyhow::anyhow;

use crate::unix::system;

/// The built-in agent, which is this same program.
pub const DEMO: &str = "demo";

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

pub fn names() -> impl Iterator<Item = &'static str> {
    KNOWN.iter().map(|known| known.name).chain([DEMO])
}

pub fn command(name: &str) -> Option<&'static [&'static str]> {
    Some(KNOWN.iter().find(|known| known.name == name)?.command)
}

/// Says how to install a program. It names the machine, since the reader may sit at another.
pub fn missing(program: &str) -> Option<anyhow::Error> {
    let package = KNOWN.iter().find(|known| known.command[0] == program)?.package;
    Some(anyhow!(
        "`{program}` is not on the PATH of {}. Install it there (npm install -g {package}), \
         or give its full path in config.toml",
        system::machine_name()
    ))
}
