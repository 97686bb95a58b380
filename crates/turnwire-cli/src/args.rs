//! The command line.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand};

use crate::approval::Policy;

/// Run coding agents that speak the Agent Client Protocol (ACP).
///
/// Try it without a model: turnwire run --agent demo "Outline README.md"
#[derive(Parser)]
#[command(name = "turnwire", version, max_term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one turn, and stream the agent's message to standard output
    #[command(after_help = RUN_HELP)]
    Run(RunOptions),
    /// Be the built-in, model-free agent on standard input and output
    DemoAgent,
}

const RUN_HELP: &str = "\
Examples:
  turnwire run --agent claude \"Fix the failing test\"
  git diff | turnwire run --json --approve reads -- ./my-agent --acp

Exit status: 0 the turn ended, 1 failure, 2 usage, 3 it stopped early, 124 timeout, 130 Ctrl-C.";

#[derive(Args)]
pub struct RunOptions {
    /// What to ask. Without it, or with `-`, standard input is read
    pub prompt: Option<String>,
    /// Print one JSON object a line: every update, permission and the turn's end
    #[arg(long)]
    pub json: bool,
    /// Answer permission requests. Without it: ask on a terminal, and otherwise reject
    #[arg(long, value_name = "WHAT")]
    pub approve: Option<Policy>,
    /// Cancel the turn after this many seconds
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// The session's directory
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub cwd: PathBuf,
    /// Also show the agent's thoughts and its standard error
    #[arg(long, short)]
    pub verbose: bool,
    #[command(flatten)]
    pub agent: AgentChoice,
}

#[derive(Args)]
pub struct AgentChoice {
    /// The agent: demo, claude, codex, gemini or opencode
    #[arg(long = "agent", value_name = "NAME", conflicts_with = "command")]
    pub name: Option<String>,
    /// The agent's own command, in place of --agent
    #[arg(last = true, value_name = "AGENT")]
    pub command: Vec<OsString>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.filter(|it| !it.is_zero()).ok_or("give a number of seconds above zero")
}
