//! The host's records and responses.

use std::sync::Arc;

use super::{Asked, Dialogs, Phase, Presenter, Relayed, ShownSession};
use crate::{
    Id, Json, RawUpdate, RpcError, UpdateKind,
    durable::{Call, Entry, Event, Question, Resumption, Snapshot, wire},
};

/// How many of our requests to the editor may be open.
const MAX_OPEN: usize = 16_384;

impl Presenter {
    /// Takes an event that has just come from `host`.
    #[inline]
    pub fn handle_event(&mut self, host: &mut Resumption, event: Event) {
        match event {
            Event::Record { session, record, .. } => match &record.entry {
                Entry::Update(update) => self.handle_update(&session, update),
                entry => self.handle_entry(host, &session, entry),
            },
            Event::Attached { session, request } => self.handle_attached(session, request),
            Event::Response { request, result } => self.handle_response(request, result),
            Event::CaughtUp(snapshot) => self.handle_snapshot(host, &snapshot),
            Event::Detached { session, error } => {
                self.end_dialogs_and_prompts(&session, &Err(error));
            }
            Event::Request { id, .. } if self.asked.len() >= MAX_OPEN => {
                host.respond(id, &Err(RpcError::internal("Too many requests await the editor")));
            }
            Event::Request { id, method, params } => {
                self.editor.out.request(&self.asked.open(Asked::Call(id)), &method, &params);
            }
            Event::Withdrawn { id } => self.handle_withdrawn(id),
            Event::Notification { method, .. } if method == wire::STRAY => {}
            Event::Notification { method, params } => {
                self.editor.out.notification(&method, &params)
            }
            Event::Offline(_) | Event::Online => {}
        }
    }

    fn handle_attached(&mut self, session: Arc<str>, request: u64) {
        let phase = match self.loads.get(&*session) {
            Some(&later_load) if later_load > request => Phase::Reloading(later_load),
            _ => Phase::History(request),
        };
        let shown = self.sessions.entry(session).or_insert_with(|| ShownSession {
            phase,
            prompts: Vec::new(),
            may_drive: false,
            dialogs: Dialogs::default(),
        });
        if shown.phase == Phase::Reloading(request) {
            shown.phase = Phase::History(request);
        }
    }

    fn handle_response(&mut self, request: u64, result: Result<Json, RpcError>) {
        match self.relayed.remove(&request) {
            Some(Relayed::Initialize(id)) => self.editor.finish_initialize(&id, result),
            Some(Relayed::Call(id)) => {
                self.editor.out.response(&id, &result);
                self.loads.retain(|_, load| *load != request);
                for shown in self.sessions.values_mut() {
                    if [Phase::Reloading(request), Phase::History(request)].contains(&shown.phase) {
                        shown.phase = if result.is_ok() { Phase::Opened } else { Phase::Live };
                    }
                }
            }
            // Success only says that the prompt is on disk. Its ending is a record.
            Some(Relayed::Prompt { session, key }) if result.is_err() => {
                self.end_prompt(&session, &key, &result);
            }
            _ => {}
        }
    }

    fn handle_withdrawn(&mut self, call: u64) {
        let is_it = |asked: &Asked| matches!(asked, Asked::Call(it) if *it == call);
        let found = self.asked.iter().find(|(_, asked)| is_it(asked)).map(|(id, _)| Id::from(id));
        if let Some(id) = found {
            self.asked.complete(&id);
            self.editor.withdraw_request(&id);
        }
    }

    #[inline]
    fn handle_update(&mut self, session: &str, update: &RawUpdate) {
        let Some(shown) = self.sessions.get(session) else { return };
        let is_child = update.session_id() != session;
        let is_hidden = match (shown.phase, update.kind()) {
            (Phase::Live, _) => false,
            (Phase::Reloading(_), _) | (_, UpdateKind::Notice) => true,
            // The response and the snapshot bring the present state of these.
            (
                Phase::History(_),
                UpdateKind::AvailableCommandsUpdate
                | UpdateKind::CurrentModeUpdate
                | UpdateKind::ConfigOptionUpdate,
            ) => !is_child,
            _ => false,
        };
        if !is_hidden {
            self.editor.relay_update(update, is_child);
        }
    }

