//! One Streamable HTTP connection as a transport.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use axum::http::StatusCode;
use tokio::sync::{Mutex, mpsc, oneshot};
use turnwire_proto::{FrameTooLarge, Framer, Id, Message};

use super::{Refusal, parts::Unfinished, refusal, streams::Streams};
use crate::{
    CloseReason, Transport,
    transport::{Batch, Carrier, Frame, FrameReader, FrameWriter, Packet, Sequenced, async_trait},
};

const MAX_EARLY_BYTES: usize = 16 << 20;

pub(super) struct Connection {
    pub identity: String,
    pub is_sequenced: bool,
    pub streams: Arc<Streams>,
    pub bytes_read: Arc<AtomicU64>,
    pub unfinished: parking_lot::Mutex<Unfinished>,
    posts: mpsc::Sender<Packet>,
}

impl Connection {
    /// Gives the connection, its transport, and the response to `initialize`, which goes in no stream.
    pub fn new(
        identity: String,
        is_sequenced: bool,
        request: Id,
        initialize: Frame,
    ) -> (Arc<Self>, Transport, oneshot::Receiver<Frame>) {
        let ((posts, posted), (greet, greeting)) = (mpsc::channel(1), oneshot::channel());
        let (streams, bytes_read) =
            (Arc::new(Streams::new(is_sequenced)), Arc::new(AtomicU64::new(0)));
        let wires = Wires { streams: streams.clone(), posted: Mutex::new(posted) };
        let inner = match is_sequenced {
            true => Sequenced::new(wires).start(),
            false => Transport::new(
                Plain { wires, limit: Framer::DEFAULT_MAX_FRAME_BYTES, end: None },
                streams.clone(),
            ),
        };
        let in_use = Arc::new(InUse(streams.clone()));
        let reader = Reader {
            // Under sequencing the client may go on after our close, and needs our reports for that.
            in_use: is_sequenced.then(|| in_use.clone()),
            initialize: Some(initialize),
            rest: inner.reader,
            bytes_read: bytes_read.clone(),
        };
        let writer = Writer {
            greeting: Some((request, greet)),
            early: Batch::default(),
            rest: inner.writer,
            in_use: Some(in_use),
        };
        (
            Arc::new(Self {
                identity,
                is_sequenced,
                streams,
                bytes_read,
                unfinished: Default::default(),
                posts,
            }),
            Transport::new(reader, writer),
            greeting,
        )
    }

    /// Without sequencing, a packet's number means nothing.
    pub async fn post(&self, packet: Packet) -> Result<(), Refusal> {
        self.posts
            .send(packet)
            .await
            .map_err(|_| refusal(StatusCode::NOT_FOUND, "The connection has ended"))
    }
}

struct Wires {
    streams: Arc<Streams>,
    posted: Mutex<mpsc::Receiver<Packet>>,
}

#[async_trait]
impl Carrier for Wires {
    async fn send(&self, packets: Vec<Packet>) -> Result<(), CloseReason> {
        let events = packets.into_iter().map(|packet| match packet {
            Packet::Frame { tseq, frame } => (Some(tseq), frame),
            control => (None, control.to_json()),
        });
        self.streams.send(events).await
    }

    async fn receive(&self, packets: &mut Vec<Packet>) -> Result<(), CloseReason> {
        let mut posted = self.posted.lock().await;
        let packet = tokio::select! {
            biased;
            packet = posted.recv() => packet,
            () = self.streams.input_ended.cancelled() => None,
        };
        packets.push(packet.ok_or(CloseReason::PeerClosed)?);
        Ok(())
    }
}

struct Plain {
    wires: Wires,
    limit: usize,
    end: Option<CloseReason>,
}

#[async_trait]
impl FrameReader for Plain {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        self.end.clone().map_or(Ok(()), Err)?;
        let mut packets = Vec::new();
        let reason = match (self.wires.receive(&mut packets).await, packets.pop()) {
            (Err(reason), _) => reason,
            (_, Some(Packet::Frame { frame, .. })) if frame.len() <= self.limit => {
                frames.push(frame);
                return Ok(());
            }
            _ => FrameTooLarge { limit: self.limit }.into(),
        };
        Err(self.end.insert(reason).clone())
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.limit = max_frame_bytes;
    }
}

#[async_trait]
impl FrameWriter for Arc<Streams> {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        self.send(batch.frames().map(|frame| (None, frame))).await
    }

    async fn close(&mut self) {
        self.finish();
    }
}

/// The streams end once nobody holds this.
struct InUse(Arc<Streams>);

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.finish();
    }
}

struct Reader {
    in_use: Option<Arc<InUse>>,
    initialize: Option<Frame>,
    rest: Box<dyn FrameReader>,
    bytes_read: Arc<AtomicU64>,
}

#[async_trait]
impl FrameReader for Reader {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        let Some(initialize) = self.initialize.take() else {
            return self.rest.read(frames).await.inspect_err(|_| self.in_use = None);
        };
        frames.push(initialize);
        Ok(())
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.rest.limit_frames(max_frame_bytes);
    }

    fn progress(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }
}

struct Writer {
    greeting: Option<(Id, oneshot::Sender<Frame>)>,
    /// What was written before that response, when the client could open no stream yet.
    early: Batch,
    rest: Box<dyn FrameWriter>,
    in_use: Option<Arc<InUse>>,
}

#[async_trait]
impl FrameWriter for Writer {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        if self.greeting.is_none() {
            return self.rest.write(batch).await;
        }
        for frame in batch.frames() {
            let answers = |(request, _): &mut (Id, _)| matches!(Message::parse(frame.clone()), Ok(Message::Response { id, .. }) if id == *request);
            match self.greeting.take_if(answers) {
                Some((_, greet)) => _ = greet.send(frame),
                None => self.early.push(&frame),
            }
        }
        match self.greeting {
            None => self.rest.write(&std::mem::take(&mut self.early)).await,
            _ if self.early.len() > MAX_EARLY_BYTES => {
                Err(CloseReason::Failed("too much came before the handshake".into()))
            }
            _ => Ok(()),
        }
    }

    async fn close(&mut self) {
        self.greeting = None;
        self.rest.close().await;
        self.in_use = None;
    }
}
