//! `turnwire acp`: what an editor launches in place of its agent.

use std::{ffi::OsString, os::unix::process::CommandExt};

use anyhow::Context;
use turnwire::{Transport, durable::Presentation};
use turnwire_host::{Visitor, gateway::LOGIN_MARKER};

use crate::{agents::AgentSpec, args::AgentChoice, config::Config, exit::Status, host};

#[derive(clap::Args)]
pub struct Options {
    /// Replace the directory that the editor names, for a host whose paths differ
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    #[command(flatten)]
    agent: AgentChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let agent = AgentSpec::resolve_if_any(&options.agent, &Config::load()?)?;
    if let Some(login) = Login::asked() {
        let mut command = agent.context("a login needs an agent")?.command();
        return Err(command.args(login.arguments).exec())
            .context("could not start the agent's login");
    }
    let visitor = Visitor::local(agent.as_ref().map(host::launch).transpose()?);
    let cwd =
        options.cwd.map(std::path::absolute).transpose()?.map(|cwd| cwd.display().to_string());
    let presentation = Presentation { cwd, ..Presentation::default() };
    host::local()?.serve_with(Transport::stdio()?, visitor, presentation).await?;
    Ok(Status::Success)
}

/// For a terminal login, an editor runs our command again with the login's arguments at its end.
/// The gateway has put a marker before them.
pub struct Login {
    /// For the agent.
    arguments: Vec<OsString>,
}

impl Login {
    fn asked() -> Option<Self> {
        let mut rest = std::env::args_os().skip(Self::own_arguments().count());
        rest.next().map(|_marker| Self { arguments: rest.collect() })
    }

    /// The command line without a login's part.
    pub fn own_arguments() -> impl Iterator<Item = OsString> {
        let is_acp = std::env::args_os().nth(1).is_some_and(|command| command == "acp");
        std::env::args_os().take_while(move |word| {
            !is_acp || !word.as_encoded_bytes().starts_with(LOGIN_MARKER.as_bytes())
        })
    }
}
