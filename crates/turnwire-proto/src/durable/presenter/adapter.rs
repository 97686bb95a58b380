//! The adapter that faces an editor. It alone knows how the editor's version of ACP spells things.

use std::collections::HashMap;

use crate::{
    Batch, Gate, Handshake, Id, Json, JsonError, RawUpdate, RpcError, StopReason, UpdateKind,
    acp::EditorHabits,
    durable::{Call, Question, SettingsChange, wire},
    method, object,
};

/// How much of one session is held for an editor that is not listening.
const MAX_HELD_BYTES: usize = 16 << 20;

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
    pub habits: EditorHabits,
    /// The conversation of each session that it is not listening to.
    held: HashMap<String, Batch>,
    /// Makes the ids of our own tool calls unlike those of an earlier process.
    marker_prefix: String,
    markers_made: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Severity {
    Info,
    Warning,
    Error,
}

/// Our word that something is going on. It has the id of our tool call, unless it was a notice.
pub(super) struct Marker(Option<String>);

/// What the editor says.
impl Editor {
    pub fn new(marker_prefix: String) -> Self {
        Self { marker_prefix, ..Self::default() }
    }

    pub fn is_initialized(&self) -> bool {
        self.handshake.is_some()
    }

    pub fn initialize(&mut self, params: &Json) -> Result<(), JsonError> {
        self.handshake = Some(Handshake { client: params.decode()?, ..Handshake::default() });
        let name = params.get("clientInfo").and_then(|about| about.get_text("name"));
        self.habits = EditorHabits::of(&name.unwrap_or_default());
        Ok(())
    }

    /// A prompt's content blocks and its `_meta`.
    pub fn read_prompt(params: &Json) -> Result<(Json, Option<Json>), JsonError> {
        Ok((params.field("prompt")?, params.get("_meta")))
    }

    /// The directory that a call about sessions names.
    pub fn directory_of(call: &Call, params: &Json) -> Option<String> {
        params.get_text("cwd").filter(|_| call.method().starts_with("session/"))
    }

    /// Takes out the MCP servers that are programs on the editor's machine, and gives their names.
    pub fn take_local_servers(params: &mut Json) -> Vec<String> {
        let Some(servers) = params.given("mcpServers") else { return Vec::new() };
        let (local, others): (Vec<_>, Vec<_>) =
            servers.elements().into_iter().partition(|server| server.given("command").is_some());
        *params = params.with("mcpServers", &others);
        local.iter().map(|server| server.get_text("name").unwrap_or_default()).collect()
    }

