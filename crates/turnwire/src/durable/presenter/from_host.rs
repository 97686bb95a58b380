//! The host's records and responses.

use std::sync::Arc;

use turnwire_proto::{CANCEL_REQUEST, Gate, RawUpdate, object};

use super::{Asked, Dialogs, Phase, Presenter, Relayed, Shown};
use crate::{
    Json, RpcError, UpdateKind,
    durable::{Entry, Event, Prompted, Question, Snapshot, wire},
};

/// How many of our requests to the editor may be open.
const MAX_OPEN: usize = 16_384;

impl Presenter {
    #[inline]
    pub fn handle_event(&mut self, event: Event) {
        match event {
            Event::Record { session, record } => self.handle_record(&session, record.entry),
            Event::Attached { session, request } => {
                let later_load = self.loads.get(&*session).copied().filter(|load| *load > request);
                let shown = self.sessions.entry(session).or_insert_with_key(|id| Shown {
                    quoted_id: Json::from(&**id),
                    phase: later_load.map_or(Phase::History(request), Phase::Reloading),
                    prompts: Vec::new(),
                    running: None,
                    may_drive: false,
                    dialogs: Dialogs::default(),
                });
                if shown.phase == Phase::Reloading(request) {
                    shown.phase = Phase::History(request);
                }
            }
            Event::Response { request, result } => self.handle_response(request, result),
            Event::CaughtUp(snapshot) => self.handle_snapshot(snapshot),
            Event::Detached { session, error } => {
                self.end_dialogs_and_prompts(&session, &Err(error))
            }
            Event::Request { id, .. } if self.asked.len() >= MAX_OPEN => {
                self.resumer
                    .respond(id, &Err(RpcError::internal("Too many requests await the editor")));
            }
            Event::Request { id, method, params } => {
                self.out.request(&self.asked.open(Asked::Call(id)), &method, &params);
            }
            Event::Withdrawn { id } => {
                let asked = self
                    .asked
                    .iter()
                    .find(|(_, it)| matches!(it, Asked::Call(call) if *call == id));
                if let Some(shown_as) = asked.map(|(shown_as, _)| shown_as) {
                    self.asked.complete(&shown_as.into());
                    self.out.notification(CANCEL_REQUEST, &object! { "requestId": shown_as });
                }
            }
            Event::Notification { method, .. } if method == wire::STRAY => {}
            Event::Notification { method, params } => self.out.notification(&method, &params),
            Event::Offline(reason) => (self.options.on_link)(Some(&reason)),
            Event::Online => (self.options.on_link)(None),
        }
    }

    fn handle_response(&mut self, request: u64, result: Result<Json, RpcError>) {
        match self.relayed.remove(&request) {
            Some(Relayed::Initialize(id)) => {
                self.handshake.take_if(|_| result.is_err());
                self.out.response(&id, &result.map(|result| wire::without_own(&result)));
            }
            Some(Relayed::Call(id)) => {
                self.out.response(&id, &result);
                self.loads.retain(|_, load| *load != request);
                for shown in self.sessions.values_mut() {
                    if [Phase::Reloading(request), Phase::History(request)].contains(&shown.phase) {
                        shown.phase = if result.is_ok() { Phase::Opened } else { Phase::Live };
                    }
                }
            }
            // Success only says that the prompt is on disk. Its ending is a record.
            Some(Relayed::Prompt { session, key }) if result.is_err() => {
                self.end_prompt(&session, &key, &result)
            }
            _ => {}
        }
    }

