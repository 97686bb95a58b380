//! The options of `turnwire run`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, ValueEnum, ValueHint};
use turnwire::{client::Policy, proto::Setting};

use super::approver::{Approver, Keyboard};
use crate::{config::AgentChoice, exit::Usage, sessions::HostChoice};

pub const HELP: &str = "\
Examples:
  turnwire run --agent claude \"Fix the failing test\"
  { echo Review this; git diff; } | turnwire run --json --approve reads -- ./my-agent --acp
  turnwire run --agent codex --session fix --detach \"Upgrade the dependencies\"

Exit status: 0 the turn ended, 1 failure, 2 usage, 3 it stopped early, 124 timeout, 130 Ctrl-C.";

#[derive(Args)]
pub struct Options {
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
    #[arg(long, value_name = "OPTION=VALUE", value_parser = assignment)]
    pub set: Vec<Setting>,
    /// Send a file or an image with the prompt. May be repeated
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub attach: Vec<PathBuf>,
    /// Cancel the turn after this many seconds
    #[arg(long, value_name = "SECS", value_parser = seconds, allow_negative_numbers = true)]
    pub timeout: Option<Duration>,
    /// The session's directory, in place of the current one. A session given by its id moves there
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
    /// Also show the agent's thoughts and its standard error
    #[arg(long, short)]
    pub verbose: bool,
    #[command(flatten)]
    pub agent: AgentChoice,
    #[command(flatten)]
    pub host: HostChoice,
}

impl Options {
    pub fn directory(&self) -> &Path {
        self.cwd.as_deref().unwrap_or(Path::new("."))
    }

    /// Whether the session outlives this command. On another machine, every session does.
    pub fn is_durable(&self) -> bool {
        self.session.is_some() || self.host.is_given()
    }

    /// Refuses the options that do not fit the kind of session.
    pub fn check(&self) -> Result<(), Usage> {
        let mistake = match self.is_durable() {
            true if self.client_tools => "--client-tools does not work on another machine",
            false if self.approve == Some(Approve::Wait) => {
                "--approve wait needs --session, or nobody could answer"
            }
            false if self.detach => {
                "--detach needs --session, or the turn would end with this command"
            }
            _ => return Ok(()),
        };
        Err(Usage(mistake.into()))
    }

    /// What the turn must run with: the mode, and then each option.
    pub fn settings(&self) -> Vec<Setting> {
        let mode = self.mode.clone().map(|mode| Setting::Mode { mode });
        mode.into_iter().chain(self.set.iter().cloned()).collect()
    }

    /// Who answers permission requests.
    pub fn approver(&self) -> Approver {
        match self.approve {
            Some(Approve::None) => Approver::Policy(Policy::None),
            Some(Approve::Reads) => Approver::Policy(Policy::Reads),
            Some(Approve::All) => Approver::Policy(Policy::All),
            Some(Approve::Wait) => Approver::OtherClients,
            None if self.detach => Approver::OtherClients,
            None => Keyboard::open().map_or(Approver::Nobody, Approver::Person),
        }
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

fn session_name(text: &str) -> Result<String, &'static str> {
    let is_valid = (1..=256).contains(&text.len()) && !text.contains(char::is_control);
    is_valid.then(|| text.into()).ok_or("a name has 1 to 256 bytes, and no control characters")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.filter(|it| !it.is_zero()).ok_or("give a number of seconds above zero")
}

fn assignment(text: &str) -> Result<Setting, &'static str> {
    let (option, value) = text.split_once('=').ok_or("write it as OPTION=VALUE")?;
    Ok(Setting::Option { option: option.into(), value: value.into() })
}
