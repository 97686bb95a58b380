//! The editor's calls and answers.

use std::sync::Arc;

use super::{
    Asked, PathMap, Phase, Presenter, Relayed, RelayedCall,
    adapter::{Editor, EditorCall, Severity},
};
use crate::{
    Id, Json, Malformed, Message, RpcError,
    durable::{
        Call, Resumption,
        wire::{self, CancelParams, Position, PromptParams, Speaker},
    },
    object,
};

/// How many refused methods, and how many steering messages of a session, are remembered.
const MAX_REMEMBERED: usize = 64;

impl Presenter {
    /// The editor has sent a frame.
    pub fn handle_editor(&mut self, host: &mut Resumption, message: Result<Message, Malformed>) {
        match message {
            Ok(Message::Request { id, method, params }) => {
                if let Err(error) = self.handle_request(host, &id, &method, &params) {
                    self.editor.out.response(&id, &Err(error));
                }
            }
            Ok(Message::Notification { method, params }) if self.has_begun() => {
                self.handle_notification(host, &method, &params);
            }
            Ok(Message::Response { id, result }) => self.handle_answer(host, &id, result),
            Ok(_) => {}
            Err(malformed) => {
                let (id, error) = malformed.response();
                self.editor.out.response(&id, &Err(error));
            }
        }
    }

    fn handle_request(
        &mut self,
        host: &mut Resumption,
        id: &Id,
        method: &str,
        params: &Json,
    ) -> Result<(), RpcError> {
        let out_of_order = |why| Err(RpcError::new(RpcError::INVALID_REQUEST, why));
        match EditorCall::parse(method, params) {
            EditorCall::Initialize if self.has_begun() => out_of_order("Already initialized"),
            EditorCall::Initialize => {
                self.editor.initialize(params)?;
                self.relayed.insert(host.initialize(params, true), Relayed::Initialize(id.clone()));
                Ok(())
            }
            _ if !self.has_begun() => out_of_order("Send initialize first"),
            EditorCall::Prompt => self.send_prompt(host, id, params),
            EditorCall::Forbidden => Err(RpcError::method_not_found(method)),
            EditorCall::Cancel => self.relay_request(host, id, Call::EditorCancel, params),
            EditorCall::Withdraw(_) => self.relay_request(host, id, Call::Withdraw, params),
            EditorCall::Relay(call) => self.relay_request(host, id, call, params),
        }
    }

    fn relay_request(
        &mut self,
        host: &mut Resumption,
        id: &Id,
        call: Call,
        params: &Json,
    ) -> Result<(), RpcError> {
        let mut params = addressed(host, params);
        call.check_target(&params)?;
        let session = params.get_text("sessionId").unwrap_or_default();
        let mut relayed = RelayedCall { id: id.clone(), paths: None, withheld_servers: Vec::new() };
        if let Some(hosts) = &self.options.directory
            && let Some(editors) = Editor::directory_of(&call, &params)
        {
            let paths = relayed.paths.insert(PathMap::new(&editors, hosts));
            params = paths.apply(&params);
        }
        if call.opens_session() && self.options.withholds_local_servers {
            relayed.withheld_servers = Editor::take_local_servers(&mut params);
        }
        if call == Call::LoadSession {
            params = wire::with_own(&params, &Position { condensed: true, ..Position::default() });
        }
        if call.opens_session() || matches!(call, Call::CloseSession | Call::DeleteSession) {
            params = Speaker::Editor.add_to(&params);
        } else if call == Call::Steer {
            params = self.name_steering(&session, &params);
        }
        let request = host.request(call.clone(), params);
        self.relayed.insert(request, Relayed::Call(relayed));
        match call {
            Call::LoadSession => {
                if let Some(shown) = self.sessions.get_mut(&*session) {
                    shown.phase = Phase::Reloading(request);
                }
                self.editor.start_listening(&session);
                self.loads.insert(session, request);
            }
            Call::CloseSession | Call::DeleteSession => {
                self.end_dialogs_and_prompts(&session, &Editor::abandoned_prompt());
                self.sessions.remove(&*session);
                self.editor.start_listening(&session);
            }
            _ => {}
        }
        Ok(())
    }

    fn send_prompt(
        &mut self,
        host: &mut Resumption,
        id: &Id,
        params: &Json,
    ) -> Result<(), RpcError> {
        let session: Arc<str> = params.field::<String>("sessionId")?.into();
        let key = self.new_key();
        let Some(shown) = self.sessions.get_mut(&session) else {
            return Err(RpcError::unknown_session(&session));
        };
        let (mut blocks, meta) = Editor::read_prompt(params)?;
        if let Some(paths) = &shown.paths {
            blocks = paths.apply(&blocks);
        }
        shown.prompts.push((key.clone(), id.clone()));
        self.show_what_was_held(host, &session);
        let prompt = PromptParams { meta, ..PromptParams::new(&session, key.clone(), blocks) };
        let request = host.request(Call::Prompt, Json::of(&prompt));
        self.relayed.insert(request, Relayed::Prompt { session, key });
        Ok(())
    }

