//! What reaches the screen beside a turn's own steps.

use tokio::sync::mpsc::{self, Receiver, Sender};
use turnwire::{Json, client::Diagnostic, durable::TerminalOutput, schema::AuthMethod};

use crate::render::Screen;

/// A piece of standard error has 64 KiB at most, so this bounds the queue's memory.
const MAX_QUEUED: usize = 256;

pub enum Remark {
    Warning(String),
    /// The agent's ways to log in, which are listed if it turns out to need one.
    Logins(Vec<AuthMethod>),
    Diagnostic(Diagnostic),
    Stderr(String),
    TerminalOutput(TerminalOutput),
    /// The parameters of an update for a session that the agent does not have.
    StrayUpdate(Json),
    /// The payload of the record which says that some were left out.
    StrayOutput(Json),
}

impl Remark {
    pub fn show(self, screen: &mut Screen) {
        match self {
            Self::Warning(warning) => screen.warn(warning),
            Self::Logins(logins) => screen.set_logins(logins),
            Self::Diagnostic(diagnostic) => screen.diagnostic(&diagnostic),
            Self::Stderr(text) => screen.agent_stderr(&text),
            Self::TerminalOutput(piece) => screen.terminal_output(&piece),
            Self::StrayUpdate(params) => screen.stray_update(&params),
            Self::StrayOutput(payload) => screen.stray_output(&payload),
        }
    }
}

/// The way to the screen for callbacks, and for the work of opening a session.
#[derive(Clone)]
pub struct Remarks(Sender<Remark>);

impl Remarks {
    pub fn channel() -> (Self, Receiver<Remark>) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        (Self(sender), receiver)
    }

    pub async fn send(&self, remark: Remark) {
        _ = self.0.send(remark).await;
    }

    pub async fn warn(&self, warning: String) {
        self.send(Remark::Warning(warning)).await;
    }

    /// Drops what does not fit, so that a blocked screen stalls neither the connection nor signals.
    pub fn offer(&self, remark: Remark) {
        _ = self.0.try_send(remark);
    }

    pub fn offer_stderr(&self, bytes: &[u8]) {
        let text = match self.0.capacity() {
            0 => return,
            1 => "\nturnwire: skipping some of the agent's standard error\n".into(),
            _ => String::from_utf8_lossy(bytes).into_owned(),
        };
        self.offer(Remark::Stderr(text));
    }
}
