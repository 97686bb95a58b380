//! One Streamable HTTP connection: its posts, and its event streams merged by arrival.

use std::{
    collections::{HashMap, HashSet},
    num::NonZeroU64,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use tokio::{
    sync::{Semaphore, mpsc},
    time::{sleep, timeout},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use turnwire_proto::{FrameTooLarge, Message};

use super::{
    Caller,
    events::{self, Events},
};
use crate::{
    CloseReason,
    remote::http::{
        self, CONNECTION_HEADER, CONTROL, EVENT_STREAM, JSON, Part, SEQUENCE_HEADER, SESSION_HEADER,
    },
    transport::{Batch, Carrier, Frame, FrameReader, FrameWriter, Packet, async_trait},
};

const MAX_POSTS_IN_FLIGHT: usize = 8;
/// A larger frame goes to our own server in parts. This is half of what nginx takes by default.
const MAX_POST_BYTES: usize = 512 << 10;
/// A post that is refused as too large is halved, down to this.
const MIN_POST_BYTES: usize = 4 << 10;
/// Our own server sends further sessions on the connection's stream.
const MAX_SEQUENCED_STREAMS: usize = 32;
/// Once one stream has ended, how long the others have to deliver what they still carry.
const LAST_EVENTS: Duration = Duration::from_secs(1);

struct HttpState {
    caller: Caller,
    id: header::HeaderValue,
    events: mpsc::Sender<Events>,
    bytes_read: Arc<AtomicU64>,
    streams: Mutex<HashSet<String>>,
    session_readers: TaskTracker,
    /// The sessions of the server's open requests, which an answer must name.
    asked: Mutex<HashMap<String, String>>,
    max_post_bytes: AtomicUsize,
    /// Held while a frame goes in parts, since the server takes one such at a time.
    sending_parts: tokio::sync::Mutex<()>,
    ended: CancellationToken,
}

/// Clones are the same connection, which ends with the last.
#[derive(Clone)]
pub(super) struct HttpConnection {
    shared: Arc<HttpState>,
    events: Arc<tokio::sync::Mutex<mpsc::Receiver<Events>>>,
    posts: Arc<Semaphore>,
    _in_use: Arc<DropGuard>,
}

impl HttpConnection {
    pub async fn open(
        caller: Caller,
        id: header::HeaderValue,
        bytes_read: Arc<AtomicU64>,
    ) -> Result<Self, CloseReason> {
        let ((sender, events), ended) = (mpsc::channel(1), CancellationToken::new());
        let (streams, asked) = Default::default();
        let shared = Arc::new(HttpState {
            caller,
            id,
            events: sender,
            bytes_read,
            streams,
            session_readers: TaskTracker::new(),
            asked,
            max_post_bytes: MAX_POST_BYTES.into(),
            sending_parts: Default::default(),
            ended: ended.clone(),
        });
        shared.follow(None).await?;
        let (events, posts) =
            (Arc::new(events.into()), Arc::new(Semaphore::new(MAX_POSTS_IN_FLIGHT)));
        Ok(Self { shared, events, posts, _in_use: Arc::new(ended.drop_guard()) })
    }

    async fn next_events(&self) -> Events {
        self.events.lock().await.recv().await.unwrap_or(Err(CloseReason::Closed))
    }
}

impl HttpState {
    fn request(&self, method: Method, session: Option<&str>) -> RequestBuilder {
        let request = self.caller.request(method).header(CONNECTION_HEADER, &self.id);
        session.iter().fold(request, |request, session| request.header(SESSION_HEADER, *session))
    }

    fn post(&self, session: Option<&str>, body: Bytes) -> RequestBuilder {
        self.request(Method::POST, session).header(header::CONTENT_TYPE, JSON).body(body)
    }

    async fn post_packet(&self, packet: Packet) -> Result<(), CloseReason> {
        let Packet::Frame { tseq, frame } = packet else {
            let post = self.post(None, packet.to_json().into_bytes());
            return self.caller.send(post.header(SEQUENCE_HEADER, CONTROL)).await.map(drop);
        };
        let bytes = frame.into_bytes();
        let may_fit = bytes.len() <= self.max_post_bytes.load(Relaxed);
        if may_fit && self.offer(tseq.to_string(), bytes.clone()).await? {
            return Ok(());
        }
        self.post_in_parts(tseq, bytes).await
    }

    async fn post_in_parts(&self, tseq: NonZeroU64, bytes: Bytes) -> Result<(), CloseReason> {
        let _only_sender = self.sending_parts.lock().await;
        let mut part = Part { tseq, start: 0, total: bytes.len() };
        while part.start < part.total {
            let end = part.total.min(part.start + self.max_post_bytes.load(Relaxed));
            if self.offer(part.to_string(), bytes.slice(part.start..end)).await? {
                part.start = end;
            }
        }
        Ok(())
    }

    /// Posts a body, and says whether it was taken. If it was too large, later ones are smaller.
    async fn offer(&self, sequence: String, body: Bytes) -> Result<bool, CloseReason> {
        let half = body.len() / 2;
        let post = self.post(None, body).header(SEQUENCE_HEADER, sequence);
        let response = post.send().await.map_err(|error| self.caller.failure(error))?;
        if response.status() == StatusCode::PAYLOAD_TOO_LARGE && half >= MIN_POST_BYTES {
            self.max_post_bytes.fetch_min(half, Relaxed);
            return Ok(false);
        }
        self.caller.check(response).await.map(|_| true)
    }

    /// Runs `work` while the connection lasts, which its failure ends.
    fn spawn(
        self: &Arc<Self>,
        work: impl Future<Output = Result<(), CloseReason>> + Send + 'static,
    ) {
        let shared = self.clone();
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(async move {
            if let Err(reason) = work.await {
                _ = shared.events.send(Err(reason)).await;
            }
        }));
    }

    /// Whether the session's stream is now for the caller to open.
    fn claim(&self, session: &str, max_streams: usize) -> bool {
        let mut streams = self.streams.lock();
        streams.len() < max_streams && streams.insert(session.into())
    }

    fn follow_soon(self: &Arc<Self>, session: &str, max_streams: usize) {
        if self.claim(session, max_streams) {
            let (shared, session) = (self.clone(), session.to_owned());
            self.spawn(async move { shared.follow(Some(&session)).await });
        }
    }

    /// Opens an event stream, whose end is the connection's.
    async fn follow(self: &Arc<Self>, session: Option<&str>) -> Result<(), CloseReason> {
        let request = self.request(Method::GET, session).header(header::ACCEPT, EVENT_STREAM);
        let events = self.clone().read_events(self.caller.send(request).await?);
        let readers = self.session_readers.clone();
        if session.is_some() {
            let events = readers.track_future(events);
            self.spawn(async move {
                events.await?;
                // Longer, so that a server which is closing says so first, on its own stream.
                sleep(2 * LAST_EVENTS).await;
                Err(CloseReason::Failed("the server ended a session's stream".into()))
            });
        } else {
            self.spawn(async move {
                events.await?;
                readers.close();
                _ = timeout(LAST_EVENTS, readers.wait()).await;
                Err(CloseReason::PeerClosed)
            });
        }
        Ok(())
    }

    async fn read_events(self: Arc<Self>, stream: Response) -> Result<(), CloseReason> {
        events::forward(stream, &self.caller, &self.bytes_read, &self.events).await
    }
}

/// With our own server: posts are pipelined, and `Sequenced` restores the order.
#[async_trait]
impl Carrier for HttpConnection {
    async fn send(&self, packets: Vec<Packet>) -> Result<(), CloseReason> {
        for packet in packets {
            if let Packet::Frame { frame, .. } = &packet
                && let Ok(message) = Message::parse(frame.clone())
                && let Some(session) = http::session_of(&message)
            {
                self.shared.follow_soon(&session, MAX_SEQUENCED_STREAMS);
            }
            let (place, shared) = (self.posts.clone().acquire_owned().await, self.shared.clone());
            self.shared
                .spawn(async move { shared.post_packet(packet).await.map(|()| drop(place)) });
        }
        Ok(())
    }

    async fn receive(&self, packets: &mut Vec<Packet>) -> Result<(), CloseReason> {
        for (id, frame) in self.next_events().await? {
            packets.push(match id {
                Some(tseq) => Packet::Frame { tseq, frame },
                None if frame.is_empty() => continue,
                None => Packet::from_json(&frame)
                    .ok_or_else(|| CloseReason::Failed("an event has no number".into()))?,
            });
        }
        Ok(())
    }
}

/// With any other server: one post at a time, and each session's stream opened before it is used.
pub(super) struct Plain {
    pub link: HttpConnection,
    pub limit: usize,
    pub end: Option<CloseReason>,
}

#[async_trait]
impl FrameReader for Plain {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        let before = frames.len();
        while frames.len() == before {
            self.end.clone().map_or(Ok(()), Err)?;
            let events = self
                .link
                .next_events()
                .await
                .inspect_err(|reason| self.end = Some(reason.clone()))?;
            for (_, frame) in events.into_iter().filter(|(_, frame)| !frame.is_empty()) {
                if frame.len() > self.limit {
                    self.end = Some(FrameTooLarge { limit: self.limit }.into());
                    break;
                }
                self.link.notice(&frame);
                frames.push(frame);
            }
        }
        Ok(())
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.limit = max_frame_bytes;
    }
}

