//! `turnwire ls`.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use turnwire::{
    Json,
    durable::wire::{Listing, State},
};

use crate::{
    exit::Status,
    render::{self, printable},
    sessions::{self, HostChoice},
};

const HEADINGS: [&str; 8] =
    ["ID", "NAME", "AGENT", "STATE", "ACTIVE", "SIZE", "DIRECTORY", "TITLE"];
const MAX_AGENT_CHARACTERS: usize = 24;
const MAX_TITLE_CHARACTERS: usize = 40;
/// Where a cluster's listing has one more.
const NODE_COLUMN: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// Print each session as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    host: HostChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let sessions = sessions::connect(&options.host)?.list().await.map_err(sessions::explain)?;
    let text = if options.json {
        sessions.iter().map(|session| format!("{}\n", Json::of(session))).collect()
    } else if sessions.is_empty() {
        let host = options.host.suffix();
        render::tell(format_args!(
            "there are no sessions. Make one: turnwire run --session NAME PROMPT{host}"
        ));
        String::new()
    } else {
        table(&sessions)
    };
    let text = if io::stdout().is_terminal() { printable(&text) } else { text.as_str().into() };
    io::stdout().write_all(text.as_bytes())?;
    for error in sessions.iter().filter(|_| !options.json).flat_map(|session| &session.error) {
        render::tell(error);
    }
    Ok(Status::Success)
}

fn table(sessions: &[Listing]) -> String {
    let mut headings = HEADINGS.to_vec();
    if sessions.iter().any(|session| session.node.is_some()) {
        headings.insert(NODE_COLUMN, "NODE");
    }
    render::table(&headings, sessions.iter().map(row))
}

fn row(session: &Listing) -> Vec<String> {
    let state = match session.state {
        _ if session.error.is_some() => "unreadable",
        State::Idle => "idle",
        State::Running => "running",
        State::Waiting => "waiting",
        State::Stopped => "stopped",
        State::Unreachable => "unreachable",
    };
    let mut row = vec![
        session.session_id.clone(),
        session.name.clone().unwrap_or("-".into()),
        cut(session.agent.clone(), MAX_AGENT_CHARACTERS),
        state.into(),
        ago(sessions::age(session)),
        size(session.bytes),
        session.cwd.clone(),
        cut(session.title.clone().unwrap_or_default(), MAX_TITLE_CHARACTERS),
    ];
    row.splice(NODE_COLUMN..NODE_COLUMN, session.node.clone());
    row
}

fn cut(text: String, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

fn ago(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

fn size(bytes: u64) -> String {
    match bytes.div_ceil(1024) {
        kibibytes @ ..1024 => format!("{kibibytes} KiB"),
        kibibytes => format!("{:.1} MiB", kibibytes as f64 / 1024.0),
    }
}
