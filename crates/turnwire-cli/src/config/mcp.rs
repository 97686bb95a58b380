//! `[mcp_servers.NAME]`.

use serde::Deserialize;
use toml::Spanned;
use turnwire::schema::{
    EnvVariable, HttpHeader, McpCapabilities, McpServer, McpServerHttp, McpServerSse,
    McpServerStdio,
};

use super::{
    program::{CommandLine, Program, Table},
    source::Source,
};
use crate::exit::Usage;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `command` or a `url`")]
pub struct Server {
    #[serde(rename = "type")]
    kind: Option<Kind>,
    command: Option<Spanned<CommandLine>>,
    #[serde(default)]
    env: Table,
    env_file: Option<Spanned<String>>,
    url: Option<Spanned<String>>,
    #[serde(default)]
    headers: Table,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Stdio,
    Http,
    Sse,
}

impl Server {
    pub fn resolve(&self, name: &Spanned<String>, source: &Source) -> Result<McpServer, Usage> {
        match (self.kind, &self.command, &self.url) {
            (None | Some(Kind::Stdio), Some(command), None) => self.local(name, command, source),
            (None | Some(Kind::Http | Kind::Sse), None, Some(url)) => {
                self.remote(name, url, source)
            }
            _ => Err(source.mistake(
                name.span().start,
                "an MCP server needs either a `command` (type stdio) or a `url` (type http or sse)",
            )),
        }
    }

    fn local(
        &self,
        name: &Spanned<String>,
        command: &Spanned<CommandLine>,
        source: &Source,
    ) -> Result<McpServer, Usage> {
        if let Some(header) = self.headers.keys().next() {
            return Err(source.mistake(header.span().start, "`headers` needs a `url`"));
        }
        let (env, env_file) = (self.env.clone(), self.env_file.clone());
        let program = Program { command: command.clone(), env, env_file };
        program.check(source)?;
        let words = program.words(source)?;
        let arguments = words[1..].iter().map(|word| word.to_string_lossy().into());
        let env = program.env(source)?.into_iter().map(|(name, it)| EnvVariable::new(name, it));
        let server = McpServerStdio::new(name.get_ref(), &words[0]);
        Ok(McpServer::Stdio(server.args(arguments.collect()).env(env.collect())))
    }

    fn remote(
        &self,
        name: &Spanned<String>,
        url: &Spanned<String>,
        source: &Source,
    ) -> Result<McpServer, Usage> {
        if let Some(key) = self.env.keys().chain(&self.env_file).next() {
            return Err(source.mistake(key.span().start, "`env` and `env_file` need a `command`"));
        }
        if !["http://", "https://"].iter().any(|scheme| url.get_ref().starts_with(scheme)) {
            let cause = "`url` must start with http:// or https://";
            return Err(source.mistake(url.span().start, cause));
        }
        let (name, url) = (name.get_ref(), url.get_ref());
        let headers = self.headers.iter().map(|(name, it)| HttpHeader::new(name.get_ref(), it));
        Ok(match self.kind {
            Some(Kind::Sse) => {
                McpServer::Sse(McpServerSse::new(name, url).headers(headers.collect()))
            }
            _ => McpServer::Http(McpServerHttp::new(name, url).headers(headers.collect())),
        })
    }
}

/// Leaves out the servers that the agent cannot reach, and gives a warning for each.
pub fn fit(servers: &mut Vec<McpServer>, agent: &McpCapabilities) -> Vec<String> {
    let mut warnings = Vec::new();
    servers.retain(|server| {
        let (name, kind) = match server {
            McpServer::Http(server) if !agent.http => (&server.name, "http"),
            McpServer::Sse(server) if !agent.sse => (&server.name, "sse"),
            _ => return true,
        };
        warnings.push(format!("left out MCP server `{name}`: the agent does not support {kind}"));
        false
    });
    warnings
}
