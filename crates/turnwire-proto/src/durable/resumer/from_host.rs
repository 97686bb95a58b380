//! The host's records, responses and requests.

use super::{Attachment, Origin, Resumption, TrackedSession};
use crate::{
    Id, Json, JsonError, Message, RawUpdate, RpcError,
    durable::{Call, Entry, Event, Record, Snapshot, wire},
    method::CANCEL_REQUEST,
};

/// How often one request may meet a keeper that has just gone.
const MAX_TRIES: u8 = 8;

impl Resumption {
    /// The host has sent a message. An error means that no turnwire host would send it.
    #[inline]
    pub fn handle_message(&mut self, message: Message) -> Result<(), JsonError> {
        match message {
            Message::Update(update) => return self.handle_update(update),
            Message::Response { id, result } => {
                self.handle_response(id.number().unwrap_or(0), result)
            }
            Message::Request { id, method, params } => {
                self.last_id += 1;
                self.asked.insert(self.last_id, id);
                self.events.push_back(Event::Request { id: self.last_id, method, params });
            }
            Message::Notification { method, params } => self.handle_notification(method, params)?,
        }
        self.send_due();
        Ok(())
    }

    #[inline]
    fn handle_update(&mut self, update: RawUpdate) -> Result<(), JsonError> {
        let RecordMark { offset, ts, root } = RecordMark::of(&update)?;
        let session = root.map_or_else(|| update.session_id(), Into::into);
        if let Some(session) = self.sessions.get(&*session).map(|tracked| tracked.id.clone()) {
            self.handle_record(&session, Record { offset, ts, entry: Entry::Update(update) });
        }
        Ok(())
    }

    #[inline]
    fn handle_record(&mut self, session: &str, record: Record) {
        let Some(tracked) = self.sessions.get_mut(session) else { return };
        tracked.take_skip();
        match tracked.is_next(&record) {
            Ok(true) => {
                let (session, settled) = (tracked.id.clone(), tracked.state.apply(&record));
                self.events.push_back(Event::Record { session, record, settled });
            }
            Ok(false) => {}
            Err(gap) => self.fail_session(session, gap),
        }
    }

    fn handle_notification(&mut self, method: String, params: Json) -> Result<(), JsonError> {
        let session = || params.field::<String>("sessionId");
        match method.as_str() {
            wire::HEARTBEAT => {}
            wire::RECORD => {
                let payload = params.given("payload").unwrap_or_else(Json::null);
                let entry = Entry::read(&params.field::<String>("kind")?, payload)?;
                let record =
                    Record { offset: params.field("offset")?, ts: params.field("ts")?, entry };
                self.handle_record(&session()?, record);
            }
            wire::SKIP => {
                if let Some(tracked) = self.sessions.get_mut(&*session()?) {
                    tracked.skip = Some(params.field("from")?..=params.field("to")?);
                }
            }
            wire::ATTACHED => self.handle_attached(&session()?, &params)?,
            wire::CAUGHT_UP => {
                let snapshot: Snapshot = serde_json::from_str(params.as_str())?;
                let tracked = self.sessions.get_mut(&snapshot.session_id);
                if let Some(tracked) = tracked.filter(|it| it.attachment == Attachment::Attached) {
                    tracked.catch_up(&snapshot);
                    self.events.push_back(Event::CaughtUp(snapshot));
                }
            }
            wire::DETACHED => match params.get("error") {
                Some(error) => self.fail_session(&session()?, RpcError::from_json(&error)),
                None => self.reattach(&session()?),
            },
            CANCEL_REQUEST => {
                let target = params.get("requestId").and_then(Id::from_json);
                let withdrawn = self.asked.iter().find(|(_, id)| Some(*id) == target.as_ref());
                if let Some(id) = withdrawn.map(|(id, _)| *id) {
                    self.asked.remove(&id);
                    self.events.push_back(Event::Withdrawn { id });
                }
            }
            _ => self.events.push_back(Event::Notification { method, params }),
        }
        Ok(())
    }

