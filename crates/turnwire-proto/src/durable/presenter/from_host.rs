//! The host's responses, requests and snapshots.

use std::sync::Arc;

use super::{Asked, Phase, Presenter, Relayed, RelayedCall, ShownSession, adapter::Severity};
use crate::{
    Id, Json, RpcError,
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
                Entry::Missing(gap) if gap.first != record.offset => {}
                entry => self.handle_entry(host, &session, entry),
            },
            Event::Attached { session, request } => self.handle_attached(session, request),
            Event::Response { request, result } => self.handle_response(host, request, result),
            Event::CaughtUp(snapshot) => self.handle_snapshot(host, &snapshot),
            Event::Detached { session, error } => {
                if let Some(shown) = self.sessions.get_mut(&session) {
                    shown.status.tell_loss(&session, &error, &mut self.editor);
                }
                self.end_dialogs_and_prompts(&session, &Err(error));
            }
            Event::Request { id, .. } if self.asked.len() >= MAX_OPEN => {
                host.respond(id, &Err(RpcError::internal("Too many requests await the editor")));
            }
            Event::Request { id, method, params } => {
                let id = self.asked.open(Asked::Call(id, method.clone()));
                self.editor.out.request(&id, &method, &params);
            }
            Event::Withdrawn { id } => self.handle_withdrawn(id),
            Event::Notification { method, .. } if wire::is_own_method(&method) => {}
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
        let shown = self
            .sessions
            .entry(session)
            .or_insert_with(|| ShownSession { phase, ..ShownSession::default() });
        if shown.phase == Phase::Reloading(request) {
            // The editor starts its view afresh.
            shown.phase = Phase::History(request);
            (shown.status, shown.echo, shown.terminals) = Default::default();
        }
        if let Some(Relayed::Call(call)) = self.relayed.get(&request) {
            shown.paths = call.paths.clone();
            shown.warning = (!call.withheld_servers.is_empty()).then(|| {
                let names = call.withheld_servers.join("`, `");
                format!("These MCP servers are programs of this machine, and were not sent to the host: `{names}`")
            });
        }
    }

    fn handle_response(&mut self, host: &Resumption, request: u64, result: Result<Json, RpcError>) {
        match self.relayed.remove(&request) {
            Some(Relayed::Initialize(id)) => self.editor.finish_initialize(&id, result),
            Some(Relayed::Call(call)) => self.finish_call(host, request, call, result),
            // Success only says that the prompt is on disk. Its ending is a record.
            Some(Relayed::Prompt { session, key }) if result.is_err() => {
                self.end_prompt(&session, &key, &result);
            }
            _ => {}
        }
    }

    fn finish_call(
        &mut self,
        host: &Resumption,
        request: u64,
        call: RelayedCall,
        mut result: Result<Json, RpcError>,
    ) {
        let was_load = self.loads.extract_if(|_, load| *load == request).count() > 0;
        for (session, shown) in &mut self.sessions {
            if ![Phase::Reloading(request), Phase::History(request)].contains(&shown.phase) {
                continue;
            }
            shown.phase = if result.is_ok() { Phase::Opened } else { Phase::Live };
            // Some editors hear nothing after the response, and a tool call can be part of a history.
            if result.is_ok() && was_load && !self.editor.takes_notices() {
                shown.status.tell_last_failure(session, &mut self.editor);
                let Some(state) = host.state(session) else { continue };
                if state.running().is_some() {
                    shown.status.tell_running(session, &mut self.editor);
                }
                if self.editor.habits.listens_only_when_asking
                    && (state.running().is_some() || !state.requests().is_empty())
                {
                    let text = "Send any prompt to see the rest, and any request that waits";
                    self.editor.tell(session, Severity::Info, text);
                }
            }
        }
        if let Some(paths) = call.paths {
            result = result.map(|result| paths.reversed().apply(&result));
        }
        self.editor.out.response(&call.id, &result);
    }

    fn handle_withdrawn(&mut self, call: u64) {
        let is_it = |asked: &Asked| matches!(asked, Asked::Call(it, _) if *it == call);
        let found = self.asked.iter().find(|(_, asked)| is_it(asked)).map(|(id, _)| Id::from(id));
        if let Some(id) = found {
            self.asked.complete(&id);
            self.editor.withdraw_request(&id);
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
            if shown.prompts.is_empty() {
                self.editor.stop_listening(&session);
            }
            self.show_present_state(snapshot);
        }
        let is_open = |request| snapshot.requests.iter().any(|open| open.request == request);
        self.close_dialogs(&session, |request| !is_open(request));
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
        let Some(shown) = self.sessions.get_mut(&**session) else { return };
        if let Some(warning) = shown.warning.take() {
            self.editor.tell(session, Severity::Warning, &warning);
        }
        shown.status.tell_last_failure(session, &mut self.editor);
        if snapshot.may_be_behind {
            let text = "This session's machine is unreachable, so its history may be behind";
            self.editor.tell(session, Severity::Warning, text);
        } else if snapshot.running.is_some() {
            shown.status.tell_running(session, &mut self.editor);
        }
    }

    /// Puts a question to the editor, once. One that it cannot answer, it is told of.
    pub(super) fn ask(&mut self, session: &Arc<str>, question: &Question) {
        let Some(shown) = self.sessions.get_mut(session) else { return };
        let request = question.request;
        if shown.dialogs.has(request) || !self.editor.is_listening(session) {
            return;
        }
        if !shown.may_drive || !self.editor.takes_question(question) {
            shown.dialogs.pass_over(request);
            let text = "The agent waits for an answer that this editor cannot give";
            return self.editor.tell(session, Severity::Info, text);
        }
        let id = self.asked.open(Asked::Question { session: session.clone(), request });
        match &shown.paths {
            Some(paths) => {
                let params = paths.reversed().apply(&question.params);
                self.editor.ask(&id, session, &Question { params, ..question.clone() });
            }
            None => self.editor.ask(&id, session, question),
        }
        shown.dialogs.open(request, id);
    }

    /// Says whether the prompt was this editor's own.
    pub(super) fn end_prompt(
        &mut self,
        session: &str,
        key: &str,
        response: &Result<Json, RpcError>,
    ) -> bool {
        let Some(shown) = self.sessions.get_mut(session) else { return false };
        let Some(index) = shown.prompts.iter().position(|(own, _)| own == key) else {
            return false;
        };
        let (_, id) = shown.prompts.remove(index);
        self.editor.end_prompt(&id, response);
        if shown.prompts.is_empty() && shown.phase == Phase::Live {
            self.editor.stop_listening(session);
        }
        true
    }
}
