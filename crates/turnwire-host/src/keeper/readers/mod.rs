//! A keeper's clients: who they are, where each is in the journals, and what waits to be sent.

mod attachment;
mod audience;
mod condenser;
mod reads;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use turnwire::{
    Json, RpcError,
    durable::{
        Call, Snapshot,
        wire::{self, Position},
    },
    proto::{Batch, Handshake, Id, Message, object},
};

use super::{
    ClientCall, ClientId, Effect, Introduction,
    recorder::{Commit, Recorder},
};
use attachment::Attachment;

/// How much a client is given at a time.
pub(super) const FEED_BYTES: usize = 128 << 10;
/// How much that is in no journal may wait for a stalled client, before its link is closed.
pub(super) const MAX_UNSENT_BYTES: usize = 80 << 20;

#[derive(Default)]
pub(super) struct Readers {
    clients: BTreeMap<ClientId, Client>,
    effects: VecDeque<Effect>,
}

#[derive(Default)]
struct Client {
    introduction: Arc<Introduction>,
    /// Only the client's half is filled in.
    capabilities: Handshake,
    attachments: BTreeMap<Arc<str>, Attachment>,
    out: Batch,
    is_full: bool,
    times_fed: usize,
}

/// Clients that come and go.
impl Readers {
    pub fn introduce(&mut self, id: ClientId, request: &Id, params: &Json) {
        // Whatever else a later version sends, it learns ours from the answer.
        let introduction: Introduction = params.decode().unwrap_or_default();
        let mut client = Client::default();
        if let Some(initialize) = &introduction.initialize {
            client.capabilities.client = initialize.decode().unwrap_or_default();
        }
        client.introduction = Arc::new(introduction);
        client.out.response(request, &Ok(object! { "version": wire::VERSION }));
        self.clients.insert(id, client);
    }

    pub fn introduction(&self, id: ClientId) -> Option<&Arc<Introduction>> {
        Some(&self.clients.get(&id)?.introduction)
    }

    pub fn note_login(&mut self, id: ClientId, login: Option<Json>) {
        if let Some(client) = self.clients.get_mut(&id) {
            Arc::make_mut(&mut client.introduction).authenticate = login;
        }
    }

    /// Gives the sessions that it was attached to.
    pub fn remove(&mut self, id: ClientId) -> Vec<Arc<str>> {
        self.clients.remove(&id).unwrap_or_default().attachments.into_keys().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.clients.is_empty()
    }

    pub fn disconnect(&mut self, id: ClientId) {
        self.effects.push_back(Effect::Disconnect(id));
    }

    pub fn disconnect_all(&mut self) {
        self.effects.extend(std::mem::take(&mut self.clients).into_keys().map(Effect::Disconnect));
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }
}

/// Sending.
impl Readers {
    pub fn outputs(&mut self) -> impl Iterator<Item = (ClientId, &mut Batch)> {
        let with_output = self.clients.iter_mut().filter(|(_, client)| !client.out.is_empty());
        with_output.map(|(id, client)| (*id, &mut client.out))
    }

    pub fn set_full(&mut self, id: ClientId, is_full: bool) -> bool {
        let Some(client) = self.clients.get_mut(&id) else { return false };
        std::mem::replace(&mut client.is_full, is_full)
    }

    /// Sends frames at once, if the client is still there.
    pub fn send(&mut self, id: ClientId, write: impl FnOnce(&mut Batch)) {
        if let Some(client) = self.clients.get_mut(&id) {
            write(&mut client.out);
        }
    }

    /// Answers a request at once. A notification gets no answer.
    pub fn respond(&mut self, call: &ClientCall, response: Result<Json, RpcError>) {
        if let Some(id) = &call.id {
            self.send(call.client, |out| out.response(id, &response));
        }
    }

    /// Sends frames behind the session's records so far, and so not before those are on disk.
    /// Without a session they go at once.
    pub fn send_in_order(
        &mut self,
        recorder: Option<&mut Recorder>,
        id: ClientId,
        write: impl FnOnce(&mut Batch),
    ) {
        let Some(client) = self.clients.get_mut(&id) else { return };
        let Some(recorder) = recorder else { return write(&mut client.out) };
        let mut frames = Batch::default();
        write(&mut frames);
        let Some(attachment) = client.attachments.get_mut(recorder.id()) else {
            return recorder.send_after_commit(id, frames);
        };
        attachment.defer(recorder.state().last_offset(), frames);
        if attachment.deferred_bytes() > MAX_UNSENT_BYTES {
            self.disconnect(id);
        }
    }

    pub fn respond_in_order(
        &mut self,
        recorder: Option<&mut Recorder>,
        call: &ClientCall,
        response: Result<Json, RpcError>,
    ) {
        if let Some(id) = &call.id {
            self.send_in_order(recorder, call.client, |out| out.response(id, &response));
        }
    }

    /// Shares what has just reached the disk.
    pub fn handle_commit(&mut self, session: &str, commit: Commit) {
        for (id, frames) in commit.frames {
            self.send(id, |out| out.append(&frames));
        }
        for attachment in self.attachments_to(session) {
            attachment.offer(&commit.segments);
        }
    }
}

