//! This machine's host.

use std::path::Path;

use anyhow::Context;
use turnwire_host::{Host, Launch};

use crate::{
    config::{self, AgentSpec},
    exit::Usage,
    home,
};

pub fn host() -> anyhow::Result<Host> {
    Ok(Host::detached(home::state_dir()?, vec![config::own_program()?.into(), "keeper".into()]))
}

/// A session's directory, as this machine spells it.
pub fn directory(path: &Path) -> Result<String, Usage> {
    let directory = config::directory(path)?.into_os_string().into_string();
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
        command: agent.recorded_words().into_iter().map(text).collect::<Result<_, _>>()?,
        directory: text(std::env::current_dir().context("this directory is gone")?.into())?,
    })
}