impl HttpConnection {
    fn notice(&self, frame: &Frame) {
        let Ok(message) = Message::parse(frame.clone()) else { return };
        if let Some(session) = http::opened_session(&message) {
            self.shared.follow_soon(&session, usize::MAX);
        } else if let (Message::Request { id, .. }, Some(session)) =
            (&message, http::session_of(&message))
        {
            self.shared.asked.lock().insert(id.to_string(), session.into_owned());
        }
    }

    async fn post_plainly(&self, frame: Frame) -> Result<(), CloseReason> {
        let session = match Message::parse(frame.clone()) {
            Ok(Message::Response { id, .. }) => self.shared.asked.lock().remove(&id.to_string()),
            Ok(call) => http::session_of(&call).map(String::from),
            Err(_) => None,
        };
        if session.as_ref().is_some_and(|session| self.shared.claim(session, usize::MAX)) {
            self.shared.follow(session.as_deref()).await?;
        }
        let post = self.shared.post(session.as_deref(), frame.into_bytes());
        self.shared.caller.send(post).await.map(drop)
    }
}

#[async_trait]
impl FrameWriter for HttpConnection {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        for frame in batch.frames() {
            if let Err(reason) = self.post_plainly(frame).await {
                // Or the reader would wait for a response that cannot come.
                self.shared.spawn(std::future::ready(Err(reason.clone())));
                return Err(reason);
            }
        }
        Ok(())
    }

    async fn close(&mut self) {
        let delete = self.shared.request(Method::DELETE, None).timeout(Duration::from_secs(1));
        _ = delete.send().await;
    }
}
