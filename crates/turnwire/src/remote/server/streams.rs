//! A connection's event streams: one of its own, and one for each session.

use std::{collections::HashMap, num::NonZeroU64, pin::pin, sync::Arc, time::Duration};

use axum::{body::Bytes, http::StatusCode};
use futures_util::Stream;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};
use tokio_util::sync::CancellationToken;
use turnwire_proto::{Id, Message, UpdateKind};

use super::{Refusal, refusal};
use crate::{
    CloseReason,
    remote::{KEEP_ALIVE, http},
    transport::Frame,
};

/// How long events wait for a client to open their stream.
const READER_PATIENCE: Duration = Duration::from_secs(30);
/// With this much in one stream, or on its way to the sockets, the sender waits.
const FULL_BYTES: usize = 2 << 10;
/// The same for a stream that is not open yet.
const UNOPENED_BYTES: usize = 64 << 10;
const MAX_EXPECTED: usize = 16_384;
/// The key of the connection's own stream.
const OWN: &str = "";

pub(super) struct Streams {
    state: Mutex<State>,
    changed: Notify,
    /// The client has left, or has lost a stream and so perhaps a message.
    pub input_ended: CancellationToken,
    is_sequenced: bool,
}

#[derive(Default)]
struct State {
    queues: HashMap<String, Queue>,
    /// The sessions whose streams these requests' responses go to, behind their updates.
    expected: HashMap<String, String>,
    /// Clients open no stream for a subagent, so its session goes by its root's.
    roots: HashMap<String, String>,
    /// The size of all [`Unwritten`] events.
    unwritten: usize,
    is_finished: bool,
}

#[derive(Default)]
struct Queue {
    events: Vec<u8>,
    has_reader: bool,
}

impl Streams {
    pub fn new(is_sequenced: bool) -> Self {
        let state = State { queues: [(OWN.into(), Queue::default())].into(), ..State::default() };
        Self {
            state: Mutex::new(state),
            changed: Notify::new(),
            input_ended: CancellationToken::new(),
            is_sequenced,
        }
    }

    pub fn expect_response(
        &self,
        request: &Id,
        session: &str,
        max_streams: usize,
    ) -> Result<(), Refusal> {
        let mut state = self.state.lock();
        if state.expected.len() >= MAX_EXPECTED {
            return Err(refusal(
                StatusCode::TOO_MANY_REQUESTS,
                "Too many requests await a response",
            ));
        }
        state.queue(session, max_streams)?;
        state.expected.insert(request.to_string(), session.into());
        Ok(())
    }

    pub async fn send(
        &self,
        events: impl Iterator<Item = (Option<NonZeroU64>, Frame)>,
    ) -> Result<(), CloseReason> {
        {
            let mut state = self.state.lock();
            if state.is_finished {
                return Err(CloseReason::Closed);
            }
            for (id, frame) in events {
                let events = &mut state.route(&frame, self.is_sequenced).events;
                if let Some(id) = id {
                    events.extend_from_slice(b"id: ");
                    events.extend_from_slice(itoa::Buffer::new().format(id.get()).as_bytes());
                    events.push(b'\n');
                }
                events.extend_from_slice(b"data: ");
                let start = events.len();
                events.extend_from_slice(frame.as_bytes());
                // A carriage return, which JSON allows between tokens, would end the line.
                if memchr::memchr(b'\r', &events[start..]).is_some() {
                    events[start..]
                        .iter_mut()
                        .filter(|byte| **byte == b'\r')
                        .for_each(|byte| *byte = b' ');
                }
                events.extend_from_slice(b"\n\n");
            }
        }
        self.changed.notify_waiters();
        let is_full = |queue: &Queue| {
            queue.events.len() >= if queue.has_reader { FULL_BYTES } else { UNOPENED_BYTES }
        };
        let room = async {
            let opened = self.until(|state| {
                state.queues.values().all(|it| it.has_reader || !is_full(it)).then_some(())
            });
            timeout(READER_PATIENCE, opened).await.map_err(|_| {
                CloseReason::Failed("the client opened no stream for a session".into())
            })?;
            self.until(|state| {
                (state.unwritten < FULL_BYTES && !state.queues.values().any(is_full)).then_some(())
            })
            .await;
            Ok(())
        };
        tokio::select! {
            biased;
            room = room => room,
            () = self.input_ended.cancelled() => Err(CloseReason::PeerClosed),
        }
    }

