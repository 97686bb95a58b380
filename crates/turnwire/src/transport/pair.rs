//! Two peers in one process. Batches pass whole, so nothing is framed or checked a second time.

use tokio::sync::mpsc;
use turnwire_proto::{FrameTooLarge, Framer};

use super::{Batch, CloseReason, Frame, FrameReader, FrameWriter, Transport, async_trait};

impl Transport {
    /// Two transports joined to each other, for peers in one process.
    pub fn pair() -> (Self, Self) {
        let ((to_far, from_near), (to_near, from_far)) = (mpsc::channel(1), mpsc::channel(1));
        let end = |batches, sender| {
            let reader = Reader { batches, limit: Framer::DEFAULT_MAX_FRAME_BYTES, end: None };
            Self::new(reader, Writer(Some(sender)))
        };
        (end(from_far, to_far), end(from_near, to_near))
    }
}

struct Reader {
    batches: mpsc::Receiver<Batch>,
    limit: usize,
    end: Option<CloseReason>,
}

#[async_trait]
impl FrameReader for Reader {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        let before = frames.len();
        while frames.len() == before {
            self.end.clone().map_or(Ok(()), Err)?;
            let batch = self.batches.recv().await.ok_or(CloseReason::PeerClosed)?;
            for frame in batch.into_frames().filter(|frame| !frame.is_empty()) {
                if frame.len() > self.limit {
                    self.end = Some(FrameTooLarge { limit: self.limit }.into());
                    break;
                }
                frames.push(frame);
            }
        }
        Ok(())
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.limit = max_frame_bytes;
    }
}

/// `None` after the close.
struct Writer(Option<mpsc::Sender<Batch>>);

#[async_trait]
impl FrameWriter for Writer {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        let room = self.0.as_ref().ok_or(CloseReason::Closed)?.reserve().await;
        room.map_err(|_| CloseReason::PeerClosed)?.send(batch.clone());
        Ok(())
    }

    async fn close(&mut self) {
        self.0 = None;
    }
}
