//! Readers. Each is a position in a journal, so a stalled one holds back nobody.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use turnwire::{
    Json, RpcError,
    durable::wire::{self, Attendance, Position},
    proto::{Batch, Id, Message, object},
};

use super::{COPY, Call, ClientId, Effect, Keeper, Purpose, Read, session::Session};
use crate::journal::{JournalError, Segment};

/// How much a client is given at a time.
pub(super) const FEED_BYTES: usize = 128 << 10;
/// About what a notification adds to its record.
const WRAPPING_BYTES: usize = 150;
/// How far a reader may lag and still share what was just committed, in place of reading the disk.
const MAX_BACKLOG_BYTES: usize = 4 << 20;
/// How much that is in no journal may wait for a stalled client, before its link is closed.
pub(super) const MAX_UNSENT_BYTES: usize = 80 << 20;

#[derive(Default)]
pub(super) struct Attachment {
    /// The next offset to send.
    next: u64,
    /// Committed records from `next` on.
    backlog: VecDeque<Segment>,
    backlog_bytes: usize,
    is_reading: bool,
    /// Whether there may be something to send or to read.
    is_due: bool,
    /// Frames that go once the record with this offset has.
    deferred: VecDeque<(u64, Batch)>,
    deferred_bytes: usize,
    /// The open questions that this client will not answer.
    pub declined: HashSet<u64>,
    pub attendance: Attendance,
}

impl Attachment {
    pub fn offer(&mut self, segments: &[Segment]) {
        self.is_due = true;
        for segment in segments {
            let wanted = self.backlog.back().map_or(self.next, |last| last.last + 1);
            if (segment.first..=segment.last).contains(&wanted)
                && self.backlog_bytes < MAX_BACKLOG_BYTES
            {
                self.backlog_bytes += segment.text.len();
                self.backlog.push_back(segment.clone());
            }
        }
    }

    fn feed(&mut self, session: &Session, out: &mut Batch) {
        self.release_deferred(session, out);
        while out.len() < FEED_BYTES
            && let Some(segment) = self.backlog.pop_front()
        {
            self.backlog_bytes -= segment.text.len();
            out.reserve(
                segment.text.len() + (segment.last + 1 - segment.first) as usize * WRAPPING_BYTES,
            );
            for line in segment.lines(self.next) {
                line.notify(session.quoted_id.as_str(), out);
                self.next += 1;
                self.release_deferred(session, out);
            }
        }
        self.is_due = !self.backlog.is_empty();
    }

    #[inline]
    fn release_deferred(&mut self, session: &Session, out: &mut Batch) {
        // A reader that skips history may start ahead of the disk.
        let reached = session.committed.min(self.next - 1);
        while self.deferred.front().is_some_and(|(after, _)| *after <= reached) {
            let (_, frames) = self.deferred.pop_front().expect("it was just seen");
            self.deferred_bytes -= frames.len();
            out.append(&frames);
        }
    }

    fn defer(&mut self, after: u64, frames: Batch) {
        self.is_due = true;
        self.deferred_bytes += frames.len();
        let place = self.deferred.partition_point(|(other, _)| *other <= after);
        self.deferred.insert(place, (after, frames));
    }
}

