//! The commands. Each has a module with its options and a `run` function.

mod acp;
mod advice;
mod attach;
mod cancel;
mod export;
mod import;
mod keeper;
mod log;
mod ls;
mod node;
mod rm;
mod run;
mod serve;
mod stop;
mod token;

use std::io::Write;

use clap::{CommandFactory, Parser, error::ErrorKind};
use clap_complete::Shell;

use crate::{demo::Demo, exit::Status};

/// Run coding agents that speak the Agent Client Protocol (ACP).
///
/// Try it without a model: turnwire run --agent demo "Outline README.md"
#[derive(Parser)]
#[command(name = "turnwire", version, max_term_width = 100)]
pub enum Command {
    /// Run one turn, and stream the agent's message to standard output
    #[command(after_help = run::HELP)]
    Run(Box<run::Options>),
    /// List the durable sessions, the latest first
    Ls(ls::Options),
    /// Print a session's transcript
    Log(log::Options),
    /// Join a session: follow it, answer its permission requests and send prompts
    #[command(after_help = attach::KEYS)]
    Attach(attach::Options),
    /// Cancel a session's running turn
    Cancel(cancel::Options),
    /// End a session's agent, and keep its history
    Stop(stop::Options),
    /// Delete sessions and their history
    Rm(rm::Options),
    /// Write a session to standard output, to back it up or to move it
    #[command(after_help = "Example: turnwire export fix > fix.turnwire")]
    Export(export::Options),
    /// Make a session on this machine from an export
    Import(import::Options),
    /// Be an agent with durable sessions, for an editor to launch
    #[command(after_help = "Example: turnwire acp -- claude-agent-acp")]
    Acp(acp::Options),
    /// Offer this machine's sessions over WebSocket and HTTP, or join it to a cluster
    Serve(Box<serve::Options>),
    /// Make, list and revoke the tokens that `serve` asks for
    #[command(subcommand)]
    Token(token::Command),
    /// List, drain and forget the machines of a cluster
    #[command(subcommand)]
    Node(node::Command),
    /// Own one agent and its sessions. The other commands start this
    #[command(hide = true)]
    Keeper,
    /// Be the built-in, model-free agent on standard input and output
    DemoAgent,
    /// Print a script that completes this command in a shell
    Completions {
        /// For example, in ~/.bashrc: source <(turnwire completions bash)
        shell: Shell,
    },
}

impl Command {
    /// Reads the command line. It exits on a mistake, or after printing help.
    pub fn read() -> Self {
        // A keeper starts with each session, so it is spared the time and memory of a parser.
        if std::env::args_os().skip(1).eq(["keeper"]) {
            return Self::Keeper;
        }
        Self::try_parse_from(acp::Login::own_arguments()).unwrap_or_else(|mut error| {
            if error.kind() == ErrorKind::UnknownArgument {
                advice::advise(&mut error);
            }
            error.exit()
        })
    }

    pub async fn run(self) -> anyhow::Result<Status> {
        match self {
            Self::Run(options) => run::run(*options).await,
            Self::Ls(options) => ls::run(options).await,
            Self::Log(options) => log::run(options).await,
            Self::Attach(options) => attach::run(options).await,
            Self::Cancel(options) => cancel::run(options).await,
            Self::Stop(options) => stop::run(options).await,
            Self::Rm(options) => rm::run(options).await,
            Self::Export(options) => export::run(options).await,
            Self::Import(options) => import::run(options).await,
            Self::Acp(options) => acp::run(options).await,
            Self::Serve(options) => serve::run(*options).await,
            Self::Token(command) => token::run(command).await,
            Self::Node(command) => node::run(command).await,
            Self::Keeper => keeper::run().await,
            Self::DemoAgent => {
                turnwire::agent::serve_stdio(Demo::default()).await?;
                Ok(Status::Success)
            }
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "turnwire", &mut script);
                std::io::stdout().write_all(&script)?;
                Ok(Status::Success)
            }
        }
    }
}
