//! `--host`: which machine's sessions a command means.

use std::path::PathBuf;

use anyhow::Context;
use turnwire::{
    durable::Resumer,
    remote::{Endpoint, Ssh},
    schema::McpServer,
};

use crate::{args::AgentChoice, config::Config, exit::Usage, sessions::quoted};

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

pub enum Remote {
    Ssh(Ssh),
    Server(Endpoint),
}

impl HostChoice {
    /// Whether an option asks for another machine, rightly or not.
    pub fn is_given(&self) -> bool {
        self.url().is_some() || self.node.is_some()
    }

    /// With what the user says of the network.
    pub fn protect(&self, endpoint: Endpoint) -> Endpoint {
        if self.plain { endpoint.allow_plain() } else { endpoint }
    }

    pub fn url(&self) -> Option<&str> {
        self.host.as_deref().map(str::trim).filter(|url| !["", "local"].contains(url))
    }

    /// What a suggested command needs at its end, to mean the same machine.
    pub fn suffix(&self) -> String {
        let Some(url) = self.url() else { return String::new() };
        let certificate = self.ca_cert.as_ref().map(|path| path.to_string_lossy());
        let options = [
            ("host", Some(url)),
            ("ca-cert", certificate.as_deref()),
            (
                "remote-command",
                self.remote_command.as_deref().filter(|_| url.starts_with("ssh://")),
            ),
        ];
        let given = options
            .iter()
            .filter_map(|(name, value)| Some(format!(" --{name} {}", quoted((*value)?))));
        given.chain(self.plain.then(|| " --plain".into())).collect()
    }

    /// Those of `config.toml`. They, and their secrets, stay on this machine.
    pub fn mcp_servers(&self) -> anyhow::Result<Vec<McpServer>> {
        if self.url().is_some() { Ok(Vec::new()) } else { Ok(Config::load()?.mcp_servers()?) }
    }

    /// `None` for this machine. The agent is the far side's to resolve, and `arguments` are for its
    /// `turnwire acp`.
    pub fn remote(
        &self,
        agent: Option<&AgentChoice>,
        after_agent: &[String],
    ) -> anyhow::Result<Option<Remote>> {
        if self.node.is_some() && self.url().is_none_or(|url| url.starts_with("ssh://")) {
            return Err(Usage("--node needs --host with a server of the cluster".into()).into());
        }
        let Some(url) = self.url() else { return Ok(None) };
        let name = agent.and_then(|agent| agent.name.as_deref());
        let command = agent
            .iter()
            .flat_map(|agent| &agent.command)
            .map(|word| word.to_string_lossy().into_owned());
        let command: Vec<_> = command.collect();
        if url.starts_with("ssh://") {
            let mut arguments: Vec<_> =
                name.map(|name| format!("--agent={name}")).into_iter().collect();
            arguments
                .extend((!command.is_empty()).then(|| "--".to_owned()).into_iter().chain(command));
            arguments.extend_from_slice(after_agent);
            let usage = |error| Usage(format!("--host: {error}. A directory goes in --cwd"));
            let ssh = Ssh::new(url).map_err(usage)?.program(ssh_program()?).arguments(arguments);
            return Ok(Some(Remote::Ssh(
                self.remote_command.iter().fold(ssh, Ssh::remote_command),
            )));
        }
        if !command.is_empty() {
            return Err(Usage(
                "a server runs only the agents that it names; pick one with --agent NAME".into(),
            )
            .into());
        }
        let endpoint = Endpoint::new(url).map_err(|_| {
            let guess = if url.contains("://") {
                String::new()
            } else {
                format!(". Try ssh://{url}, or ws://{url} for `turnwire serve`")
            };
            let schemes = "ssh://, ws://, wss://, http:// or https://";
            Usage(format!("--host: `{url}` is no URL that starts with {schemes}{guess}"))
        })?;
        let endpoint = self.protect(endpoint);
        let mut endpoint =
            name.into_iter().fold(endpoint, |endpoint, name| endpoint.query("agent", name));
        endpoint = self.node.iter().fold(endpoint, |endpoint, node| endpoint.query("node", node));
        if let Some(token) =
            std::env::var("TURNWIRE_TOKEN").ok().filter(|token| !token.trim().is_empty())
        {
            endpoint = endpoint.token(token);
        }
        if let Some(path) = &self.ca_cert {
            let trusted = std::fs::read(path)
                .map_err(anyhow::Error::from)
                .and_then(|pem| Ok(endpoint.trust(&pem)?));
            endpoint = trusted
                .map_err(|error| Usage(format!("--ca-cert: {}: {error}", path.display())))?;
        }
        Ok(Some(Remote::Server(endpoint)))
    }
}

impl Remote {
    pub fn resumer(self) -> Resumer {
        match self {
            Self::Ssh(ssh) => Resumer::new(ssh),
            Self::Server(endpoint) => Resumer::new(endpoint),
        }
    }
}

fn ssh_program() -> anyhow::Result<Vec<std::ffi::OsString>> {
    let words = shlex::split(&std::env::var("TURNWIRE_SSH").unwrap_or_default());
    Ok(words
        .context("TURNWIRE_SSH has a quote that is not closed")?
        .into_iter()
        .map(Into::into)
        .collect())
}
