//! The editor's calls and answers.

use std::sync::Arc;

use turnwire_proto::{CANCEL_REQUEST, Handshake, Id, Malformed, Message, object};

use super::{Asked, Phase, Presenter, Relayed};
use crate::{
    Json, RpcError, StopReason,
    durable::wire::{self, PromptParams},
};

impl Presenter {
    pub fn handle_editor(&mut self, message: Result<Message, Malformed>) {
        match message {
            Ok(Message::Request { id, method, params }) => {
                if let Err(error) = self.handle_request(&id, &method, &params) {
                    self.out.response(&id, &Err(error));
                }
            }
            Ok(Message::Notification { method, params }) if self.handshake.is_some() => {
                self.handle_notification(&method, &params);
            }
            Ok(Message::Response { id, result }) => match self.asked.complete(&id) {
                Some(Asked::Call(call)) => self.resumer.respond(call, &result),
                Some(Asked::Question { session, request }) => {
                    let shown = self.sessions.get_mut(&session);
                    let answer =
                        shown.and_then(|it| it.dialogs.answer(&session, request, result.ok()));
                    answer
                        .into_iter()
                        .for_each(|answer| _ = self.resumer.request(wire::ANSWER, answer));
                }
                None => {}
            },
            Ok(_) => {}
            Err(malformed) => {
                let (id, error) = malformed.response();
                self.out.response(&id, &Err(error));
            }
        }
    }

    fn handle_request(&mut self, id: &Id, method: &str, params: &Json) -> Result<(), RpcError> {
        let invalid = |why| Err(RpcError::new(RpcError::INVALID_REQUEST, why));
        match (method, &self.handshake) {
            ("initialize", Some(_)) => return invalid("Already initialized"),
            ("initialize", None) => {
                self.handshake =
                    Some(Handshake { client: params.decode()?, ..Handshake::default() });
                let request = self.resumer.initialize(params, true);
                self.relayed.insert(request, Relayed::Initialize(id.clone()));
                return Ok(());
            }
            (_, None) => return invalid("Send initialize first"),
            ("session/prompt", _) => return self.handle_prompt(id, params),
            _ if method.starts_with("_turnwire/") => {
                return Err(RpcError::method_not_found(method));
            }
            _ => {}
        }
        let mut params = self.addressed(params);
        wire::check_child_call(method, &params)?;
        if let Some(cwd) = self.options.cwd.as_ref().filter(|_| method.starts_with("session/"))
            && params.get_text("cwd").is_some()
        {
            params = params.with("cwd", cwd);
        }
        let session = params.get_text("sessionId").unwrap_or_default();
        let request = self.resumer.request(method, params);
        self.relayed.insert(request, Relayed::Call(id.clone()));
        if method == "session/load" {
            self.loads.insert(session.clone(), request);
        }
        match (method, self.sessions.get_mut(&*session)) {
            ("session/load", Some(shown)) => shown.phase = Phase::Reloading(request),
            ("session/close" | "session/delete", Some(_)) => {
                self.end_dialogs_and_prompts(&session, &Ok(StopReason::Cancelled.to_result()));
                self.sessions.remove(&*session);
                self.roots.retain(|_, root| **root != *session);
            }
            _ => {}
        }
        Ok(())
    }

    /// Only we may write our part of `_meta`. A call for a child session goes by its root.
    fn addressed(&self, params: &Json) -> Json {
        match params.get_text("sessionId").and_then(|id| self.roots.get(&id)) {
            Some(root) => wire::with_own(params, &object! { "root": &**root }),
            None => wire::without_own(params),
        }
    }

    fn handle_prompt(&mut self, id: &Id, params: &Json) -> Result<(), RpcError> {
        let session: Arc<str> = params.field::<String>("sessionId")?.into();
        let shown =
            self.sessions.get_mut(&session).ok_or_else(|| RpcError::unknown_session(&session))?;
        let mut prompt = PromptParams::new(&session, params.field("prompt")?);
        prompt.meta = params.get("_meta");
        shown.prompts.push((prompt.key.clone(), id.clone()));
        let request = self.resumer.request(wire::PROMPT, Json::of(&prompt));
        self.relayed.insert(request, Relayed::Prompt { session, key: prompt.key });
        Ok(())
    }

    fn handle_notification(&mut self, method: &str, params: &Json) {
        let session = params.get_text("sessionId").unwrap_or_default();
        match (method, self.sessions.get(&*session)) {
            // The keys are fixed now, so a cancel that is late or repeated never hits the next turn.
            ("session/cancel", Some(shown)) => {
                let own: Vec<_> = shown.prompts.iter().map(|(key, _)| key.clone()).collect();
                self.cancel(
                    &session,
                    if own.is_empty() { shown.running.iter().cloned().collect() } else { own },
                );
            }
            (CANCEL_REQUEST, _) => {
                if let Some(target) = params.get("requestId").and_then(Id::from_json) {
                    self.withdraw(&target);
                }
            }
            _ if method.starts_with("_turnwire/") => {}
            _ => self.resumer.notify(method, self.addressed(params)),
        }
    }

    fn withdraw(&mut self, target: &Id) {
        let prompt = self.sessions.iter().find_map(|(session, shown)| {
            let (key, _) = shown.prompts.iter().find(|(_, id)| id == target)?;
            Some((session.clone(), key.clone()))
        });
        if let Some((session, key)) = prompt {
            return self.cancel(&session, vec![key]);
        }
        let call =
            self.relayed.iter().find(|(_, it)| matches!(it, Relayed::Call(id) if id == target));
        call.into_iter().for_each(|(request, _)| self.resumer.rules.withdraw(*request));
    }

    fn cancel(&mut self, session: &str, keys: Vec<String>) {
        if !keys.is_empty() {
            self.resumer.request(wire::CANCEL, object! { "sessionId": session, "keys": keys });
        }
    }
}
