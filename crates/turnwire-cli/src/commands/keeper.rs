//! `turnwire keeper`: the process that owns one agent and its sessions.

use std::path::Path;

use turnwire::{Transport, transport::Subprocess};
use turnwire_host::{Environment, Host, KeeperProcess, Launch, Launcher, StderrWatcher};

use crate::{
    config::{AgentSpec, Config, own_program},
    exit::Status,
    home,
};

pub async fn run() -> anyhow::Result<Status> {
    own_program()?;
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
        on_stderr: StderrWatcher,
    ) -> Result<(Transport, Option<u32>), String> {
        start(launch, environment, on_stderr).map_err(|error| format!("{error:#}"))
    }

    fn check_directory(&self, cwd: &str) -> Result<(), String> {
        let missing =
            || format!("The host has no directory {cwd}. Give one that it has with --cwd");
        Path::new(cwd).is_dir().then_some(()).ok_or_else(missing)
    }
}

fn start(
    launch: &Launch,
    environment: &Environment,
    on_stderr: StderrWatcher,
) -> anyhow::Result<(Transport, Option<u32>)> {
    let Some(program) = launch.command.first() else {
        anyhow::bail!("this session's agent is embedded in another program; prompt it from there");
    };
    if !Path::new(&launch.directory).is_dir() {
        anyhow::bail!(
            "the session's directory is gone: {}. Open the session from its new place, or give that with --cwd",
            launch.directory
        );
    }
    // A name stands for what it means now, so that a session outlives an upgrade of its agent.
    let present = match &launch.name {
        Some(name) => AgentSpec::named(name, &Config::load()?)?,
        None => None,
    };
    let agent = present.unwrap_or_else(|| AgentSpec {
        name: launch.name.clone().unwrap_or_else(|| program.clone()),
        is_named: launch.name.is_some(),
        words: launch.command.iter().map(Into::into).collect(),
        env: Default::default(),
    });
    let mut command = agent.command_in(environment);
    command.current_dir(&launch.directory);
    let (transport, id) = Subprocess::new(command)
        .on_stderr(on_stderr)
        .spawn()
        .map_err(|error| agent.explain(error))?;
    Ok((transport, Some(id)))
}