    pub fn takes_notices(&self) -> bool {
        self.takes(UpdateKind::Notice.gate())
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
    pub fn relay_update(&mut self, root: &str, update: &RawUpdate, is_child: bool) {
        if self.takes(update.kind().gate())
            && (!is_child || self.knows_subagents())
            && let Some(out) = self.output(root, update.kind())
        {
            let meta = update.meta().and_then(|meta| wire::others_meta(&meta));
            out.relayed_update(update, meta.as_ref());
        }
    }

    /// The same for an update that we have had to change.
    pub fn relay_changed(&mut self, root: &str, original: &RawUpdate, changed: &Json) {
        let meta = original.meta().and_then(|meta| wire::others_meta(&meta));
        let session = original.session_id();
        let kind = original.kind();
        if self.takes(kind.gate())
            && (session == root || self.knows_subagents())
            && let Some(out) = self.output(root, kind)
        {
            let params = object! { "sessionId": session, "update": changed, "_meta": meta };
            out.notification(method::SESSION_UPDATE, &params);
        }
    }

    pub fn update_tool_call(&mut self, root: &str, session: &str, fields: &Json) {
        let kind = UpdateKind::ToolCallUpdate;
        if (session == root || self.knows_subagents())
            && let Some(out) = self.output(root, kind)
        {
            out.update(&Json::from(session), &fields.with("sessionUpdate", kind.name()));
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

    pub fn show_title(&mut self, session: &str, payload: &Json) {
        self.show(
            session,
            UpdateKind::SessionInfoUpdate,
            object! { "title": payload.get("title") },
        );
    }

    pub fn show_commands(&mut self, session: &str, commands: &Json) {
        self.out.update(&Json::from(session), commands);
    }

    fn show(&mut self, session: &str, kind: UpdateKind, fields: Json) {
        if self.takes(kind.gate())
            && let Some(out) = self.output(session, kind)
        {
            out.update(&Json::from(session), &fields.with("sessionUpdate", kind.name()));
        }
    }
}

/// Our own words, which never go inside the agent's message.
impl Editor {
    /// Sends a notice if the editor takes those, and otherwise a tool call of our own.
    pub fn tell(&mut self, session: &str, severity: Severity, text: &str) {
        if !self.takes_notices() {
            return self.tell_in_place(session, severity, text);
        }
        let severity = match severity {
            Severity::Info => "info",
            Severity::Warning => "warning",
            Severity::Error => "error",
        };
        self.show(session, UpdateKind::Notice, object! { "severity": severity, "title": text });
    }

    /// Tells of something at this point of the conversation.
    pub fn tell_in_place(&mut self, session: &str, severity: Severity, text: &str) {
        let id = self.new_marker_id();
        self.show(session, UpdateKind::ToolCall, self.own_call(&id, ended_status(severity), text));
    }

    pub fn begin_marker(&mut self, session: &str, text: &str) -> Marker {
        if self.takes_notices() {
            self.tell(session, Severity::Info, text);
            return Marker(None);
        }
        let id = self.new_marker_id();
        self.show(session, UpdateKind::ToolCall, self.own_call(&id, "in_progress", text));
        Marker(Some(id))
    }

    /// The marker lies far up by now, so a failure is also told at the end of the conversation.
    pub fn end_marker(&mut self, session: &str, marker: Marker, severity: Severity, text: &str) {
        if let Some(id) = &marker.0 {
            // The rest of the turn is shown below these words.
            let call = self.own_call(id, ended_status(severity), "This turn has since ended");
            self.show(session, UpdateKind::ToolCallUpdate, call);
        }
        if marker.0.is_none() || severity != Severity::Info {
            self.tell(session, severity, text);
        }
    }

    fn own_call(&self, id: &str, status: &str, text: &str) -> Json {
        let title = self.habits.whole_title(format!("turnwire: {text}"));
        object! { "toolCallId": id, "title": title, "kind": "other", "status": status }
    }

    fn new_marker_id(&mut self) -> String {
        self.markers_made += 1;
        format!("turnwire-{}-{}", self.marker_prefix, self.markers_made)
    }
}

fn ended_status(severity: Severity) -> &'static str {
    if severity == Severity::Error { "failed" } else { "completed" }
}

/// Holding a conversation for an editor that listens only during its own load or prompt.
impl Editor {
    /// The editor has nothing open in this session any more.
    pub fn stop_listening(&mut self, session: &str) {
        if self.habits.listens_only_when_asking {
            self.held.entry(session.into()).or_default();
        }
    }

    pub fn is_listening(&self, session: &str) -> bool {
        !self.held.contains_key(session)
    }

    /// Gives what was held, which is empty if the editor was listening.
    pub fn start_listening(&mut self, session: &str) -> Batch {
        self.held.remove(session).unwrap_or_default()
    }

    pub fn show_held(&mut self, session: &str, held: &Batch) {
        self.out.append(held);
        if held.len() >= MAX_HELD_BYTES {
            let text = "More happened than could be held. Open the session again to see all of it";
            self.tell(session, Severity::Warning, text);
        }
    }

    /// Where an update goes. Any editor follows changes of commands and settings at all times.
    #[inline]
    fn output(&mut self, root: &str, kind: UpdateKind) -> Option<&mut Batch> {
        let is_about_session = matches!(
            kind,
            UpdateKind::AvailableCommandsUpdate
                | UpdateKind::CurrentModeUpdate
                | UpdateKind::ConfigOptionUpdate
                | UpdateKind::SessionInfoUpdate
                | UpdateKind::UsageUpdate
        );
        if self.held.is_empty() || is_about_session {
            return Some(&mut self.out);
        }
        match self.held.get_mut(root) {
            Some(held) => (held.len() < MAX_HELD_BYTES).then_some(held),
            None => Some(&mut self.out),
        }
    }
}
