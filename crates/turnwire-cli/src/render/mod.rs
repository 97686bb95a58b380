//! What the user sees. The agent's message, or JSON, goes to standard output, and all else to
//! standard error.

mod console;
mod inert;
mod json;
mod status;
mod tools;

use std::{fmt::Display, io};

use anstyle::{AnsiColor, Style};
use turnwire::{
    Json, StopReason, Update, UpdateKind,
    client::{Diagnostic, PermissionChoice},
    proto::RawUpdate,
    schema::{ContentBlock, PlanEntryStatus, SessionUpdate},
};

use console::Console;
use inert::{one_line, printable};
use status::StatusLine;
use tools::ToolCalls;

/// More would bury the turn.
pub const MAX_DIAGNOSTICS: usize = 50;

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const RED: Style = AnsiColor::Red.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

pub struct Ending<'a> {
    pub session: &'a str,
    pub turn: u64,
    pub count: u64,
    pub outcome: Result<StopReason, turnwire::Error>,
}

pub struct Screen {
    console: Console,
    status: StatusLine,
    tools: ToolCalls,
    json: Option<json::Events>,
    verbose: bool,
    session: Option<String>,
    /// The steps as last shown, so that a plan sent again shows only what changed.
    plan: Vec<String>,
    diagnostics: usize,
}

impl Screen {
    pub fn new(json: bool, verbose: bool) -> io::Result<Self> {
        let console = Console::new()?;
        Ok(Self {
            status: StatusLine::new(console.is_live() && !verbose),
            console,
            tools: ToolCalls::default(),
            json: json.then(json::Events::default),
            verbose,
            session: None,
            plan: Vec::new(),
            diagnostics: 0,
        })
    }

    /// Names the session whose message goes to standard output.
    pub fn begin(&mut self, session: &str) {
        self.session = Some(session.into());
        self.status.activity = "working".into();
    }

    #[inline]
    pub fn update(&mut self, update: &Update) {
        self.status.updates += 1;
        match &mut self.json {
            Some(events) => {
                self.console.json(|line| events.update(update, line));
                self.tools.note_kind(update);
            }
            None => self.show(update),
        }
    }

    #[inline]
    fn show(&mut self, update: &RawUpdate) {
        let Some(text) = update.text() else { return self.show_other(update) };
        if self.session.as_deref().is_none_or(|own| own == update.session_id()) {
            self.console.message(&text);
        } else {
            self.console.aside(DIM, &text);
        }
    }

    fn show_other(&mut self, update: &RawUpdate) {
        match update.kind() {
            UpdateKind::AgentThoughtChunk if self.verbose => {
                self.console.aside(DIM, &update.chunk_text().unwrap_or_default());
            }
            UpdateKind::AgentThoughtChunk => self.status.activity = "thinking".into(),
            UpdateKind::ToolCall | UpdateKind::ToolCallUpdate => {
                self.status.activity = self.tools.show(&update.json(), &mut self.console);
            }
            UpdateKind::Plan | UpdateKind::Notice | UpdateKind::AgentMessageChunk => {
                match update.decode() {
                    Ok(SessionUpdate::Plan(plan)) => self.show_plan(&plan.entries),
                    Ok(SessionUpdate::Notice(notice)) => {
                        self.warn(format!(
                            "{} {}",
                            notice.title,
                            notice.description.unwrap_or_default()
                        ));
                    }
                    Ok(SessionUpdate::AgentMessageChunk(chunk)) => {
                        self.show_content(&chunk.content)
                    }
                    _ => self.show_unknown(update),
                }
            }
            UpdateKind::Unknown => self.show_unknown(update),
            _ => {}
        }
    }

    fn show_plan(&mut self, entries: &[turnwire::schema::PlanEntry]) {
        let steps = entries.iter().map(|entry| {
            let mark = match entry.status {
                PlanEntryStatus::Completed => 'x',
                PlanEntryStatus::InProgress => '>',
                _ => ' ',
            };
            format!("[{mark}] {}", one_line(&entry.content))
        });
        let earlier = std::mem::replace(&mut self.plan, steps.collect());
        let is_revision = earlier.len() == self.plan.len();
        for (index, step) in self.plan.iter().enumerate() {
            if !is_revision || earlier[index] != *step {
                self.console.note(DIM, format_args!("plan {}/{} {step}", index + 1, entries.len()));
            }
        }
    }

    fn show_content(&mut self, content: &ContentBlock) {
        let description = match content {
            ContentBlock::Image(image) => format!("an image, {}", image.mime_type),
            ContentBlock::Audio(audio) => format!("audio, {}", audio.mime_type),
            ContentBlock::ResourceLink(link) => format!("a link to {}", link.uri),
            _ => "an embedded file".into(),
        };
        self.console.note(DIM, format_args!("[{}; --json has it]", one_line(&description)));
    }

