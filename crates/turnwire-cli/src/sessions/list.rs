//! `turnwire ls`.

use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
    time::{Duration, SystemTime},
};

use turnwire::{
    Json,
    durable::wire::{Listing, State},
};
use unicode_width::UnicodeWidthStr;

use super::link::Link;
use crate::{
    exit::Status,
    render::{self, one_line, printable},
};

const HEADINGS: [&str; 8] =
    ["ID", "NAME", "AGENT", "STATE", "ACTIVE", "SIZE", "DIRECTORY", "TITLE"];
const MAX_AGENT_CHARACTERS: usize = 24;
const MAX_TITLE_CHARACTERS: usize = 40;
/// A longer cell pushes only its own row aside.
const MAX_COLUMN_WIDTH: usize = 48;

#[derive(clap::Args)]
pub struct Options {
    /// Print each session as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    host: crate::remote::HostChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let sessions = Link::open(&options.host)?.list().await?;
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
    let rows: Vec<_> =
        [HEADINGS.map(String::from)].into_iter().chain(sessions.iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..HEADINGS.len()).map(|it| width(it).min(MAX_COLUMN_WIDTH)).collect();
    let mut text = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(&widths) {
            _ = write!(text, "{cell}{:1$}", "", width.saturating_sub(cell.width()) + 2);
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

fn row(session: &Listing) -> [String; 8] {
    let state = match session.state {
        _ if session.error.is_some() => "unreadable",
        State::Idle => "idle",
        State::Running => "running",
        State::Waiting => "waiting",
        State::Stopped => "stopped",
    };
    [
        cell(&session.session_id),
        cell(session.name.as_deref().unwrap_or("-")),
        cut(cell(&session.agent), MAX_AGENT_CHARACTERS),
        state.into(),
        ago(age(session)),
        size(session.bytes),
        cell(&session.cwd),
        cut(cell(session.title.as_deref().unwrap_or_default()), MAX_TITLE_CHARACTERS),
    ]
}

fn cell(text: &str) -> String {
    printable(&one_line(text)).replace('\t', " ")
}

fn cut(text: String, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// The time since its last activity.
pub fn age(session: &Listing) -> Duration {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.saturating_sub(Duration::from_millis(session.updated_at))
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
