//! From an agent's name to its command.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use anyhow::{Context, anyhow};

use super::{
    choice::AgentChoice,
    file::{Config, ConfiguredAgent},
    known,
};
use crate::exit::Usage;

/// This program's path as of the first call. After an upgrade in place the system no longer knows it.
pub fn own_program() -> anyhow::Result<&'static Path> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    PATH.as_deref().context("could not find this program")
}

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

impl AgentSpec {
    /// A command on the command line, else the agent named there, else the default.
    pub fn resolve(choice: &AgentChoice, config: &Config) -> anyhow::Result<Self> {
        if let Some(program) = choice.command.first() {
            let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy();
            return Ok(Self { is_named: false, ..Self::plain(&name, choice.command.clone()) });
        }
        let Some(name) = choice.name.as_deref().or(config.default_agent()) else {
            return Err(Usage(format!(
                "no agent was given. Use --agent with one of {}; give a command after `--`; \
                 or set default_agent in config.toml",
                config.all_agent_names().join(", ")
            ))
            .into());
        };
        Ok(Self::named(name, config)?.ok_or_else(|| config.unknown_agent(name))?)
    }

    /// The agent that a name stands for, if any.
    pub fn named(name: &str, config: &Config) -> anyhow::Result<Option<Self>> {
        if let Some(ConfiguredAgent { words, env }) = config.agent(name)? {
            return Ok(Some(Self { env, ..Self::plain(name, words) }));
        }
        if name == known::DEMO {
            turnwire_host::check_own_program(own_program()?.as_os_str())?;
            return Ok(Some(Self::plain(name, vec![own_program()?.into(), "demo-agent".into()])));
        }
        Ok(known::command(name)
            .map(|words| Self::plain(name, words.iter().map(Into::into).collect())))
    }

    fn plain(name: &str, words: Vec<OsString>) -> Self {
        Self { name: name.into(), is_named: true, words, env: BTreeMap::new() }
    }

    /// Its command as a session records it. This program's own path changes with an upgrade.
    pub fn recorded_words(&self) -> Vec<OsString> {
        let mut words = self.words.clone();
        if self.is_named
            && self.name == known::DEMO
            && own_program().is_ok_and(|own| words[0] == own)
        {
            words[0] = "turnwire".into();
        }
        words
    }

    /// Like [`resolve`](Self::resolve), for a command that can do without an agent.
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
            known::missing(&program).unwrap_or_else(|| anyhow!("there is no program `{program}`"))
        })
    }

    /// Its command, with the environment of this process.
    pub fn command(&self) -> Command {
        self.command_in(&std::env::vars_os().collect::<Vec<_>>())
    }

    /// Its command, with the environment of the client that asked for it.
    pub fn command_in(&self, environment: &[(OsString, OsString)]) -> Command {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .env_clear()
            .envs(environment.iter().cloned())
            .envs(&self.env);
        turnwire::internal::hide_secrets(&mut command);
        command
    }

    /// Says what to do about a failure to start it.
    pub fn explain(&self, error: turnwire::Error) -> anyhow::Error {
        let turnwire::Error::Spawn { program, kind: ErrorKind::NotFound, .. } = &error else {
            return error.into();
        };
        if let Some(advice) = known::missing(program) {
            return advice;
        }
        if program.contains(' ') {
            return anyhow!("{error}. Give the program and its arguments as separate words");
        }
        if program.contains('=') {
            return anyhow!("{error}. An agent's variables go in its `env` in config.toml");
        }
        // The error names the agent already.
        if self.words[0].as_encoded_bytes().ends_with(self.name.as_bytes()) {
            return anyhow!("{error}. Put it on the PATH, or give its full path");
        }
        anyhow!("{error}. Check the command of agent `{}`; quote a path that has spaces", self.name)
    }
}
