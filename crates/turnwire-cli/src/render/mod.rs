//! What the user sees. The agent's message, or JSON, goes to standard output, and all else to
//! standard error.

mod console;
mod edit;
mod failure;
mod inert;
mod json;
mod status;
mod streams;
mod table;
mod tools;
mod transcript;

use std::{fmt::Display, io, path::Path};

use anstyle::{AnsiColor, Style};
use turnwire::{
    Json, StopReason, Update, UpdateKind,
    client::{Diagnostic, PermissionChoice},
    durable::{self, wire},
    proto::RawUpdate,
    schema::{AuthMethod, ContentBlock, PlanEntryStatus, SessionUpdate},
};

use crate::exit::Status;
use console::Console;
use failure::explanation;
pub use failure::report;
pub use inert::{one_line, printable, quoted};
use status::StatusLine;
pub use table::table;
use tools::ToolCalls;

/// More would bury the turn.
const MAX_DIAGNOSTICS: usize = 50;
/// How many pieces of an agent's standard error may wait for an editor.
const MAX_UNWRITTEN_STDERR: usize = 64;

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const RED: Style = AnsiColor::Red.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

/// What a [`Screen`] can show and `--set` can set, as a part of `clientCapabilities`.
pub fn capabilities() -> serde_json::Value {
    serde_json::json!({ "session": { "notices": {}, "configOptions": { "boolean": {} } } })
}

/// How a prompt ended.
pub struct Ending {
    pub session: String,
    /// A prompt that never started has no number.
    pub turn: Option<u64>,
    pub count: u64,
    pub outcome: Result<StopReason, turnwire::Error>,
}

impl Ending {
    pub fn recorded(session: &str, ending: &durable::Ending) -> Self {
        let outcome = ending.outcome().map_err(Into::into);
        Self { session: session.into(), turn: ending.turn, count: ending.count, outcome }
    }

    pub fn status(&self) -> Status {
        self.outcome.as_ref().map_or(Status::Failure, Status::from)
    }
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
    logins: Vec<AuthMethod>,
}

impl Screen {
    pub fn new(json: bool, verbose: bool) -> io::Result<Self> {
        let console = Console::new()?;
        Ok(Self::on(StatusLine::new(console.is_live()), console, json, verbose))
    }

    fn on(status: StatusLine, console: Console, json: bool, verbose: bool) -> Self {
        Self {
            status,
            console,
            tools: ToolCalls::default(),
            json: json.then(json::Events::default),
            verbose,
            session: None,
            plan: Vec::new(),
            diagnostics: 0,
            logins: Vec::new(),
        }
    }

    /// The agent's ways to log in, to be listed if it turns out to need one.
    pub fn set_logins(&mut self, logins: Vec<AuthMethod>) {
        self.logins = logins;
    }

    /// Says whether permission is decided without a person.
    pub fn set_unattended(&mut self, is_unattended: bool) {
        self.tools.is_unattended = is_unattended;
    }

    /// Names the session whose message goes to standard output.
    pub fn begin(&mut self, session: &str, cwd: &Path) {
        self.session = Some(session.into());
        self.tools.cwd = cwd.into();
        self.set_activity("working");
    }

    /// Sets what the status line says. With an empty text, no line is drawn.
    pub fn set_activity(&mut self, activity: &str) {
        self.status.activity = activity.into();
    }

    #[inline]
    pub fn update(&mut self, update: &Update) {
        let turn = update.stamp.turn.map(|turn| turn.get());
        self.update_at(update, turn, update.stamp.ordinal, RawUpdate::meta);
    }

    /// An update from a journal, whose `_meta` has the host's part too.
    #[inline]
    pub fn recorded_update(&mut self, update: &RawUpdate, turn: Option<u64>, ordinal: u64) {
        self.update_at(update, turn, ordinal, |update| wire::others_meta(&update.meta()?));
    }

