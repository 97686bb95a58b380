//! The `turnwire` command. Protocol logic lives in the libraries.
//!
//! `commands` has a module for each command. Every other module is something that commands share,
//! and knows of no command.

mod approval;
mod bus;
mod commands;
mod config;
mod demo;
mod exit;
mod home;
mod prompt;
mod render;
mod sessions;
mod unix;

use std::process::ExitCode;

use tracing_subscriber::{filter::Targets, prelude::*};

use commands::Command;
use exit::{Status, Usage};

fn main() -> ExitCode {
    let status = execute(Command::read()).unwrap_or_else(|error| {
        let status = Status::from(&error);
        if status != Status::BrokenPipe {
            render::report(&error);
        }
        status
    });
    ExitCode::from(status as u8)
}

fn execute(command: Command) -> anyhow::Result<Status> {
    start_logging()?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    #[cfg(target_env = "gnu")]
    match command {
        Command::Keeper | Command::Serve(_) | Command::Acp(_) => {
            unix::memory::return_when_quiet(&mut runtime)
        }
        Command::Run(_) => unix::memory::keep_for_reuse(),
        _ => {}
    }
    let runtime = runtime.enable_all().build()?;
    // The command runs as a task, since waking a runtime's main future costs a system call.
    let status = runtime.block_on(runtime.spawn(command.run()));
    // A thread may still be blocked on a terminal or a full pipe.
    runtime.shutdown_background();
    status?
}

fn start_logging() -> Result<(), Usage> {
    let Ok(filter) = std::env::var("TURNWIRE_LOG") else { return Ok(()) };
    let filter: Targets =
        filter.parse().map_err(|error| Usage(format!("TURNWIRE_LOG: {error}")))?;
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(layer).with(filter).init();
    Ok(())
}
