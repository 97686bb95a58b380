//! The command line.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{
    Args, CommandFactory, Parser, Subcommand, ValueEnum, ValueHint,
    error::{ContextKind, ContextValue, ErrorKind},
};
use clap_complete::Shell;
use turnwire::{client::Policy, proto::Setting};

/// Run coding agents that speak the Agent Client Protocol (ACP).
///
/// Try it without a model: turnwire run --agent demo "Outline README.md"
#[derive(Parser)]
#[command(name = "turnwire", version, max_term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

impl Arguments {
    /// Exits on a mistake, or after printing help.
    pub fn read() -> Self {
        // A keeper lives long, and does without the time and memory of a parser.
        if std::env::args_os().skip(1).eq(["keeper"]) {
            return Self { command: Command::Keeper };
        }
        Self::try_parse_from(crate::acp::Login::own_arguments()).unwrap_or_else(|mut error| {
            if error.kind() == ErrorKind::UnknownArgument {
                advise(&mut error);
            }
            error.exit()
        })
    }

    pub fn completions(shell: Shell) -> Vec<u8> {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "turnwire", &mut script);
        script
    }
}

/// Replaces the usual tip, to put the word after `--`, where it would be the agent or a session.
fn advise(error: &mut clap::Error) {
    let command = std::env::args_os().nth(1).unwrap_or_default();
    let word = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let tips: &[&str] = match (command.to_str(), word.as_str()) {
        (Some("run"), "--model") => &["a model is one of the agent's options: --set model=NAME"],
        (Some("rm"), "--all") => &["to delete every session with no open turn: --older-than 0s"],
        (Some("log" | "attach" | "cancel" | "stop" | "rm"), "--session") => {
            &["give the session's name without --session"]
        }
        (Some("log"), "--timeout") => {
            &["to stop waiting and leave the turn: timeout SECS turnwire log ..."]
        }
        (Some("serve"), "--port" | "--host") => {
            &["give the address whole: --listen 127.0.0.1:7420"]
        }
        (Some("node"), _) if std::env::args_os().nth(2).is_some_and(|it| it == "drain") => {
            &["it takes no name: run it on the node"]
        }
        _ if error.get(ContextKind::SuggestedArg).is_some() => &[],
        (Some("run"), _) => &[
            "quote the prompt as one argument; if it starts with `-`, give it on standard input",
            "an agent's command goes last, after `--`",
        ],
        (Some("serve" | "acp"), _) => &["an agent's command goes last, after `--`"],
        _ => &[],
    };
    if !tips.is_empty() {
        error.remove(ContextKind::SuggestedArg);
    }
    let tips = tips.iter().map(Into::into).collect();
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one turn, and stream the agent's message to standard output
    #[command(after_help = RUN_HELP)]
    Run(Box<RunOptions>),
    #[command(flatten)]
    Sessions(crate::sessions::Command),
    /// Be an agent with durable sessions, for an editor to launch
    #[command(after_help = "Example: turnwire acp -- claude-agent-acp")]
    Acp(crate::acp::Options),
    /// Offer this machine's sessions over WebSocket and HTTP, or join it to a cluster
    Serve(Box<crate::serve::Options>),
    /// Make, list and revoke the tokens that `serve` asks for
    #[command(subcommand)]
    Token(crate::token::Command),
    /// List, drain and forget the machines of a cluster
    #[command(subcommand)]
    Node(crate::cluster::Command),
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

const RUN_HELP: &str = "\
Examples:
  turnwire run --agent claude \"Fix the failing test\"
  { echo Review this; git diff; } | turnwire run --json --approve reads -- ./my-agent --acp
  turnwire run --agent codex --session fix --detach \"Upgrade the dependencies\"

Exit status: 0 the turn ended, 1 failure, 2 usage, 3 it stopped early, 124 timeout, 130 Ctrl-C.";

#[derive(Args)]
pub struct RunOptions {
    /// What to ask. Standard input is read only without it, or with `-`
    pub prompt: Option<String>,
    /// Use this directory's durable session of that name, made on first use
    #[arg(long, value_name = "NAME", conflicts_with = "client_tools", value_parser = session_name)]
    pub session: Option<String>,
    /// Return once the prompt is on disk, and leave the turn running
    #[arg(long, conflicts_with = "timeout")]
    pub detach: bool,
    /// Print one JSON object a line: every update, permission and the turn's end
    #[arg(long)]
    pub json: bool,
    /// Answer permission requests. Without it: ask on a terminal, and otherwise reject
    #[arg(long, value_name = "WHAT")]
    pub approve: Option<Approve>,
    /// Let the agent use files and run commands through turnwire. Writes and commands need approval
    #[arg(long)]
    pub client_tools: bool,
    /// Choose one of the agent's modes. A durable session keeps it for later turns
    #[arg(long, value_name = "ID")]
    pub mode: Option<String>,
    /// Set one of the agent's options, such as its model. May be repeated
    #[arg(long, value_name = "OPTION=VALUE", value_parser = crate::settings::assignment)]
    pub set: Vec<Setting>,
    /// Send a file or an image with the prompt. May be repeated
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub attach: Vec<PathBuf>,
    /// Cancel the turn after this many seconds
    #[arg(long, value_name = "SECS", value_parser = seconds, allow_negative_numbers = true)]
    pub timeout: Option<Duration>,
    /// The session's directory
    #[arg(long, value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    pub cwd: PathBuf,
    /// Also show the agent's thoughts and its standard error
    #[arg(long, short)]
    pub verbose: bool,
    #[command(flatten)]
    pub agent: AgentChoice,
    #[command(flatten)]
    pub host: crate::remote::HostChoice,
}

impl RunOptions {
    /// On another machine, every session is.
    pub fn is_durable(&self) -> bool {
        self.session.is_some() || self.host.is_given()
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Approve {
    /// Reject every request. In some modes an agent acts without asking
    None,
    /// Allow tool calls that read or search
    Reads,
    /// Allow everything, each time once
    All,
    /// Leave requests to whoever attaches. It needs --session, and is the default with --detach
    Wait,
}

impl Approve {
    pub fn policy(self) -> Option<Policy> {
        match self {
            Self::None => Some(Policy::None),
            Self::Reads => Some(Policy::Reads),
            Self::All => Some(Policy::All),
            Self::Wait => None,
        }
    }
}

#[derive(Args)]
pub struct AgentChoice {
    /// The agent: one from config.toml, or demo, claude, codex, gemini or opencode
    #[arg(long = "agent", value_name = "NAME", conflicts_with = "command")]
    pub name: Option<String>,
    /// The agent's own command, in place of --agent
    #[arg(last = true, value_name = "AGENT")]
    pub command: Vec<OsString>,
}

fn session_name(text: &str) -> Result<String, &'static str> {
    let is_valid = (1..=256).contains(&text.len()) && !text.contains(char::is_control);
    is_valid.then(|| text.into()).ok_or("a name has 1 to 256 bytes, and no control characters")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.filter(|it| !it.is_zero()).ok_or("give a number of seconds above zero")
}