    async fn until<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = pin!(self.changed.notified());
            if let Some(found) = check(&mut self.state.lock()) {
                return found;
            }
            changed.await;
        }
    }

    pub fn subscribe(
        self: &Arc<Self>,
        session: Option<&str>,
        max_streams: usize,
    ) -> Result<impl Stream<Item = Bytes> + use<>, Refusal> {
        let key = session.unwrap_or(OWN);
        if std::mem::replace(&mut self.state.lock().queue(key, max_streams)?.has_reader, true) {
            return Err(refusal(StatusCode::CONFLICT, "That stream has a reader"));
        }
        self.changed.notify_waiters();
        let reader = StreamReader { streams: self.clone(), key: key.into() };
        Ok(futures_util::stream::unfold(reader, async |reader| {
            Some((reader.next().await?, reader))
        }))
    }

    /// Ends the connection if its client does not open its stream soon.
    pub fn await_reader(self: &Arc<Self>) {
        let streams = self.clone();
        tokio::spawn(async move {
            let opened = streams.until(|state| {
                (state.is_finished || state.queues.get(OWN)?.has_reader).then_some(())
            });
            if timeout(READER_PATIENCE, opened).await.is_err() {
                streams.input_ended.cancel();
            }
        });
    }

    /// Each stream ends after what it holds.
    pub fn finish(&self) {
        self.state.lock().is_finished = true;
        self.changed.notify_waiters();
    }

    pub async fn drained(&self) {
        self.until(|state| {
            (state.is_finished && state.queues.values().all(|it| it.events.is_empty()))
                .then_some(())
        })
        .await;
    }

    pub fn abort(&self) {
        self.state.lock().queues.values_mut().for_each(|queue| queue.events = Vec::new());
        self.finish();
    }
}

impl State {
    fn queue(&mut self, session: &str, max_streams: usize) -> Result<&mut Queue, Refusal> {
        if self.queues.len() > max_streams && !self.queues.contains_key(session) {
            return Err(refusal(
                StatusCode::TOO_MANY_REQUESTS,
                "This connection has as many sessions as it may",
            ));
        }
        Ok(self.queues.entry(session.into()).or_default())
    }

    /// Under sequencing any stream will do, so one that is not open yet is not waited for.
    fn route(&mut self, frame: &Frame, is_sequenced: bool) -> &mut Queue {
        let message = Message::parse(frame.clone()).ok();
        let mut session = message.as_ref().and_then(http::session_of);
        if let Some(root) = session.as_ref().and_then(|session| self.roots.get(&**session)) {
            session = Some(root.clone().into());
        }
        match &message {
            _ if is_sequenced => {}
            Some(response @ Message::Response { id, .. }) => {
                session = self.expected.remove(&id.to_string()).map(Into::into);
                http::opened_session(response)
                    .into_iter()
                    .for_each(|opened| _ = self.queues.entry(opened).or_default());
            }
            Some(Message::Update(update)) if update.kind() == UpdateKind::SubagentUpdate => {
                self.roots.extend(
                    update.json().get_text("sessionId").zip(session.as_deref().map(String::from)),
                );
            }
            _ => {}
        }
        let is_usable = |session: &&str| {
            self.queues.get(*session).is_some_and(|it| it.has_reader || !is_sequenced)
        };
        let key = session.as_deref().filter(is_usable).unwrap_or(OWN);
        self.queues.get_mut(key).expect("the connection's own stream always exists")
    }
}

struct StreamReader {
    streams: Arc<Streams>,
    key: String,
}

impl StreamReader {
    async fn next(&self) -> Option<Bytes> {
        let events = self.streams.until(|state| {
            // A client takes the end of the connection's stream for the end of all.
            let others_are_open =
                self.key == OWN && state.queues.iter().any(|(key, it)| key != OWN && it.has_reader);
            let events = std::mem::take(&mut state.queues.get_mut(&self.key)?.events);
            state.unwritten += events.len();
            (!events.is_empty() || (state.is_finished && !others_are_open)).then_some(events)
        });
        let Ok(mut events) = timeout(KEEP_ALIVE, events).await else {
            return Some(Bytes::from_static(b":\n\n"));
        };
        self.streams.changed.notify_waiters();
        events.shrink_to_fit();
        (!events.is_empty())
            .then(|| Bytes::from_owner(Unwritten { events, streams: self.streams.clone() }))
    }
}

/// Events that the HTTP server has taken and not yet written. They count, since it would take many
/// more for a client that has stalled.
struct Unwritten {
    events: Vec<u8>,
    streams: Arc<Streams>,
}

impl AsRef<[u8]> for Unwritten {
    fn as_ref(&self) -> &[u8] {
        &self.events
    }
}

impl Drop for Unwritten {
    fn drop(&mut self) {
        self.streams.state.lock().unwritten -= self.events.len();
        self.streams.changed.notify_waiters();
    }
}

impl Drop for StreamReader {
    /// What was handed to a dead socket is lost, so the connection ends, unless this was the stream
    /// of a session in which the client waits for nothing.
    fn drop(&mut self) {
        let mut state = self.streams.state.lock();
        let is_awaited = self.key == OWN
            || self.streams.is_sequenced
            || state.expected.values().any(|it| *it == self.key);
        if is_awaited {
            state.queues.entry(self.key.clone()).or_default().has_reader = false;
            self.streams.input_ended.cancel();
        } else if let Some(unsent) = state.queues.remove(&self.key) {
            state.queues.entry(OWN.into()).or_default().events.extend(unsent.events);
        }
        self.streams.changed.notify_waiters();
    }
}