    fn new_key(&mut self) -> String {
        self.prompts_sent += 1;
        format!("{}-{}", self.key_prefix, self.prompts_sent)
    }

    /// Gives a steering message a key, by which its record is known to be this editor's own.
    fn name_steering(&mut self, session: &str, params: &Json) -> Json {
        let key = self.new_key();
        let Some(shown) = self.sessions.get_mut(session) else { return params.clone() };
        shown.steerings.truncate(MAX_REMEMBERED - 1);
        shown.steerings.push_front(key.clone());
        let params = shown.paths.as_ref().map_or(params.clone(), |paths| paths.apply(params));
        wire::with_own(&params, &object! { "key": key })
    }

    /// An editor that listens only while it asks takes all that comes now for its answer.
    fn show_what_was_held(&mut self, host: &Resumption, session: &Arc<str>) {
        if self.editor.is_listening(session) {
            return;
        }
        let held = self.editor.start_listening(session);
        let Some((shown, state)) = self.sessions.get_mut(session).zip(host.state(session)) else {
            return;
        };
        if !held.is_empty() || state.running().is_some() || !state.requests().is_empty() {
            shown.is_in_earlier_turn = true;
            self.editor.tell(session, Severity::Info, "What follows belongs to the earlier turn");
        }
        self.editor.show_held(session, &held);
        for question in state.requests().values() {
            self.ask(session, question);
        }
    }

    fn handle_notification(&mut self, host: &mut Resumption, method: &str, params: &Json) {
        let session = params.get_text("sessionId").unwrap_or_default();
        match (EditorCall::parse(method, params), self.sessions.get(&*session)) {
            // The keys are fixed now, so a cancel that is late or repeated never hits the next turn.
            (EditorCall::Cancel, Some(shown)) => {
                let mut keys: Vec<_> = shown.prompts.iter().map(|(key, _)| key.clone()).collect();
                let state = host.state(&session);
                // An editor that shows an earlier turn under its own prompt means that turn too.
                if keys.is_empty() || shown.is_in_earlier_turn {
                    keys.extend(state.and_then(|state| state.running_key()).map(String::from));
                }
                let work_before = state.map(|state| state.next_offset());
                cancel(host, CancelParams { session_id: session, keys, work_before });
            }
            (EditorCall::Withdraw(Some(target)), _) => self.withdraw(host, &target),
            (EditorCall::Withdraw(None) | EditorCall::Forbidden, _) => {}
            _ => host.notify(Call::parse(method), addressed(host, params)),
        }
    }

    fn withdraw(&self, host: &mut Resumption, target: &Id) {
        for (session, shown) in &self.sessions {
            if let Some((key, _)) = shown.prompts.iter().find(|(_, id)| id == target) {
                let (session_id, keys) = (session.to_string(), vec![key.clone()]);
                return cancel(host, CancelParams { session_id, keys, work_before: None });
            }
        }
        for (request, relayed) in &self.relayed {
            if matches!(relayed, Relayed::Call(call) if call.id == *target) {
                return host.withdraw(*request);
            }
        }
    }

    fn handle_answer(&mut self, host: &mut Resumption, id: &Id, result: Result<Json, RpcError>) {
        match self.asked.complete(id) {
            Some(Asked::Call(call, method)) => {
                if result.as_ref().is_err_and(|error| error.code == RpcError::METHOD_NOT_FOUND) {
                    self.refused_methods.truncate(MAX_REMEMBERED - 1);
                    self.refused_methods.push_front(method);
                }
                host.respond(call, &result);
            }
            Some(Asked::Question { session, request }) => {
                let Some(shown) = self.sessions.get_mut(&session) else { return };
                shown.dialogs.note_answer(request, result.ok());
                if let Some(answer) = shown.dialogs.answer(&session, request) {
                    host.request(Call::Answer, answer);
                }
            }
            None => {}
        }
    }
}

/// Only we may write our part of `_meta`. A call for a child session goes by its root.
fn addressed(host: &Resumption, params: &Json) -> Json {
    match params.get_text("sessionId").and_then(|id| host.root_of(&id)) {
        Some(root) => wire::with_own(params, &object! { "root": root }),
        None => wire::without_own(params),
    }
}

fn cancel(host: &mut Resumption, params: CancelParams) {
    host.request(Call::Cancel, Json::of(&params));
}
