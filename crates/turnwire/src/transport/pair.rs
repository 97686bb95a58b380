//! Two peers in one process. Batches pass whole, so nothing is framed or checked a second time.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use turnwire_proto::{FrameTooLarge, Framer};

use super::{Batch, CloseReason, Frame, FrameReader, FrameWriter, Transport, async_trait};

/// With more than this unread, a write waits.
const ROOM_BYTES: usize = 4 << 10;

impl Transport {
    /// Two transports joined to each other, for peers in one process.
    pub fn pair() -> (Self, Self) {
        let (there, back) = (Arc::<Pipe>::default(), Arc::<Pipe>::default());
        let end = |pipe, output| {
            let reader = Reader { pipe, limit: Framer::DEFAULT_MAX_FRAME_BYTES, end: None };
            Self::new(reader, Writer(output))
        };
        (end(back.clone(), there.clone()), end(there, back))
    }
}

/// One direction.
#[derive(Default)]
struct Pipe {
    state: Mutex<State>,
    readable: Notify,
    writable: Notify,
}

#[derive(Default)]
struct State {
    unread: Batch,
    /// Which end has left.
    closed: Option<CloseReason>,
}

impl Pipe {
    fn close(&self, reason: CloseReason) {
        self.state.lock().closed.get_or_insert(reason);
        self.readable.notify_one();
        self.writable.notify_one();
    }
}

struct Reader {
    pipe: Arc<Pipe>,
    limit: usize,
    end: Option<CloseReason>,
}

#[async_trait]
impl FrameReader for Reader {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        tokio::task::coop::consume_budget().await;
        let before = frames.len();
        loop {
            self.end.clone().map_or(Ok(()), Err)?;
            let batch = {
                let mut state = self.pipe.state.lock();
                self.end = state.closed.is_some().then_some(CloseReason::PeerClosed);
                std::mem::take(&mut state.unread)
            };
            self.pipe.writable.notify_one();
            for frame in batch.into_frames().filter(|frame| !frame.is_empty()) {
                if frame.len() > self.limit {
                    self.end = Some(FrameTooLarge { limit: self.limit }.into());
                    break;
                }
                frames.push(frame);
            }
            if frames.len() > before {
                return Ok(());
            } else if self.end.is_none() {
                self.pipe.readable.notified().await;
            }
        }
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.limit = max_frame_bytes;
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.pipe.close(std::io::Error::from(std::io::ErrorKind::BrokenPipe).into());
    }
}

struct Writer(Arc<Pipe>);

#[async_trait]
impl FrameWriter for Writer {
    /// As with a pipe, a write of more than there is room for ends only once that has been read.
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        let mut unwritten = Some(batch);
        loop {
            {
                let mut state = self.0.state.lock();
                if unwritten.is_some() || state.unread.len() > ROOM_BYTES {
                    state.closed.clone().map_or(Ok(()), Err)?;
                }
                if let Some(batch) = unwritten.take() {
                    state.unread.append(batch);
                    self.0.readable.notify_one();
                }
                if state.unread.len() <= ROOM_BYTES {
                    return Ok(());
                }
            }
            self.0.writable.notified().await;
        }
    }

    async fn close(&mut self) {
        self.0.close(CloseReason::Closed);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.close(CloseReason::Closed);
    }
}
