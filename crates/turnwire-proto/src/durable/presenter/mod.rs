//! The presenter's rules: records become stock ACP for an editor, and its calls become the host's.

mod adapter;
mod dialogs;
mod echo;
mod from_editor;
mod from_host;
mod paths;
mod records;
mod status;
mod terminals;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use crate::{Batch, Id, Json, RpcError, internal::RequestTable};
use adapter::Editor;
use dialogs::Dialogs;
use echo::Echo;
use paths::PathMap;
use status::TurnStatus;
use terminals::Terminals;

/// How a [`Presenter`] treats its editor.
#[derive(Clone, Debug, Default)]
pub struct PresenterOptions {
    /// Replaces the directory that the editor names, for a host whose paths differ. Paths under the
    /// one are mapped to the other.
    pub directory: Option<String>,
    /// Whether the editor's MCP servers that are programs stay behind with their secrets, since the
    /// host is another machine.
    pub withholds_local_servers: bool,
}

/// Shows a host to an unmodified editor as one ordinary agent.
///
/// Give it the editor's messages with [`handle_editor`](Self::handle_editor), and the events of a
/// [`Resumption`](super::Resumption) with [`handle_event`](Self::handle_event). Then send what is
/// in [`to_editor`](Self::to_editor).
#[derive(Default)]
pub struct Presenter {
    editor: Editor,
    options: PresenterOptions,
    key_prefix: String,
    prompts_sent: u64,
    /// Why each request went to the host.
    relayed: HashMap<u64, Relayed>,
    /// Our requests to the editor.
    asked: RequestTable<Asked>,
    sessions: HashMap<Arc<str>, ShownSession>,
    /// The latest unanswered load of each session. Only its history is shown.
    loads: HashMap<String, u64>,
    /// The latest methods of the agent's that the editor has refused, and so needs no word of.
    refused_methods: VecDeque<String>,
}

enum Relayed {
    Call(RelayedCall),
    Initialize(Id),
    Prompt { session: Arc<str>, key: String },
}

struct RelayedCall {
    id: Id,
    /// From the editor's paths to the host's, if the call has named a directory that we replace.
    paths: Option<PathMap>,
    /// The names of the MCP servers that were taken out of it.
    withheld_servers: Vec<String>,
}

enum Asked {
    Question {
        session: Arc<str>,
        request: u64,
    },
    /// The host's request with this number and this method.
    Call(u64, String),
}

#[derive(Default)]
struct ShownSession {
    phase: Phase,
    /// The editor's unanswered prompts, each with its key.
    prompts: Vec<(String, Id)>,
    may_drive: bool,
    dialogs: Dialogs,
    /// The keys of the messages that the editor has steered with, until they are recorded.
    steerings: VecDeque<String>,
    /// From the editor's paths to the host's.
    paths: Option<PathMap>,
    status: TurnStatus,
    echo: Echo,
    terminals: Terminals,
    /// Whether what is shown under the editor's prompt still belongs to an earlier turn.
    is_in_earlier_turn: bool,
    /// What to tell the editor once it has the session open.
    warning: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    /// This load is on its way, and its history will repeat whatever comes before it.
    Reloading(u64),
    /// History is being shown, until the response to this request.
    History(u64),
    /// That response has come, and the snapshot has not.
    Opened,
    #[default]
    Live,
}

impl Presenter {
    /// `key_prefix` must be random, since it makes the keys of this editor's prompts unique.
    pub fn new(key_prefix: String, options: PresenterOptions) -> Self {
        Self {
            editor: Editor::new(format!("{key_prefix:.8}")),
            key_prefix,
            options,
            ..Self::default()
        }
    }

    /// The frames for the editor.
    pub fn to_editor(&mut self) -> &mut Batch {
        &mut self.editor.out
    }

    /// Whether the editor has sent `initialize`.
    pub fn has_begun(&self) -> bool {
        self.editor.is_initialized()
    }

    /// Answers all that the editor still waits for.
    pub fn fail_all(&mut self, error: &RpcError) {
        let failure = Err(error.clone());
        for session in self.sessions.keys().cloned().collect::<Vec<_>>() {
            self.end_dialogs_and_prompts(&session, &failure);
        }
        for (_, relayed) in self.relayed.drain() {
            if let Relayed::Call(RelayedCall { id, .. }) | Relayed::Initialize(id) = relayed {
                self.editor.out.response(&id, &failure);
            }
        }
    }

    fn end_dialogs_and_prompts(&mut self, session: &str, response: &Result<Json, RpcError>) {
        self.close_dialogs(session, |_| true);
        let Some(shown) = self.sessions.get_mut(session) else { return };
        for (_, id) in shown.prompts.drain(..) {
            self.editor.end_prompt(&id, response);
        }
    }

    fn close_dialogs(&mut self, session: &str, is_settled: impl Fn(u64) -> bool) {
        let Some(shown) = self.sessions.get_mut(session) else { return };
        for id in shown.dialogs.settle(is_settled) {
            self.asked.complete(&id);
            self.editor.withdraw_request(&id);
        }
    }
}

impl std::fmt::Debug for Presenter {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Presenter").finish_non_exhaustive()
    }
}
