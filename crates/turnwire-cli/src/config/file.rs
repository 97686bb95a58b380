//! `config.toml`: named agents and MCP servers.

use std::{collections::BTreeMap, ffi::OsString, io::ErrorKind};

use serde::Deserialize;
use toml::Spanned;
use turnwire::schema::McpServer;

use super::{known, mcp, program::Program, source::Source};
use crate::{exit::Usage, home};

pub struct ConfiguredAgent {
    /// The program, then its arguments.
    pub words: Vec<OsString>,
    pub env: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Config {
    source: Source,
    tables: Tables,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tables {
    default_agent: Option<Spanned<String>>,
    idle_seconds: Option<u64>,
    agents: BTreeMap<String, Program>,
    mcp_servers: BTreeMap<Spanned<String>, mcp::Server>,
}

impl Config {
    /// Without a file, it is empty.
    pub fn load() -> Result<Self, Usage> {
        let Some(path) = home::config_file() else { return Ok(Self::default()) };
        let source = match Source::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            source => source.map_err(|error| Usage(format!("{}: {error}", path.display())))?,
        };
        let tables = toml::from_str(&source.text).map_err(|error: toml::de::Error| {
            source.mistake(error.span().unwrap_or_default().start, without_value(error.message()))
        })?;
        let config = Self { source, tables };
        config.check().map(|()| config)
    }

    fn check(&self) -> Result<(), Usage> {
        self.tables.agents.values().try_for_each(|agent| agent.check(&self.source))?;
        match &self.tables.default_agent {
            Some(name) if !self.all_agent_names().contains(&name.get_ref().as_str()) => {
                Err(self.source.mistake(name.span().start, self.unknown_agent(name.get_ref())))
            }
            _ => Ok(()),
        }
    }

    /// How long a keeper keeps a silent agent that has no client and no turn.
    pub fn idle(&self) -> std::time::Duration {
        self.tables
            .idle_seconds
            .map_or(turnwire_host::Host::DEFAULT_IDLE, std::time::Duration::from_secs)
    }

    pub fn default_agent(&self) -> Option<&str> {
        self.tables.default_agent.as_ref().map(|name| name.get_ref().as_str())
    }

    pub fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.tables.agents.keys().map(String::as_str)
    }

    /// Every name that `--agent` takes.
    pub fn all_agent_names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = known::names().collect();
        names.extend(self.agent_names());
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn unknown_agent(&self, name: &str) -> Usage {
        let names = self.all_agent_names().join(", ");
        Usage(format!("no agent is named `{name}`. There are: {names}"))
    }

    /// Reads this agent's `env_file`, and no other's.
    pub fn agent(&self, name: &str) -> Result<Option<ConfiguredAgent>, Usage> {
        let Some(agent) = self.tables.agents.get(name) else { return Ok(None) };
        let words = agent.words(&self.source)?.into_iter().map(Into::into).collect();
        Ok(Some(ConfiguredAgent { words, env: agent.env(&self.source)? }))
    }

    pub fn mcp_servers(&self) -> Result<Vec<McpServer>, Usage> {
        self.tables.mcp_servers.iter().map(|(name, it)| it.resolve(name, &self.source)).collect()
    }
}

/// A value of the wrong type may be a secret, and this may end up in a log.
fn without_value(message: &str) -> String {
    match message.strip_prefix("invalid type: ").and_then(|it| it.rsplit_once(", expected ")) {
        Some((_, wanted)) => format!("invalid type, expected {wanted}"),
        None => message.into(),
    }
}
