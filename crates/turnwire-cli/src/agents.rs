//! From an agent's name to its command.

use std::{collections::BTreeMap, ffi::OsString, io::ErrorKind, path::Path, process::Command};

use anyhow::anyhow;

use crate::{args::AgentChoice, config::Config, exit::Usage};

/// All that it takes to start an agent.
#[derive(Clone)]
pub struct AgentSpec {
    pub name: String,
    /// Whether `--agent` takes that name. Otherwise it is only the program's.
    pub is_named: bool,
    /// The program, then its arguments. Never empty.
    pub words: Vec<OsString>,
    /// Added to the environment that it inherits.
    pub env: BTreeMap<String, String>,
}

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

impl AgentSpec {
    /// A command on the command line, else the agent named there, else the default.
    pub fn resolve(choice: &AgentChoice, config: &Config) -> anyhow::Result<Self> {
        let plain = |name: &str, words| Self {
            name: name.into(),
            is_named: true,
            words,
            env: BTreeMap::new(),
        };
        if let Some(program) = choice.command.first() {
            let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy();
            return Ok(Self { is_named: false, ..plain(&name, choice.command.clone()) });
        }
        let Some(name) = choice.name.as_deref().or(config.default_agent()) else {
            return Err(Usage(format!(
                "no agent was given. Use --agent with one of {}; give a command after `--`; \
                 or set default_agent in config.toml",
                names(config).join(", ")
            ))
            .into());
        };
        if let Some(configured) = config.agent(name)? {
            return Ok(configured);
        }
        if name == "demo" {
            return Ok(plain(name, vec![std::env::current_exe()?.into(), "demo-agent".into()]));
        }
        let known = KNOWN.iter().find(|known| known.name == name);
        let known = known.ok_or_else(|| unknown(name, config))?;
        Ok(plain(name, known.command.iter().map(Into::into).collect()))
    }

    /// The same, for a command that can do without one.
    pub fn resolve_if_any(choice: &AgentChoice, config: &Config) -> anyhow::Result<Option<Self>> {
        let is_given =
            choice.name.is_some() || !choice.command.is_empty() || config.default_agent().is_some();
        is_given.then(|| Self::resolve(choice, config)).transpose()
    }

    /// Fails as starting it would, if its program is missing.
    pub fn check_installed(&self) -> anyhow::Result<()> {
        let path = self.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        let program = self.words[0].to_string_lossy();
        which::which_in(&self.words[0], path, ".").map(drop).map_err(|_| {
            missing(&program).unwrap_or_else(|| anyhow!("there is no program `{program}`"))
        })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        turnwire::internal::hide_secrets(command.args(&self.words[1..]).envs(&self.env));
        command
    }
}

/// Every name that `--agent` takes.
pub fn names(config: &Config) -> Vec<&str> {
    let built_in = KNOWN.iter().map(|known| known.name).chain(["demo"]);
    let mut names: Vec<_> = config.agent_names().chain(built_in).collect();
    names.sort_unstable();
    names.dedup();
    names
}

pub fn unknown(name: &str, config: &Config) -> Usage {
    Usage(format!("no agent is named `{name}`. There are: {}", names(config).join(", ")))
}

/// Says what to do about a program that is missing.
pub fn explain(error: turnwire::Error, agent: &AgentSpec) -> anyhow::Error {
    let turnwire::Error::Spawn { program, kind: ErrorKind::NotFound, .. } = &error else {
        return error.into();
    };
    if let Some(advice) = missing(program) {
        return advice;
    }
    if program.contains(' ') {
        return anyhow!("{error}. Give the program and its arguments as separate words");
    }
    if program.contains('=') {
        return anyhow!("{error}. An agent's variables go in its `env` in config.toml");
    }
    // The error names the agent already.
    if agent.words[0].as_encoded_bytes().ends_with(agent.name.as_bytes()) {
        return anyhow!("{error}. Put it on the PATH, or give its full path");
    }
    anyhow!("{error}. Check the command of agent `{}`; quote a path that has spaces", agent.name)
}

/// It names the machine, since the reader may sit at another.
fn missing(program: &str) -> Option<anyhow::Error> {
    let package = KNOWN.iter().find(|known| known.command[0] == program)?.package;
    let system = rustix::system::uname();
    let machine = system.nodename().to_string_lossy();
    Some(anyhow!(
        "`{program}` is not on the PATH of {machine}. Install it there (npm install -g {package}), \
         or give its full path in config.toml"
    ))
}