    #[inline]
    fn update_at(
        &mut self,
        update: &RawUpdate,
        turn: Option<u64>,
        ordinal: u64,
        meta: impl FnOnce(&RawUpdate) -> Option<Json>,
    ) {
        self.status.updates += 1;
        self.status.is_thinking = update.kind() == UpdateKind::AgentThoughtChunk;
        match &mut self.json {
            Some(events) => {
                self.console.json(|line| events.update(update, turn, ordinal, meta(update), line));
                self.tools.remember(update);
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
            UpdateKind::ToolCall | UpdateKind::ToolCallUpdate => {
                let running = self.tools.show(&update.json(), &mut self.console);
                self.status.activity = running.unwrap_or_else(|| "working".into());
            }
            UpdateKind::Plan | UpdateKind::Notice | UpdateKind::AgentMessageChunk => {
                match update.decode() {
                    Ok(SessionUpdate::Plan(plan)) => self.show_plan(&plan.entries),
                    Ok(SessionUpdate::Notice(notice)) => {
                        let details = notice.description.map(|it| format!(": {it}"));
                        let line =
                            format_args!("notice: {}{}", notice.title, details.unwrap_or_default());
                        self.console.alert(YELLOW, line);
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

    /// An update that belongs to no session, and so is no part of the message.
    pub fn stray_update(&mut self, params: &Json) {
        self.remark(format_args!("for an unknown session: {}", one_line(params.as_str())));
    }

    pub fn diagnostic(&mut self, diagnostic: &Diagnostic) {
        self.remark(diagnostic);
    }

    pub fn agent_stderr(&mut self, text: &str) {
        self.console.aside(DIM, text);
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
        self.console.alert(YELLOW, format_args!("turnwire: {warning}"));
    }

    /// Takes in the tool call that permission is asked for. For a person it shows what the call would do.
    pub fn question(&mut self, call: &Json, is_for_person: bool) {
        self.tools.take_in(call);
        if is_for_person {
            self.tools.show_in_full(call, &mut self.console);
        } else if self.json.is_none() {
            self.tools.show_briefly(call, &mut self.console);
        }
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
    }

    pub fn ask(&mut self) {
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
        let title = self.tools.decided(call, is_allowed);
        if self.json.is_none() || !is_allowed {
            let (style, verdict) =
                if is_allowed { (GREEN, "allowed") } else { (YELLOW, "rejected") };
            let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
            self.console.note(style, format_args!("{verdict}: {title}{why}"));
        }
    }

    pub fn turn_end(&mut self, ending: &Ending) {
        (self.status.activity, self.status.is_thinking) = ("closing".into(), false);
        if self.json.is_some() {
            self.console.json(|line| json::turn_end(ending, line));
        }
        match &ending.outcome {
            Ok(StopReason::EndTurn) => {}
            Ok(reason) => self.warn(format_args!("the turn stopped: {}", one_line(reason.name()))),
            Err(error) => self.console.note(RED, explanation(&error.clone().into(), &self.logins)),
        }
    }

    /// Says how to come back to a turn that goes on. `name` is the session's, as a shell needs it.
    pub fn detached(&mut self, session: &str, name: &str) {
        if self.json.is_some() {
            self.console.json(|line| json::detached(session, line));
        }
        self.note(format_args!("The turn goes on. Join it: turnwire attach {name}"));
        self.note(format_args!("Or wait for its end: turnwire log {name} --wait"));
    }

    /// A failure that is not the end of a turn.
    pub fn failure(&mut self, error: &anyhow::Error) {
        if self.json.is_some() {
            self.console.json(|line| json::failure(error, line));
        }
        self.console.alert(RED, explanation(error, &self.logins));
    }

    /// Redraws the status line when it is due, and fails as soon as a write has.
    pub async fn tick(&mut self) -> io::Result<()> {
        tokio::select! {
            biased;
            error = self.console.failure() => return Err(error),
            line = self.status.next_frame() => self.console.status(&line),
        }
        Ok(())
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

/// "1 line", "2 lines".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A line on standard error when there is no [`Screen`].
pub fn tell(news: impl Display) {
    use io::Write;
    _ = writeln!(io::stderr(), "turnwire: {}", printable(&news.to_string()));
}

/// Passes an agent's standard error on to ours. What an editor does not read is dropped, so that it
/// holds up nothing.
pub fn pass_on_stderr() -> Box<dyn FnMut(String) + Send> {
    use io::Write;
    let (sender, receiver) = std::sync::mpsc::sync_channel::<String>(MAX_UNWRITTEN_STDERR);
    std::thread::spawn(move || {
        for text in receiver {
            _ = io::stderr().write_all(printable(&text).as_bytes());
        }
    });
    Box::new(move |text| _ = sender.try_send(text))
}
