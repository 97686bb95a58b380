//! The adapter that faces an editor. It alone knows how the editor's version of ACP spells things.

use crate::{
    Batch, Gate, Handshake, Id, Json, JsonError, RawUpdate, RpcError, StopReason, UpdateKind,
    durable::{Call, Question, SettingsChange, wire},
    method, object,
};

/// What an editor means by a request or a notification.
pub(super) enum EditorCall {
    Initialize,
    Prompt,
    Cancel,
    /// It withdraws its request with this id.
    Withdraw(Option<Id>),
    /// It speaks our extension without having opted in.
    Forbidden,
    /// The host takes the call as it is.
    Relay(Call),
}

impl EditorCall {
    pub fn parse(method: &str, params: &Json) -> Self {
        match Call::parse(method) {
            Call::Initialize => Self::Initialize,
            Call::EditorPrompt => Self::Prompt,
            Call::EditorCancel => Self::Cancel,
            Call::Withdraw => Self::Withdraw(params.get("requestId").and_then(Id::from_json)),
            call if call.is_own() => Self::Forbidden,
            call => Self::Relay(call),
        }
    }
}

/// An editor that speaks ACP version 1.
#[derive(Default)]
pub(super) struct Editor {
    pub out: Batch,
    /// What it has advertised. It is `None` before `initialize`.
    handshake: Option<Handshake>,
}

/// What the editor says.
impl Editor {
    pub fn is_initialized(&self) -> bool {
        self.handshake.is_some()
    }

    pub fn initialize(&mut self, params: &Json) -> Result<(), JsonError> {
        self.handshake = Some(Handshake { client: params.decode()?, ..Handshake::default() });
        Ok(())
    }

    /// A prompt's content blocks and its `_meta`.
    pub fn read_prompt(params: &Json) -> Result<(Json, Option<Json>), JsonError> {
        Ok((params.field("prompt")?, params.get("_meta")))
    }

    /// Replaces the directory of a call about sessions, if it names one.
    pub fn with_directory(call: &Call, params: Json, directory: &str) -> Json {
        let has_directory =
            call.method().starts_with("session/") && params.get_text("cwd").is_some();
        if has_directory { params.with("cwd", directory) } else { params }
    }

    pub fn takes_question(&self, question: &Question) -> bool {
        self.handshake.as_ref().is_some_and(|handshake| question.suits(handshake))
    }

    #[inline]
    fn takes(&self, gate: Gate) -> bool {
        self.handshake.as_ref().is_some_and(|handshake| handshake.allows(gate, None))
    }

    fn knows_subagents(&self) -> bool {
        self.takes(UpdateKind::SubagentUpdate.gate())
    }
}

/// What the editor is told.
impl Editor {
    /// After a failure, the editor may try to initialize again.
    pub fn finish_initialize(&mut self, id: &Id, result: Result<Json, RpcError>) {
        if result.is_err() {
            self.handshake = None;
        }
        self.out.response(id, &result.map(|result| wire::without_own(&result)));
    }

    /// In version 1, the response to a prompt ends its turn.
    pub fn end_prompt(&mut self, id: &Id, response: &Result<Json, RpcError>) {
        self.out.response(id, response);
    }

    /// The response to a prompt whose session the editor has closed.
    pub fn abandoned_prompt() -> Result<Json, RpcError> {
        Ok(StopReason::Cancelled.to_result())
    }

    /// Passes on the agent's own update, unless the editor has not opted in to it.
    #[inline]
    pub fn relay_update(&mut self, update: &RawUpdate, is_child: bool) {
        if self.takes(update.kind().gate()) && (!is_child || self.knows_subagents()) {
            let meta = update.meta().and_then(|meta| wire::others_meta(&meta));
            self.out.relayed_update(update, meta.as_ref());
        }
    }

    /// To an editor that knows no subagents, a child's question comes from its root.
    pub fn ask(&mut self, id: &Id, root: &str, question: &Question) {
        let params = match self.knows_subagents() {
            true => question.params.clone(),
            false => question.params.with("sessionId", root),
        };
        self.out.request(id, &question.method, &params);
    }

    pub fn withdraw_request(&mut self, id: &Id) {
        self.out.notification(method::CANCEL_REQUEST, &object! { "requestId": id.as_json() });
    }

    /// Shows a prompt that the editor did not send just now.
    pub fn show_prompt(&mut self, session: &str, prompt: &Json) {
        for block in prompt.elements() {
            self.show(session, UpdateKind::UserMessageChunk, object! { "content": block });
        }
    }

    pub fn show_settings(&mut self, session: &str, change: &SettingsChange) {
        if let Some(mode) = &change.mode_id {
            self.show(session, UpdateKind::CurrentModeUpdate, object! { "currentModeId": mode });
        }
        if let Some(options) = &change.config_options {
            self.show(
                session,
                UpdateKind::ConfigOptionUpdate,
                object! { "configOptions": options },
            );
        }
    }

    pub fn show_commands(&mut self, session: &str, commands: &Json) {
        self.out.update(&Json::from(session), commands);
    }

    pub fn show_notice(&mut self, session: &str, title: &str) {
        self.show(session, UpdateKind::Notice, object! { "severity": "info", "title": title });
    }

    fn show(&mut self, session: &str, kind: UpdateKind, fields: Json) {
        if self.takes(kind.gate()) {
            self.out.update(&Json::from(session), &fields.with("sessionUpdate", kind.name()));
        }
    }
}
