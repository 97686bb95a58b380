//! `turnwire acp`: what an editor launches in place of its agent.

use std::ffi::OsString;

use anyhow::Context;
use turnwire::{
    Transport,
    durable::{Presentation, Resumer, present},
};
use turnwire_host::{LOGIN_MARKER, Visitor};

use crate::{
    config::{AgentChoice, AgentSpec, Config},
    exit::{Status, Usage},
    render,
    sessions::{HostChoice, Remote, local},
    unix::system::become_program,
};

#[derive(clap::Args)]
pub struct Options {
    /// Replace the directory that the editor names, for a host whose paths differ
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Send the editor's MCP servers that are programs, with their secrets, to the other machine
    #[arg(long)]
    send_mcp_servers: bool,
    #[command(flatten)]
    agent: AgentChoice,
    #[command(flatten)]
    host: HostChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    if options.host.is_given() {
        return run_remotely(options).await;
    }
    let agent = AgentSpec::resolve_if_any(&options.agent, &Config::load()?)?;
    if let Some(login) = Login::asked() {
        let mut command = agent.context("a login needs an agent")?.command();
        return Err(become_program(command.args(login.arguments)))
            .context("could not start the agent's login");
    }
    let visitor = Visitor::local(agent.as_ref().map(local::launch).transpose()?);
    let cwd =
        options.cwd.map(std::path::absolute).transpose()?.map(|cwd| cwd.display().to_string());
    let presentation =
        Presentation { cwd, on_stderr: Some(render::pass_on_stderr()), ..Presentation::default() };
    local::host()?.serve_with(Transport::stdio()?, visitor, presentation).await?;
    Ok(Status::Success)
}

async fn run_remotely(options: Options) -> anyhow::Result<Status> {
    if options.cwd.as_ref().is_some_and(|cwd| !cwd.starts_with('/')) {
        return Err(Usage("--cwd: give the directory's absolute path on the host".into()).into());
    }
    let login = Login::asked();
    let for_login: Vec<_> = login.iter().flat_map(Login::words).collect();
    let remote = options.host.remote(Some(&options.agent), &for_login)?.expect("a host was named");
    if let (Some(login), Remote::Ssh(ssh)) = (login, &remote) {
        let variables = login
            .variables
            .into_iter()
            .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        return Err(become_program(&mut ssh.command(&["-t"], &variables.collect::<Vec<_>>())))
            .context("could not start ssh");
    }
    // Editors keep an agent's standard error in their logs.
    let mut last_said = None;
    let on_link = Box::new(move |reason: Option<&str>| {
        let line =
            reason.map_or("the link is back".into(), |reason| format!("reconnecting: {reason}"));
        if last_said.replace(line.clone()).as_ref() != Some(&line) {
            render::tell(line);
        }
    });
    let presentation = Presentation {
        cwd: options.cwd,
        on_link,
        withholds_local_servers: !options.send_mcp_servers,
        on_stderr: Some(render::pass_on_stderr()),
    };
    present(Transport::stdio()?, Resumer::new(remote), presentation).await?;
    Ok(Status::Success)
}

/// For a terminal login, an editor runs our command again with the login's arguments at its end.
/// The gateway has put a marker before them.
pub struct Login {
    /// The names of the variables that the editor has set for it.
    variables: Vec<String>,
    /// For the agent.
    arguments: Vec<OsString>,
}

impl Login {
    fn asked() -> Option<Self> {
        let mut rest = std::env::args_os().skip(Self::own_arguments().count());
        let marker = rest.next()?.to_string_lossy().into_owned();
        let variables =
            marker[LOGIN_MARKER.len()..].split_terminator(',').map(String::from).collect();
        Some(Self { variables, arguments: rest.collect() })
    }

    /// Its part of the command line, for the far side.
    fn words(&self) -> impl Iterator<Item = String> {
        let arguments = self.arguments.iter().map(|word| word.to_string_lossy().into_owned());
        std::iter::once(LOGIN_MARKER.to_owned()).chain(arguments)
    }

    /// The command line without a login's part.
    pub fn own_arguments() -> impl Iterator<Item = OsString> {
        let is_acp = std::env::args_os().nth(1).is_some_and(|command| command == "acp");
        std::env::args_os().take_while(move |word| {
            !is_acp || !word.as_encoded_bytes().starts_with(LOGIN_MARKER.as_bytes())
        })
    }
}
