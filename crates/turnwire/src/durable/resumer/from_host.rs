//! The host's records, responses and requests.

use turnwire_proto::{CANCEL_REQUEST, Id, JsonError, Message, RawUpdate};

use super::{Attachment, Origin, Resume, Tracked};
use crate::{
    Json, RpcError,
    durable::{Entry, Event, Record, Snapshot, wire},
};

/// How often one request may meet a keeper that has just gone.
const MAX_TRIES: u8 = 8;

impl Resume {
    #[inline]
    pub fn handle(&mut self, message: Message) -> Result<(), JsonError> {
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
        let place = Place::of(&update)?;
        let session = place.root.map_or_else(|| update.session_id(), Into::into);
        if let Some(session) = self.sessions.get(&*session).map(|tracked| tracked.id.clone()) {
            let (offset, ts) = (place.offset, place.ts);
            self.handle_record(&session, Record { offset, ts, entry: Entry::Update(update) });
        }
        Ok(())
    }

    #[inline]
    fn handle_record(&mut self, session: &str, record: Record) {
        let Some(tracked) = self.sessions.get_mut(session) else { return };
        match tracked.accept(&record) {
            Ok(true) => {
                self.events.push_back(Event::Record { session: tracked.id.clone(), record })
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
            wire::ATTACHED => self.handle_attached(&session()?, &params)?,
            wire::CAUGHT_UP => {
                let snapshot: Snapshot = serde_json::from_str(params.as_str())?;
                let tracked = self.sessions.get_mut(&snapshot.session_id);
                if let Some(tracked) = tracked.filter(|it| it.attachment == Attachment::Attached) {
                    tracked.had_prompt = !snapshot.is_blank;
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
        let is_new = pending.method == "session/new";
        let tracked = self
            .sessions
            .entry(session.into())
            .or_insert_with(|| Tracked::new(session, &pending.params, is_new));
        if tracked.next != from {
            (tracked.next, tracked.turn_updates) = (from, None);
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
            && tracked.is_some_and(|it| !it.had_prompt && it.attachment == Attachment::Attaching)
        {
            pending.is_sent = false;
            return;
        }
        let Some(pending) = self.remove(request) else { return };
        match (&mut result, pending.method.as_str()) {
            (Err(error), _) if pending.origin == Origin::Reattachment => {
                self.reattachment_failed(&pending, error.clone());
            }
            (Err(_), _) => {}
            (Ok(_), "initialize") => self.greeting = Some(pending.params.compact()),
            (Ok(_), "authenticate") => self.authenticate = Some(pending.params.compact()),
            (Ok(_), "logout") => self.authenticate = None,
            (Ok(_), "session/set_mode" | "session/set_config_option") => {
                let tracked = pending.session.as_ref().and_then(|it| self.sessions.get_mut(it));
                if let Some(tracked) = tracked.filter(|it| !it.had_prompt) {
                    tracked.note_choice(&pending.method, &pending.params);
                }
            }
            (Ok(result), _) if pending.has_attached && pending.opens_new => {
                *result = result.with("sessionId", &pending.session);
            }
            (Ok(_), _) => {}
        }
        if pending.origin == Origin::Request {
            self.events.push_back(Event::Response { request, result });
        }
    }
}

/// What the keeper adds to an update.
#[derive(serde::Deserialize)]
struct Place {
    offset: u64,
    ts: u64,
    root: Option<String>,
}

impl Place {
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