    #[inline]
    fn handle_record(&mut self, session: &Arc<str>, entry: Entry) {
        let Some(shown) = self.sessions.get_mut(session) else { return };
        let phase = shown.phase;
        let is_own =
            |key: &str| phase == Phase::Live && shown.prompts.iter().any(|(own, _)| own == key);
        match entry {
            Entry::Update(update) => self.show_update(session, &update, phase),
            Entry::PromptQueued(Prompted { key, .. })
                if is_own(&key) && shown.running.is_some() =>
            {
                self.notice(session, "Your prompt is queued behind a running turn");
            }
            Entry::TurnStarted(Prompted { key, prompt, .. }) => {
                let is_own = is_own(&key);
                shown.running = Some(key);
                for block in prompt.elements().iter().filter(|_| !is_own) {
                    self.show(session, UpdateKind::UserMessageChunk, object! { "content": block });
                }
            }
            Entry::TurnCompleted(ending) | Entry::PromptDropped(ending) => {
                shown.running.take_if(|running| *running == ending.key);
                self.end_prompt(session, &ending.key, &ending.response());
            }
            Entry::RequestOpened(question) if phase == Phase::Live && shown.may_drive => {
                self.ask(session, &question)
            }
            Entry::RequestResolved(resolved) => {
                self.settle(session, |request| request == resolved.request)
            }
            Entry::StrayOutput(_) if phase == Phase::Live => {
                self.notice(session, "The agent wrote to a session that it has not opened");
            }
            Entry::SettingsChanged(change) if phase == Phase::Live => {
                if let Some(mode) = change.mode_id {
                    self.show(
                        session,
                        UpdateKind::CurrentModeUpdate,
                        object! { "currentModeId": mode },
                    );
                }
                if let Some(options) = change.config_options {
                    self.show(
                        session,
                        UpdateKind::ConfigOptionUpdate,
                        object! { "configOptions": options },
                    );
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn show_update(&mut self, session: &Arc<str>, update: &RawUpdate, phase: Phase) {
        let (kind, id) = (update.kind(), update.session_id());
        let is_child = *id != **session;
        if kind == UpdateKind::SubagentUpdate {
            self.roots
                .extend(update.json().get_text("sessionId").map(|child| (child, session.clone())));
        }
        // The response and the snapshot bring the current state of these.
        let is_outdated = !is_child
            && matches!(phase, Phase::History(_))
            && matches!(
                kind,
                UpdateKind::AvailableCommandsUpdate
                    | UpdateKind::CurrentModeUpdate
                    | UpdateKind::ConfigOptionUpdate
            );
        let is_hidden = matches!(phase, Phase::Reloading(_))
            || (kind == UpdateKind::Notice && phase != Phase::Live)
            || !self.takes(kind.gate())
            || (is_child && !self.takes(UpdateKind::SubagentUpdate.gate()));
        if !is_hidden && !is_outdated {
            let meta = update.meta().and_then(|meta| wire::others_meta(&meta));
            self.out.relayed_update(update, meta.as_ref());
        }
    }

    fn handle_snapshot(&mut self, snapshot: Snapshot) {
        let Some((session, _)) = self.sessions.get_key_value(&*snapshot.session_id) else { return };
        let session = session.clone();
        let shown = self.sessions.get_mut(&session).expect("it was just found");
        if !matches!(shown.phase, Phase::Opened | Phase::Live) {
            return;
        }
        let has_just_opened = std::mem::replace(&mut shown.phase, Phase::Live) == Phase::Opened;
        (shown.running, shown.may_drive) = (snapshot.running.clone(), snapshot.may_drive);
        if let Some(commands) = snapshot.commands.filter(|_| has_just_opened) {
            self.out.update(&shown.quoted_id, &commands);
        }
        if has_just_opened && snapshot.may_be_behind {
            self.notice(
                &session,
                "This session's machine is unreachable, so its history may be behind",
            );
        } else if has_just_opened && snapshot.running.is_some() {
            self.notice(&session, "A turn is running in this session");
        }
        self.roots.extend(snapshot.children.into_iter().map(|child| (child, session.clone())));
        self.settle(&session, |request| {
            snapshot.requests.iter().all(|open| open.request != request)
        });
        for question in snapshot.requests.iter().filter(|_| snapshot.may_drive) {
            match self.sessions[&session].dialogs.repeat(&session, question.request) {
                Some(answer) => _ = self.resumer.request(wire::ANSWER, answer),
                None => self.ask(&session, question),
            }
        }
    }

    fn ask(&mut self, session: &Arc<str>, question: &Question) {
        let knows_children = self.takes(UpdateKind::SubagentUpdate.gate());
        let suits = self.handshake.as_ref().is_some_and(|handshake| question.suits(handshake));
        let shown =
            self.sessions.get_mut(session).filter(|it| suits && !it.dialogs.has(question.request));
        if let Some(shown) = shown {
            let id = self
                .asked
                .open(Asked::Question { session: session.clone(), request: question.request });
            let params = &question.params;
            let params =
                if knows_children { params.clone() } else { params.with("sessionId", &**session) };
            self.out.request(&id, &question.method, &params);
            shown.dialogs.open(question.request, id);
        }
    }

    fn end_prompt(&mut self, session: &str, key: &str, response: &Result<Json, RpcError>) {
        let Some(shown) = self.sessions.get_mut(session) else { return };
        if let Some(index) = shown.prompts.iter().position(|(own, _)| own == key) {
            self.out.response(&shown.prompts.remove(index).1, response);
        }
    }

    fn notice(&mut self, session: &str, title: &str) {
        self.show(session, UpdateKind::Notice, object! { "severity": "info", "title": title });
    }

    /// Shows an update of our own making.
    fn show(&mut self, session: &str, kind: UpdateKind, fields: Json) {
        let shown =
            self.sessions.get(session).filter(|it| !matches!(it.phase, Phase::Reloading(_)));
        if let Some(shown) = shown.filter(|_| self.takes(kind.gate())) {
            self.out.update(&shown.quoted_id, &fields.with("sessionUpdate", kind.name()));
        }
    }

    #[inline]
    fn takes(&self, gate: Gate) -> bool {
        self.handshake.as_ref().is_some_and(|handshake| handshake.allows(gate, None))
    }
}
