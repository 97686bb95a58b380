//! How an agent is started.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use turnwire::{Agent, Transport};

/// A process's variables. They travel to a keeper, and are never stored.
pub type Environment = Vec<(OsString, OsString)>;

/// Which agent to start. It is recorded with each session, so that the agent can be revived.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// What the user calls it, if it has a name.
    pub name: Option<String>,
    /// The program and its arguments; none for an agent that is embedded in its host.
    pub command: Vec<String>,
    /// The directory that it is started in.
    pub directory: String,
}

impl Launch {
    /// Its name, or else its command.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.command.join(" "))
    }

    /// The same agent with only its program for a command, since arguments may hold keys.
    pub fn without_arguments(mut self) -> Self {
        self.command.truncate(1);
        self
    }
}

/// Starts agents for a keeper.
pub trait Launcher: Send + Sync + 'static {
    /// Gives the agent's transport, and the id of its process group if it has one. The environment
    /// is that of the client that needs the agent. An error is a sentence for the user.
    fn start(
        &self,
        launch: &Launch,
        environment: &Environment,
    ) -> Result<(Transport, Option<u32>), String>;

    /// Whether a new session may have this directory. By default any may.
    fn check_directory(&self, _cwd: &str) -> Result<(), String> {
        Ok(())
    }
}

/// A function that makes an [`Agent`] runs it in this process.
impl<A: Agent, F: Fn() -> A + Send + Sync + 'static> Launcher for F {
    fn start(&self, launch: &Launch, _: &Environment) -> Result<(Transport, Option<u32>), String> {
        if !launch.command.is_empty() {
            return Err(format!("this session belongs to another agent, `{}`", launch.label()));
        }
        let (near, far) = Transport::pair();
        tokio::spawn(turnwire::agent::serve(self(), far));
        Ok((near, None))
    }
}