    fn show_unknown(&mut self, update: &RawUpdate) {
        let kind = update.json().get_text("sessionUpdate").unwrap_or_default();
        self.remark(format_args!(
            "cannot show an update of kind `{}`; --json has it",
            one_line(&kind)
        ));
    }

    pub fn diagnostic(&mut self, diagnostic: &Diagnostic) {
        self.remark(diagnostic);
    }

    fn remark(&mut self, remark: impl Display) {
        self.diagnostics += 1;
        match self.diagnostics {
            ..=MAX_DIAGNOSTICS => self.console.note(DIM, format_args!("turnwire: {remark}")),
            n if n == MAX_DIAGNOSTICS + 1 => {
                self.console.note(DIM, "turnwire: no more of these are shown")
            }
            _ => {}
        }
    }

    pub fn warn(&mut self, warning: impl Display) {
        self.console.note(YELLOW, format_args!("turnwire: {warning}"));
    }

    /// Takes in the tool call that permission is asked for, and gives its kind. For a person it
    /// shows what the call would do.
    pub fn question(&mut self, call: &Json, is_for_person: bool) -> String {
        let console = (is_for_person || self.json.is_none()).then_some(&mut self.console);
        self.tools.ask(call, console, is_for_person)
    }

    pub fn menu(&mut self, options: &[PermissionChoice]) {
        for (index, option) in options.iter().enumerate() {
            let line = format_args!(
                "  {}. {} ({})",
                index + 1,
                one_line(&option.name),
                one_line(&option.kind)
            );
            self.console.note(PLAIN, line);
        }
        self.console.aside(BOLD, "Allow? [y/N/number] ");
    }

    /// The terminal has echoed the user's line feed, if there was one.
    pub fn answered(&mut self, with_line_feed: bool) {
        if with_line_feed {
            self.console.assume_line_start();
        }
    }

    pub fn permission(
        &mut self,
        session: &str,
        call: &Json,
        chosen: Option<&PermissionChoice>,
        why: &str,
    ) {
        if self.json.is_some() {
            self.console.json(|line| json::permission(session, call, chosen, line));
        }
        let is_allowed = chosen.is_some_and(PermissionChoice::allows);
        if self.json.is_none() || !is_allowed {
            let (style, verdict) =
                if is_allowed { (GREEN, "allowed") } else { (YELLOW, "rejected") };
            let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
            self.console.note(style, format_args!("{verdict}: {}{why}", self.tools.title(call)));
        }
    }

    pub fn turn_end(&mut self, ending: &Ending) {
        self.status.activity = "closing".into();
        if self.json.is_some() {
            self.console.json(|line| json::turn_end(ending, line));
        }
        match &ending.outcome {
            Ok(StopReason::EndTurn) => {}
            Ok(reason) => self.warn(format_args!("the turn stopped: {}", one_line(reason.name()))),
            Err(error) => self.console.note(RED, explanation(&error.clone().into())),
        }
    }

    /// A failure that is not the end of a turn.
    pub fn failure(&mut self, error: &anyhow::Error) {
        if self.json.is_some() {
            self.console.json(|line| json::failure(error, line));
        }
        self.console.note(RED, explanation(error));
    }

    /// Redraws the status line when it is due; never completes if there is none.
    pub async fn tick(&mut self) {
        let line = self.status.next_frame().await;
        self.console.status(&line);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.console.is_full()
    }

    /// Starts writing what is pending, once the write before it is done.
    pub async fn flush(&mut self) -> io::Result<()> {
        self.console.flush().await
    }

    /// Waits until everything is written.
    pub async fn drain(&mut self) -> io::Result<()> {
        self.console.drain().await
    }

    pub async fn finish(mut self) -> io::Result<()> {
        self.console.finish().await
    }
}

fn explanation(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(turnwire::Error::Rpc(answer)) => {
            let details = answer.data.as_ref().map(|data| format!(": {:.2000}", data.as_str()));
            format!("turnwire: the agent failed: {error:#}{}", details.unwrap_or_default())
        }
        _ => format!("turnwire: {error:#}"),
    }
}

/// Shows an error when there is no [`Screen`].
pub fn report(error: &anyhow::Error) {
    use io::Write;
    _ = writeln!(anstream::stderr(), "{RED}{}{RED:#}", printable(&explanation(error)));
}

pub fn show_agent_stderr(bytes: &[u8]) {
    use io::Write;
    _ = io::stderr().write_all(printable(&String::from_utf8_lossy(bytes)).as_bytes());
}