    fn handle_attached(&mut self, session: &str, params: &Json) -> Result<(), JsonError> {
        let (request, from) = (params.field("request")?, params.field("from")?);
        let Some(pending) = self.pending.get_mut(&request) else { return Ok(()) };
        let is_first = !std::mem::replace(&mut pending.has_attached, true);
        // From now on, sending it again means attaching, and not making another session.
        pending.session = Some(session.into());
        let is_new = pending.call == Call::NewSession;
        let tracked = self
            .sessions
            .entry(session.into())
            .or_insert_with(|| TrackedSession::new(session, &pending.params, is_new));
        if !is_new {
            tracked.note_opening(&pending.params);
        }
        tracked.skip = None;
        if tracked.state.next_offset() != from {
            tracked.state.restart_at(from);
        }
        (tracked.attachment, tracked.journal) = (Attachment::Attached, params.get_text("journal"));
        if is_first && pending.origin == Origin::Request {
            self.events.push_back(Event::Attached { session: tracked.id.clone(), request });
        }
        let with_session = pending.params.with("sessionId", session);
        self.pending_bytes =
            self.pending_bytes - pending.params.as_str().len() + with_session.as_str().len();
        pending.params = with_session;
        Ok(())
    }

    fn handle_response(&mut self, request: u64, mut result: Result<Json, RpcError>) {
        let Some(pending) = self.pending.get_mut(&request) else { return };
        if let Err(error @ RpcError { code: wire::TRY_AGAIN, .. }) = &result
            && pending.tries < MAX_TRIES
        {
            pending.tries += 1;
            return self.send_again(request, &error.message);
        }
        // It crossed the news that its blank session had gone, and waits for that to be made anew.
        let tracked = pending.session.as_ref().and_then(|session| self.sessions.get(session));
        if matches!(result, Err(RpcError { code: RpcError::NOT_FOUND, .. }))
            && pending.origin == Origin::Request
            && tracked.is_some_and(|it| it.is_blank() && it.attachment == Attachment::Attaching)
        {
            pending.is_sent = false;
            return;
        }
        let Some(pending) = self.remove(request) else { return };
        match (&mut result, &pending.call) {
            (Err(error), _) if pending.origin == Origin::Reattachment => {
                self.handle_failed_reattachment(&pending, error.clone());
            }
            (Err(_), _) => {}
            (Ok(_), Call::Initialize) => self.greeting = Some(pending.params.compact()),
            (Ok(_), Call::Authenticate) => self.login = Some(pending.params.compact()),
            (Ok(_), Call::Logout) => self.login = None,
            (Ok(_), call) if call.changes_settings() => {
                let session = pending.session.as_deref().unwrap_or_default();
                if let Some(tracked) = self.sessions.get_mut(session) {
                    tracked.note_change(call, &pending.params);
                }
            }
            (Ok(result), _) if pending.has_attached && pending.makes_session => {
                *result = result.with("sessionId", &pending.session);
            }
            (Ok(_), _) => {}
        }
        if pending.origin == Origin::Request {
            self.events.push_back(Event::Response { request, result });
        }
    }
}

/// What a keeper adds to an update, to make it a record.
#[derive(serde::Deserialize)]
struct RecordMark {
    offset: u64,
    ts: u64,
    root: Option<String>,
}

impl RecordMark {
    #[inline]
    fn of(update: &RawUpdate) -> Result<Self, JsonError> {
        let meta = update.meta().unwrap_or_else(Json::null);
        // The agent's part of `_meta` may be beyond decoding.
        Self::as_keepers_write_it(meta.as_str()).map_or_else(|| meta.field("turnwire"), Ok)
    }

    #[inline]
    fn as_keepers_write_it(meta: &str) -> Option<Self> {
        fn number<'a>(text: &'a str, key: &str) -> Option<(u64, &'a str)> {
            let text = text.strip_prefix(key)?;
            let (digits, rest) = text.split_at(text.bytes().position(|it| !it.is_ascii_digit())?);
            Some((digits.parse().ok()?, rest))
        }
        let (offset, rest) = number(meta, r#"{"turnwire":{"offset":"#)?;
        let (ts, rest) = number(rest, r#","ts":"#)?;
        rest.starts_with('}').then_some(Self { offset, ts, root: None })
    }
}
