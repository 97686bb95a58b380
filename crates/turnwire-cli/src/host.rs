//! This machine's durable sessions: its host, and what its keepers run.

use std::{path::Path, process::Command};

use anyhow::Context;
use turnwire::{Transport, durable::Resumer};
use turnwire_host::{Environment, Host, KeeperProcess, Launch, Launcher, Visitor};

use crate::{
    agents::{self, AgentSpec},
    args::AgentChoice,
    config::Config,
    exit::{Status, Usage},
    home,
    remote::HostChoice,
};

pub fn local() -> anyhow::Result<Host> {
    // Read now: after an upgrade in place, the system no longer knows this program's path.
    let program = std::env::current_exe().context("could not find this program")?;
    Ok(Host::detached(home::state_dir()?, vec![program.into(), "keeper".into()]))
}

/// The session commands' one way to their host. `agent` is for the sessions that they make.
pub fn connect(host: &HostChoice, agent: Option<&AgentChoice>) -> anyhow::Result<Resumer> {
    if let Some(remote) = host.remote(agent, &[])? {
        return Ok(remote.resumer());
    }
    let launch =
        agent.map(|agent| launch(&AgentSpec::resolve(agent, &Config::load()?)?)).transpose()?;
    Ok(Resumer::new(local()?.connector(Visitor::local(launch))))
}

/// A session's directory, as this machine spells it.
pub fn directory(path: &Path) -> Result<String, Usage> {
    let directory = crate::run::directory(path)?.into_os_string().into_string();
    directory.map_err(|it| Usage(format!("{it:?} is not UTF-8, so it cannot be recorded")))
}

/// What is recorded of an agent. Its variables are not: a keeper reads them from `config.toml`.
pub fn launch(agent: &AgentSpec) -> anyhow::Result<Launch> {
    let text = |word: std::ffi::OsString| {
        word.into_string()
            .map_err(|word| Usage(format!("{word:?} is not UTF-8, so it cannot be recorded")))
    };
    Ok(Launch {
        name: agent.is_named.then(|| agent.name.clone()),
        command: agent.words.iter().cloned().map(text).collect::<Result<_, _>>()?,
        directory: text(std::env::current_dir().context("this directory is gone")?.into())?,
    })
}

pub async fn keep() -> anyhow::Result<Status> {
    // A mistake in the file is reported when an agent needs it, where someone can see it.
    let idle = Config::load().map_or(Host::DEFAULT_IDLE, |config| config.idle());
    KeeperProcess { folder: home::state_dir()?, launcher: Processes, idle }.run().await?;
    Ok(Status::Success)
}

struct Processes;

impl Launcher for Processes {
    fn start(
        &self,
        launch: &Launch,
        environment: &Environment,
    ) -> Result<(Transport, Option<u32>), String> {
        start(launch, environment).map_err(|error| format!("{error:#}"))
    }

    fn check_directory(&self, cwd: &str) -> Result<(), String> {
        let missing =
            || format!("The host has no directory {cwd}. Give one that it has with --cwd");
        Path::new(cwd).is_dir().then_some(()).ok_or_else(missing)
    }
}

fn start(launch: &Launch, environment: &Environment) -> anyhow::Result<(Transport, Option<u32>)> {
    let [program, arguments @ ..] = &launch.command[..] else {
        anyhow::bail!("this session's agent is embedded in another program; prompt it from there");
    };
    if !std::path::Path::new(&launch.directory).is_dir() {
        anyhow::bail!(
            "the directory that the agent was started in is gone: {}. Put it back or link to it, or start a new session",
            launch.directory
        );
    }
    let configured =
        launch.name.as_deref().map(|name| Config::load()?.agent(name)).transpose()?.flatten();
    let agent = AgentSpec {
        name: launch.name.clone().unwrap_or_else(|| program.clone()),
        is_named: launch.name.is_some(),
        words: launch.command.iter().map(Into::into).collect(),
        env: configured.map(|agent| agent.env).unwrap_or_default(),
    };
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(&launch.directory)
        .env_clear()
        .envs(environment.iter().cloned());
    turnwire::internal::hide_secrets(command.envs(&agent.env));
    let started = turnwire::transport::Subprocess::new(command).spawn();
    started
        .map(|(transport, id)| (transport, Some(id)))
        .map_err(|error| agents::explain(error, &agent))
}
