//! The commands for durable sessions. Each is a client of a host, through the extension alone.

mod attach;
mod link;
mod list;
mod log;
mod manage;
mod open;
mod permission;
pub mod run;
mod transcript;

use crate::exit::Status;
pub use manage::await_turns;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the durable sessions, the latest first
    Ls(list::Options),
    /// Print a session's transcript
    Log(log::Options),
    /// Join a session: follow it, answer its permission requests and send prompts
    #[command(after_help = attach::KEYS)]
    Attach(attach::Options),
    /// Cancel a session's running turn
    Cancel(manage::Cancel),
    /// End a session's agent, and keep its history
    Stop(manage::Stop),
    /// Delete sessions and their history
    Rm(manage::Remove),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Status> {
        match self {
            Self::Ls(options) => list::run(options).await,
            Self::Log(options) => log::run(options).await,
            Self::Attach(options) => attach::run(options).await,
            Self::Cancel(options) => manage::cancel(options).await,
            Self::Stop(options) => manage::stop(options).await,
            Self::Rm(options) => manage::remove(options).await,
        }
    }
}

/// The id of the session that the user means.
pub async fn id_of(session: &str, host: &crate::remote::HostChoice) -> anyhow::Result<String> {
    Ok(link::Link::open(host)?.resolve(session).await?.session_id)
}

/// A name or an id as it would be typed at a shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), String::from)
}
