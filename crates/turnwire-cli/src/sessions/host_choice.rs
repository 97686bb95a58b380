//! `--host`: which machine's sessions a command means.

use std::path::PathBuf;

use anyhow::Context;
use turnwire::{
    remote::{Endpoint, Ssh},
    schema::McpServer,
};

use super::remote::Remote;
use crate::{
    config::{AgentChoice, Config},
    exit::Usage,
    render::quoted,
};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Another machine")]
pub struct HostChoice {
    /// ssh://, ws://, wss://, http:// or https://; `local` for this machine. A server's token is read
    /// from TURNWIRE_TOKEN
    #[arg(long, value_name = "URL", env = "TURNWIRE_HOST", hide_env_values = true)]
    host: Option<String>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", env = "TURNWIRE_CA_CERT")]
    ca_cert: Option<PathBuf>,
    /// A tunnel or a private network protects the traffic, so send a token off loopback without TLS
    #[arg(long, env = "TURNWIRE_PLAIN", value_parser = clap::builder::BoolishValueParser::new())]
    plain: bool,
    /// How the far side's shell runs turnwire, over ssh
    #[arg(long, value_name = "COMMAND", env = "TURNWIRE_REMOTE_COMMAND")]
    remote_command: Option<String>,
    /// In a cluster, the node for a new session. Without it, the least loaded that has the agent
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

impl HostChoice {
    /// Whether an option asks for another machine, rightly or not.
    pub fn is_given(&self) -> bool {
        self.url().is_some() || self.node.is_some()
    }

    /// The endpoint, allowed to go without TLS if the user has said that the network is safe.
    pub fn protect(&self, endpoint: Endpoint) -> Endpoint {
        if self.plain { endpoint.allow_plain() } else { endpoint }
    }

    pub fn url(&self) -> Option<&str> {
        self.host.as_deref().map(str::trim).filter(|url| !["", "local"].contains(url))
    }

    /// What a suggested command needs at its end, to mean the same machine.
    pub fn suffix(&self) -> String {
        let Some(url) = self.url() else { return String::new() };
        let mut suffix = format!(" --host {}", quoted(url));
        if let Some(path) = &self.ca_cert {
            suffix += &format!(" --ca-cert {}", quoted(&path.to_string_lossy()));
        }
        if let Some(command) = self.remote_command.as_ref().filter(|_| is_ssh(url)) {
            suffix += &format!(" --remote-command {}", quoted(command));
        }
        if self.plain {
            suffix += " --plain";
        }
        suffix
    }

    /// The words that name a session of this host in a suggested command.
    pub fn address(&self, session: &str) -> String {
        quoted(session) + &self.suffix()
    }

    /// The MCP servers of `config.toml`. They, and their secrets, stay on this machine.
    pub fn mcp_servers(&self) -> anyhow::Result<Vec<McpServer>> {
        if self.url().is_some() { Ok(Vec::new()) } else { Ok(Config::load()?.mcp_servers()?) }
    }

    /// Gives `None` for this machine. The far side resolves the agent, and over ssh its
    /// `turnwire acp` gets `last_words` too.
    pub fn remote(
        &self,
        agent: Option<&AgentChoice>,
        last_words: &[String],
    ) -> anyhow::Result<Option<Remote>> {
        if self.node.is_some() && self.url().is_none_or(is_ssh) {
            return Err(Usage("--node needs --host with a server of the cluster".into()).into());
        }
        Ok(match self.url() {
            None => None,
            Some(url) if is_ssh(url) => Some(Remote::Ssh(self.ssh(url, agent, last_words)?)),
            Some(url) => Some(Remote::Server(self.server(url, agent)?)),
        })
    }

    fn ssh(
        &self,
        url: &str,
        agent: Option<&AgentChoice>,
        last_words: &[String],
    ) -> anyhow::Result<Ssh> {
        let mut arguments = Vec::new();
        if let Some(AgentChoice { name, command }) = agent {
            arguments.extend(name.as_ref().map(|name| format!("--agent={name}")));
            if !command.is_empty() {
                arguments.push("--".into());
                arguments.extend(command.iter().map(|word| word.to_string_lossy().into_owned()));
            }
        }
        arguments.extend_from_slice(last_words);
        let usage = |error| Usage(format!("--host: {error}. A directory goes in --cwd"));
        let ssh = Ssh::new(url).map_err(usage)?.program(ssh_program()?).arguments(arguments);
        Ok(match &self.remote_command {
            Some(command) => ssh.remote_command(command),
            None => ssh,
        })
    }

    fn server(&self, url: &str, agent: Option<&AgentChoice>) -> Result<Endpoint, Usage> {
        if agent.is_some_and(|agent| !agent.command.is_empty()) {
            let why = "a server runs only the agents that it names; pick one with --agent NAME";
            return Err(Usage(why.into()));
        }
        let mut endpoint = self.protect(Endpoint::for_host(url).map_err(|_| no_url(url))?);
        if let Some(name) = agent.and_then(|agent| agent.name.as_ref()) {
            endpoint = endpoint.query("agent", name);
        }
        if let Some(node) = &self.node {
            endpoint = endpoint.query("node", node);
        }
        if let Ok(token) = std::env::var("TURNWIRE_TOKEN")
            && !token.trim().is_empty()
        {
            endpoint = endpoint.token(token);
        }
        let Some(path) = &self.ca_cert else { return Ok(endpoint) };
        let usage = |why: String| Usage(format!("--ca-cert: {}: {why}", path.display()));
        let pem = std::fs::read(path).map_err(|error| usage(error.to_string()))?;
        endpoint.trust(&pem).map_err(|error| usage(error.to_string()))
    }
}

fn is_ssh(url: &str) -> bool {
    url.starts_with("ssh://")
}

fn no_url(text: &str) -> Usage {
    let schemes = "ssh://, ws://, wss://, http:// or https://";
    let mut message = format!("--host: `{text}` is no URL that starts with {schemes}");
    if !text.contains("://") {
        message += &format!(". Try ssh://{text}, or ws://{text} for `turnwire serve`");
    }
    Usage(message)
}

fn ssh_program() -> anyhow::Result<Vec<std::ffi::OsString>> {
    let words = shlex::split(&std::env::var("TURNWIRE_SSH").unwrap_or_default());
    Ok(words
        .context("TURNWIRE_SSH has a quote that is not closed")?
        .into_iter()
        .map(Into::into)
        .collect())
}
