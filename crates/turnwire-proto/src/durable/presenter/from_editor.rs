//! The editor's calls and answers.

use std::sync::Arc;

use super::{
    Asked, Phase, Presenter, Relayed,
    adapter::{Editor, EditorCall},
};
use crate::{
    Id, Json, Malformed, Message, RpcError,
    durable::{
        Call, Resumption, SessionState,
        wire::{self, PromptParams},
    },
    object,
};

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
        if let Some(directory) = &self.directory {
            params = Editor::with_directory(&call, params, directory);
        }
        let session = params.get_text("sessionId").unwrap_or_default();
        let request = host.request(call.clone(), params);
        self.relayed.insert(request, Relayed::Call(id.clone()));
        match call {
            Call::LoadSession => {
                if let Some(shown) = self.sessions.get_mut(&*session) {
                    shown.phase = Phase::Reloading(request);
                }
                self.loads.insert(session, request);
            }
            Call::CloseSession | Call::DeleteSession => {
                self.end_dialogs_and_prompts(&session, &Editor::abandoned_prompt());
                self.sessions.remove(&*session);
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
        let Some(shown) = self.sessions.get_mut(&session) else {
            return Err(RpcError::unknown_session(&session));
        };
        let (blocks, meta) = Editor::read_prompt(params)?;
        self.prompts_sent += 1;
        let key = format!("{}-{}", self.key_prefix, self.prompts_sent);
        shown.prompts.push((key.clone(), id.clone()));
        let prompt = PromptParams { meta, ..PromptParams::new(&session, key.clone(), blocks) };
        let request = host.request(Call::Prompt, Json::of(&prompt));
        self.relayed.insert(request, Relayed::Prompt { session, key });
        Ok(())
    }

    fn handle_notification(&mut self, host: &mut Resumption, method: &str, params: &Json) {
        let session = params.get_text("sessionId").unwrap_or_default();
        match (EditorCall::parse(method, params), self.sessions.get(&*session)) {
            // The keys are fixed now, so a cancel that is late or repeated never hits the next turn.
            (EditorCall::Cancel, Some(shown)) => {
                let mut keys: Vec<_> = shown.prompts.iter().map(|(key, _)| key.clone()).collect();
                if keys.is_empty() {
                    let running = host.state(&session).and_then(SessionState::running_key);
                    keys.extend(running.map(String::from));
                }
                cancel(host, &session, &keys);
            }
            (EditorCall::Withdraw(Some(target)), _) => self.withdraw(host, &target),
            (EditorCall::Withdraw(None) | EditorCall::Forbidden, _) => {}
            _ => host.notify(Call::parse(method), addressed(host, params)),
        }
    }

    fn withdraw(&self, host: &mut Resumption, target: &Id) {
        for (session, shown) in &self.sessions {
            if let Some((key, _)) = shown.prompts.iter().find(|(_, id)| id == target) {
                return cancel(host, session, std::slice::from_ref(key));
            }
        }
        for (request, relayed) in &self.relayed {
            if matches!(relayed, Relayed::Call(id) if id == target) {
                return host.withdraw(*request);
            }
        }
    }

    fn handle_answer(&mut self, host: &mut Resumption, id: &Id, result: Result<Json, RpcError>) {
        match self.asked.complete(id) {
            Some(Asked::Call(call)) => host.respond(call, &result),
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

fn cancel(host: &mut Resumption, session: &str, keys: &[String]) {
    if !keys.is_empty() {
        host.request(Call::Cancel, object! { "sessionId": session, "keys": keys });
    }
}
