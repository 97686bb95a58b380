//! One message a text frame, on a connection that has been upgraded.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Mutex,
    time::{Instant, sleep_until},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        error::CapacityError,
        protocol::{
            Role, WebSocketConfig,
            frame::coding::CloseCode::{Away, Normal},
        },
    },
};
use tokio_util::{
    io::InspectReader,
    sync::{CancellationToken, DropGuard},
};
use turnwire_proto::{FrameTooLarge, Framer};

use super::KEEP_ALIVE;
use crate::{
    CloseReason, Transport,
    durable::wire,
    transport::{Batch, Frame, FrameReader, FrameWriter, async_trait},
};

/// Small, as a server has many, and as the library zeroes all of one before each read.
const BUFFER_BYTES: usize = 16 << 10;
/// How much one read gathers of what has already arrived.
const GATHER_BYTES: usize = 64 << 10;

pub(super) async fn transport(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    role: Role,
    max_frame_bytes: usize,
) -> Transport {
    let bytes_read = Arc::new(AtomicU64::new(0));
    let counter = bytes_read.clone();
    let stream =
        InspectReader::new(stream, move |bytes| _ = counter.fetch_add(bytes.len() as u64, Relaxed));
    let limit = Some(max_frame_bytes + wire::WRAPPING_BYTES);
    let config = WebSocketConfig::default()
        .read_buffer_size(if role == Role::Server { BUFFER_BYTES / 4 } else { 2 * BUFFER_BYTES })
        .write_buffer_size(BUFFER_BYTES)
        .max_message_size(limit)
        .max_frame_size(limit);
    let (sink, messages) =
        WebSocketStream::from_raw_socket(stream, role, Some(config)).await.split();
    let reader = Reader { messages, bytes_read, limit: Framer::DEFAULT_MAX_FRAME_BYTES, end: None };
    let output = Arc::new(Mutex::new(Output { sink, written_at: Instant::now() }));
    let stop = CancellationToken::new();
    tokio::spawn(stop.clone().run_until_cancelled_owned(ping_while_idle(output.clone())));
    Transport::new(reader, Writer(Some((output, stop.drop_guard()))))
}

struct Reader<S> {
    messages: S,
    bytes_read: Arc<AtomicU64>,
    limit: usize,
    end: Option<CloseReason>,
}

#[async_trait]
impl<S: Stream<Item = Result<Message, Error>> + Send + Unpin + 'static> FrameReader for Reader<S> {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        let (before, mut bytes) = (frames.len(), 0);
        while self.end.is_none() && bytes < GATHER_BYTES {
            let next = match frames.len() == before {
                true => self.messages.next().await,
                false => match self.messages.next().now_or_never() {
                    Some(next) => next,
                    None => break,
                },
            };
            match next {
                Some(Ok(Message::Text(text))) if text.len() <= self.limit => {
                    bytes += text.len() + 1;
                    frames.push(Frame::new(text));
                }
                Some(Ok(Message::Text(_))) => {
                    self.end = Some(FrameTooLarge { limit: self.limit }.into())
                }
                Some(Ok(Message::Close(Some(close)))) if !matches!(close.code, Normal | Away) => {
                    let why = format!("the peer closed with {}: {}", close.code, close.reason);
                    self.end = Some(CloseReason::Failed(why.trim_end_matches([':', ' ']).into()));
                }
                Some(Ok(Message::Close(_))) | None => self.end = Some(CloseReason::PeerClosed),
                Some(Ok(_)) => {}
                Some(Err(error)) => self.end = Some(close_reason(error)),
            }
        }
        self.end.clone().filter(|_| frames.len() == before).map_or(Ok(()), Err)
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.limit = max_frame_bytes;
    }

    fn progress(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }
}

struct Output<S> {
    sink: S,
    written_at: Instant,
}

async fn ping_while_idle<S: Sink<Message> + Unpin>(output: Arc<Mutex<Output<S>>>) {
    loop {
        let due = output.lock().await.written_at + KEEP_ALIVE;
        sleep_until(due).await;
        let mut output = output.lock().await;
        if output.written_at.elapsed() >= KEEP_ALIVE {
            if output.sink.send(Message::Ping(Default::default())).await.is_err() {
                return;
            }
            output.written_at = Instant::now();
        }
    }
}

/// The guard ends the pings. Both are gone after the close.
struct Writer<S>(Option<(Arc<Mutex<Output<S>>>, DropGuard)>);

#[async_trait]
impl<S: Sink<Message, Error = Error> + Send + Unpin + 'static> FrameWriter for Writer<S> {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        let (output, _) = self.0.as_ref().ok_or(CloseReason::Closed)?;
        let Output { sink, written_at } = &mut *output.lock().await;
        *written_at = Instant::now();
        for frame in batch.frames() {
            let text = frame.into_bytes().try_into().expect("a frame is UTF-8");
            sink.feed(Message::Text(text)).await.map_err(close_reason)?;
        }
        sink.flush().await.map_err(close_reason)
    }

    /// WebSocket has no half-close: the peer can send nothing new once it has seen this.
    async fn close(&mut self) {
        if let Some((output, pings)) = self.0.take() {
            drop(pings);
            let close = async { output.lock().await.sink.close().await };
            _ = tokio::time::timeout(std::time::Duration::from_secs(1), close).await;
        }
    }
}

fn close_reason(error: Error) -> CloseReason {
    match error {
        Error::ConnectionClosed | Error::AlreadyClosed => CloseReason::PeerClosed,
        Error::Capacity(CapacityError::MessageTooLong { max_size, .. }) => {
            FrameTooLarge { limit: max_size }.into()
        }
        other => CloseReason::Failed(other.to_string()),
    }
}
