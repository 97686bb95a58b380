//! Turns records into stock ACP for an editor, and its calls into the extension's. No I/O.

mod dialogs;
mod driver;
mod from_editor;
mod from_host;

use std::{collections::HashMap, sync::Arc};

use turnwire_proto::{Batch, CANCEL_REQUEST, Handshake, Id, RequestTable, object};

use super::Resumer;
use crate::{Json, RpcError};
use dialogs::Dialogs;
pub use driver::{Presentation, present};

pub(super) struct Presenter {
    pub resumer: Resumer,
    /// To the editor.
    pub out: Batch,
    options: Presentation,
    /// `None` before `initialize`.
    handshake: Option<Handshake>,
    /// Why each request went to the host.
    relayed: HashMap<u64, Relayed>,
    /// Our requests to the editor.
    asked: RequestTable<Asked>,
    sessions: HashMap<Arc<str>, Shown>,
    /// The latest unanswered load of each session. Only its history is shown.
    loads: HashMap<String, u64>,
    /// Subagents' sessions, with their roots.
    roots: HashMap<String, Arc<str>>,
}

enum Relayed {
    Call(Id),
    Initialize(Id),
    Prompt { session: Arc<str>, key: String },
}

enum Asked {
    Question { session: Arc<str>, request: u64 },
    Call(u64),
}

struct Shown {
    quoted_id: Json,
    phase: Phase,
    /// The editor's unanswered prompts, by key.
    prompts: Vec<(String, Id)>,
    /// The prompt last seen running, whoever sent it.
    running: Option<String>,
    may_drive: bool,
    dialogs: Dialogs,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// A load is on its way, and its history will repeat whatever comes before it.
    Reloading(u64),
    /// History, until the response to this request.
    History(u64),
    /// Between that response and the snapshot.
    Opened,
    Live,
}

impl Presenter {
    pub fn new(resumer: Resumer, options: Presentation) -> Self {
        let (out, relayed, asked, sessions, loads, roots) = Default::default();
        Self { resumer, out, options, handshake: None, relayed, asked, sessions, loads, roots }
    }

    pub fn has_begun(&self) -> bool {
        self.handshake.is_some()
    }

    /// Answers all that the editor still waits for.
    pub fn fail_all(&mut self, error: &RpcError) {
        let failure = Err(error.clone());
        for session in self.sessions.keys().cloned().collect::<Vec<_>>() {
            self.end_dialogs_and_prompts(&session, &failure);
        }
        for (_, relayed) in self.relayed.drain() {
            if let Relayed::Call(id) | Relayed::Initialize(id) = relayed {
                self.out.response(&id, &failure);
            }
        }
    }

    fn end_dialogs_and_prompts(&mut self, session: &str, response: &Result<Json, RpcError>) {
        self.settle(session, |_| true);
        let prompts =
            self.sessions.get_mut(session).into_iter().flat_map(|it| it.prompts.drain(..));
        prompts.for_each(|(_, id)| self.out.response(&id, response));
    }

    fn settle(&mut self, session: &str, is_settled: impl Fn(u64) -> bool) {
        for id in self
            .sessions
            .get_mut(session)
            .map(|it| it.dialogs.settle(is_settled))
            .unwrap_or_default()
        {
            self.asked.complete(&id);
            self.out.notification(CANCEL_REQUEST, &object! { "requestId": id.as_json() });
        }
    }
}