/// Attaching and detaching.
impl Readers {
    pub fn is_attached(&self, id: ClientId, session: &str) -> bool {
        self.attachment(id, session).is_some()
    }

    pub fn has_any_attached(&self, session: &str) -> bool {
        self.clients.values().any(|client| client.attachments.contains_key(session))
    }

    /// The first offset that a load or a resume asks for.
    pub fn start_of(&self, call: &ClientCall, recorder: &Recorder) -> Result<u64, RpcError> {
        let (position, state) = (wire::decode_own::<Position>(&call.params)?, recorder.state());
        let end = state.next_offset();
        if position.journal.is_some_and(|journal| journal != state.created().journal) {
            return Err(RpcError::new(RpcError::NOT_FOUND, "That offset is from another journal"));
        }
        if call.method == Call::ResumeSession {
            return Ok(self
                .attachment(call.client, recorder.id())
                .map_or(end, Attachment::next_offset));
        }
        match (position.from, position.last) {
            (Some(from), _) if from > end => {
                let why = format!("Offset {from} is past the end; the next is {end}");
                Err(RpcError::invalid_params(why))
            }
            (Some(from), _) => Ok(from.max(1)),
            (None, Some(last)) => Ok(end.saturating_sub(last).max(1)),
            (None, None) => Ok(1),
        }
    }

    /// Sends history from an offset, then `result` as the response, then the snapshot, and then
    /// live records.
    pub fn attach(
        &mut self,
        recorder: &mut Recorder,
        call: &ClientCall,
        from: u64,
        result: Json,
        snapshot: Snapshot,
    ) {
        let (Some(client), Some(request)) = (self.clients.get_mut(&call.client), &call.id) else {
            return;
        };
        let attachment = client.attachments.entry(recorder.id().clone()).or_default();
        attachment.attendance = wire::decode_own(&call.params).unwrap_or_default();
        attachment.stop_condensing(recorder.quoted_id(), &mut client.out);
        attachment.move_to(from);
        if call.method == Call::LoadSession
            && wire::decode_own::<Position>(&call.params).is_ok_and(|it| it.condensed)
        {
            attachment.condense_until(recorder.committed());
        }
        let attached = object! {
            "sessionId": &**recorder.id(),
            "request": request.as_json(),
            "journal": recorder.state().created().journal,
            "from": from,
        };
        let mut announcement = Batch::default();
        announcement.notification(wire::ATTACHED, &attached);
        // An offset that is not on disk yet could be given out again after a crash.
        if from - 1 > recorder.committed() {
            attachment.defer(from - 1, announcement);
        } else {
            client.out.append(&announcement);
        }
        self.send_in_order(Some(recorder), call.client, |out| {
            out.response(request, &Ok(result));
            out.notification(wire::CAUGHT_UP, &Json::of(&snapshot));
        });
    }

    /// Detaches a client at its own wish, and says whether it was attached.
    pub fn detach(&mut self, id: ClientId, recorder: &mut Recorder) -> bool {
        let Some(attachment) = self.take_attachment(id, recorder.id()) else { return false };
        self.send_in_order(Some(recorder), id, |out| {
            for frames in attachment.deferred() {
                pass_calls(frames, out, None);
            }
        });
        true
    }

    /// Detaches every client of a session that is lost, and fails what waited for its records.
    pub fn fail_session(&mut self, recorder: Recorder, error: &RpcError) {
        for id in self.clients.keys().copied().collect::<Vec<_>>() {
            self.fail_attachment(id, recorder.id(), error);
        }
        for (id, frames) in recorder.into_unsent() {
            self.send(id, |out| pass_calls(&frames, out, Some(error)));
        }
    }

    fn fail_attachment(&mut self, id: ClientId, session: &str, error: &RpcError) {
        let Some(attachment) = self.take_attachment(id, session) else { return };
        self.send(id, |out| {
            out.notification(wire::DETACHED, &object! { "sessionId": session, "error": error });
            for frames in attachment.deferred() {
                pass_calls(frames, out, Some(error));
            }
        });
    }

    fn attachment(&self, id: ClientId, session: &str) -> Option<&Attachment> {
        self.clients.get(&id)?.attachments.get(session)
    }

    fn attachment_mut(&mut self, id: ClientId, session: &str) -> Option<&mut Attachment> {
        self.clients.get_mut(&id)?.attachments.get_mut(session)
    }

    fn take_attachment(&mut self, id: ClientId, session: &str) -> Option<Attachment> {
        self.clients.get_mut(&id)?.attachments.remove(session)
    }

    fn attachments_to(&mut self, session: &str) -> impl Iterator<Item = &mut Attachment> {
        self.clients.values_mut().filter_map(move |client| client.attachments.get_mut(session))
    }
}

/// Passes on the frames that somebody waits for, which are requests and responses. An error
/// replaces each response.
fn pass_calls(frames: &Batch, out: &mut Batch, error: Option<&RpcError>) {
    for frame in frames.frames() {
        match Message::parse(frame) {
            Ok(Message::Response { id, result }) => {
                out.response(&id, &error.cloned().map_or(result, Err));
            }
            Ok(request @ Message::Request { .. }) => out.message(&request),
            _ => {}
        }
    }
}
