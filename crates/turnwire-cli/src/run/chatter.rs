//! What the agent writes beside the protocol, on its way to the screen.

use tokio::sync::mpsc::{self, Receiver, Sender};
use turnwire::client::Diagnostic;

use crate::render::Screen;

/// A piece of standard error has 64 KiB at most. What does not fit is dropped, so that a blocked
/// screen stalls neither the connection nor signals.
const MAX_QUEUED: usize = 256;

pub enum Chatter {
    Diagnostic(Diagnostic),
    Stderr(String),
}

impl Chatter {
    pub fn channel() -> (Sender<Self>, Receiver<Self>) {
        mpsc::channel(MAX_QUEUED)
    }

    pub fn show(&self, screen: &mut Screen) {
        match self {
            Self::Diagnostic(diagnostic) => screen.diagnostic(diagnostic),
            Self::Stderr(text) => screen.agent_stderr(text),
        }
    }
}

pub fn forward_stderr(queue: Sender<Chatter>) -> impl FnMut(&[u8]) + Send {
    move |bytes| {
        let text = match queue.capacity() {
            0 => return,
            1 => "\nturnwire: skipping some of the agent's standard error\n".into(),
            _ => String::from_utf8_lossy(bytes).into_owned(),
        };
        _ = queue.try_send(Chatter::Stderr(text));
    }
}
