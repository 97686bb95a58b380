//! The `turnwire` command: arguments, configuration and rendering. Protocol logic lives in the
//! libraries.

mod acp;
mod agents;
mod approval;
mod args;
mod cluster;
mod config;
mod demo;
mod exit;
mod home;
mod host;
mod interrupt;
#[cfg(target_env = "gnu")]
mod memory;
mod prompt;
mod remote;
mod render;
mod run;
mod serve;
mod sessions;
mod settings;
mod token;

use std::{io::Write, process::ExitCode};

use tracing_subscriber::{filter::Targets, prelude::*};

use args::{Arguments, Command};
use exit::{Status, Usage};

fn main() -> ExitCode {
    let status = execute(Arguments::read()).unwrap_or_else(|error| {
        let status = Status::from(&error);
        if status != Status::BrokenPipe {
            render::report(&error);
        }
        status
    });
    ExitCode::from(status as u8)
}

fn execute(arguments: Arguments) -> anyhow::Result<Status> {
    start_logging()?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    #[cfg(target_env = "gnu")]
    match arguments.command {
        Command::Keeper | Command::Serve(_) | Command::Acp(_) => {
            memory::return_when_quiet(&mut runtime)
        }
        Command::Run(_) => memory::keep_for_reuse(),
        _ => {}
    }
    let runtime = runtime.enable_all().build()?;
    // As a task, since waking a runtime's main future costs a system call.
    let status = runtime.block_on(runtime.spawn(dispatch(arguments.command)));
    // A thread may still be blocked on a terminal or a full pipe.
    runtime.shutdown_background();
    status?
}

async fn dispatch(command: Command) -> anyhow::Result<Status> {
    match command {
        Command::Run(options) => {
            let _warning = prompt::IgnoredInput::watch(options.prompt.as_deref());
            match options.is_durable() {
                true => sessions::run::run(*options).await,
                false => run::run(*options).await,
            }
        }
        Command::Sessions(command) => command.run().await,
        Command::Acp(options) => acp::run(options).await,
        Command::Serve(options) => serve::run(*options).await,
        Command::Token(command) => token::run(command).await,
        Command::Node(command) => cluster::run(command).await,
        Command::Keeper => host::keep().await,
        Command::DemoAgent => {
            turnwire::agent::serve_stdio(demo::Demo::default()).await?;
            Ok(Status::Success)
        }
        Command::Completions { shell } => {
            std::io::stdout().write_all(&Arguments::completions(shell))?;
            Ok(Status::Success)
        }
    }
}

fn start_logging() -> Result<(), Usage> {
    let Ok(filter) = std::env::var("TURNWIRE_LOG") else { return Ok(()) };
    let filter: Targets =
        filter.parse().map_err(|error| Usage(format!("TURNWIRE_LOG: {error}")))?;
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(layer).with(filter).init();
    Ok(())
}
