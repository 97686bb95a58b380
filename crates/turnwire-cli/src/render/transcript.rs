//! What only a session's transcript shows: prompts, endings and records.

use std::{fmt::Display, io};

use turnwire::{
    Json, StopReason,
    durable::{Record, TerminalOutput},
};

use super::{
    BOLD, DIM, Ending, PLAIN, RED, Screen, YELLOW, console::Console, explanation, json, one_line,
    status::StatusLine,
};

impl Screen {
    /// One that puts all but warnings on standard output.
    pub fn for_transcript(verbose: bool) -> io::Result<Self> {
        Ok(Self::on(StatusLine::new(false), Console::for_transcript()?, false, verbose))
    }

    #[inline]
    pub fn record_as_json(&mut self, record: &Record) {
        self.console.json(|line| json::record(record, self.session.as_deref(), line));
    }

    pub fn prompt(&mut self, text: &str) {
        self.plan.clear();
        for line in text.lines() {
            self.console.note(BOLD, format_args!("> {line}"));
        }
    }

    pub fn note(&mut self, note: impl Display) {
        self.console.note(DIM, note);
    }

    pub fn plain_text(&mut self, text: &str) {
        self.console.aside(PLAIN, text);
    }

    /// A piece of a command that the keeper runs for the agent.
    pub fn terminal_output(&mut self, piece: &TerminalOutput) {
        if let Some(command) = &piece.command {
            self.note(format_args!("$ {}", one_line(command)));
        }
        self.console.aside(DIM, &piece.text);
        if let Some(failure) = piece.failure() {
            self.console.note(YELLOW, format_args!("[{}]", one_line(&failure)));
        }
    }

    /// Something that the keeper tells the user, as a part of the transcript.
    pub fn notice(&mut self, text: &str) {
        self.console.note(YELLOW, format_args!("[{}]", text.replace('\n', " ")));
    }

    pub fn stray_output(&mut self, payload: &Json) {
        let id = one_line(&payload.get_text("agentSessionId").unwrap_or_default());
        self.warn(format_args!(
            "the agent wrote to a session `{id}` that it has not opened; that is in no journal"
        ));
    }

    pub fn past_ending(&mut self, ending: &Ending) {
        let what = ending.turn.map_or("the prompt".into(), |turn| format!("turn {turn}"));
        match &ending.outcome {
            Ok(StopReason::EndTurn) => self.note(format_args!("[{what} ended]")),
            Ok(reason) => {
                let reason = one_line(reason.name());
                self.console.note(YELLOW, format_args!("[{what} stopped: {reason}]"));
            }
            Err(error) => {
                let why = explanation(&anyhow::Error::from(error.clone()).context("failed"), &[]);
                let why = why.trim_start_matches("turnwire: ");
                self.console.note(RED, format_args!("[{what} {why}]"));
            }
        }
    }

    pub fn end_line(&mut self) {
        self.console.end_line();
    }

    /// What is pending, for a caller that draws the terminal itself.
    pub fn take(&mut self) -> String {
        self.console.take()
    }
}