/// Passes on the frames that somebody waits for: requests, and responses, as errors if one is given.
pub(super) fn pass_calls(frames: &Batch, out: &mut Batch, error: Option<&RpcError>) {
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

impl Keeper {
    pub(super) fn feed_clients(&mut self) {
        for (&id, client) in self.clients.iter_mut().filter(|(_, client)| !client.is_full) {
            // Each round starts at another session, so that a busy one starves no other.
            client.rounds += 1;
            let mut attachments: Vec<_> =
                client.attachments.iter_mut().filter(|(_, it)| it.is_due).collect();
            let first = client.rounds.checked_rem(attachments.len()).unwrap_or(0);
            attachments.rotate_left(first);
            for (name, attachment) in attachments {
                let session = &self.sessions[name];
                attachment.feed(session, &mut client.out);
                if attachment.next <= session.committed
                    && attachment.backlog.is_empty()
                    && !attachment.is_reading
                {
                    attachment.is_reading = true;
                    let read = Read {
                        session: name.clone(),
                        from: attachment.next,
                        client: id,
                        purpose: Purpose::Attachment,
                    };
                    self.effects.push_back(Effect::Read(read));
                }
            }
        }
    }

    /// Says whether a client's link is too full to be fed, and gives what was said before.
    pub fn set_client_full(&mut self, client: ClientId, is_full: bool) -> bool {
        self.clients
            .get_mut(&client)
            .is_some_and(|client| std::mem::replace(&mut client.is_full, is_full))
    }

    /// A read has ended.
    pub fn handle_read(&mut self, read: Read, segments: Result<Vec<Segment>, JournalError>) {
        let segments = segments.map_err(|error| error.to_rpc(&read.session));
        match &read.purpose {
            Purpose::Attachment => {}
            Purpose::Page(id, to) => {
                let page = segments.and_then(|it| page(&it, read.from, *to));
                return self.respond(read.client, id, &page);
            }
            Purpose::Copy(id) => {
                let copied = segments.and_then(|it| self.copy(&read, &it));
                return self.respond(read.client, id, &copied);
            }
        }
        let client = self.clients.get_mut(&read.client);
        let Some(attachment) = client.and_then(|it| it.attachments.get_mut(&read.session)) else {
            return;
        };
        attachment.is_reading = false;
        match segments {
            Ok(segments) if !segments.is_empty() => attachment.offer(&segments),
            Ok(_) => self.detach(
                read.client,
                &read.session,
                Some(&RpcError::internal("The journal ends early")),
            ),
            Err(error) => self.detach(read.client, &read.session, Some(&error)),
        }
    }

    fn copy(&mut self, read: &Read, segments: &[Segment]) -> Result<Json, RpcError> {
        let both = self.sessions.get(&read.session).zip(self.clients.get_mut(&read.client));
        let (session, client) = both.ok_or_else(|| RpcError::unknown_session(&read.session))?;
        segments.iter().for_each(|segment| segment.write_copy(&mut client.out));
        let next = segments.last().map_or(read.from, |segment| segment.last + 1);
        Ok(object! { "journal": session.history.created.journal, "next": next })
    }

    pub(super) fn start_read(
        &mut self,
        session: &Arc<str>,
        call: &Call,
        id: &Id,
    ) -> Result<(), RpcError> {
        let (from, to) =
            (call.params.field::<u64>("from")?.max(1), call.params.field::<Option<u64>>("to")?);
        let to = to.unwrap_or(u64::MAX).min(self.sessions[session].committed + 1);
        let read = Read {
            session: session.clone(),
            from: from.min(to),
            client: call.client,
            purpose: match call.method.as_str() {
                COPY => Purpose::Copy(id.clone()),
                _ => Purpose::Page(id.clone(), to),
            },
        };
        self.effects.push_back(Effect::Read(read));
        Ok(())
    }

    /// Serves `session/load` and `session/resume`.
    pub(super) fn attach_as_asked(
        &mut self,
        name: &Arc<str>,
        call: &Call,
        id: &Id,
    ) -> Result<(), RpcError> {
        let session = self.sessions.get_mut(name).expect("the caller found it");
        let (position, end): (Position, _) =
            (wire::decode_own(&call.params)?, session.writer.head() + 1);
        if position.journal.is_some_and(|journal| journal != session.history.created.journal) {
            return Err(RpcError::new(RpcError::NOT_FOUND, "That offset is from another journal"));
        }
        let attached =
            self.clients.get(&call.client).and_then(|client| client.attachments.get(name));
        let from = match (call.method.as_str(), position.from, position.last) {
            ("session/resume", ..) => attached.map_or(end, |attachment| attachment.next),
            (_, Some(from), _) if from > end => {
                return Err(RpcError::invalid_params(format!(
                    "Offset {from} is past the end; the next is {end}"
                )));
            }
            (_, Some(from), _) => from.max(1),
            (_, None, last) => last.map_or(1, |last| end.saturating_sub(last).max(1)),
        };
        session.note_opening(call);
        let result = session.history.settings.to_json();
        self.attach(name, call, id, from, result);
        Ok(())
    }

    /// History from `from`, then `result` as the response, then the snapshot, then live records.
    pub(super) fn attach(
        &mut self,
        name: &Arc<str>,
        call: &Call,
        request: &Id,
        from: u64,
        result: Json,
    ) {
        let client_id = call.client;
        let (session, Some(client)) = (&self.sessions[name], self.clients.get_mut(&client_id))
        else {
            return;
        };
        let attachment = client.attachments.entry(name.clone()).or_default();
        attachment.attendance = wire::decode_own(&call.params).unwrap_or_default();
        if attachment.next != from {
            (attachment.next, attachment.backlog, attachment.backlog_bytes) =
                (from, VecDeque::new(), 0);
        }
        let journal = &session.history.created.journal;
        let attached = object! { "sessionId": &**name, "request": request.as_json(), "journal": journal, "from": from };
        let mut announcement = Batch::default();
        announcement.notification(wire::ATTACHED, &attached);
        // An offset that is not on disk yet could be given out again after a crash.
        if from - 1 > session.committed {
            attachment.defer(from - 1, announcement);
        } else {
            client.out.append(&announcement);
        }
        let snapshot =
            session.history.snapshot(session.writer.head(), client.introduction.may_drive);
        self.send_in_order(name, client_id, |frames| {
            frames.response(request, &Ok(result));
            frames.notification(wire::CAUGHT_UP, &Json::of(&snapshot));
        });
    }

    /// With an error, the client is told.
    pub(super) fn detach(&mut self, id: ClientId, session: &str, error: Option<&RpcError>) {
        let Some(client) = self.clients.get_mut(&id) else { return };
        let Some(attachment) = client.attachments.remove(session) else { return };
        let pass_deferred = |out: &mut Batch| {
            attachment.deferred.iter().for_each(|(_, frames)| pass_calls(frames, out, error));
        };
        if error.is_none() {
            self.note_absence(session);
            return self.send_in_order(session, id, pass_deferred);
        }
        client.out.notification(wire::DETACHED, &object! { "sessionId": session, "error": error });
        pass_deferred(&mut client.out);
    }

    /// Sends frames behind the session's records so far, and so not before those are on disk.
    pub(super) fn send_in_order(
        &mut self,
        name: &str,
        client_id: ClientId,
        write: impl FnOnce(&mut Batch),
    ) {
        let Some(client) = self.clients.get_mut(&client_id) else { return };
        let Some(session) = self.sessions.get_mut(name) else { return write(&mut client.out) };
        let mut frames = Batch::default();
        write(&mut frames);
        let Some(attachment) = client.attachments.get_mut(name) else {
            return session.send_after_commit(client_id, frames);
        };
        attachment.defer(session.writer.head(), frames);
        if attachment.deferred_bytes > MAX_UNSENT_BYTES {
            self.effects.push_back(Effect::Disconnect(client_id));
        }
    }
}

fn page(segments: &[Segment], from: u64, to: u64) -> Result<Json, RpcError> {
    let lines =
        segments.iter().flat_map(|segment| segment.lines(from)).take_while(|line| line.offset < to);
    let records = lines
        .map(|line| line.to_json())
        .collect::<Result<Vec<_>, _>>()
        .map_err(RpcError::internal)?;
    Ok(object! { "next": from + records.len() as u64, "records": records })
}
