//! How an agent is started.

use std::ffi::OsString;

pub use turnwire::durable::Launch;
use turnwire::{Agent, Transport};

/// A process's variables. They travel to a keeper, and are never stored.
pub type Environment = Vec<(OsString, OsString)>;

/// Takes an agent's standard error as it comes.
pub type StderrWatcher = Box<dyn FnMut(&[u8]) + Send>;

/// Starts agents for a keeper.
pub trait Launcher: Send + Sync + 'static {
    /// Gives the agent's transport, and the id of its process group if it has one. The environment
    /// is that of the client that needs the agent. An error is a sentence for the user.
    fn start(
        &self,
        launch: &Launch,
        environment: &Environment,
        on_stderr: StderrWatcher,
    ) -> Result<(Transport, Option<u32>), String>;

    /// Whether a session may have this directory. By default any may.
    fn check_directory(&self, _cwd: &str) -> Result<(), String> {
        Ok(())
    }
}

/// A function that makes an [`Agent`] runs it in this process.
impl<A: Agent, F: Fn() -> A + Send + Sync + 'static> Launcher for F {
    fn start(
        &self,
        launch: &Launch,
        _: &Environment,
        _: StderrWatcher,
    ) -> Result<(Transport, Option<u32>), String> {
        if !launch.command.is_empty() {
            return Err(format!("this session belongs to another agent, `{}`", launch.label()));
        }
        let (near, far) = Transport::pair();
        tokio::spawn(turnwire::agent::serve(self(), far));
        Ok((near, None))
    }
}

/// For a keeper that only reads.
pub(crate) struct NoAgents;

impl Launcher for NoAgents {
    fn start(
        &self,
        _: &Launch,
        _: &Environment,
        _: StderrWatcher,
    ) -> Result<(Transport, Option<u32>), String> {
        Err("this session can only be read here".into())
    }
}