    fn handle_entry(&mut self, host: &Resumption, session: &Arc<str>, entry: &Entry) {
        let Some(shown) = self.sessions.get(session) else { return };
        let is_live = shown.phase == Phase::Live;
        let is_own = |key: &str| is_live && shown.prompts.iter().any(|(own, _)| own == key);
        let is_turn_running = host.state(session).is_some_and(|state| state.running().is_some());
        match entry {
            Entry::TurnCompleted(ending) | Entry::PromptDropped(ending) => {
                self.end_prompt(session, &ending.key, &ending.response());
            }
            Entry::RequestResolved(resolution) => {
                self.close_dialogs(session, |request| request == resolution.request);
            }
            _ if matches!(shown.phase, Phase::Reloading(_)) => {}
            Entry::TurnStarted(started) if !is_own(&started.key) => {
                self.editor.show_prompt(session, &started.prompt);
            }
            _ if !is_live => {}
            Entry::PromptQueued(queued) if is_own(&queued.key) && is_turn_running => {
                self.editor.show_notice(session, "Your prompt is queued behind a running turn");
            }
            Entry::RequestOpened(question) if shown.may_drive => self.ask(session, question),
            Entry::StrayOutput(_) => {
                let notice = "The agent wrote to a session that it has not opened";
                self.editor.show_notice(session, notice);
            }
            Entry::SettingsChanged(change) => self.editor.show_settings(session, change),
            _ => {}
        }
    }

    fn handle_snapshot(&mut self, host: &mut Resumption, snapshot: &Snapshot) {
        let session: Arc<str> = snapshot.session_id.as_str().into();
        let Some(shown) = self.sessions.get_mut(&session) else { return };
        let has_just_opened = match shown.phase {
            Phase::Reloading(_) | Phase::History(_) => return,
            phase => phase == Phase::Opened,
        };
        (shown.phase, shown.may_drive) = (Phase::Live, snapshot.may_drive);
        if has_just_opened {
            self.show_present_state(snapshot);
        }
        let is_open = |request| snapshot.requests.iter().any(|open| open.request == request);
        self.close_dialogs(&session, |request| !is_open(request));
        if !snapshot.may_drive {
            return;
        }
        for question in &snapshot.requests {
            // A new attachment must learn again that this editor has declined.
            match self.sessions[&session].dialogs.answer(&session, question.request) {
                Some(answer) => _ = host.request(Call::Answer, answer),
                None => self.ask(&session, question),
            }
        }
    }

    fn show_present_state(&mut self, snapshot: &Snapshot) {
        let session = &snapshot.session_id;
        if let Some(commands) = &snapshot.commands {
            self.editor.show_commands(session, commands);
        }
        if snapshot.may_be_behind {
            let notice = "This session's machine is unreachable, so its history may be behind";
            self.editor.show_notice(session, notice);
        } else if snapshot.running.is_some() {
            self.editor.show_notice(session, "A turn is running in this session");
        }
    }

    fn ask(&mut self, session: &Arc<str>, question: &Question) {
        let Some(shown) = self.sessions.get_mut(session) else { return };
        let request = question.request;
        if self.editor.takes_question(question) && !shown.dialogs.has(request) {
            let id = self.asked.open(Asked::Question { session: session.clone(), request });
            self.editor.ask(&id, session, question);
            shown.dialogs.open(request, id);
        }
    }

    fn end_prompt(&mut self, session: &str, key: &str, response: &Result<Json, RpcError>) {
        let Some(shown) = self.sessions.get_mut(session) else { return };
        if let Some(index) = shown.prompts.iter().position(|(own, _)| own == key) {
            let (_, id) = shown.prompts.remove(index);
            self.editor.end_prompt(&id, response);
        }
    }
}
